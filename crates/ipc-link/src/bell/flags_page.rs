//! The page of shared memory behind a connection's bells.

#![allow(unsafe_code)]

use std::convert::Infallible;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering, fence};
use std::time::Duration;

use ipc_sys::{self as sys, CachePadded, Mapping, futex};

use super::ending::Ending;
use super::flag::{ASLEEP, SleepFlag};
use crate::rendezvous::Role;

#[repr(C)]
struct End {
    flag: SleepFlag,
    /// Not 0 while its owner [dozes](super::doze) on the flag.
    dozes: AtomicU32,
    /// Decides whether a message that raced a shutdown is delivered. Only the receiving end's is
    /// used.
    ending: Ending,
    /// The CPU from which its owner was last woken, until that has been read.
    woken_from: AtomicU32,
}

impl End {
    fn word(&self) -> &AtomicU32 {
        // SAFETY: a flag is a transparent wrapper of such a word.
        unsafe { NonNull::from(&self.flag).cast().as_ref() }
    }
}

#[repr(C)]
struct SleepFlags {
    /// Indexed by the role that sends in that direction, then by the role that sleeps.
    flags: [[CachePadded<End>; 2]; 2],
    /// The CPU and role of the side that last began a long wait.
    last_waiter: CachePadded<AtomicU32>,
}

pub(super) const SIZE: usize = size_of::<SleepFlags>();

/// One side's view of one direction.
#[derive(Clone, Debug)]
pub(super) struct FlagPair {
    own: NonNull<End>,
    peer: NonNull<End>,
    role: Role,
    sender: Role,
    mapping: Arc<Mapping>,
}

// SAFETY: the pointers lead to atomics in `mapping`, which any thread may use.
unsafe impl Send for FlagPair {}
// SAFETY: a shared reference only gives access to those atomics.
unsafe impl Sync for FlagPair {}

impl FlagPair {
    pub(super) fn new(mapping: Arc<Mapping>, role: Role, sender: Role) -> Self {
        let flags = &flags_in(&mapping).flags[sender as usize];
        let flag = |role: Role| NonNull::from(&flags[role as usize].0);
        Self { own: flag(role), peer: flag(role.other()), role, sender, mapping }
    }

    #[inline(always)]
    fn ends(&self) -> (&End, &End) {
        // SAFETY: they point into `mapping`, which lives as long as `self`.
        unsafe { (self.own.as_ref(), self.peer.as_ref()) }
    }

    pub(super) fn own(&self) -> &SleepFlag {
        &self.ends().0.flag
    }

    #[inline(always)]
    pub(super) fn peer(&self) -> &SleepFlag {
        &self.ends().1.flag
    }

    /// [`SleepFlag::sleep`] on the flag itself, for at most `time`. Also says whether it ended
    /// early.
    pub(super) fn doze<T>(
        &self,
        poll: impl FnMut() -> Option<T>,
        time: Duration,
    ) -> (Option<T>, bool) {
        let (own, mut was_woken) = (self.ends().0, false);
        // Whoever takes the flag afterwards finds out how to wake this side.
        let announce = |dozes| {
            own.dozes.store(dozes, Ordering::Relaxed);
            fence(Ordering::Release);
        };
        announce(1);
        let Ok(found) = own.flag.sleep(poll, || {
            was_woken = futex::wait(own.word(), ASLEEP, time);
            Ok::<_, Infallible>(())
        });
        announce(0);
        (found, was_woken)
    }

    /// After taking the peer's flag: if it dozes, wakes it, and says whether it was already in the
    /// futex wait.
    pub(super) fn wake_dozer(&self) -> Option<bool> {
        fence(Ordering::Acquire);
        let peer = self.ends().1;
        peer.woken_from.store(here().unwrap_or(0), Ordering::Relaxed);
        (peer.dozes.load(Ordering::Relaxed) != 0).then(|| futex::wake(peer.word()))
    }

    pub(super) fn ending(&self) -> &Ending {
        &flags_in(&self.mapping).flags[self.sender as usize][self.sender.other() as usize].0.ending
    }

    /// Whether the last long wait was the peer's, on this CPU. Sides that share a CPU wait by
    /// turns; once they are on different CPUs, a side finds its own entry or another CPU's, so no
    /// entry goes stale. A sender that never waits shows its CPU when it wakes this side.
    pub(super) fn shares_cpu(&self) -> Option<bool> {
        let cpu = here()?;
        let last =
            flags_in(&self.mapping).last_waiter.0.swap(cpu | self.role as u32, Ordering::Relaxed);
        let woken_from = &self.ends().0.woken_from;
        let waker = woken_from.load(Ordering::Relaxed);
        if waker != 0 {
            woken_from.store(0, Ordering::Relaxed);
        }
        Some(last == cpu | self.role.other() as u32 || waker == cpu)
    }
}

/// This thread's CPU as the shared words have it: never 0, and with room for a role.
fn here() -> Option<u32> {
    Some(sys::current_cpu()?.wrapping_add(1) << 1)
}

/// Refuses new messages in both directions.
pub(super) fn shut_down(mapping: &Mapping) {
    let ends = flags_in(mapping).flags.as_flattened();
    ends.iter().for_each(|end| end.0.flag.close());
    ends.iter().for_each(|end| _ = futex::wake(end.0.word()));
}

fn flags_in(mapping: &Mapping) -> &SleepFlags {
    assert!(mapping.size() >= SIZE);
    // SAFETY: the mapping is page-aligned and long enough, and the flags are all atomics, for which
    // every bit pattern is valid whatever the peer writes.
    unsafe { mapping.start().cast().as_ref() }
}
