//! The words that a publisher and its subscribers share. [`crate::protocol`] has the offsets and
//! defines the terms.
//!
//! Messages are numbered from 1, so that 0 can mean none.

use std::ops::Range;
use std::time::Duration;

use ipc_link::atomic::Ordering::{Acquire, Relaxed, Release};
use ipc_link::atomic::{AtomicU32, AtomicU64, fence};
use ipc_link::bell::SleepFlag;
use ipc_sys::CachePadded;

use crate::sizes::{FIRST_WORDS, INLINE, MIDDLE_WORDS, PINS};

/// Set in a slot's `len` if the message is in the pool. The first data word is then its offset. The
/// length is in the bits below, and in those above is the [`Stamp`] of the message before.
pub(crate) const POOLED: u64 = 1 << 31;

/// A [`Page`]'s `status` with none of the following bits.
pub(crate) const OPEN: u32 = 0;
/// The publisher has sent its last message.
pub(crate) const ENDED: u32 = 1;
/// The publisher has disconnected this subscriber, and keeps no more messages for it.
pub(crate) const DROPPED: u32 = 2;
/// The publisher has moved to other memory, which waits in the socket. The subscriber clears this.
pub(crate) const MOVED: u32 = 4;

/// A reading of the coarse clock, in units of about a millisecond, wrapping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp(pub(crate) u32);

impl Stamp {
    #[inline(always)]
    pub(crate) fn of(time: Duration) -> Self {
        Self((time.as_secs() as u32) << 10 | time.subsec_nanos() >> 20)
    }

    /// Whether it lies from `start` to `end`, inclusive. The two must be less than about 24 days
    /// apart.
    pub(crate) fn is_between(self, start: Self, end: Self) -> bool {
        let span = end.0.wrapping_sub(start.0);
        span < 1 << 31 && self.0.wrapping_sub(start.0) <= span
    }
}

/// The start of the memory that only the publisher can write to.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Header {
    pub(crate) newest: CachePadded<Newest>,
    /// The first message that is sure to be intact. Earlier ones stay only if they were pinned.
    pub(crate) first_kept: CachePadded<AtomicU64>,
    pub(crate) hints: CachePadded<Hints>,
    pub(crate) facts: CachePadded<Facts>,
}

/// The last message that was published.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Newest {
    pub(crate) number: AtomicU64,
    /// The low half of its number in bits 0 to 31, and its [`Stamp`] above. It is stored after the
    /// message is published, so that reading the clock delays no subscriber.
    stamp: AtomicU64,
}

/// The header's fields that seldom or never change.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Facts {
    /// How many slots follow the header.
    pub(crate) slots: AtomicU64,
    /// The publisher's id.
    pub(crate) id: AtomicU64,
    /// How many forked children have taken the publisher over.
    pub(crate) takeovers: AtomicU64,
    /// How many subscribers had been admitted when the last of those was forked.
    pub(crate) inherited: AtomicU64,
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

    /// The number of the newest message.
    #[inline(always)]
    pub(crate) fn newest(self) -> u64 {
        self.header.newest.0.number.load(Relaxed)
    }

    /// Notes when the newest message, which has this `number`, was sent.
    #[inline(always)]
    pub(crate) fn set_stamp(self, number: u64, stamp: Stamp) {
        self.header
            .newest
            .0
            .stamp
            .store(u64::from(stamp.0) << 32 | u64::from(number as u32), Release);
    }

    /// When a message that is still kept was sent, or `None` if it is so new that its stamp is not
    /// yet stored.
    pub(crate) fn stamp(self, number: u64) -> Option<Stamp> {
        // Only a relaxed load is defined on read-only memory.
        let newest = self.header.newest.0.stamp.load(Relaxed);
        fence(Acquire);
        let word = match (newest as u32).wrapping_sub(number as u32) as i32 {
            ..0 => return None,
            0 => newest,
            1.. => self.slot(number + 1).len.load(Relaxed),
        };
        Some(Stamp((word >> 32) as u32))
    }

    /// Copies the newest message's number and stamp.
    pub(crate) fn copy_newest(self, from: Self) {
        let [to, from] = [self, from].map(|ring| &ring.header.newest.0);
        to.number.store(from.number.load(Relaxed), Relaxed);
        to.stamp.store(from.stamp.load(Relaxed), Relaxed);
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
    assert!(size_of::<Header>() == 512 && size_of::<Slot>() == 128);
    assert!(std::mem::offset_of!(Page, cursor) == 384 && size_of::<Page>() == 896);
};

/// Private room for a message that travels in its slot.
#[derive(Debug)]
#[repr(align(64))]
pub(crate) struct InlineBuffer(pub(crate) [u8; INLINE]);

impl InlineBuffer {
    /// Copies at least `len` bytes to `slot`. A few fixed lengths are quicker than a loop with a
    /// count.
    #[inline(always)]
    pub(crate) fn store(&self, slot: &Slot, len: usize) {
        if len > 8 * MIDDLE_WORDS {
            self.store_words(slot, MIDDLE_WORDS..INLINE / 8);
        }
        if len > 8 * FIRST_WORDS {
            self.store_words(slot, FIRST_WORDS..MIDDLE_WORDS);
        }
        // Readers poll this line, so it comes last.
        self.store_words(slot, 0..FIRST_WORDS);
    }

    /// The reverse of [`store`](Self::store).
    #[inline(always)]
    pub(crate) fn load(&mut self, slot: &Slot, len: usize) {
        self.load_words(slot, 0..FIRST_WORDS);
        if len > 8 * FIRST_WORDS {
            self.load_words(slot, FIRST_WORDS..MIDDLE_WORDS);
        }
        if len > 8 * MIDDLE_WORDS {
            self.load_words(slot, MIDDLE_WORDS..INLINE / 8);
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
