//! Keeping the two sides of a fast stream apart. Nothing here affects what is delivered, only how
//! soon.

use ipc_sys::{Prefetcher, prefetch_to_read};
use ipc_wait::{StreamPause, pause};

use crate::layout::Ring;

/// The longest pause: a few microseconds.
const MOST_PAUSES: u16 = 128;
/// How many slots ahead a side prefetches: enough for a cache line to arrive from the other core
/// before the slot is needed.
const PREFETCH_AHEAD: u64 = 16;

/// Pauses a publisher whose long backlog is nearly full, to let room build up. Its slowest
/// subscriber has plenty to read meanwhile.
pub(crate) fn let_room_build_up() {
    pause(MOST_PAUSES);
}

/// A subscriber that gets so many messages with no wait may be right behind its publisher, where it
/// takes each cache line just as that is being written.
const STREAM: u64 = 32;

/// How a subscriber takes a stream in batches, and leaves the publisher alone between them.
///
/// Each wait in a row that follows several messages doubles the pause. A wait that follows a single
/// message ends it, so messages that come one at a time are never held up.
#[derive(Debug, Default)]
pub(crate) struct StreamPace {
    pause: StreamPause<MOST_PAUSES>,
    /// The number of the next message at the last wait.
    next: u64,
    /// A message that is known to have been sent, and the last of this batch.
    sent: u64,
    batch_end: u64,
}

impl StreamPace {
    /// Fetches ahead of the message numbered `next`, but only slots that are already sent, so that
    /// it takes no cache line from the publisher.
    #[inline(always)]
    pub(crate) fn prefetch(&self, ring: Ring<'_>, next: u64) {
        let ahead = next.wrapping_add(PREFETCH_AHEAD);
        if ahead <= self.sent {
            prefetch_to_read(ring.slot(ahead));
        }
    }

    /// Begins a batch with the message numbered `next`, if the last is over. One that would be
    /// short is left to grow, if this `may_pause`.
    #[inline(always)]
    pub(crate) fn keep_distance(&mut self, ring: Ring<'_>, next: u64, may_pause: bool) {
        if next > self.batch_end {
            self.end_batch(ring, next, may_pause);
        }
    }

    #[inline(never)]
    fn end_batch(&mut self, ring: Ring<'_>, next: u64, may_pause: bool) {
        if may_pause && ring.newest() < next.saturating_add(2 * STREAM) {
            return self.hold_off(ring, next);
        }
        self.begin_batch(ring, next);
    }

    fn begin_batch(&mut self, ring: Ring<'_>, next: u64) {
        self.sent = ring.newest();
        let waiting = self.sent.saturating_sub(next);
        (1..waiting.min(PREFETCH_AHEAD + 1)).for_each(|it| prefetch_to_read(ring.slot(next + it)));
        self.batch_end = next.saturating_add(if waiting < STREAM / 4 { STREAM } else { waiting });
    }

    /// Begins a wait for the message numbered `next`.
    #[inline(always)]
    pub(crate) fn hold_off(&mut self, ring: Ring<'_>, next: u64) {
        if self.pause.hold_off(next.wrapping_sub(std::mem::replace(&mut self.next, next)) > 1) {
            return self.begin_batch(ring, next);
        }
        self.batch_end = next.saturating_add(STREAM);
    }
}

/// Prefetches a slot that will be written soon after the message numbered `next`.
#[inline(always)]
pub(crate) fn prefetch_to_write(prefetcher: Prefetcher, ring: Ring<'_>, next: u64) {
    let slot = ring.slot(next.wrapping_add(PREFETCH_AHEAD));
    prefetcher.fetch(std::ptr::from_ref(slot).cast(), size_of_val(slot));
}
