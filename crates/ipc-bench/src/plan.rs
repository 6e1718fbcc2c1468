//! What a run is to measure.

use std::collections::BTreeSet;
use std::time::Duration;

use ipc_consumer::control::{Form, Mode};
use ipc_consumer::listen::Call;
use ipc_consumer::shape::{Pattern, Receive, SHORTEST_VARIED, Shape, Workload};
use ipc_core::{AddressKind, Info};
use serde::{Deserialize, Serialize};

use crate::cores::Pair;
use crate::results::{self, Arrivals, Config};
use crate::subject::Subject;

/// The most connections that a pair's rounds are spread over. Starting many processes for each
/// takes long, so several pairs or clients get fewer, but enough for a confidence interval.
const MOST_CONNECTIONS: u64 = 32;
const FEWEST_CONNECTIONS: u64 = 8;

// Reports work the mean of varied lengths out from this.
const _: () = assert!(SHORTEST_VARIED == results::SHORTEST_VARIED);

/// A whole run.
#[derive(Debug)]
pub(crate) struct Plan {
    /// One for each row of the results.
    pub cases: Vec<Case>,
    /// How much to measure for each.
    pub amount: Amount,
    /// The CPUs of each pair that runs at once. Never empty.
    pub pairs: Vec<Pair>,
    /// The CPUs that clients are dealt out to. Never empty. Their server is the first consumer.
    pub client_cores: Vec<usize>,
    /// The most connections to spread a result's rounds over, if the user has chosen.
    pub connections: Option<u64>,
    /// How to reach a consumer that the user started.
    pub connect: Option<Call>,
    /// Whether to count system calls afterwards.
    pub syscalls: bool,
    /// Whether to count shared memory afterwards.
    pub memory: bool,
    /// How long the CPUs are kept busy before measuring.
    pub warm_up: Duration,
    /// How long a round may overrun before its consumer counts as hung.
    pub timeout: Duration,
    /// The command line, as the results record it.
    pub command: String,
    /// The user's name for the run.
    pub label: Option<String>,
}

/// One configuration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    /// The transport.
    pub subject: Subject,
    /// How both sides wait.
    pub mode: Mode,
    /// The messages.
    pub shape: Shape,
    /// The processes that share one server, or 1 for pairs of producer and consumer.
    pub clients: u32,
    /// The further clients of that server, which send nothing. With any number, there is a server.
    pub idle_clients: Option<u32>,
    /// The publishers that share a broadcast's messages. With any number, it is a topic.
    pub publishers: Option<u32>,
    /// The schedule of each pair or client, unless they send back to back.
    pub rate: Option<Rate>,
}

/// How often one sender sends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub(crate) per_second: f64,
    pub(crate) arrivals: Arrivals,
}

impl Case {
    /// A producer and its consumer.
    pub fn of_pair(subject: Subject, mode: Mode, shape: Shape) -> Self {
        Self { subject, mode, shape, clients: 1, idle_clients: None, publishers: None, rate: None }
    }

    /// Whether it has one publisher, whose subscribers are its `clients`.
    pub(crate) fn is_broadcast(&self) -> bool {
        self.shape.workload == Workload::Broadcast
    }

    /// Whether its consumer is a server for any number of clients, or its publisher has several.
    pub(crate) fn has_server(&self) -> bool {
        self.clients > 1 || self.idle_clients.is_some()
    }

    /// Why its subject cannot do this, as far as is known before trying.
    pub(crate) fn check_supported(&self) -> Result<(), String> {
        self.subject.supports(self.mode, self.shape)?;
        self.check_topic()?;
        match self.subject.info()?.address {
            AddressKind::None if self.has_server() || self.is_broadcast() => {
                Err(format!("{} has no address for clients to connect to", self.subject.name()))
            }
            _ => Ok(()),
        }
    }

    /// Why it cannot have its `publishers`.
    pub(crate) fn check_topic(&self) -> Result<(), String> {
        match (self.publishers, self.subject.name()) {
            (Some(2..), _) if self.shape.size < size_of::<u32>() => {
                Err("a message needs 4 bytes to show whose it is".into())
            }
            (None, _) | (_, "shm_broadcast" | "iceoryx2") => Ok(()),
            (_, name) => Err(format!("{name} has no topics; leave out --publishers")),
        }
    }

    /// Whether the two can take turns on one connection.
    pub(crate) fn shares_connections_with(&self, other: &Self) -> bool {
        let kind = |case: &Self| {
            (case.subject, case.form(), case.shape.workload, case.clients, case.idle_clients)
        };
        // A connection learns its pace, and would take that into the other's round.
        kind(self) == kind(other)
            && self.rate == other.rate
            && match self.subject {
                _ if self.is_broadcast() => {
                    (self.shape, self.publishers) == (other.shape, other.publishers)
                }
                Subject::Rival(rival) => {
                    rival.layout(self.mode, self.shape) == rival.layout(other.mode, other.shape)
                }
                _ => true,
            }
    }

    /// The kind of connection that it needs.
    pub(crate) fn form(&self) -> Form {
        let Pattern { split, multi_thread, .. } = self.shape.pattern;
        Form { mode: self.mode, split, multi_thread }
    }
}

