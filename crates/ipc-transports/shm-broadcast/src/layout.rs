//! The words that a publisher and its subscribers share. `docs/broadcast.md` has the offsets.
//!
//! Messages are numbered from 1, so that 0 can mean none.

use std::ops::Range;

use ipc_link::atomic::Ordering::Relaxed;
use ipc_link::atomic::{AtomicU32, AtomicU64};
use ipc_link::bell::SleepFlag;
use ipc_sys::CachePadded;

use crate::sizes::{FIRST_WORDS, INLINE, PINS};

/// Set in a slot's `len` if the message is in the pool. The first data word is then its offset.
pub(crate) const POOLED: u64 = 1 << 63;

/// The values of a [`Page`]'s `status`.
pub(crate) const OPEN: u32 = 0;
/// The publisher has sent its last message.
pub(crate) const ENDED: u32 = 1;
/// The publisher has disconnected this subscriber, and keeps no more messages for it.
pub(crate) const DROPPED: u32 = 2;

/// The start of the memory that only the publisher can write to.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Header {
    /// The last message that was published.
    pub(crate) newest: CachePadded<AtomicU64>,
    /// The first message that is sure to be intact. Earlier ones stay only if they were pinned.
    pub(crate) first_kept: CachePadded<AtomicU64>,
    pub(crate) hints: CachePadded<Hints>,
}

/// What tells subscribers how to wait.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Hints {
    /// The CPU that the publisher last ran on, plus 1.
    pub(crate) cpu: AtomicU32,
    /// The microseconds of a [rest](crate::rest), or 0.
    pub(crate) rest: AtomicU32,
}

/// One message, or its place in the pool.
#[derive(Debug, Default)]
#[repr(C, align(128))]
pub(crate) struct Slot {
    /// The message's number, which is stored last.
    pub(crate) number: AtomicU64,
    pub(crate) len: AtomicU64,
    pub(crate) data: [AtomicU64; INLINE / 8],
}

/// The header, and the slots that follow it. Their count is a power of two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ring<'a> {
    pub(crate) header: &'a Header,
    pub(crate) slots: &'a [Slot],
}

impl<'a> Ring<'a> {
    #[inline(always)]
    pub(crate) fn slot(self, number: u64) -> &'a Slot {
        &self.slots[number as usize & (self.slots.len() - 1)]
    }
}

/// The memory that the publisher shares with one subscriber alone. Both can write to it.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Page {
    pub(crate) status: CachePadded<AtomicU32>,
    /// Raised while the publisher waits for this subscriber.
    pub(crate) publisher_flag: CachePadded<SleepFlag>,
    /// Raised while the subscriber waits for a message, and closed when it leaves.
    pub(crate) subscriber_flag: CachePadded<SleepFlag>,
    /// The first message that the subscriber has neither taken nor skipped.
    pub(crate) cursor: CachePadded<AtomicU64>,
    /// The pooled messages that it is reading.
    pub(crate) pins: CachePadded<[AtomicU64; PINS]>,
    /// The CPU on which it last began a long wait, plus 1.
    pub(crate) cpu: CachePadded<AtomicU32>,
    /// Not 0 if the publisher has found that another subscriber waits on that CPU too.
    pub(crate) crowded: CachePadded<AtomicU32>,
}

#[cfg(not(ipc_loom))]
const _: () = {
    assert!(size_of::<Header>() == 384 && size_of::<Slot>() == 128);
    assert!(std::mem::offset_of!(Page, cursor) == 384 && size_of::<Page>() == 896);
};

/// Private room for a message that travels in its slot.
#[derive(Debug)]
#[repr(align(8))]
pub(crate) struct InlineBuffer(pub(crate) [u8; INLINE]);

impl InlineBuffer {
    /// Copies at least `len` bytes to `slot`. Whole cache lines are quicker than a loop with a count.
    #[inline(always)]
    pub(crate) fn store(&self, slot: &Slot, len: usize) {
        if len > 8 * FIRST_WORDS {
            self.store_words(slot, FIRST_WORDS..INLINE / 8);
        }
        // Readers poll this line, so it comes last.
        self.store_words(slot, 0..FIRST_WORDS);
    }

    /// The reverse of [`store`](Self::store).
    #[inline(always)]
    pub(crate) fn load(&mut self, slot: &Slot, len: usize) {
        self.load_words(slot, 0..FIRST_WORDS);
        if len > 8 * FIRST_WORDS {
            self.load_words(slot, FIRST_WORDS..INLINE / 8);
        }
    }

    #[inline(always)]
    fn store_words(&self, slot: &Slot, words: Range<usize>) {
        for index in words {
            let mut word = [0; 8];
            word.copy_from_slice(&self.0[8 * index..][..8]);
            slot.data[index].store(u64::from_ne_bytes(word), Relaxed);
        }
    }

    #[inline(always)]
    fn load_words(&mut self, slot: &Slot, words: Range<usize>) {
        for index in words {
            self.0[8 * index..][..8].copy_from_slice(&slot.data[index].load(Relaxed).to_ne_bytes());
        }
    }
}
