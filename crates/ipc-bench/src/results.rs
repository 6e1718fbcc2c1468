//! What a run measured: the types of `results.json`, which `docs/results-format.md` describes.
//!
//! Files that were written once must stay readable. So a key is never renamed or given another
//! meaning, and a new key needs a default.

#[cfg(test)]
pub(crate) mod examples;
mod file;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Deserializer, Serialize};

use crate::machine::Machine;
pub use file::Error;
pub(crate) use file::{FILE_NAME, write_atomically};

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
}

/// What holds for every row of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The version of `ipc-bench`.
    pub version: Option<String>,
    /// When it started, in RFC 3339 and UTC.
    pub started: Option<String>,
    /// It had not finished when this was saved: rows or rounds may be missing.
    pub interrupted: bool,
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
    /// Bytes in a message.
    pub size: u64,
    /// Measured through the tokio interface.
    #[serde(default, rename = "async")]
    pub asynchronous: bool,
    /// Round trips a second on a schedule, or `None` for back to back.
    #[serde(default)]
    pub rate: Option<f64>,
    /// Pairs of producer and consumer that ran at once.
    #[serde(default = "one")]
    pub pairs: u32,
    /// The consumer was started by the user (`--connect`). There is then no floor, and its address
    /// is not recorded.
    #[serde(default)]
    pub external: bool,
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
}

impl Workload {
    /// The name in files and on the command line.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::PingPong => "ping-pong",
            Self::Stream => "stream",
            Self::Json => "json",
        }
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

/// What was measured in one placement. `None` means not measured. For [`Workload::Stream`], read
/// "message" for "round trip".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    /// An index into [`Run::placements`]. `None` without a floor, or if it moved in every round.
    pub placement: Option<usize>,
    /// The floor beside the rounds that were counted.
    pub floor_ns: Option<f64>,
    /// Rounds that were counted.
    pub rounds: Option<u64>,
    /// Round trips in those rounds.
    pub iterations: Option<u64>,
    /// Time per round trip, as one pair sees it. With a rate, from the scheduled time.
    pub time_ns: Option<f64>,
    /// The lower end of the 95% confidence interval of `time_ns`.
    pub time_low_ns: Option<f64>,
    /// The upper end of that interval.
    pub time_high_ns: Option<f64>,
    /// Round trips a second, all pairs together. With a rate, what was achieved.
    pub per_second: Option<f64>,
    /// Round trips a second of each pair. Empty for one pair.
    pub pair_per_second: Vec<f64>,
    /// Single round trips that were timed for the percentiles.
    pub samples: Option<u64>,
    /// Their median. Like the other percentiles, `None` with too few samples.
    pub p50_ns: Option<f64>,
    /// Their 90th percentile.
    pub p90_ns: Option<f64>,
    /// Their 99th percentile.
    pub p99_ns: Option<f64>,
    /// Their 99.9th percentile.
    pub p999_ns: Option<f64>,
    /// The slowest of them.
    pub max_ns: Option<f64>,
    /// CPU time per round trip, both processes together.
    pub cpu_ns: Option<f64>,
    /// Context switches per round trip, both processes together.
    pub context_switches: Option<f64>,
    /// System calls per round trip, both processes together.
    pub syscalls: Option<f64>,
}
