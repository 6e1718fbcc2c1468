//! The memory behind a direction's overflow: the sender gets it, and the receiver gives it back.
//!
//! They take turns by a lock that neither waits for. The sender holds it for a record that begins a
//! *lease*, and for a jump into or out of the overflow. Without it, it writes only within its lease,
//! which ends at most [`LEASE`] past that record's start. So a receiver that has the lock and finds no
//! record knows which bytes the sender may touch, and gives back all the others.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::Result;

use crate::layout::{BUFFERS, LEASE, RING_CAPACITY};
use crate::region::Region;
use crate::word::{Area, Spot};

/// Its bit in the sender's `in_use` word.
const LOCK: u32 = 1 << BUFFERS;

pub(crate) fn is_locked(region: &Region) -> bool {
    region.in_use(region.side()).load(Relaxed) & LOCK != 0
}

pub(crate) fn try_lock(region: &Region) -> bool {
    region.in_use(region.side()).fetch_or(LOCK, Acquire) & LOCK == 0
}

/// A receiver must wake the sender afterwards.
pub(crate) fn unlock(region: &Region) {
    region.in_use(region.side()).fetch_and(!LOCK, Release);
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

/// For a receiver that has the lock, has lent nothing, and has since found no record at its `tail`.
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
