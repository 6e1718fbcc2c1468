//! Sending at a rate.
//!
//! With `--window`, requests that fall due while replies are awaited go out together after those
//! replies.

use std::time::{Duration, Instant};
use std::{hint, thread};

use ipc_consumer::shape::Workload;
use ipc_consumer::timed::Task;
use ipc_consumer::traffic::Traffic;
use ipc_consumer::wire::Wire;
use ipc_consumer::{Fault, draws, stamps};
use serde::{Deserialize, Serialize};

use super::stop;
use crate::plan::Rate;
use crate::results::Arrivals;
use crate::sys::PreciseSleeps;

/// A sleep overshoots, so a sender that may spin wakes this much early and spins for the rest.
const WAKE_EARLY: Duration = Duration::from_micros(300);
/// How often a long sleep checks for Ctrl-C.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// A round has a new connection, whose receiver has yet to learn the pace. So it starts with this
/// many uncounted messages, or as many as fit in [`LONGEST_LEAD_IN`] seconds.
const LEAD_IN: f64 = 24.0;
const LONGEST_LEAD_IN: f64 = 0.5;

/// When one producer or client sends.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Schedule {
    pub(super) rate: Rate,
    /// How many messages come first, whose times do not count.
    pub(super) lead_in: u64,
    /// The fraction of a period by which each message comes earlier. It tells the senders apart.
    pub(super) lead: f64,
    /// Whether an exact sender spins up to each moment. It must not if other senders need its CPU.
    pub(super) spins: bool,
}

impl Schedule {
    pub(super) fn at(rate: Rate) -> Self {
        let lead_in = LEAD_IN.min(rate.per_second * LONGEST_LEAD_IN) as u64;
        Self { rate, lead_in, lead: 0.0, spins: true }
    }

    /// When each of `count` messages is due, in nanoseconds after the start. Random moments are drawn
    /// from the first message's `sequence`, and take as long as steady ones.
    pub(super) fn moments(self, count: u64, sequence: u32) -> Vec<u64> {
        let period = 1e9 / self.rate.per_second;
        if self.rate.arrivals != Arrivals::Poisson {
            return (1..=count).map(|index| ((index as f64 - self.lead) * period) as u64).collect();
        }
        let mut random = draws::random(u64::from(sequence) ^ self.lead.to_bits());
        let mut sum = 0.0;
        let sums = Vec::from_iter((0..count).map(|_| {
            sum -= ((f64::from(random()) + 0.5) / 2f64.powi(32)).ln();
            sum
        }));
        sums.iter().map(|part| (part / sum * count as f64 * period) as u64).collect()
    }

    /// Plays the producer's part, with `times` holding the [`moments`](Self::moments). They become
    /// the latencies of round trips, or a stream's times as in [`send`](Self::send). Returns the time
    /// that was spent spinning.
    pub(super) fn follow(
        self,
        wire: &mut dyn Wire,
        traffic: &mut Traffic,
        start: Instant,
        times: &mut [u64],
    ) -> Result<Duration, Fault> {
        if traffic.shape.workload != Workload::Stream {
            return self.when_due(start, times, |due| traffic.time_overdue(wire, start, due));
        }
        let spun = self.send(start, times, || wire.run(Task::Send(1), traffic))?;
        wire.run(Task::Receive(1), traffic).map(|()| spun)
    }

    /// Calls `send` at each of the moments in `times`, which become the [`stamps`] that the messages'
    /// latencies count from.
    pub(super) fn send(
        self,
        start: Instant,
        times: &mut [u64],
        mut send: impl FnMut() -> Result<(), Fault>,
    ) -> Result<Duration, Fault> {
        self.when_due(start, times, |due| {
            due.iter_mut().try_for_each(|time| {
                let waited = start.elapsed().as_nanos() as u64 - *time;
                *time = stamps::now() - waited;
                send()
            })
        })
    }

    /// Gives `send` the `times` that are due, as they come. A message's latency counts from its
    /// scheduled moment, even if an earlier one held it up. But if a sender that is not exact slept
    /// until then, the latency counts from when it woke.
    fn when_due(
        self,
        start: Instant,
        mut times: &mut [u64],
        mut send: impl FnMut(&mut [u64]) -> Result<(), Fault>,
    ) -> Result<Duration, Fault> {
        let is_exact = self.rate.arrivals == Arrivals::Exact;
        let _precise = is_exact.then(PreciseSleeps::begin);
        let mut spun = Duration::ZERO;
        while let Some(&next) = times.first() {
            let moment = start + Duration::from_nanos(next);
            let sleeps = !is_exact && Instant::now() < moment;
            spun += sleep_until(moment, is_exact && self.spins)?;
            let now = start.elapsed().as_nanos() as u64;
            let (due, later) =
                times.split_at_mut(times.iter().take_while(|&&at| at <= now).count());
            if sleeps {
                due.fill(now);
            }
            send(due)?;
            times = later;
        }
        Ok(spun)
    }
}

/// Waits for the start of a part, and if it `spins`, sleeps only until shortly before.
pub(super) fn wait_until(moment: Instant, spins: bool) -> Result<(), Fault> {
    let _precise = PreciseSleeps::begin();
    sleep_until(moment, spins).map(drop)
}

/// Sleeps until `moment`, or if it `spins` until shortly before. Returns the time that it spun.
fn sleep_until(moment: Instant, spins: bool) -> Result<Duration, Fault> {
    let early = if spins { WAKE_EARLY } else { Duration::ZERO };
    // Each wake-up to check for Ctrl-C would count as the CPU time of an idle connection.
    let longest = if stop::is_possible() { LONGEST_SLEEP } else { Duration::MAX };
    let mut now = Instant::now();
    while now + early < moment {
        if stop::requested() {
            return Err(Fault::Wrong("interrupted".into()));
        }
        thread::sleep((moment - now - early).min(longest));
        now = Instant::now();
    }
    let spun = moment.saturating_duration_since(now);
    while now < moment {
        hint::spin_loop();
        now = Instant::now();
    }
    Ok(spun)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(arrivals: Arrivals) -> Schedule {
        Schedule::at(Rate { per_second: 1000.0, arrivals })
    }

    #[test]
    fn poisson_moments_keep_the_rate_and_have_exponential_gaps() {
        let moments = schedule(Arrivals::Poisson).moments(10_000, 7);
        assert_eq!(moments.last(), schedule(Arrivals::Sleep).moments(10_000, 7).last());
        let longer_than = |ns| moments.windows(2).filter(|pair| pair[1] - pair[0] > ns).count();
        assert!(
            longer_than(1_000_000).abs_diff(3679) < 150
                && longer_than(3_000_000).abs_diff(498) < 70
        );
        assert_ne!(moments, schedule(Arrivals::Poisson).moments(10_000, 8));
    }

    #[test]
    fn a_message_that_was_held_up_counts_from_its_moment() {
        let (start, mut times) = (Instant::now() - Duration::from_secs(1), [1000, 2000]);
        schedule(Arrivals::Sleep).when_due(start, &mut times, |_| Ok(())).unwrap();
        assert_eq!(times, [1000, 2000]);
    }
}
