//! Where everything is in a connection's shared memory. [`crate::protocol`] has the offsets and
//! defines the terms. A change needs a new version in `Bells::DETAIL`. The *host* is the side that
//! accepted, and the *guest* is the client.
//!
//! ```text
//! 0        Control: the shared line, each side's counters, each side's progress
//! 4 KiB    the host's ring, then the guest's
//! 192 KiB  the host's overflow, then the guest's
//! then     the host's buffers, medium then large, then the guest's
//! ```
//!
//! The memory is sparse: only pages that are written to exist.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ipc_sys::CachePadded;

/// The most bytes that travel in the shared line itself.
pub(crate) const LINE_BYTES: usize = 24;
/// The size of each direction's ring.
pub(crate) const RING_CAPACITY: u32 = 64 << 10;
/// The most bytes that travel in a record while there are buffers to spare.
pub(crate) const MAX_INLINE_RECORD: usize = PIECE - 8;
/// The most bytes that travel in a record in the overflow while there are buffers to spare. A
/// stream of such messages would reuse each buffer too soon.
pub(crate) const MAX_OVERFLOW_RECORD: usize = LEASE as usize - 64;
/// A record with this many bytes is padded to whole cache lines, which costs it a ninth at most.
pub(crate) const PADDED_FROM: usize = 512;
/// The offset at which each lap of an area starts. The bytes of padded records then start on cache
/// lines, and are quicker to copy.
pub(crate) const LAP_START: u32 = 56;
/// How far past its head a sender may write in the overflow without holding the lock.
pub(crate) const LEASE: u32 = RING_CAPACITY;
/// A sender cycles through at least this much of the overflow. A cache line has then left the
/// receiver's core before it is rewritten, which makes it quicker to write to.
pub(crate) const LEAST_LAP: u32 = 2 << 20;
/// The size of a medium buffer. A large one holds the connection's longest message.
pub(crate) const MEDIUM: usize = 256 << 10;
/// How many medium buffers each side has. They come first.
pub(crate) const MEDIUM_BUFFERS: usize = 16;
/// How many buffers each side has. Three large ones leave one to send from while the peer holds a
/// second and has a reply waiting in a third.
pub(crate) const BUFFERS: usize = MEDIUM_BUFFERS + 3;
/// A sender that reports its progress through a long message does so in units of this.
pub(crate) const PIECE: usize = 16 << 10;

/// The largest page size in use. No two buffers share a page, so each can be given back alone.
const PAGE: usize = 64 << 10;
const RINGS_AT: usize = 4 << 10;
/// The size of the control page and the rings, which the overflows follow.
pub(crate) const FRONT: usize = (RINGS_AT + 2 * RING_CAPACITY as usize).next_multiple_of(PAGE);
/// How far apart a side's medium buffers are.
pub(crate) const MEDIUM_STRIDE: usize = MEDIUM + PAGE;
/// Where in its first page a buffer starts. Allocators put large blocks near the start of a page,
/// and copying between equal page offsets makes loads wait for unrelated stores.
pub(crate) const STAGGER: usize = 2 << 10;

/// One side's half of the shared line.
#[repr(C)]
pub(crate) struct Slot {
    /// A `Word` that describes this side's latest message on the line.
    word: AtomicU64,
    bytes: [AtomicU64; LINE_BYTES / 8],
}

/// The counters for what one side sends.
#[repr(C)]
pub(crate) struct Counters {
    /// How many bytes the sender has put in its ring, wrapping.
    pub(crate) head: CachePadded<AtomicU32>,
    /// How many of them the receiver has given back.
    pub(crate) tail: CachePadded<AtomicU32>,
    /// One bit for each of the sender's buffers, set while somebody holds it. The top byte counts
    /// those that are kept as messages. The two bits after the buffers' are the overflow's lock.
    pub(crate) in_use: CachePadded<AtomicU32>,
    /// How many bytes of each buffer, and then of the overflow, are backed by memory. Whoever holds
    /// a buffer or the overflow writes its entry.
    pub(crate) extents: CachePadded<[AtomicU32; BUFFERS + 1]>,
}

/// How far one side has got with the long message that it is copying.
#[repr(C)]
pub(crate) struct Progress {
    /// A `Word` that names the message's buffer and counts its finished pieces, or 0.
    pub(crate) word: CachePadded<AtomicU64>,
    /// Not 0 while the receiver asks for that word.
    pub(crate) wanted: CachePadded<AtomicU32>,
}

/// The start of the memory. All zeros is a fresh connection.
#[repr(C)]
pub(crate) struct Control {
    line: CachePadded<[Slot; 2]>,
    pub(crate) counters: [Counters; 2],
    pub(crate) progress: [Progress; 2],
}

const _: () = {
    assert!(size_of::<[Slot; 2]>() == 64 && offset_of!(Slot, bytes) == 8);
    assert!(offset_of!(Control, line) == 0 && offset_of!(Control, counters) == 128);
    assert!(offset_of!(Counters, tail) == 128 && offset_of!(Counters, in_use) == 256);
    assert!(offset_of!(Counters, extents) == 384 && size_of::<Counters>() == 512);
    assert!(offset_of!(Control, progress) == 1152 && size_of::<Progress>() == 256);
    assert!(size_of::<Control>() <= RINGS_AT && FRONT == 192 << 10);
    assert!(4 * MAX_INLINE_RECORD < RING_CAPACITY as usize && BUFFERS < 32);
};

/// Where the bytes of `side`'s slot are.
pub(crate) const fn line_at(side: usize) -> usize {
    side * size_of::<Slot>() + offset_of!(Slot, bytes)
}

/// Where `side`'s ring is.
pub(crate) const fn ring_at(side: usize) -> usize {
    RINGS_AT + side * RING_CAPACITY as usize
}

/// The part of the layout that depends on the connection's limit and capacity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    overflow: usize,
    large_stride: usize,
    side_stride: usize,
}

impl Geometry {
    /// `None` if the memory would not fit the address space.
    pub(crate) fn new(limit: usize, capacity: usize) -> Option<Self> {
        // A record of 9 bytes takes 24.
        let overflow =
            capacity.checked_next_multiple_of(PAGE)?.checked_mul(3)?.checked_add(2 * PAGE)?;
        u32::try_from(overflow).ok()?;
        // A large buffer that is not needed still has its place, since a peer can name it.
        let large = if limit > MEDIUM { limit } else { 0 };
        let large_stride = (large + STAGGER).next_multiple_of(PAGE);
        let side_stride = large_stride
            .checked_mul(BUFFERS - MEDIUM_BUFFERS)?
            .checked_add(MEDIUM_BUFFERS * MEDIUM_STRIDE)?;
        (side_stride.checked_add(overflow)? < (isize::MAX as usize - FRONT) / 2).then_some(Self {
            overflow,
            large_stride,
            side_stride,
        })
    }

    /// The size of the whole memory.
    pub(crate) fn size(self) -> usize {
        FRONT + 2 * (self.overflow + self.side_stride)
    }

    /// The size of each side's overflow.
    pub(crate) fn overflow(self) -> usize {
        self.overflow
    }

    /// The pages of all of `side`'s medium buffers.
    pub(crate) fn medium(self, side: usize) -> Range<usize> {
        let start = FRONT + 2 * self.overflow + side * self.side_stride;
        start..start + MEDIUM_BUFFERS * MEDIUM_STRIDE
    }

    /// The pages of `side`'s `nth` large buffer.
    pub(crate) fn large(self, side: usize, nth: usize) -> Range<usize> {
        let start = self.medium(side).end + nth * self.large_stride;
        start..start + self.large_stride
    }
}
