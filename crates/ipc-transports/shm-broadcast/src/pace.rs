//! Keeping the two sides of a fast stream apart. Nothing here affects what is delivered, only how
//! soon.
//!
//! A side that follows right behind the other takes every cache line just as it is needed, and both
//! then pay a crossing between cores for each message. A short pause lets a batch build up.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::asm;
use std::hint::spin_loop;

use crate::layout::Ring;

/// The longest pause: a few microseconds.
const MOST_PAUSES: u32 = 128;
/// How many slots ahead a side fetches: enough for a crossing to end before the slot is needed.
const PREFETCH_AHEAD: u64 = 16;

#[inline]
fn pause(count: u32) {
    (0..count).for_each(|_| spin_loop());
}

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
    pauses: u32,
    /// The next message at the last wait.
    next: u64,
}

impl StreamPace {
    /// Fetches ahead of the message numbered `next`, unless messages come one at a time. Then there
    /// is nothing to fetch yet, and it would take the lines from the publisher.
    #[inline(always)]
    pub(crate) fn prefetch(&self, ring: Ring<'_>, next: u64) {
        if next.wrapping_sub(self.next) > 2 {
            prefetch_to_read(ring, next);
        }
    }

    /// Begins a wait for the message numbered `next`.
    #[inline(always)]
    pub(crate) fn hold_off(&mut self, next: u64) {
        if next.wrapping_sub(std::mem::replace(&mut self.next, next)) > 1 {
            pause(self.pauses);
            self.pauses = (2 * self.pauses + 1).min(MOST_PAUSES);
        } else {
            self.pauses = 0;
        }
    }
}

/// Asks for a slot that will be written soon after the message numbered `next`.
#[inline(always)]
pub(crate) fn prefetch_to_write(ring: Ring<'_>, next: u64) {
    let _slot = ring.slot(next.wrapping_add(PREFETCH_AHEAD));
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing and never faults. An x86-64 processor that does not report
    // this instruction skips it.
    unsafe {
        asm!("prefetchw [{0}]", "prefetchw [{0} + 64]", in(reg) _slot, options(nostack, preserves_flags, readonly));
    }
}

/// The same for reading.
#[inline(always)]
fn prefetch_to_read(ring: Ring<'_>, next: u64) {
    let _slot = ring.slot(next.wrapping_add(PREFETCH_AHEAD));
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing and never faults.
    unsafe {
        asm!("prefetcht0 [{0}]", "prefetcht0 [{0} + 64]", in(reg) _slot, options(nostack, preserves_flags, readonly));
    }
}
