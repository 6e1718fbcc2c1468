//! Cuts what is to be measured for one result into rounds.
//!
//! A round times about 12 ms, or 250 ms with `--rate`, and the consumer sleeps between rounds. A
//! round has three parts:
//!
//! - About 2 ms of untimed exchanges warm the caches. On a new connection they last 4 ms, or 16 ms
//!   with several messages in flight, to go round the largest queues.
//! - The timed exchanges run between two readings of the clock.
//! - A quarter as many round trips (with `-n`, as many) are timed one by one for the percentiles. A
//!   stream has none, and neither has `--multi-thread`. With `--rate`, the timed exchanges
//!   themselves are timed one by one.
//!
//! Rounds are longer when they must hold 16 windows or batches, or outweigh the 40 ms that Nagle's
//! algorithm adds to a stream.

use std::time::Duration;

use ipc_consumer::shape::{Pattern, Shape, Workload};

use super::job::Job;
use super::schedule::Schedule;
use super::trial::Estimate;
use crate::plan::{Amount, Rate};

/// A round is short, so that the cores seldom move during one.
const ROUND_NS: f64 = 12.5e6;
/// On a schedule it is longer, so that a backlog has time to show.
const PACED_ROUND_NS: f64 = 250e6;
const WARM_NS: f64 = 2e6;
/// A new connection has memory to fault in and buffers to grow, so its first warm-up is longer: this
/// time, and [`FIRST_WARM_WINDOWS`] as far as they fit in [`LONGEST_FIRST_WARM_NS`].
const FIRST_WARM_NS: f64 = 4e6;
/// With several messages in flight, the first warm-up must go once round queues of megabytes.
const FIRST_DEEP_WARM_NS: f64 = 16e6;
const FIRST_WARM_WINDOWS: u64 = 4;
const LONGEST_FIRST_WARM_NS: f64 = 100e6;
/// Enough rounds for a confidence interval, even of a small amount.
const FEWEST_ROUNDS: f64 = 8.0;
/// What a result still gets if one round takes most of the duration.
const FEWEST_SLOW_ROUNDS: f64 = 3.0;
/// Beyond this many, rounds get longer instead.
const MOST_ROUNDS: f64 = 2000.0;
/// A round has this many windows or batches, so that filling and draining them count for little;
/// but it is not made longer than [`STRETCHED_ROUND_NS`] for that.
const FEWEST_WINDOWS: u64 = 16;
/// Where lengths or think times are random, a round has this many messages, so that their mean
/// holds. [`STRETCHED_ROUND_NS`] limits this too.
const FEWEST_DRAWN: u64 = 64;
const STRETCHED_ROUND_NS: f64 = 250e6;
const FEWEST_TRACED: u64 = 10;
const MOST_SINGLES: u64 = 100_000;
/// Each round trip on a schedule is kept until the round ends.
const MOST_PACED: u64 = 10_000_000;

/// The rounds of one result.
#[derive(Debug)]
pub(super) struct RoundPlan {
    shape: Shape,
    amount: Amount,
    rate: Option<Rate>,
    /// What an exchange takes back to back, as last seen.
    pub(super) exchange_ns: f64,
    /// The fewest exchanges that make a fair round.
    fewest: u64,
    /// How many rounds make up the amount.
    pub(super) rounds: u64,
}

impl RoundPlan {
    pub(super) fn new(
        shape: Shape,
        amount: Amount,
        rate: Option<Rate>,
        estimate: Estimate,
    ) -> Self {
        let Estimate { exchange_ns, fewest } = estimate;
        let fewest =
            fewest.max(for_pattern(shape.pattern).min((STRETCHED_ROUND_NS / exchange_ns) as u64));
        let mut plan = Self { shape, amount, rate, exchange_ns, fewest, rounds: 1 };
        let exchanges = plan.exchanges();
        let round_ns = if rate.is_some() { PACED_ROUND_NS } else { ROUND_NS };
        let rounds = (exchanges * plan.pace_ns() / round_ns).round();
        let rounds = rounds.clamp(FEWEST_ROUNDS, MOST_ROUNDS).min(exchanges / fewest as f64);
        plan.rounds = (rounds as u64).max(1);
        plan
    }

    /// The time from the start of one timed exchange to the start of the next.
    fn pace_ns(&self) -> f64 {
        self.rate.map_or(0.0, |rate| 1e9 / rate.per_second).max(self.exchange_ns)
    }

    fn exchanges(&self) -> f64 {
        match self.amount {
            Amount::Count(count) => count as f64,
            Amount::Time(time) => (time.as_nanos() as f64 / self.pace_ns())
                .max(FEWEST_SLOW_ROUNDS * self.fewest as f64),
        }
    }

