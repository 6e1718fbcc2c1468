//! The buffers that change hands.
//!
//! A buffer is free or has one holder. The side that it belongs to takes it by setting its bit.
//! A message in it passes it to the receiver, who either answers in it or clears the bit. So a
//! buffer that goes back and forth costs no bookkeeping, and each of its cache lines crosses
//! between the cores once for each message.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::Result;

use crate::layout::{BUFFERS, MEDIUM, MEDIUM_BUFFERS};
use crate::region::Region;

/// One of the buffers: its side in bit 5, and below that an index less than `BUFFERS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Buffer(u8);

impl Buffer {
    #[inline(always)]
    fn new(home: usize, index: usize) -> Self {
        Self((home << 5 | index) as u8)
    }

    #[inline(always)]
    pub(crate) fn from_code(code: u64) -> Option<Self> {
        (code < 64 && code % 32 < BUFFERS as u64).then_some(Self(code as u8))
    }

    #[inline(always)]
    pub(crate) fn code(self) -> u64 {
        self.0.into()
    }

    /// The side that may take it when it is free.
    #[inline(always)]
    pub(crate) fn home(self) -> usize {
        usize::from(self.0 >> 5 & 1)
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0 % 32)
    }

    /// The most that it holds on a connection with this limit.
    #[inline(always)]
    pub(crate) fn capacity(self, limit: usize) -> usize {
        match self.index() < MEDIUM_BUFFERS {
            true => limit.min(MEDIUM),
            false if limit > MEDIUM => limit,
            false => 0,
        }
    }

    /// Takes one of the sender's free buffers that is meant for `len` bytes: the first, unless
    /// `last` is still out, and then the next after that.
    ///
    /// So occasional messages keep to one buffer, and a stream goes round them all. By its next
    /// turn a buffer has left the receiver's cache, which makes it far quicker to write to.
    #[inline]
    pub(crate) fn take(region: &Region, len: usize, last: Option<Self>) -> Option<Self> {
        let home = region.side();
        let medium = (1 << MEDIUM_BUFFERS) - 1;
        let fitting: u32 = if len <= MEDIUM { medium } else { ((1 << BUFFERS) - 1) & !medium };
        let taken = region.taken(home).load(Relaxed);
        let still_out = last.filter(|last| taken & last.bit() != 0);
        let later = still_out.map_or(0, |last| !0 << last.index());
        let mut free = fitting & !taken;
        while free != 0 {
            let choice = if free & later != 0 { free & later } else { free };
            let buffer = Self::new(home, choice.trailing_zeros() as usize);
            if buffer.try_take(region) {
                return Some(buffer);
            }
            free &= !buffer.bit();
        }
        None
    }

    #[inline(always)]
    fn bit(self) -> u32 {
        1 << self.index()
    }

    #[inline]
    fn try_take(self, region: &Region) -> bool {
        region.taken(self.home()).fetch_or(self.bit(), Acquire) & self.bit() == 0
    }

    /// Frees it. If it is the peer's, the peer may be waiting for it and must be woken.
    #[inline]
    pub(crate) fn free(self, region: &Region) {
        region.taken(self.home()).fetch_and(!self.bit(), Release);
    }

    /// Makes sure that memory is behind the first `len` bytes of a held buffer. A shortage
    /// leaves it with none, so that the next message asks again.
    #[inline(always)]
    pub(crate) fn grow(self, region: &mut Region, len: usize) -> Result<()> {
        let extent = region.extent(self).load(Relaxed) as usize;
        if len > extent { self.populate(region, extent, len) } else { Ok(()) }
    }

    #[cold]
    fn populate(self, region: &mut Region, from: usize, to: usize) -> Result<()> {
        let start = region.buffer_at(self);
        let outcome = region.populate(start + from, to - from);
        let extent = if outcome.is_ok() {
            // Whole pages come anyway, and counting them saves a call for a slightly longer message.
            (start + to).next_multiple_of(4096) - start
        } else {
            region.discard(start, to);
            0
        };
        region.extent(self).store(extent as u32, Relaxed);
        outcome
    }
}

fn buffers_of(homes: &[usize]) -> impl Iterator<Item = Buffer> {
    homes.iter().flat_map(|&home| (0..BUFFERS).map(move |index| Buffer::new(home, index)))
}

/// How much memory is behind the buffers of these sides.
pub(crate) fn backed_bytes(region: &Region, homes: &[usize]) -> u64 {
    buffers_of(homes).map(|buffer| u64::from(region.extent(buffer).load(Relaxed))).sum()
}

/// Gives back the memory behind the free buffers of these sides. Each is held meanwhile, so the
/// peer must be woken afterwards.
pub(crate) fn trim(region: &mut Region, homes: &[usize], limit: usize) {
    for buffer in buffers_of(homes) {
        if region.extent(buffer).load(Relaxed) > 0 && buffer.try_take(region) {
            let extent = region.extent(buffer).swap(0, Relaxed) as usize;
            region.discard(region.buffer_at(buffer), extent.min(buffer.capacity(limit)));
            buffer.free(region);
        }
    }
}
