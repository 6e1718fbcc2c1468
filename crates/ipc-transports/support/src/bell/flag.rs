//! The flag by which a sleeper asks to be woken.
//!
//! The sleeper raises its flag and then looks for work; the waker publishes work and then looks at
//! the flag. Each has a `SeqCst` fence between its store and its load. One of the two fences comes
//! first, and whoever has the second sees the other's store: either the sleeper finds the work, or
//! the waker finds the flag and writes a byte. The byte stays in the socket until it is read, so
//! it does not matter whether the sleeper is asleep yet. No wake-up is lost.

use super::atomic::{AtomicU32, Ordering, fence};

/// Raised while its owner sleeps, or is about to.
///
/// Every write is a swap. Plain stores would be sound too, but loom does not order them against the
/// other side's swaps, and would report losses that cannot happen.
#[derive(Debug, Default)]
#[repr(transparent)]
pub(crate) struct SleepFlag(AtomicU32);

impl SleepFlag {
    /// Announces a sleep. Look for work once more before sleeping.
    pub(crate) fn raise(&self) {
        self.0.swap(1, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }

    /// Withdraws the announcement.
    pub(crate) fn lower(&self) {
        self.0.swap(0, Ordering::Relaxed);
    }

    /// Looks for work with `poll`, and calls `block` if there is none. Work that was left by a peer
    /// whose end `block` reports still counts.
    pub(crate) fn sleep<T, E>(
        &self,
        mut poll: impl FnMut() -> Option<T>,
        block: impl FnOnce() -> Result<(), E>,
    ) -> Result<Option<T>, E> {
        self.raise();
        let found = poll();
        let woken = if found.is_none() { block() } else { Ok(()) };
        self.lower();
        settle(woken, found.or_else(poll))
    }

    /// After publishing work: whether the owner must be woken. True once for each sleep.
    #[inline(always)]
    pub(crate) fn take(&self) -> bool {
        fence(Ordering::SeqCst);
        self.0.load(Ordering::Relaxed) != 0 && self.0.swap(0, Ordering::Relaxed) != 0
    }
}

/// Work counts even if the peer has gone since. Learn of the peer first, and then look for work.
pub(crate) fn settle<T, E>(peer: Result<(), E>, work: Option<T>) -> Result<Option<T>, E> {
    if work.is_none() {
        peer?;
    }
    Ok(work)
}
