//! Checks the arguments as a whole, and makes a plan of them.

use anyhow::{Error, Result, ensure};
use ipc_consumer::control::Mode;
use ipc_consumer::listen::{self, Call};
use ipc_consumer::traffic::{Shape, Touch, Workload};
use ipc_consumer::{cpu, json};
use ipc_core::Wait;

use super::arguments::Measuring;
use crate::cores;
use crate::measure::syscalls;
use crate::plan::{Amount, Case, Plan};
use crate::subject::Subject;

const PING: usize = 4;
const SWEEP: [usize; 5] = [PING, 1 << 10, 4 << 10, 64 << 10, 1 << 20];

impl Measuring {
    /// The plan, or what is wrong with the arguments as a whole.
    pub(super) fn plan(&self) -> Result<Plan> {
        ensure!(
            self.rate.is_none() || !self.workload.contains(&Workload::Stream),
            "--rate times round trips, and --workload stream has none; use ping-pong or json"
        );
        ensure!(
            self.connect.is_none() || self.pairs == 1,
            "--connect reaches one consumer, so it cannot be used with --pairs"
        );
        if let Some((_, endpoint)) = &self.connect {
            listen::check_certificates(endpoint, self.certificates.as_deref())
                .map_err(Error::msg)?;
        }
        if self.syscalls {
            syscalls::check_for_strace().map_err(Error::msg)?;
        }
        Ok(Plan {
            cases: self.cases()?,
            amount: self.number.map_or(Amount::Time(self.duration), Amount::Count),
            pairs: cores::assign(&self.cores()?, self.pairs.into()),
            rate: self.rate,
            connect: self.connect.clone().map(|(_, endpoint)| Call {
                endpoint,
                certificates: self.certificates.clone(),
                again: false,
                more: false,
            }),
            syscalls: self.syscalls,
            warm_up: self.warm_up,
            timeout: self.timeout,
        })
    }

    fn cores(&self) -> Result<Vec<usize>> {
        let allowed = cpu::allowed();
        for &core in &self.cores {
            cpu::check_allowed(core, &allowed).map_err(Error::msg)?;
        }
        ensure!(
            self.cores.len() <= 2 * usize::from(self.pairs),
            "--cores names {} CPUs, and a pair uses two; name fewer, or raise --pairs",
            self.cores.len()
        );
        Ok(if self.cores.is_empty() { cores::preferred() } else { self.cores.clone() })
    }

    /// In the order of a pass, which keeps the results that are compared close in time.
    fn cases(&self) -> Result<Vec<Case>> {
        let subjects = self.subjects()?;
        let modes = match &self.wait[..] {
            _ if self.asynchronous => vec![Mode::Async],
            [] => vec![Mode::Blocking(Wait::default())],
            waits => distinct(waits.iter().copied().map(Mode::Blocking)),
        };
        let mut cases = Vec::new();
        for shape in self.shapes()? {
            for &mode in &modes {
                cases.extend(subjects.iter().map(|&subject| Case { subject, mode, shape }));
            }
        }
        Ok(cases)
    }

    fn subjects(&self) -> Result<Vec<Subject>> {
        let named = distinct(self.method.iter().flat_map(|many| many.0.iter().copied()));
        Ok(match &self.connect {
            Some((subject, _)) => {
                ensure!(
                    named.iter().all(|named| named == subject),
                    "--connect measures {}; leave out --method",
                    subject.name()
                );
                vec![*subject]
            }
            None if named.is_empty() => Subject::available().collect(),
            None => named,
        })
    }

    fn shapes(&self) -> Result<Vec<Shape>> {
        ensure!(
            self.workload.iter().any(|&workload| workload != Workload::Json)
                || (self.size.is_empty() && self.touch == [Touch::Full]),
            "--workload json always sends and parses one record; leave out --size and --touch"
        );
        let mut sizes = distinct(self.size.iter().flat_map(|many| many.0.iter().copied()));
        if sizes.is_empty() {
            let is_sweep = self.method.is_empty() && self.connect.is_none();
            sizes = if is_sweep { SWEEP.into() } else { vec![PING] };
        }
        sizes.sort_unstable();
        let mut shapes = Vec::new();
        for workload in distinct(self.workload.iter().copied()) {
            if workload == Workload::Json {
                shapes.push(Shape { workload, touch: Touch::Full, size: json::size() });
                continue;
            }
            for touch in distinct(self.touch.iter().copied()) {
                shapes.extend(sizes.iter().map(|&size| Shape { workload, touch, size }));
            }
        }
        Ok(shapes)
    }
}

/// The first of each, in order.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}
