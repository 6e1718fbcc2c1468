//! Keeping the two sides of a fast stream apart. Nothing here affects what is delivered, only how
//! soon.

use ipc_sys::{Prefetcher, prefetch_to_read};
use ipc_wait::{StreamPause, pause};

use crate::layout::Ring;

/// The longest pause: a few microseconds.
const MOST_PAUSES: u16 = 128;
/// How many slots ahead a side fetches: enough for a crossing to end before the slot is needed.
const PREFETCH_AHEAD: u64 = 16;

/// For a publisher whose long backlog is nearly full, so that no subscriber is waiting for it.
pub(crate) fn let_room_build_up() {
    pause(MOST_PAUSES);
}

/// How long a subscriber leaves the publisher alone once it has caught up.
///
/// Each wait in a row that follows several messages doubles the pause. A wait that follows a single
/// message ends it, so messages that come one at a time are never held up.
#[derive(Debug, Default)]
pub(crate) struct StreamPace {
    pause: StreamPause<MOST_PAUSES>,
    /// The next message at the last wait.
    next: u64,
}

impl StreamPace {
    /// Fetches ahead of the message numbered `next`, unless messages come one at a time. Then there
    /// is nothing to fetch yet, and it would take the lines from the publisher.
    #[inline(always)]
    pub(crate) fn prefetch(&self, ring: Ring<'_>, next: u64) {
        if next.wrapping_sub(self.next) > 2 {
            prefetch_to_read(ring.slot(next.wrapping_add(PREFETCH_AHEAD)));
        }
    }

    /// Begins a wait for the message numbered `next`.
    #[inline(always)]
    pub(crate) fn hold_off(&mut self, next: u64) {
        self.pause.hold_off(next.wrapping_sub(std::mem::replace(&mut self.next, next)) > 1);
    }
}

/// Asks for a slot that will be written soon after the message numbered `next`.
#[inline(always)]
pub(crate) fn prefetch_to_write(prefetcher: Prefetcher, ring: Ring<'_>, next: u64) {
    let slot = ring.slot(next.wrapping_add(PREFETCH_AHEAD));
    prefetcher.fetch(std::ptr::from_ref(slot).cast(), size_of_val(slot));
}
