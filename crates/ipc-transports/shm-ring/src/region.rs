//! One direction of the shared memory, as atomics and bytes.
//!
//! The [protocol](crate::protocol) says who may touch which bytes, and when. A peer that breaks it
//! can garble the bytes of a message.

#![allow(unsafe_code)]

use std::mem::offset_of;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ipc_core::Result;
use ipc_sys::{Prefetcher, SharedBytes, SharedBytesMut};

use crate::layout::{self, BUFFERS, Control, Counters, LINE_BYTES, RING_CAPACITY};
use crate::memory::{Claim, Memory};
use crate::word::{Area, BufferId, Spot, WORD};

/// The memory as one direction sees it: the slot, ring and counters are those of its sender. A
/// connection has one for each direction, so only its holder can write to those bytes.
#[derive(Debug)]
pub(crate) struct Region {
    slot: NonNull<u8>,
    counters: NonNull<Counters>,
    /// The area that records currently lie in: its address, the position that corresponds to its
    /// start, and the offset of its last word. A *position* counts bytes as `head` and `tail` do.
    start: NonNull<u8>,
    origin: u32,
    last_word: u32,
    area: Area,
    ring: NonNull<u8>,
    /// The start of the overflow, once it is mapped.
    overflow: Option<NonNull<u8>>,
    control: NonNull<Control>,
    prefetch: Prefetcher,
    side: usize,
    memory: Memory,
}

// SAFETY: the pointers lead into `memory`, which belongs to the process and not to a thread.
unsafe impl Send for Region {}
// SAFETY: a shared reference gives only atomics and bytes to read.
unsafe impl Sync for Region {}

impl Region {
    /// The directions in which `side` sends and receives. The host is 0 and the guest 1.
    pub(crate) fn pair(memory: Memory, side: usize) -> [Self; 2] {
        [Self::new(memory.clone(), side), Self::new(memory, 1 - side)]
    }

    fn new(memory: Memory, side: usize) -> Self {
        assert!(side < 2);
        let start = memory.front();
        // SAFETY: the front holds both sides' slots, counters and rings.
        let at = |offset| unsafe { start.add(offset) };
        Self {
            slot: at(layout::line_at(side)),
            counters: at(offset_of!(Control, counters) + side * size_of::<Counters>()).cast(),
            start: at(layout::ring_at(side)),
            origin: 0,
            last_word: RING_CAPACITY - WORD,
            area: Area::Ring,
            ring: at(layout::ring_at(side)),
            overflow: None,
            control: start.cast(),
            prefetch: Prefetcher::detect(),
            side,
            memory,
        }
    }

    /// Further views of this direction and the other, for a test to observe or to interfere.
    #[cfg(test)]
    pub(crate) fn views(&self, portable: bool) -> [Self; 2] {
        let prefetch = if portable { Prefetcher::NONE } else { self.prefetch };
        Self::pair(self.memory.clone(), self.side).map(|region| Self { prefetch, ..region })
    }

    /// Another view, which keeps the memory mapped. Its holder must touch only the atomics.
    pub(crate) fn share(&self) -> Self {
        Self { memory: self.memory.share(), ..*self }
    }

    /// The side that sends.
    #[inline(always)]
    pub(crate) fn side(&self) -> usize {
        self.side
    }

    #[inline(always)]
    fn control(&self) -> &Control {
        // SAFETY: the mapping is page-aligned and starts with a `Control`, which is all atomics,
        // so any contents are valid.
        unsafe { self.control.as_ref() }
    }

    #[inline(always)]
    fn counters(&self) -> &Counters {
        // SAFETY: it is part of the `Control`.
        unsafe { self.counters.as_ref() }
    }

    /// The word in the shared line.
    #[inline(always)]
    pub(crate) fn line(&self) -> &AtomicU64 {
        // SAFETY: in a `Slot`, the word comes right before the bytes.
        unsafe { self.slot.cast().sub(1).as_ref() }
    }

