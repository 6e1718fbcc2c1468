//! Waking at a precise time, although timers fire late.
//!
//! A timer is late by the thread's timer slack, and by the time that the CPU takes to wake. After a
//! short sleep that is steady, and after a long one it is far longer and scattered. So a long sleep
//! ends with time to spare, and a short one follows it.

use std::time::Duration;

/// A CPU stays quick to wake for a sleep that asks for no more than this.
const SHORT: Duration = Duration::from_micros(120);
/// A shorter sleep costs about as much CPU time as spinning.
const SHORTEST: Duration = Duration::from_micros(10);

/// How late this thread's timers are.
#[derive(Debug)]
pub(crate) struct Alarm {
    short: Lateness,
    long: Lateness,
}

/// An estimate of how late timers fire, biased towards the late ones. It rises fast, though one
/// outlier raises it only by a limited step, and it falls slowly.
#[derive(Debug)]
struct Lateness(Duration);

impl Lateness {
    fn learn(&mut self, late: Duration) {
        self.0 = match late.checked_sub(self.0) {
            Some(more) => self.0 + more.min(self.0 / 4 + SHORTEST),
            None => self.0 - (self.0 - late) / 8,
        };
    }
}

impl Alarm {
    /// It starts from Linux's default slack of 50 µs.
    pub(crate) fn new() -> Self {
        let [short, long] = [60, 120].map(|micros| Lateness(Duration::from_micros(micros)));
        Self { short, long }
    }

    /// The sleep to ask for, so as to be awake when `left` has passed. `None` means to stay awake.
    pub(crate) fn nap(&self, left: Duration) -> Option<Duration> {
        let nap = left.checked_sub(self.short.0).filter(|&nap| nap >= SHORTEST)?;
        Some(nap.saturating_sub(self.long.0 + SHORT / 4).max(SHORT).min(nap))
    }

    /// Notes a wait that had no time for a nap, and lowers the estimate slightly. Only a nap can
    /// show that timers have become more punctual, so this makes sure that one is eventually tried.
    pub(crate) fn was_unused(&mut self) {
        self.short.0 -= self.short.0 / 512;
    }

    /// Notes that a sleep of `nap` ended `late`, and returns how much later than usual that was.
    pub(crate) fn rang(&mut self, nap: Duration, late: Duration) -> Duration {
        let lateness = if nap <= SHORT { &mut self.short } else { &mut self.long };
        let usual = lateness.0;
        lateness.learn(late);
        late.saturating_sub(usual)
    }

    /// Estimates how long waking up took, for a sleep of length `slept` that a message ended.
    pub(crate) fn waking_time(&self, slept: Duration) -> Duration {
        self.long.0.saturating_sub(self.short.0).min(slept.saturating_sub(SHORT + self.short.0))
    }
}
