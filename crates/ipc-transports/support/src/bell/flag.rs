//! The flag by which a sleeper asks to be woken.
//!
//! The sleeper raises its flag and then looks for work; the waker publishes work and then looks at
//! the flag. Each has a `SeqCst` fence between its store and its load. One of the two fences comes
//! first, and whoever has the second sees the other's store: either the sleeper finds the work, or
//! the waker finds the flag and writes a byte. The byte stays in the socket until it is read, so
//! it does not matter whether the sleeper is asleep yet. No wake-up is lost.

use super::atomic::{AtomicU32, Ordering, fence};

/// Raised while its owner sleeps, or is about to.
#[derive(Debug, Default)]
#[repr(transparent)]
pub(crate) struct SleepFlag(AtomicU32);

impl SleepFlag {
    /// Announces a sleep. Look for work once more before sleeping.
    pub(crate) fn raise(&self) {
        self.0.store(1, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    /// Withdraws the announcement.
    pub(crate) fn lower(&self) {
        self.0.store(0, Ordering::Relaxed);
    }

    /// After publishing work: whether the owner must be woken. True once for each sleep.
    #[inline(always)]
    pub(crate) fn take(&self) -> bool {
        fence(Ordering::SeqCst);
        self.0.load(Ordering::Relaxed) != 0 && self.0.swap(0, Ordering::Relaxed) != 0
    }
}
