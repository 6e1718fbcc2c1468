//! Keeping a publisher from spending all its time on wake-ups. It affects only how soon messages are
//! seen.
//!
//! Many subscribers can keep up with a publisher that wakes each of them for each message, and so it
//! stays that slow. So a publisher that sends again right after a long round of wake-ups asks for a
//! *rest*: before a subscriber asks for a wake-up, it sleeps by the clock until such a round is over.

use std::time::{Duration, Instant};

use ipc_link::atomic::Ordering::Relaxed;

use crate::layout::Ring;

/// Waking fewer subscribers takes less time than a timer's slack.
const MANY: u32 = 12;
/// The longest rest that a subscriber takes, whatever it is asked.
const LONGEST: Duration = Duration::from_millis(10);

/// The publisher's side. It reads the clock only around sends that follow many wake-ups.
#[derive(Debug, Default)]
pub(crate) struct Rests {
    /// When the last send ended, if it is to be compared with the next.
    ended: Option<Instant>,
    /// When the present send began, if so.
    began: Option<Instant>,
    /// How long the last round of many wake-ups took.
    round: Duration,
    is_asking: bool,
}

impl Rests {
    /// Before a send: asks for rests if there was next to no pause since the last, and ends them if not.
    #[inline(always)]
    pub(crate) fn before_send(&mut self, ring: Ring<'_>) {
        if self.ended.is_some() {
            self.decide(ring, Instant::now());
        }
    }

    #[cold]
    fn decide(&mut self, ring: Ring<'_>, now: Instant) {
        self.is_asking = self.ended.take().is_some_and(|ended| 8 * (now - ended) < self.round);
        self.began = Some(now);
        let rest = if self.is_asking { (self.round * 3 / 2).min(LONGEST) } else { Duration::ZERO };
        ring.header.hints.0.rest.store(rest.as_micros() as u32, Relaxed);
    }

    /// After a send that has `woken` so many.
    #[inline(always)]
    pub(crate) fn after_send(&mut self, woken: u32) {
        if woken > 0 || self.began.is_some() {
            self.note(woken);
        }
    }

    #[cold]
    fn note(&mut self, woken: u32) {
        let began = self.began.take();
        self.ended = (woken >= MANY || woken > 0 && self.is_asking).then(Instant::now);
        if let (Some((began, ended)), MANY..) = (began.zip(self.ended), woken) {
            self.round = ended - began;
        }
    }
}

/// The rest that the publisher asks for.
pub(crate) fn asked(ring: Ring<'_>) -> Option<Duration> {
    let micros = ring.header.hints.0.rest.load(Relaxed);
    (micros > 0).then(|| Duration::from_micros(micros.into()).min(LONGEST))
}
