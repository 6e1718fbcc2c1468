//! A round to run, who runs it, and what comes of it.

use std::time::{Duration, Instant};

use ipc_consumer::cpu::Usage;
use ipc_consumer::shape::{Shape, Workload};
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::schedule::Schedule;

/// The path that a producer calls `stat` on, to leave a mark in a trace of its system calls.
pub(super) const TRACE_MARK: &str = "/ipc-bench-mark";

/// A round to run. The counts are for each producer or client.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The messages.
    pub(super) shape: Shape,
    /// Untimed exchanges, which come first.
    pub(super) warm: u64,
    /// Exchanges that are timed as a whole.
    pub(super) timed: u64,
    /// Round trips that are then timed one by one.
    pub(super) singles: u64,
    /// Send the `timed` ones on this schedule, and time each. Its lead-in is among them.
    pub(super) schedule: Option<Schedule>,
    /// Leave a [`TRACE_MARK`] before and after the `timed` ones.
    pub(super) marked: bool,
    /// How long both sides wait in a receive before the round.
    pub(super) rest: Duration,
}

impl Job {
    /// `warm` untimed exchanges, then `timed` ones back to back.
    pub fn new(shape: Shape, warm: u64, timed: u64) -> Self {
        Self { shape, warm, timed, singles: 0, schedule: None, marked: false, rest: Duration::ZERO }
    }

    /// The `timed` exchanges that follow the lead-in.
    pub(super) fn counted(&self) -> u64 {
        self.timed - self.schedule.map_or(0, |schedule| schedule.lead_in)
    }

    /// Whether its messages are timed one way, by [`stamps`](ipc_consumer::stamps).
    pub(super) fn is_stamped(&self) -> bool {
        self.schedule.is_some()
            && matches!(self.shape.workload, Workload::Stream | Workload::Broadcast)
    }
}

/// What one producer or client timed in a round.
#[derive(Debug)]
pub struct Timing {
    /// When the timed exchanges started.
    pub(super) start: Instant,
    /// How long they took.
    pub elapsed: Duration,
    /// The nanoseconds of each round trip that was timed by itself.
    pub(super) latencies: Vec<u64>,
    /// The most by which a tick was late, if a timer ran beside the timed exchanges.
    pub(super) timer_lateness: Option<Duration>,
}

/// What came of a round.
#[derive(Debug)]
pub(super) struct Measurement {
    /// One for each producer or client.
    pub(super) timings: Vec<Timing>,
    /// What the timed exchanges cost each process, less its spinning to keep a schedule.
    pub(super) usages: Vec<Usage>,
}

/// The connected processes that measure a result. They sleep between rounds, and end when this is
/// dropped.
pub(super) trait Participants {
    /// Runs a round, giving up after `patience`. After an error, drop them.
    fn run(&mut self, job: Job, patience: Duration) -> Result<Measurement, Failure>;

    /// Ends the processes, and fails if one had died or does not end within `patience`.
    fn close(self: Box<Self>, patience: Duration) -> Result<(), Failure>;

    /// Whether a consumer that the user started is a debug build.
    fn has_debug_consumer(&self) -> bool {
        false
    }
}
