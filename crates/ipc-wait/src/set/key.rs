//! Identifiers for a member, and for one direction of a member.

use ipc_core::Interest;

/// Names a member of one [`WaitSet`](super::WaitSet). No two of its members ever have the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub(super) index: u32,
    pub(super) generation: u32,
}

/// One thing to wait for: a member, and one of its two directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Watch {
    pub(super) key: Key,
    pub(super) interest: Interest,
}

impl Watch {
    /// Its number in the kernel's events.
    pub(super) fn token(self) -> usize {
        2 * self.key.index as usize + self.interest as usize
    }
}
