//! A whole run, and its rows.

use serde::{Deserialize, Serialize};

use super::config::Config;
use super::figures::Figures;
use super::machine::Machine;

/// The format that this version writes, and the newest that it reads.
pub(super) const FORMAT: u64 = 1;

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
    pub fn new(machine: Machine) -> Self {
        let now = std::time::SystemTime::now();
        let run = Run {
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            started: Some(humantime::format_rfc3339_seconds(now).to_string()),
            ..Run::default()
        };
        Self { format: FORMAT, machine, run, results: Vec::new() }
    }

    /// Whether a row was measured or failed, as opposed to being unsupported.
    pub fn has_measurements(&self) -> bool {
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
    pub fn ok(config: Config, figures: Figures) -> Self {
        let (status, other_placements) = (Status::Ok, Vec::new());
        Self { config, status, reason: None, figures, unmatched: false, other_placements }
    }

    /// A row whose measurement went wrong.
    pub fn failed(config: Config, reason: impl Into<String>) -> Self {
        let reason = Some(reason.into());
        Self { status: Status::Failed, reason, ..Self::ok(config, Figures::default()) }
    }

    /// A row that the transport or the platform cannot do.
    pub fn unsupported(config: Config, reason: impl Into<String>) -> Self {
        Self { status: Status::Unsupported, ..Self::failed(config, reason) }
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