    #[inline(always)]
    pub(crate) fn head(&self) -> &AtomicU32 {
        &self.counters().head.0
    }

    /// The head of the other direction's ring.
    #[inline(always)]
    pub(crate) fn opposite_head(&self) -> &AtomicU32 {
        &self.control().counters[!self.side & 1].head.0
    }

    #[inline(always)]
    pub(crate) fn tail(&self) -> &AtomicU32 {
        &self.counters().tail.0
    }

    #[inline(always)]
    pub(crate) fn progress(&self) -> &AtomicU64 {
        &self.control().progress[self.side & 1].word.0
    }

    #[inline(always)]
    pub(crate) fn progress_wanted(&self) -> &AtomicU32 {
        &self.control().progress[self.side & 1].wanted.0
    }

    #[inline(always)]
    pub(crate) fn in_use(&self, side: usize) -> &AtomicU32 {
        &self.control().counters[side & 1].in_use.0
    }

    #[inline(always)]
    pub(crate) fn extent(&self, buffer: BufferId) -> &AtomicU32 {
        &self.control().counters[buffer.home()].extents.0[buffer.index()]
    }

    pub(crate) fn overflow_extent(&self) -> &AtomicU32 {
        &self.counters().extents.0[BUFFERS]
    }

    /// See [`Memory::claim`].
    #[inline(always)]
    pub(crate) fn claim(&self, buffer: BufferId) -> Option<Claim> {
        self.memory.claim(buffer)
    }

    pub(crate) fn size_of(&self, area: Area) -> u32 {
        if area == Area::Ring { RING_CAPACITY } else { self.memory.overflow_size() }
    }

    /// Must succeed before any other use of `area`.
    pub(crate) fn map(&mut self, area: Area) -> Result<()> {
        if area == Area::Overflow && self.overflow.is_none() {
            self.overflow = Some(self.memory.map_overflow(self.side)?);
        }
        Ok(())
    }

    /// Backs these bytes of the overflow with memory.
    pub(crate) fn populate_overflow(&self, range: Range<u32>) -> Result<()> {
        self.memory.populate_overflow(self.side, range)
    }

    /// Gives back the whole pages within these bytes of `area`. They read as zeros afterwards.
    pub(crate) fn discard(&mut self, area: Area, range: Range<u32>) {
        assert!(range.end <= self.size_of(area));
        // SAFETY: only this region lends those bytes, and `&mut self` shows that it lends none.
        unsafe { self.memory.discard(self.side, area, range) };
    }

    /// From now on the record at `position` is at `spot`, and the later ones follow it.
    pub(crate) fn enter(&mut self, position: u32, spot: Spot) {
        self.start = self.locate(Spot { offset: 0, ..spot }, 0);
        (self.area, self.last_word) = (spot.area, self.size_of(spot.area) - WORD);
        self.origin = position.wrapping_sub(spot.offset);
    }

    /// Where the record at `position` is.
    #[inline(always)]
    pub(crate) fn spot(&self, position: u32) -> Spot {
        Spot { area: self.area, offset: position.wrapping_sub(self.origin) }
    }

    /// How many bytes lie between `position` and the last word of its area.
    #[inline(always)]
    pub(crate) fn room_after(&self, position: u32) -> u32 {
        self.last_word - self.spot(position).offset
    }

    /// The address of the word at `spot`. Panics unless `len` more bytes of its area follow the
    /// word.
    fn locate(&self, spot: Spot, len: usize) -> NonNull<u8> {
        let start = if spot.area == Area::Ring { Some(self.ring) } else { self.overflow };
        within(start.expect("a mapped area"), self.size_of(spot.area) - WORD, spot.offset, len)
    }

    /// The address of the record at `position`. Panics unless `len` more bytes of its area follow
    /// its word.
    #[inline(always)]
    fn record(&self, position: u32, len: usize) -> NonNull<u8> {
        within(self.start, self.last_word, self.spot(position).offset, len)
    }