/// How much is measured for one result, over all its rounds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Amount {
    /// This many round trips or messages.
    Count(u64),
    /// As many as fit in this time.
    Time(Duration),
}

impl Plan {
    /// How `case` is named in the results.
    pub(crate) fn config(&self, case: &Case) -> Config {
        let pattern = case.shape.pattern;
        Config {
            transport: case.subject.name().to_owned(),
            workload: match case.shape.workload {
                Workload::PingPong => results::Workload::PingPong,
                Workload::Stream => results::Workload::Stream,
                Workload::Json => results::Workload::Json,
                Workload::Broadcast => results::Workload::Broadcast,
            },
            wait: case.mode.wait().name().to_owned(),
            touch: case.shape.touch.name().to_owned(),
            size: case.shape.size as u64,
            asynchronous: matches!(case.mode, Mode::Async(_)),
            rate: case.rate.map(|rate| rate.per_second),
            arrivals: case.rate.map_or(Arrivals::Exact, |rate| rate.arrivals),
            pairs: self.pairs.len() as u32,
            external: self.connect.is_some(),
            pattern: results::Pattern {
                reply_size: Some(pattern.reply_size.unwrap_or(case.shape.size) as u64),
                window: pattern.window,
                think_ns: pattern.think_ns.into(),
                vary: pattern.vary,
                split: pattern.split,
                receive: match pattern.receive {
                    Receive::Lent => results::Receive::Lent,
                    Receive::Copy => results::Receive::Copy,
                    Receive::Pieces => results::Receive::Pieces,
                    Receive::Owned => results::Receive::Owned,
                },
                batch: pattern.batch,
                clients: case.clients,
                idle_clients: case.idle_clients,
                publishers: case.publishers,
                multi_thread: pattern.multi_thread,
                timer: pattern.timer,
            },
        }
    }

    /// The producers or clients that run at once in `case`.
    pub(crate) fn senders(&self, case: &Case) -> usize {
        self.pairs.len() * case.clients as usize
    }

    /// How many of its `rounds` a result has on each connection.
    pub(crate) fn rounds_per_connection(&self, case: &Case, rounds: u64) -> u64 {
        let usual = (MOST_CONNECTIONS / self.senders(case) as u64).max(FEWEST_CONNECTIONS);
        match self.connections.unwrap_or(usual) {
            1 => u64::MAX,
            connections => rounds.div_ceil(connections),
        }
    }

    /// The producer's CPU and then the consumer's for each pair, as far as this run pins them.
    pub(crate) fn cores_of_pairs(&self) -> Vec<usize> {
        let sides = if self.connect.is_some() { 1 } else { 2 };
        self.pairs.iter().flat_map(|p| [p.producer, p.consumer].into_iter().take(sides)).collect()
    }

    /// The CPU of each of so many `clients`.
    pub(crate) fn cores_of_clients(&self, clients: u32) -> Vec<usize> {
        self.client_cores.iter().copied().cycle().take(clients as usize).collect()
    }

    /// The CPUs that this run pins something to, as [`Machine`](results::Machine) lists them.
    pub(crate) fn cores(&self) -> Vec<usize> {
        let publishers = self.cases.iter().filter_map(|case| case.publishers).max().unwrap_or(1);
        let further =
            self.client_cores.iter().take(self.most_clients() + publishers as usize - 1).skip(1);
        self.cores_of_pairs().into_iter().chain(further.copied()).collect()
    }

    /// A warning, if there are more clients than CPUs for them.
    pub(crate) fn crowding_of_clients(&self) -> Option<String> {
        let (clients, cores) = (self.most_clients(), self.client_cores.len());
        let cpus = if cores == 1 { "one CPU".to_owned() } else { format!("{cores} CPUs") };
        let is_exact = |case: &Case| case.rate.is_some_and(|it| it.arrivals == Arrivals::Exact);
        let timer = self.cases.iter().any(is_exact);
        let timer = if timer { ", and waking from a sleep before each request" } else { "" };
        (clients > cores).then(|| match self.cases.iter().all(Case::is_broadcast) {
            true => format!(
                "{clients} subscribers share {cpus}, so they have to block or yield, and their \
                 times include taking turns."
            ),
            false => {
                format!(
                    "{clients} clients share {cpus}, so their times include taking turns{timer}."
                )
            }
        })
    }

    /// A warning for each transport that is given messages longer than those that it lends.
    pub(crate) fn outgrown_loans(&self) -> impl Iterator<Item = String> {
        let warning = |case: &Case| {
            let Info { name, in_place, in_place_limit, .. } = case.subject.info().ok()?;
            (in_place && case.shape.size.max(case.shape.reply_size()) > in_place_limit).then(|| {
                format!(
                    "This {name} transport copies messages of more than {in_place_limit} bytes. \
                     Its library, used directly, may be faster with them."
                )
            })
        };
        BTreeSet::from_iter(self.cases.iter().filter_map(warning)).into_iter()
    }

    fn most_clients(&self) -> usize {
        self.cases.iter().map(|case| case.clients as usize).max().unwrap_or(1)
    }
}
