//! Keeping a publisher from spending all its time on wake-ups. It affects only how soon messages
//! are seen.
//!
//! A publisher that wakes many subscribers for each message is so slow that they all keep up, sleep
//! again and need waking again. So a publisher that sends again right after a long round of
//! wake-ups asks for a *rest*: before a subscriber asks for a wake-up, it sleeps on a timer for a
//! little longer than such a round takes.

use std::time::{Duration, Instant};

use ipc_link::atomic::Ordering::Relaxed;
use ipc_sys::coarse_now;

use crate::layout::{Header, Ring};

/// Waking fewer subscribers takes less time than a timer's slack.
const MANY: u32 = 12;
/// The longest rest that a subscriber takes, whatever it is asked.
const LONGEST: Duration = Duration::from_millis(10);

/// Resting subscribers need no wake-up, so nothing shows that the publisher has slowed down. Its
/// request lapses after this long, and a round is timed anew.
const LAPSE: Duration = Duration::from_millis(100);

/// The publisher's side. It reads the clock only around sends that follow many wake-ups.
#[derive(Debug, Default)]
pub(crate) struct Rests {
    /// When the last send ended, if it is to be compared with the next.
    ended: Option<Instant>,
    /// When the current send began, if it is being timed.
    began: Option<Instant>,
    /// How long the last round of many wake-ups took.
    round: Duration,
    /// When its request lapses, by the coarse clock, if it is asking.
    asks_until: Option<Duration>,
}

impl Rests {
    /// Before a send: asks for rests if there was next to no pause since the last, and ends them if
    /// not.
    #[inline(always)]
    pub(crate) fn before_send(&mut self, ring: Ring<'_>) {
        if self.ended.is_some() || self.asks_until.is_some_and(|until| coarse_now() >= until) {
            self.decide(ring.header, Instant::now(), coarse_now());
        }
    }

    #[cold]
    fn decide(&mut self, header: &Header, now: Instant, coarse: Duration) {
        let until = self.asks_until.unwrap_or(coarse + LAPSE);
        if coarse >= until {
            self.round = Duration::ZERO;
        }
        let asks = self.ended.take().is_some_and(|ended| 8 * (now - ended) < self.round);
        (self.asks_until, self.began) = (asks.then_some(until), Some(now));
        let rest = if asks { (self.round * 3 / 2).min(LONGEST) } else { Duration::ZERO };
        header.hints.0.rest.store(rest.as_micros() as u32, Relaxed);
    }

    /// Call it after a send, with the number of subscribers that the send has woken.
    #[inline(always)]
    pub(crate) fn after_send(&mut self, woken: u32) {
        if woken > 0 || self.began.is_some() {
            self.note(woken);
        }
    }

    #[cold]
    fn note(&mut self, woken: u32) {
        let began = self.began.take();
        self.ended = (woken >= MANY || woken > 0 && self.asks_until.is_some()).then(Instant::now);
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

#[cfg(all(test, not(ipc_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_request_lapses_though_nobody_needs_waking() {
        let (header, now, round) = (Header::default(), Instant::now(), Duration::from_millis(2));
        let ring = Ring { header: &header, slots: &[] };
        let mut rests = Rests { ended: Some(now), round, ..Rests::default() };
        rests.decide(&header, now, Duration::ZERO);
        rests.after_send(0);
        assert_eq!(asked(ring), Some(round * 3 / 2));
        rests.asks_until = Some(coarse_now());
        rests.before_send(ring);
        assert_eq!(asked(ring), None);
    }
}
