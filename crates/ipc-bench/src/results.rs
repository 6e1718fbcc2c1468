//! What a run measured: the types of `results.json`, which `docs/results-format.md` describes.
//!
//! Files that were written once must stay readable. So a key is never renamed or given another
//! meaning, and a new key needs a default.

#[cfg(test)]
pub(crate) mod examples;
mod figures;
mod file;
mod pattern;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Deserializer, Serialize};

use crate::machine::Machine;
pub use figures::Figures;
pub use file::Error;
pub(crate) use file::{FILE_NAME, write_atomically};
pub use pattern::{Pattern, Receive};

/// The format that this version writes, and the newest that it reads.
const FORMAT: u64 = 1;

/// One run of the benchmark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// The version of the file's format.
    pub format: u64,
    /// Where it ran, and how it was built.
    #[serde(default)]
    pub machine: Machine,
    /// What holds for the run as a whole.
    #[serde(default)]
    pub run: Run,
    /// One row for each configuration.
    pub results: Vec<Row>,
}

impl Results {
    /// A run that starts now and has no rows yet.
    pub(crate) fn new(machine: Machine) -> Self {
        let now = std::time::SystemTime::now();
        let run = Run {
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            started: Some(humantime::format_rfc3339_seconds(now).to_string()),
            ..Run::default()
        };
        Self { format: FORMAT, machine, run, results: Vec::new() }
    }

    /// Whether a row was measured or failed, as opposed to being unsupported.
    pub(crate) fn has_measurements(&self) -> bool {
        self.results.iter().any(|row| row.status != Status::Unsupported)
    }
}

/// What holds for every row of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The version of `ipc-bench`.
    pub version: Option<String>,
    /// The command line, without the addresses and folders that could name a host or a user.
    pub command: Option<String>,
    /// The name that the user gave the run.
    pub label: Option<String>,
    /// When it started, in RFC 3339 and UTC.
    pub started: Option<String>,
    /// It had not finished when this was saved: rows or rounds may be missing.
    pub interrupted: bool,
    /// The periods in which the CPU quota ran out, so that the processes were stopped. `None`
    /// without a quota.
    pub throttled_periods: Option<u64>,
    /// The clock that timed it.
    pub clock: Option<Clock>,
    /// The placements that it saw, the main one first. Empty if no floor was measured.
    pub placements: Vec<Placement>,
    /// Sentences for the reader, free of addresses and host names. Reports work out by themselves
    /// what other keys tell: a debug build, a shared CPU, pinning, placements, an interruption.
    pub warnings: Vec<String>,
}

/// The clock that timed a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clock {
    /// Its name, such as `CLOCK_MONOTONIC (tsc)`.
    pub source: String,
    /// The smallest step seen between two readings.
    pub resolution_ns: Option<f64>,
    /// The time that one reading takes.
    pub cost_ns: Option<f64>,
}

/// How far apart the two cores were for a part of the run, told by the floor: the round trip of a
/// bare cache line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// The median floor of its rounds.
    pub floor_ns: f64,
    /// How many rounds ran in it, over all rows.
    pub rounds: u64,
}

/// One configuration and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// What was measured.
    #[serde(flatten)]
    pub config: Config,
    /// Whether it worked.
    pub status: Status,
    /// Why it failed or is unsupported.
    #[serde(default)]
    pub reason: Option<String>,
    /// The figures in the run's main placement, unless `unmatched`.
    #[serde(flatten)]
    pub figures: Figures,
    /// No round ran in the main placement: `figures` come from another one, or from rounds during
    /// which the floor moved.
    #[serde(default)]
    pub unmatched: bool,
    /// The figures in the placements that `figures` do not cover.
    #[serde(default)]
    pub other_placements: Vec<Figures>,
}

impl Row {
    /// A row that was measured.
    pub(crate) fn ok(config: Config, figures: Figures) -> Self {
        let (status, other_placements) = (Status::Ok, Vec::new());
        Self { config, status, reason: None, figures, unmatched: false, other_placements }
    }

    /// A row whose measurement went wrong.
    pub(crate) fn failed(config: Config, reason: impl Into<String>) -> Self {
        let reason = Some(reason.into());
        Self { status: Status::Failed, reason, ..Self::ok(config, Figures::default()) }
    }

    /// A row that the transport or the platform cannot do.
    pub(crate) fn unsupported(config: Config, reason: impl Into<String>) -> Self {
        Self { status: Status::Unsupported, ..Self::failed(config, reason) }
    }
}

/// What a row measures. No two rows of a run have the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Config {
    /// The transport's name, or a rival's.
    pub transport: String,
    /// The traffic.
    pub workload: Workload,
    /// `spin`, `block` or `adaptive`.
    #[serde(deserialize_with = "wait")]
    pub wait: String,
    /// `full`, `write` or `none`.
    #[serde(deserialize_with = "touch")]
    pub touch: String,
    /// Bytes in a message, or in a request if the reply has another size.
    pub size: u64,
    /// Measured through the tokio interface.
    #[serde(default, rename = "async")]
    pub asynchronous: bool,
    /// Round trips a second for each pair or client on a schedule, or `None` for back to back.
    #[serde(default)]
    pub rate: Option<f64>,
    /// Pairs of producer and consumer that ran at once.
    #[serde(default = "one")]
    pub pairs: u32,
    /// The consumer was started by the user (`--connect`). There is then no floor, and its address
    /// is not recorded.
    #[serde(default)]
    pub external: bool,
    /// How the traffic departs from one message at a time, all of one length.
    #[serde(flatten)]
    pub pattern: Pattern,
}

impl Config {
    /// The producers or clients that ran at once.
    pub fn senders(&self) -> f64 {
        match self.workload {
            Workload::Broadcast => 1.0,
            _ => f64::from(self.pairs) * f64::from(self.pattern.clients),
        }
    }

    /// Bytes in a reply.
    pub fn reply_size(&self) -> u64 {
        self.pattern.reply_size.unwrap_or(self.size)
    }
}

pub(crate) const WAITS: [&str; 3] = ["spin", "adaptive", "block"];
pub(crate) const TOUCHES: [&str; 3] = ["full", "write", "none"];

fn wait<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    one_of(String::deserialize(input)?, &WAITS)
}

fn touch<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    one_of(String::deserialize(input)?, &TOUCHES)
}

fn one_of<E: serde::de::Error>(name: String, known: &'static [&str]) -> Result<String, E> {
    if known.contains(&&*name) { Ok(name) } else { Err(E::unknown_variant(&name, known)) }
}

fn one() -> u32 {
    1
}

/// The traffic of a measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// A request, then its reply.
    PingPong,
    /// Messages one way, with no replies.
    Stream,
    /// Ping-pong with messages that are serialised and parsed as JSON.
    Json,
    /// Messages one way, from one publisher to each of its subscribers.
    Broadcast,
}

impl Workload {
    /// The name in files and on the command line.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::PingPong => "ping-pong",
            Self::Stream => "stream",
            Self::Json => "json",
            Self::Broadcast => "broadcast",
        }
    }

    /// Whether its figures are per message, and not per round trip.
    pub(crate) const fn is_one_way(self) -> bool {
        matches!(self, Self::Stream | Self::Broadcast)
    }
}

/// Whether a row was measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It was.
    Ok,
    /// The measurement went wrong.
    Failed,
    /// The transport or the platform cannot do it.
    Unsupported,
}

impl Status {
    /// The name in files.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Unsupported => "unsupported",
        }
    }
}
