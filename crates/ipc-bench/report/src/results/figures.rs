//! The keys of a row that say what was measured.

use serde::{Deserialize, Serialize};

use super::config::Config;

/// A schedule counts as held if at least this share of its rate was reached.
const HELD: f64 = 0.95;

/// What was measured in one placement. `None` means not measured. For a stream, read
/// "message" for "round trip".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    /// An index into the run's `placements`. `None` without a floor, or if it moved in every round.
    pub placement: Option<usize>,
    /// The floor beside the rounds that were counted.
    pub floor_ns: Option<f64>,
    /// Rounds that were counted.
    pub rounds: Option<u64>,
    /// The connections that those rounds were spread over, each between new processes.
    pub connections: Option<u64>,
    /// Round trips in those rounds, for each pair or client.
    pub iterations: Option<u64>,
    /// Time per round trip, as one pair or client sees it. With a rate, from the scheduled time.
    pub time_ns: Option<f64>,
    /// The lower end of the 95% confidence interval of `time_ns`.
    pub time_low_ns: Option<f64>,
    /// The upper end of that interval.
    pub time_high_ns: Option<f64>,
    /// Round trips a second, all pairs or clients together. With a rate, what was achieved.
    pub per_second: Option<f64>,
    /// With a rate, whether the transport could not hold it. The times then grow with the backlog.
    pub missed_rate: Option<bool>,
    /// Round trips a second of each pair. Empty for one pair.
    pub pair_per_second: Vec<f64>,
    /// Round trips a second of each client. Empty for one client.
    pub client_per_second: Vec<f64>,
    /// The time per round trip of a round's slowest client.
    pub worst_client_ns: Option<f64>,
    /// The highest 99th percentile that a client had.
    pub worst_client_p99_ns: Option<f64>,
    /// Single round trips that were timed for the percentiles.
    pub samples: Option<u64>,
    /// Their median. Like the other percentiles, `None` with too few samples.
    pub p50_ns: Option<f64>,
    /// Their 90th percentile.
    pub p90_ns: Option<f64>,
    /// Their 99th percentile.
    pub p99_ns: Option<f64>,
    /// The lower end of the interval of `p99_ns`.
    pub p99_low_ns: Option<f64>,
    /// The upper end of that interval.
    pub p99_high_ns: Option<f64>,
    /// Their 99.9th percentile.
    pub p999_ns: Option<f64>,
    /// The slowest of them.
    pub max_ns: Option<f64>,
    /// CPU time per round trip, all processes together.
    pub cpu_ns: Option<f64>,
    /// The lower end of the interval of `cpu_ns`.
    pub cpu_low_ns: Option<f64>,
    /// The upper end of that interval.
    pub cpu_high_ns: Option<f64>,
    /// For a broadcast with one publisher, its part of `cpu_ns`.
    pub publisher_cpu_ns: Option<f64>,
    /// Context switches per round trip, all processes together.
    pub context_switches: Option<f64>,
    /// System calls per round trip, all processes together.
    pub syscalls: Option<f64>,
    /// The most by which a tick of the timer beside the producer was late.
    pub timer_late_ns: Option<f64>,
    /// The shared memory that both sides of a new connection have resident.
    pub shared_new_bytes: Option<u64>,
    /// That memory after a round.
    pub shared_used_bytes: Option<u64>,
    /// That memory once both sides have then waited in a receive for a second.
    pub shared_rested_bytes: Option<u64>,
}

impl Figures {
    /// Whether the round trips fell behind the schedule of `config`. It is worked out from the rate
    /// that was achieved, so that it also holds for files from before the key `missed_rate`.
    pub(crate) fn fell_behind(&self, config: &Config) -> bool {
        // A round ends with the reply to its last request, which may take up to one more period.
        let per_round =
            self.iterations.zip(self.rounds).map(|(all, rounds)| all as f64 / rounds as f64);
        let least = HELD * per_round.map_or(1.0, |count| count / (count + 1.0));
        let rates = config.rate.zip(self.per_second);
        rates.is_some_and(|(asked, achieved)| achieved < least * asked * config.senders())
    }

    /// These figures with `missed_rate` set.
    #[must_use]
    pub fn with_rate_checked(self, config: &Config) -> Self {
        Self { missed_rate: config.rate.map(|_| self.fell_behind(config)), ..self }
    }
}
