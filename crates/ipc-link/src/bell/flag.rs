//! The flag by which a sleeper asks to be woken.
//!
//! The sleeper raises its flag and then polls for work; the waker publishes work and then reads the
//! flag. Each has a `SeqCst` fence between its store and its load. One of the two fences comes
//! first, and whoever has the second sees the other's store: either the sleeper finds the work, or
//! the waker finds the flag and writes a byte. The byte stays in the socket until it is read, so it
//! does not matter whether the sleeper is asleep yet. No wake-up is lost.

use crate::atomic::{AtomicU32, Ordering, fence};

const AWAKE: u32 = 0;
/// The owner sleeps, or is about to.
pub(super) const ASLEEP: u32 = 1;
/// The waker has taken it on itself to write a byte, and the owner has not woken since.
const RUNG: u32 = 2;
/// The owner has dropped its end or has found the connection's end, or either side has shut down.
const CLOSED: u32 = 3;

/// Raised while its owner sleeps, or is about to.
///
/// Every write is an exchange. Plain stores would be sound too, but loom does not order them
/// against the other side's swaps, and would report losses that cannot happen.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct SleepFlag(AtomicU32);

impl SleepFlag {
    /// Announces a sleep. Poll for work once more before sleeping.
    pub fn raise(&self) {
        self.set_unless_closed(ASLEEP);
        fence(Ordering::SeqCst);
    }

    /// Withdraws the announcement.
    pub fn lower(&self) {
        self.set_unless_closed(AWAKE);
    }

    fn set_unless_closed(&self, state: u32) {
        // Guessing the current value saves a load, which would fetch the cache line a second time.
        let mut before = if state == ASLEEP { AWAKE } else { RUNG };
        while let Err(found @ ..CLOSED) =
            self.0.compare_exchange(before, state, Ordering::Relaxed, Ordering::Relaxed)
        {
            before = found;
        }
    }

    /// Polls for work with `poll`, and calls `block` if there is none. If `block` reports that the
    /// peer has gone, work that the peer left is still returned.
    pub fn sleep<T, E>(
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

    /// The form of [`sleep`](Self::sleep) for an event loop, which sleeps on the socket itself.
    /// Returns whether the loop may sleep. `drain` takes old wake-ups from the socket and says
    /// whether it is empty. `drain` runs first, so that it cannot take the wake-up that this call
    /// asks for.
    pub fn arm<E>(
        &self,
        drain: impl FnOnce() -> Result<bool, E>,
        poll: impl FnOnce() -> bool,
    ) -> Result<bool, E> {
        if !drain()? {
            return Ok(false);
        }
        self.raise();
        let found = poll();
        if found {
            self.lower();
        }
        Ok(!found)
    }

    /// After publishing work: whether the owner must be woken. True once for each sleep.
    #[inline(always)]
    pub fn take(&self) -> bool {
        fence(Ordering::SeqCst);
        self.take_after_fence()
    }

    /// [`take`](Self::take), for a waker whose one `SeqCst` fence serves several flags.
    #[inline(always)]
    pub fn take_after_fence(&self) -> bool {
        self.0.load(Ordering::Relaxed) == ASLEEP && self.change(ASLEEP, RUNG)
    }

    /// After publishing work and a fence: whether the waker has nothing more to do.
    #[inline(always)]
    pub fn is_awake(&self) -> bool {
        self.0.load(Ordering::Relaxed) == AWAKE
    }

    /// Undoes [`take`](Self::take) after a wake-up that failed, so that the next one is tried.
    /// False if the owner has woken by itself meanwhile, and so has seen the work.
    pub fn put_back(&self) -> bool {
        self.change(RUNG, ASLEEP)
    }

    /// Refuses new work, for good.
    pub fn close(&self) {
        self.0.swap(CLOSED, Ordering::Relaxed);
    }

    /// Whether it is [closed](Self::close).
    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.0.load(Ordering::Relaxed) >= CLOSED
    }

    #[inline]
    fn change(&self, from: u32, to: u32) -> bool {
        self.0.compare_exchange(from, to, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    }
}

/// Returns `work` if there is any, even if the peer has gone since, and otherwise any error in
/// `peer`. Check the peer first, and then poll for work.
pub fn settle<T, E>(peer: Result<(), E>, work: Option<T>) -> Result<Option<T>, E> {
    if work.is_none() {
        peer?;
    }
    Ok(work)
}
