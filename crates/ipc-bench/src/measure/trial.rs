//! Finds out how long an exchange takes, with longer and longer trials.

use std::time::Duration;

use ipc_consumer::shape::{Shape, Workload};

use super::job::Job;

/// A trial this long tells well enough how many exchanges fill a round.
const LONG_NS: f64 = 2e6;
/// A stream's trials grow by this factor for as long as that makes a message clearly cheaper.
const STREAM_GROWTH: f64 = 4.0;
const CLEARLY_CHEAPER: f64 = 0.8;
const LONGEST_NS: f64 = 300e6;
/// If growing made a message this many times cheaper, that was a fixed cost and not noise.
const FIXED_COST_GAIN: f64 = 5.0;

/// What the trials found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    /// What an exchange takes, back to back.
    pub(super) exchange_ns: f64,
    /// The fewest exchanges that make a fair round. It is 1, except where a stream has a large fixed
    /// cost: with Nagle's algorithm its last bytes wait 40 ms, which would swamp a short round.
    pub(super) fewest: u64,
}

/// `run` gets a job and how long it may well take, and returns the nanoseconds per exchange.
pub(super) fn estimate<E>(
    shape: Shape,
    mut run: impl FnMut(Job, Duration) -> Result<f64, E>,
) -> Result<Estimate, E> {
    let is_stream = shape.workload == Workload::Stream;
    let (mut count, mut expected) = (1, Duration::ZERO);
    // The first and the last of the long trials in a row. One alone may only have been held up.
    let mut long: Option<(f64, f64)> = None;
    loop {
        let exchange_ns = run(Job::new(shape, 1, count), expected)?;
        let took_ns = exchange_ns * count as f64;
        long = match long {
            _ if took_ns < LONG_NS => None,
            None => Some((exchange_ns, exchange_ns)),
            Some(_) if !is_stream => return Ok(Estimate { exchange_ns, fewest: 1 }),
            Some((first, last)) if exchange_ns > last * CLEARLY_CHEAPER || took_ns > LONGEST_NS => {
                let fewest = if first > exchange_ns * FIXED_COST_GAIN { count } else { 1 };
                return Ok(Estimate { exchange_ns, fewest });
            }
            Some((first, _)) => Some((first, exchange_ns)),
        };
        let least_growth = if is_stream { STREAM_GROWTH } else { 1.0 };
        let growth = (1.5 * LONG_NS / took_ns).clamp(least_growth, 30.0);
        count = (count as f64 * growth).ceil() as u64;
        expected = Duration::from_nanos((took_ns * growth) as u64);
    }
}

#[cfg(test)]
mod tests {
    use ipc_consumer::shape::Touch;

    use super::*;

    fn with_costs(workload: Workload, fixed_ns: f64, each_ns: f64) -> Estimate {
        let shape = Shape::plain(workload, Touch::Full, 64);
        estimate(shape, |job, _| Ok::<_, ()>(each_ns + fixed_ns / job.timed as f64)).unwrap()
    }

    #[test]
    fn a_small_fixed_cost_is_outgrown() {
        for workload in [Workload::PingPong, Workload::Stream] {
            let estimate = with_costs(workload, 20e3, 100.0);
            assert!(estimate.exchange_ns < 102.0 && estimate.fewest == 1, "{estimate:?}");
        }
    }

    #[test]
    fn a_stream_whose_end_stalls_gets_rounds_that_dwarf_the_stall() {
        let estimate = with_costs(Workload::Stream, 40e6, 1000.0);
        assert!(estimate.exchange_ns < 1160.0 && estimate.fewest > 250_000, "{estimate:?}");
    }
}
