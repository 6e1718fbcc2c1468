//! The memory behind a direction's overflow: the sender allocates it, and the receiver gives it
//! back.
//!
//! They exclude each other with a lock that each only tries, and never blocks on. The sender holds
//! it for a record that begins a *lease*, and for a jump into or out of the overflow. Without it,
//! it writes only within its lease, which ends at most [`LEASE`] past that record's start. So a
//! receiver that has the lock and finds no record knows which bytes the sender may touch, and gives
//! back all the others.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::Result;

use crate::layout::{BUFFERS, LEASE, RING_CAPACITY};
use crate::region::Region;
use crate::word::{Area, Spot};

/// Who may hold the lock. Each has a bit in the sender's `in_use` word, so a forked child that
/// takes over is not locked out by a loan that its parent left open.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Holder {
    Sender = 1 << BUFFERS,
    Receiver = 2 << BUFFERS,
}

impl Holder {
    fn is_kept_out_by(self, in_use: u32) -> bool {
        in_use & (Self::Sender as u32 | Self::Receiver as u32) & !(self as u32) != 0
    }

    pub(crate) fn can_lock(self, region: &Region) -> bool {
        !self.is_kept_out_by(region.in_use(region.side()).load(Relaxed))
    }

    pub(crate) fn try_lock(self, region: &Region) -> bool {
        let lock = |in_use| (!self.is_kept_out_by(in_use)).then_some(in_use | self as u32);
        region.in_use(region.side()).fetch_update(Acquire, Relaxed, lock).is_ok()
    }

    /// A receiver must wake the sender afterwards.
    pub(crate) fn unlock(self, region: &Region) {
        region.in_use(region.side()).fetch_and(!(self as u32), Release);
    }
}

/// For the sender, with the lock: makes sure that the first `len` bytes have memory behind them.
pub(crate) fn grow(region: &mut Region, len: u32) -> Result<()> {
    region.map(Area::Overflow)?;
    let extent = region.overflow_extent().load(Relaxed);
    if len > extent {
        region.populate_overflow(extent..len)?;
        region.overflow_extent().store(len, Relaxed);
    }
    Ok(())
}

/// For the sender, with the lock: releases the overflow's memory past `len`, where no record lies.
pub(crate) fn shrink_to(region: &mut Region, len: u32) {
    let extent = region.overflow_extent().load(Relaxed).min(region.size_of(Area::Overflow));
    if len < extent {
        region.discard(Area::Overflow, len..extent);
        region.overflow_extent().store(len, Relaxed);
    }
}

/// Releases the memory that the sender cannot be using. The receiver must hold the lock, have no
/// message on loan, and have found no record at its `tail` since it took the lock.
pub(crate) fn shrink(region: &mut Region, tail: Spot) {
    let size = region.size_of(Area::Overflow);
    if tail.area == Area::Ring {
        region.discard(Area::Overflow, 0..size);
    } else {
        region.discard(Area::Ring, 0..RING_CAPACITY);
        region.discard(Area::Overflow, 0..tail.offset);
        region.discard(Area::Overflow, size.min(tail.offset + LEASE)..size);
    }
    region.overflow_extent().store(0, Relaxed);
}
