//! Checks the arguments as a whole, and makes a plan of them.

use std::iter;

use anyhow::{Error, Result, ensure};
use ipc_consumer::control::Mode;
use ipc_consumer::listen::{self, Call};
use ipc_consumer::shape::{Pattern, Receive, Shape, Touch, Workload};
use ipc_consumer::{cpu, record};
use ipc_core::Wait;

use super::arguments::Measuring;
use super::values::Many;
use super::{broadcast, command_line, patterns};
use crate::cores;
use crate::measure::syscalls;
use crate::plan::{Amount, Case, Plan, Rate};
use crate::results::Arrivals;
use crate::subject::{Rival, Subject};

/// The most that one message of each client adds up to. Every client has several copies of it.
const MOST_CLIENT_BYTES: usize = 1 << 30;
const PING: usize = 4;
const SWEEP: [usize; 5] = [PING, 1 << 10, 4 << 10, 64 << 10, 1 << 20];

const SOCKET: &str = "unix_stream";

impl Measuring {
    /// The plan, or what is wrong with the arguments as a whole.
    pub(super) fn plan(&self) -> Result<Plan> {
        if self.workload.contains(&Workload::Broadcast) {
            broadcast::check(self)?;
        } else {
            ensure!(
                !Many::flatten(&self.method).contains(&Subject::Broadcast),
                "shm_broadcast sends one way, to subscribers; add --workload broadcast"
            );
        }
        ensure!(
            self.publishers.is_empty() || self.workload.contains(&Workload::Broadcast),
            "--publishers is for a topic; add --workload broadcast"
        );
        ensure!(
            self.rate.is_empty()
                || self.connect.is_none()
                || !self.workload.contains(&Workload::Stream),
            "a stream at a --rate is timed by one machine's clock, and --connect may reach another; \
             use ping-pong or json"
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
        let (cases, cores) = (self.cases()?, self.cores()?);
        self.check_clients(&cases)?;
        let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        Ok(Plan {
            cases,
            amount: self.number.map_or(Amount::Time(self.duration), Amount::Count),
            pairs: cores::assign(&cores, self.pairs.into()),
            client_cores: cores::for_clients(&cores),
            // A consumer that the user started serves one connection for each wait mode.
            connections: if self.connect.is_some() { Some(1) } else { self.connections },
            connect: self.connect.clone().map(|(_, endpoint)| Call {
                endpoint,
                certificates: self.certificates.clone(),
                again: false,
                more: false,
            }),
            syscalls: self.syscalls,
            memory: self.memory,
            warm_up: self.warm_up,
            timeout: self.timeout,
            command: command_line::recorded(arguments),
            label: self.label.clone(),
        })
    }

    /// Each number of clients to measure with. Never empty.
    fn client_counts(&self) -> Vec<u32> {
        if self.clients.is_empty() { vec![1] } else { distinct(Many::flatten(&self.clients)) }
    }

    fn check_clients(&self, cases: &[Case]) -> Result<()> {
        for Case { shape, clients, .. } in cases.iter().filter(|case| case.has_server()) {
            ensure!(
                self.pairs == 1,
                "--clients share one server, and --pairs have one each; leave one out"
            );
            ensure!(
                self.connect.is_none(),
                "ipc-consumer serves one producer; leave out --clients or --connect"
            );
            ensure!(
                !self.syscalls && !self.memory,
                "--syscalls and --memory count for one pair; leave them out, or --clients"
            );
            ensure!(
                !shape.pattern.multi_thread && !shape.pattern.timer,
                "--multi-thread and --timer are for pairs; leave them out, or --clients"
            );
            ensure!(
                !shape.pattern.split && shape.pattern.receive == Receive::Lent,
                "the server of --clients takes whole connections and borrows each message; leave \
                 out --split and --receive"
            );
            ensure!(
                shape.bytes_per_call() <= MOST_CLIENT_BYTES / *clients as usize,
                "the messages of {clients} clients add up to more than the limit of 1 GB; lower \
                 --clients or the sizes"
            );
        }
        Ok(())
    }

    fn cores(&self) -> Result<Vec<usize>> {
        let allowed = cpu::allowed();
        for &core in &self.cores {
            cpu::check_allowed(core, &allowed).map_err(Error::msg)?;
        }
        let clients = self.client_counts().into_iter().max().unwrap_or(1) as usize;
        let processes = (2 * usize::from(self.pairs)).max(clients + 1);
        ensure!(
            self.cores.len() <= processes,
            "--cores names {} CPUs for {processes} processes; name fewer, or raise --pairs or --clients",
            self.cores.len()
        );
        Ok(if self.cores.is_empty() { cores::preferred() } else { self.cores.clone() })
    }

    /// In the order of a pass, which keeps the results that are compared close in time.
    fn cases(&self) -> Result<Vec<Case>> {
        let shapes = self.shapes()?;
        let subjects = self.subjects(shapes.iter().any(|shape| shape.pattern != Pattern::PLAIN))?;
        let waits = if self.wait.is_empty() { &[Wait::default()] } else { &self.wait[..] };
        let modes = distinct(waits.iter().map(|&wait| self.mode(wait)));
        let each_or_none = |counts: &[u32]| match counts {
            [] => vec![None],
            counts => distinct(counts.iter().copied().map(Some)),
        };
        let idle = each_or_none(&self.idle_clients);
        let mut cases = Vec::new();
        let of_broadcast = broadcast::subjects(&distinct(Many::flatten(&self.method)));
        for shape in shapes {
            let subjects =
                if shape.workload == Workload::Broadcast { &of_broadcast } else { &subjects };
            let counts = self.client_counts().into_iter();
            for (clients, &idle_clients) in counts.flat_map(|count| iter::repeat(count).zip(&idle))
            {
                for rate in self.rates() {
                    let case = |subject, mode| Case {
                        clients,
                        idle_clients,
                        rate,
                        ..Case::of_pair(subject, mode, shape)
                    };
                    for &mode in &modes {
                        cases.extend(subjects.iter().map(|&subject| case(subject, mode)));
                    }
                    // Sockets forecast too, so a comparison of our choosing shows one that does not.
                    if rate.is_some() && self.has_default_subjects() {
                        let socket = Subject::available().find(|it| it.name() == SOCKET);
                        cases.extend(socket.map(|socket| case(socket, self.mode(Wait::Block))));
                    }
                }
            }
        }
        let topics = |case: Case| {
            let counts = each_or_none(if case.is_broadcast() { &self.publishers } else { &[] });
            counts.into_iter().map(move |publishers| Case { publishers, ..case })
        };
        let is_wanted = |case: &Case| !self.method.is_empty() || case.check_topic().is_ok();
        let mut cases = Vec::from_iter(cases.into_iter().flat_map(topics).filter(is_wanted));
        if self.is_plain_sweep(&cases) {
            cases.extend(paced_sample());
        }
        Ok(cases)
    }

    fn mode(&self, wait: Wait) -> Mode {
        if self.asynchronous { Mode::Async(wait) } else { Mode::Blocking(wait) }
    }

    fn rates(&self) -> Vec<Option<Rate>> {
        if self.rate.is_empty() {
            return vec![None];
        }
        let all = if self.arrivals.is_empty() { &[Arrivals::Sleep] } else { &self.arrivals[..] };
        let at = |per_second| all.iter().map(move |&arrivals| Some(Rate { per_second, arrivals }));
        distinct(Many::flatten(&self.rate).into_iter().flat_map(at))
    }

    fn has_default_subjects(&self) -> bool {
        self.method.is_empty() && self.wait.is_empty() && self.connect.is_none()
    }

    /// Whether nothing was said about what to measure.
    fn is_plain_sweep(&self, cases: &[Case]) -> bool {
        let is_plain = |case: &Case| {
            let shape = Shape::plain(Workload::PingPong, Touch::Full, case.shape.size);
            *case == Case::of_pair(case.subject, Mode::Blocking(Wait::default()), shape)
        };
        self.has_default_subjects()
            && self.size.is_empty()
            && self.pairs == 1
            && cases.iter().all(is_plain)
    }

    fn subjects(&self, has_patterns: bool) -> Result<Vec<Subject>> {
        let named = distinct(Many::flatten(&self.method));
        Ok(match &self.connect {
            Some((subject, _)) => {
                ensure!(
                    named.iter().all(|named| named == subject),
                    "--connect measures {}; leave out --method",
                    subject.name()
                );
                vec![*subject]
            }
            // The bare ring is the yardstick for patterns, and would only lengthen the plain sweep.
            None if named.is_empty() => Subject::available()
                .filter(|&subject| has_patterns || subject != Subject::Rival(Rival::BareRing))
                .collect(),
            None => named,
        })
    }

    fn shapes(&self) -> Result<Vec<Shape>> {
        let mut asked = Many::flatten(&self.size);
        asked.sort_unstable();
        if self.workload.iter().all(|&workload| workload == Workload::Json) {
            ensure!(
                self.touch == [Touch::Full],
                "--workload json always writes and parses every byte; leave out --touch"
            );
            let replies = Many::flatten(&self.patterns.reply_size);
            ensure!(
                asked.iter().chain(&replies).all(|&size| size >= record::SMALLEST_SIZE),
                "a JSON message has at least {} B; raise --size or --reply-size",
                record::SMALLEST_SIZE
            );
        }
        let mut shapes = Vec::new();
        for workload in distinct(self.workload.iter().copied()) {
            let sizes = match workload {
                _ if !asked.is_empty() => &asked[..],
                Workload::Json => &[record::default_size()],
                Workload::Broadcast => &broadcast::SIZES,
                _ if self.method.is_empty() && self.connect.is_none() => &SWEEP,
                _ => &[PING],
            };
            let sizes = distinct(sizes.iter().map(|&size| patterns::size_for(workload, size)));
            let touches = if workload == Workload::Json { &[Touch::Full] } else { &self.touch[..] };
            for touch in distinct(touches.iter().copied()) {
                shapes.extend(sizes.iter().map(|&size| Shape::plain(workload, touch, size)));
            }
        }
        Ok(distinct(self.patterns.shapes(&shapes)?))
    }
}

/// What the plain sweep adds, so that its answer is not only about hot loops: a sensor's messages.
fn paced_sample() -> impl Iterator<Item = Case> {
    let shape = Shape::plain(Workload::Stream, Touch::Full, 64);
    let rate = Some(Rate { per_second: 1000.0, arrivals: Arrivals::Sleep });
    let rows = [("shm_ring", Wait::Adaptive), (SOCKET, Wait::Adaptive), (SOCKET, Wait::Block)];
    rows.into_iter().filter_map(move |(name, wait)| {
        let subject = Subject::available().find(|subject| subject.name() == name)?;
        Some(Case { rate, ..Case::of_pair(subject, Mode::Blocking(wait), shape) })
    })
}

/// The first of each, in order.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}