    /// The round with this index. Those past [`Self::rounds`] are extra ones.
    pub(super) fn job(&self, index: u64) -> Job {
        let (timed, singles) = match self.amount {
            Amount::Count(count) => {
                let timed = count / self.rounds + u64::from(index < count % self.rounds);
                (timed, timed)
            }
            Amount::Time(_) => {
                let timed = ((self.exchanges() / self.rounds as f64).round() as u64).max(1);
                (timed, timed.div_ceil(4).max(self.fewest.min(timed)))
            }
        };
        let job = Job::new(self.shape, ((WARM_NS / self.exchange_ns) as u64).max(1), timed);
        match (self.rate, self.shape.workload) {
            (Some(rate), _) => {
                let schedule = Schedule::at(rate);
                Job {
                    timed: schedule.lead_in + timed.min(MOST_PACED),
                    schedule: Some(schedule),
                    ..job
                }
            }
            (None, Workload::Stream) => job,
            // A single round trip would include starting its task.
            (None, _) if self.shape.pattern.multi_thread => job,
            (None, _) => Job { singles: singles.min(MOST_SINGLES), ..job },
        }
    }

    /// `job` as the first of its result on a connection.
    pub(super) fn on_new_connection(&self, job: Job) -> Job {
        let Pattern { window, batch, .. } = self.shape.pattern;
        let fitting = |ns: f64| (ns / self.exchange_ns) as u64;
        let windows = FIRST_WARM_WINDOWS * u64::from(window.max(batch));
        let is_deep =
            self.rate.is_none() && (window > 1 || self.shape.workload == Workload::Stream);
        let least = fitting(if is_deep { FIRST_DEEP_WARM_NS } else { FIRST_WARM_NS });
        let warm = windows.min(fitting(LONGEST_FIRST_WARM_NS)).max(least);
        Job { warm: warm.max(job.warm), ..job }
    }

    /// The round in which system calls are counted. It is long enough for the few at its edges
    /// not to matter, whatever the amount.
    pub(super) fn traced_job(&self) -> Job {
        let timed = ((ROUND_NS / self.pace_ns()) as u64).max(FEWEST_TRACED);
        let job = self.job(0);
        Job { timed, schedule: job.schedule.map(|it| Schedule { lead_in: 0, ..it }), ..job }
    }

    /// How long `job` should take.
    pub(super) fn expected(&self, job: Job) -> Duration {
        let untimed = (job.warm + job.singles) as f64 * self.exchange_ns;
        Duration::from_nanos((untimed + job.timed as f64 * self.pace_ns()) as u64)
    }
}

/// The fewest exchanges that show `pattern` in its steady state.
fn for_pattern(Pattern { window, batch, vary, think_ns, .. }: Pattern) -> u64 {
    let at_once = u64::from(window.max(batch));
    let windows = if at_once > 1 { FEWEST_WINDOWS * at_once } else { 1 };
    windows.max(if vary || think_ns > 0 { FEWEST_DRAWN } else { 1 })
}

#[cfg(test)]
mod tests {
    use ipc_consumer::shape::Touch;

    use super::*;

    const PING: Shape = Shape::plain(Workload::PingPong, Touch::Full, 4);
    const HALF_A_SECOND: Amount = Amount::Time(Duration::from_millis(500));

    fn timed(amount: Amount, rate: Option<f64>, exchange_ns: f64) -> Vec<u64> {
        let rate = rate.map(|per_second| Rate { per_second, arrivals: Default::default() });
        let plan = RoundPlan::new(PING, amount, rate, Estimate { exchange_ns, fewest: 1 });
        (0..plan.rounds).map(|index| plan.job(index).counted()).collect()
    }

    #[test]
    fn the_rounds_add_up_to_the_number_asked_for() {
        for count in [1, 7, 1000, 1_000_003] {
            for exchange_ns in [100.0, 35e3, 1e9] {
                let rounds = timed(Amount::Count(count), None, exchange_ns);
                assert_eq!(rounds.iter().sum::<u64>(), count);
                assert!(!rounds.contains(&0));
            }
        }
    }

    #[test]
    fn the_rounds_fill_the_duration() {
        assert_eq!(timed(HALF_A_SECOND, None, 100.0), [125_000; 40]);
        assert_eq!(timed(HALF_A_SECOND, None, 1e9), [1; 3]);
        assert_eq!(timed(HALF_A_SECOND, Some(1600.0), 100.0), [100; 8]);
    }

    #[test]
    fn a_round_holds_many_windows_unless_they_are_slow() {
        let shape = Shape { pattern: Pattern { window: 64, ..Pattern::PLAIN }, ..PING };
        let job = |exchange_ns| {
            RoundPlan::new(shape, HALF_A_SECOND, None, Estimate { exchange_ns, fewest: 1 }).job(0)
        };
        assert!(job(100e3).timed >= 1024 && job(100e3).singles >= 1024);
        assert_eq!(job(10e6).timed, 25);
    }

    #[test]
    fn a_rate_past_what_the_transport_manages_does_not_stretch_the_run() {
        assert_eq!(timed(HALF_A_SECOND, Some(1e9), 62_500.0), [1000; 8]);
    }
}
