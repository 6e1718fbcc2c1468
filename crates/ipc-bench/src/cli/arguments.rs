//! The arguments, and the plan that they make.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use clap::{Args, Parser, Subcommand};
use ipc_consumer::control::Mode;
use ipc_consumer::listen::{self, Call};
use ipc_consumer::traffic::{Shape, Touch, Workload};
use ipc_consumer::{cpu, json};
use ipc_core::{Endpoint, Wait};

use super::values::{self, Many};
use crate::cores;
use crate::measure::syscalls;
use crate::plan::{Amount, Case, Plan};
use crate::subject::Subject;

const PING: usize = 4;
const SWEEP: [usize; 5] = [PING, 1 << 10, 4 << 10, 64 << 10, 1 << 20];

/// Compares ways of talking between two processes on one machine.
///
/// With no arguments it sweeps every transport at five sizes, in about a minute.
#[derive(Debug, Parser)]
#[command(name = "ipc-bench", version, args_conflicts_with_subcommands = true)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub(super) command: Option<Command>,
    #[command(flatten)]
    pub(super) measuring: Measuring,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// List the methods, with their wait modes and their exceptions to the delivery contract
    List,
    /// Render saved results again, one run or several side by side
    Report {
        /// results.json files, or their folders
        #[arg(required = true)]
        results: Vec<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Show what changed between two runs by more than the noise
    Compare {
        /// The earlier results.json, or its folder
        old: PathBuf,
        /// The later one
        new: PathBuf,
        /// Exit with status 1 if a result is slower by more than this, or no longer works; also
        /// if none can be compared
        #[arg(long, value_name = "PERCENT", value_parser = values::percent)]
        #[arg(allow_negative_numbers = true)]
        threshold: Option<f64>,
    },
}

#[derive(Debug, Args)]
pub(super) struct Output {
    /// The folder for the results and the report [default: a new one under results/]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Replace earlier results in that folder
    #[arg(long)]
    pub(super) force: bool,
}

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true)]
pub(super) struct Measuring {
    /// The transports to measure, and the rival shaq; `ipc-bench list` names them [default: all]
    #[arg(short, long, value_name = "A,B|all", value_delimiter = ',')]
    #[arg(value_parser = values::methods)]
    method: Vec<Many<Subject>>,
    /// Message sizes, from 0 to 64MB; a range doubles [default: 4 with --method, else a sweep]
    #[arg(short, long, value_name = "4,1KB..1MB", value_delimiter = ',')]
    #[arg(value_parser = values::sizes)]
    size: Vec<Many<usize>>,
    /// Round trips (for a stream, messages) to measure for each result
    #[arg(short, long, value_name = "N", value_parser = values::number)]
    number: Option<u64>,
    /// Time to measure for each result, over all its rounds
    #[arg(long, value_name = "TIME", default_value = "400ms", conflicts_with = "number")]
    #[arg(value_parser = values::positive_time)]
    duration: Duration,
    /// How both sides wait; several are compared [default: adaptive]
    #[arg(long, value_name = "MODE", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = values::wait())]
    pub(super) wait: Vec<Wait>,
    /// The traffic; several are measured in one run
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "ping-pong")]
    workload: Vec<Workload>,
    /// How much of each message is written and checked
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "full")]
    touch: Vec<Touch>,
    /// The producer's CPU, then the consumer's, for each pair [default: separate physical cores]
    #[arg(long, value_name = "0,1", value_delimiter = ',', value_parser = values::core)]
    cores: Vec<usize>,
    /// Pairs of producer and consumer that run at once
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    pairs: u16,
    /// Send on a schedule, and count latency from the scheduled time
    #[arg(long, value_name = "HZ", value_parser = values::rate)]
    rate: Option<f64>,
    /// Measure the tokio form of each transport
    #[arg(long = "async")]
    pub(super) asynchronous: bool,
    /// Also count system calls per round trip, with strace
    #[arg(long)]
    syscalls: bool,
    /// Measure against an `ipc-consumer --listen` that you started
    #[arg(long, value_name = "NAME:ADDRESS", conflicts_with = "syscalls")]
    #[arg(value_parser = values::endpoint)]
    connect: Option<(Subject, Endpoint)>,
    /// With --connect to quic on another host or as another user: the folder with ca.pem
    #[arg(long, value_name = "DIR", requires = "connect")]
    certificates: Option<PathBuf>,
    /// How long the CPUs are kept busy before measuring
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = values::time)]
    warm_up: Duration,
    /// How long a round may overrun before its consumer counts as hung
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::positive_time)]
    timeout: Duration,
    #[command(flatten)]
    pub(super) output: Output,
}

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
