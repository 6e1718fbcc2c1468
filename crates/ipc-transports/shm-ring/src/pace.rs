//! When to look for a message. Nothing here affects what is delivered, only how soon.
//!
//! Every look takes a cache line away from the peer, who must fetch it back before it can write.
//! So a look that comes too early delays the very message that it is looking for.

use std::hint::spin_loop;

/// The longest that a receiver keeps from looking: one to three microseconds.
const MOST_PAUSES: u16 = 64;
/// A pace counts in sixteenths of a pause.
const PAUSE: u16 = 16;
/// An answer that takes this many looks is so slow that holding off gains nothing.
const SLOW: u32 = 48;
/// The longest answer that is fetched before it is known to be there. Beyond this, what a fetch that
/// comes too early costs the peer outweighs the gain.
const FETCH_EARLY: usize = 1 << 10;

/// Messages of different sizes are answered at different speeds, so each class has its own pace.
pub(crate) const CLASSES: usize = 4;

/// The class of a message in a buffer. Class 0 is for those in the line itself.
#[inline(always)]
pub(crate) fn class_of(len: usize) -> usize {
    1 + usize::from(len > 512) + usize::from(len > 2048)
}

/// How long to leave the shared line with the peer before looking for its answer.
///
/// It settles where the first look succeeds four times in five. The line then crosses between the
/// cores once for each message instead of twice.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pace {
    pauses: u16,
    /// Where the answer is likely to be, and how much of it to fetch together with the line.
    answer_at: usize,
    answer_len: usize,
}

impl Pace {
    #[inline(always)]
    pub(crate) fn hold_off(&self) {
        pause(self.pauses / PAUSE);
    }

    /// Notes a request of `len` bytes at `at`, which its answer is likely to overwrite.
    #[inline(always)]
    pub(crate) fn expect(&mut self, at: usize, len: usize) {
        (self.answer_at, self.answer_len) = (at, if len <= FETCH_EARLY { len } else { 0 });
    }

    /// What to fetch with the first look. If that finds the answer, its bytes have crossed at the
    /// same time as the line, and not after it.
    #[inline(always)]
    pub(crate) fn expected(&self) -> Option<(usize, usize)> {
        (self.answer_len > 0).then_some((self.answer_at, self.answer_len))
    }

    /// Adjusts to an answer that took `polls` looks.
    #[inline(always)]
    pub(crate) fn learn(&mut self, polls: u32) {
        self.pauses = match polls {
            ..=1 => self.pauses.saturating_sub(1),
            2..SLOW => (self.pauses + 4).min(MOST_PAUSES * PAUSE),
            _ => 0,
        };
    }
}

/// How much of a message to fetch ready for writing its answer over it. That gains up to a tenth
/// on a short one; for a long one the processor's own prefetcher does as well.
#[inline(always)]
pub(crate) fn worth_fetching(len: usize) -> usize {
    if len <= 8 << 10 { len.min(2 << 10) } else { 0 }
}

/// Leaves a sender that is in the middle of a burst alone for a while.
pub(crate) fn let_batch_build() {
    pause(MOST_PAUSES);
}

#[inline(always)]
fn pause(count: u16) {
    for _ in 0..count {
        spin_loop();
    }
}