    /// The word that starts the record at `position`.
    #[inline(always)]
    pub(crate) fn header(&self, position: u32) -> &AtomicU64 {
        // SAFETY: `record` is aligned and within its area.
        unsafe { self.record(position, 0).cast().as_ref() }
    }

    /// The word at `spot`.
    pub(crate) fn word_at(&self, spot: Spot) -> &AtomicU64 {
        // SAFETY: `locate` is aligned and within its area.
        unsafe { self.locate(spot, 0).cast().as_ref() }
    }

    /// The `len` bytes after the word at `spot`, to write to.
    pub(crate) fn bytes_after_mut(&mut self, spot: Spot, len: usize) -> SharedBytesMut<'_> {
        // SAFETY: `locate` leaves room for the word and `len` bytes, and only this region leads
        // there.
        unsafe { SharedBytesMut::new(self.locate(spot, len).add(8).as_ptr(), len) }
    }

    /// The first `len` bytes in the shared line, or as many as it holds.
    #[inline(always)]
    pub(crate) fn line_bytes(&self, len: usize) -> SharedBytes<'_> {
        // SAFETY: the slot is within the `Control`, and this process does not write to the peer's.
        unsafe { SharedBytes::new(self.slot.as_ptr(), len.min(LINE_BYTES)) }
    }

    /// The first `len` bytes in the shared line, or as many as it holds, to write to.
    #[inline(always)]
    pub(crate) fn line_bytes_mut(&mut self, len: usize) -> SharedBytesMut<'_> {
        // SAFETY: the slot is within the `Control`, and only this region leads to it.
        unsafe { SharedBytesMut::new(self.slot.as_ptr(), len.min(LINE_BYTES)) }
    }

    /// The bytes of the record at `position`.
    #[inline(always)]
    pub(crate) fn record_bytes(&self, position: u32, len: usize) -> SharedBytes<'_> {
        // SAFETY: `record` leaves room for the word and `len` bytes, and this process does not
        // write to the peer's ring.
        unsafe { SharedBytes::new(self.record(position, len).add(8).as_ptr(), len) }
    }

    /// The bytes of the record at `position`, to write to.
    #[inline(always)]
    pub(crate) fn record_bytes_mut(&mut self, position: u32, len: usize) -> SharedBytesMut<'_> {
        // SAFETY: `record` leaves room for the word and `len` bytes, and only this region leads
        // to this ring.
        unsafe { SharedBytesMut::new(self.record(position, len).add(8).as_ptr(), len) }
    }

    /// [`line`](Self::line), fetched ready for this side to write its own half.
    #[inline(always)]
    pub(crate) fn line_to_reply(&self) -> &AtomicU64 {
        self.prefetch.fetched(self.line())
    }

    /// Prefetches the shared line, ready for writing.
    #[inline(always)]
    pub(crate) fn prefetch_line(&self) {
        self.prefetch.fetch(self.slot.as_ptr(), 1);
    }

    /// Prefetches for writing `len` bytes at `address`, which need not be mapped any more.
    #[inline(always)]
    pub(crate) fn prefetch_bytes(&self, address: usize, len: usize) {
        self.prefetch.fetch(std::ptr::without_provenance(address), len);
    }

    /// Prefetches for writing `len` bytes at `position`.
    #[inline(always)]
    pub(crate) fn prefetch_ring(&self, position: u32, len: u32) {
        let start = self.start.as_ptr().wrapping_add(self.spot(position).offset as usize);
        self.prefetch.fetch(start, len as usize);
    }
}

/// The word at `offset` of the area at `start`, if that word and `len` more bytes are in the area.
#[inline(always)]
fn within(start: NonNull<u8>, last_word: u32, offset: u32, len: usize) -> NonNull<u8> {
    let offset = offset & !7;
    assert!(offset <= last_word && len <= (last_word - offset) as usize);
    // SAFETY: the offset is within the area, all of which is mapped.
    unsafe { start.add(offset as usize) }
}
