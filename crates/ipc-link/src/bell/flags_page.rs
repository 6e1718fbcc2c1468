//! The page of shared memory behind a connection's bells.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use ipc_sys::{self as sys, CachePadded, Mapping};

use super::ending::Ending;
use super::flag::SleepFlag;
use crate::rendezvous::Role;

#[repr(C)]
struct End {
    flag: SleepFlag,
    /// Only a receiver's is used.
    ending: Ending,
}

#[repr(C)]
struct SleepFlags {
    /// By the role that sends in that direction, then by the role that sleeps.
    flags: [[CachePadded<End>; 2]; 2],
    /// The CPU and role of the side that last began a long wait.
    last_waiter: CachePadded<AtomicU32>,
}

pub(super) const SIZE: usize = size_of::<SleepFlags>();

/// One side's view of one direction.
#[derive(Clone, Debug)]
pub(super) struct FlagPair {
    own: NonNull<SleepFlag>,
    peer: NonNull<SleepFlag>,
    role: Role,
    sender: Role,
    mapping: Arc<Mapping>,
}

// SAFETY: the pointers lead to atomics in `mapping`, which any thread may use.
unsafe impl Send for FlagPair {}
// SAFETY: as above.
unsafe impl Sync for FlagPair {}

impl FlagPair {
    pub(super) fn new(mapping: Arc<Mapping>, role: Role, sender: Role) -> Self {
        let flags = &flags_in(&mapping).flags[sender as usize];
        let flag = |role: Role| NonNull::from(&flags[role as usize].0.flag);
        Self { own: flag(role), peer: flag(role.other()), role, sender, mapping }
    }

    pub(super) fn own(&self) -> &SleepFlag {
        // SAFETY: it points into `mapping`, which lives as long as `self`.
        unsafe { self.own.as_ref() }
    }

    #[inline(always)]
    pub(super) fn peer(&self) -> &SleepFlag {
        // SAFETY: it points into `mapping`, which lives as long as `self`.
        unsafe { self.peer.as_ref() }
    }

    pub(super) fn ending(&self) -> &Ending {
        &flags_in(&self.mapping).flags[self.sender as usize][self.sender.other() as usize].0.ending
    }

    /// Whether the last long wait was the peer's, on this CPU. Sides that share a CPU wait by
    /// turns; once they part, a side meets its own entry or another CPU's, so none goes stale.
    pub(super) fn shares_cpu(&self) -> Option<bool> {
        let cpu = sys::current_cpu()?.wrapping_add(1) << 1;
        let last =
            flags_in(&self.mapping).last_waiter.0.swap(cpu | self.role as u32, Ordering::Relaxed);
        Some(last == cpu | self.role.other() as u32)
    }
}

/// Refuses new messages in both directions.
pub(super) fn shut_down(mapping: &Mapping) {
    flags_in(mapping).flags.as_flattened().iter().for_each(|end| end.0.flag.close());
}

fn flags_in(mapping: &Mapping) -> &SleepFlags {
    assert!(mapping.size() >= SIZE);
    // SAFETY: the mapping is page-aligned and long enough, and the flags are all atomics, for which
    // every bit pattern is valid whatever the peer writes.
    unsafe { mapping.start().cast().as_ref() }
}
