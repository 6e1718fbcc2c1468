//! Messages that the user keeps in the buffers that they came in.
//!
//! Either side may keep a side's buffers, so the count of those that are kept is shared: it lies in
//! the spare bits of that side's `in_use` word. It stays below the number of buffers, so a sender
//! never depends on a kept message being dropped.

use std::sync::atomic::Ordering::{Relaxed, Release};

use ipc_core::{Deadline, Message};
use ipc_link::trim::KEEP_FOR;
use ipc_sys::fork::Owner;

use crate::Ringer;
use crate::layout::{BUFFERS, MEDIUM_BUFFERS};
use crate::pool::Buffer;
use crate::region::Region;
use crate::word::BufferId;

/// Where the two counts are, with four bits each.
const MEDIUM_SHIFT: u32 = 24;
const LARGE_SHIFT: u32 = 28;
const _: () = assert!(BUFFERS + 2 <= MEDIUM_SHIFT as usize && MEDIUM_BUFFERS <= 16);

fn shift(id: BufferId) -> u32 {
    if id.is_medium() { MEDIUM_SHIFT } else { LARGE_SHIFT }
}

/// How many more buffers of the size of `id` may be kept, when their side's word is `in_use`. A
/// quarter of the medium buffers and one large one are never kept.
fn allowance(id: BufferId, in_use: u32) -> u32 {
    let most = if id.is_medium() { MEDIUM_BUFFERS * 3 / 4 } else { BUFFERS - MEDIUM_BUFFERS - 1 };
    (most as u32).saturating_sub(in_use >> shift(id) & 0xf)
}

/// Whether any of a side's buffers is kept, when its word is `in_use`.
pub(crate) fn any(in_use: u32) -> bool {
    in_use >> MEDIUM_SHIFT != 0
}

/// Whether `id` is the only large buffer of its side that is not kept. An answer must not wait in
/// it, or its side could not send before it has received that.
pub(crate) fn is_last(region: &Region, id: BufferId) -> bool {
    !id.is_medium() && allowance(id, region.in_use(id.home()).load(Relaxed)) == 0
}

/// Counts the buffer `id` as kept, if `spare` more could still be kept afterwards. Returns whether
/// it did.
pub(crate) fn count(region: &Region, id: BufferId, spare: u32) -> bool {
    let add = |in_use: u32| (allowance(id, in_use) > spare).then(|| in_use + (1 << shift(id)));
    region.in_use(id.home()).fetch_update(Relaxed, Relaxed, add).is_ok()
}

/// Undoes [`count`].
pub(crate) fn uncount(region: &Region, id: BufferId) {
    region.in_use(id.home()).fetch_sub(1 << shift(id), Relaxed);
}

/// The message of `len` bytes in a `buffer` that has been [counted](count).
pub(crate) fn lend(buffer: Buffer, len: usize, region: &Region, ringer: Ringer) -> Message {
    let stale_at = Deadline::after(KEEP_FOR);
    buffer.set_kept(len);
    Message::lent(Kept {
        buffer: Some(buffer),
        len,
        stale_at,
        ringer,
        process: Owner::new(),
        region: region.share(),
    })
}

struct Kept {
    /// `None` only during the drop.
    buffer: Option<Buffer>,
    len: usize,
    /// If it is dropped after this time, it releases its own pages: the idle trim has already run.
    stale_at: Deadline,
    ringer: Ringer,
    process: Owner,
    /// Keeps the memory mapped.
    region: Region,
}

impl AsRef<[u8]> for Kept {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_ref().map_or(&[], |buffer| buffer.bytes(0..self.len).lend())
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        let Some(mut buffer) = self.buffer.take() else { return };
        buffer.set_kept(0);
        if !self.process.is_here() {
            // The buffer is still the parent's.
            return drop(buffer.pass_on());
        }
        if self.stale_at.has_passed() {
            buffer.empty();
        }
        let id = buffer.id();
        // The claim ends first: once the buffer is free, the next message may come in it, and the
        // connection's thread must then be able to claim it.
        drop(buffer.pass_on());
        self.region.in_use(id.home()).fetch_sub(id.bit() + (1 << shift(id)), Release);
        self.ringer.ring();
    }
}
