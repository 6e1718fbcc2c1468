//! Sending at a fixed rate.

use std::time::{Duration, Instant};
use std::{hint, thread};

use ipc_consumer::Fault;
use ipc_consumer::traffic::Traffic;
use ipc_consumer::wire::Wire;
use serde::{Deserialize, Serialize};

use super::stop;

/// A sleep overshoots, so a sender that may spin wakes this much early and spins for the rest.
const WAKE_EARLY: Duration = Duration::from_micros(300);
/// How often a long sleep looks for Ctrl-C.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// When one producer or client sends.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Schedule {
    /// Requests a second.
    pub(super) rate: f64,
    /// The fraction of a period by which each request comes earlier.
    pub(super) lead: f64,
    /// Whether the sender spins up to each moment. It must not if other senders need its CPU.
    pub(super) spins: bool,
}

impl Schedule {
    pub(super) fn at(rate: f64) -> Self {
        Self { rate, lead: 0.0, spins: true }
    }

    /// When the message with this `index` is due, after the start.
    pub(super) fn moment_ns(self, index: usize) -> u64 {
        (((index + 1) as f64 - self.lead) * 1e9 / self.rate) as u64
    }

    /// Makes a round trip for each of `latencies`, which gets the time from the request's moment
    /// to its reply, even if it was sent late. Returns the time that was spent spinning.
    pub(super) fn follow(
        self,
        wire: &mut dyn Wire,
        traffic: &mut Traffic,
        start: Instant,
        mut latencies: &mut [u64],
    ) -> Result<Duration, Fault> {
        let (mut sent, mut spun) = (0, Duration::ZERO);
        let moment_ns = |index| self.moment_ns(index);
        while !latencies.is_empty() {
            spun += wait_until(start + Duration::from_nanos(moment_ns(sent)), self.spins)?;
            let now_ns = start.elapsed().as_nanos() as u64;
            let moments = (sent..).map(moment_ns).take_while(|&moment| moment <= now_ns);
            let due =
                latencies.iter_mut().zip(moments).map(|(slot, moment)| *slot = moment).count();
            let (overdue, later) = latencies.split_at_mut(due);
            traffic.time_overdue(wire, start, overdue)?;
            (sent, latencies) = (sent + due, later);
        }
        Ok(spun)
    }
}

/// Sleeps until `moment`, or if it `spins` until shortly before. Returns the time that it spun.
pub(super) fn wait_until(moment: Instant, spins: bool) -> Result<Duration, Fault> {
    let early = if spins { WAKE_EARLY } else { Duration::ZERO };
    // Each look would count as the CPU time of an idle connection.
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
