//! The shared memory, as atomics and byte slices.
//!
//! Every access is checked against the mapping, so no value from the peer can lead outside it.
//! Who may touch which bytes when is the protocol's business; a peer that breaks it can garble
//! the bytes of a message, as the contract's point 7 says.

#![allow(unsafe_code)]

use std::mem::offset_of;
use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ipc_core::Result;
use ipc_transport_support::sys::Mapping;

use crate::layout::{self, Control, Geometry, LINE_BYTES, Lane, RING, RING_BYTES};
use crate::pool::Buffer;
use crate::prefetch::Prefetcher;

/// The memory as one direction sees it: the slot, ring and counters are those of its sender.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    slot: NonNull<u8>,
    lane: NonNull<Lane>,
    ring: NonNull<u8>,
    start: NonNull<u8>,
    size: usize,
    prefetch: Prefetcher,
    side: usize,
    geometry: Geometry,
    mapping: Arc<Mapping>,
}

// SAFETY: the pointers lead into `mapping`, which belongs to the process and not to a thread.
unsafe impl Send for Region {}
// SAFETY: a shared reference gives only atomics and shared slices.
unsafe impl Sync for Region {}

impl Region {
    /// The direction in which `side` sends: 0 for the host and 1 for the guest.
    pub(crate) fn new(mapping: Arc<Mapping>, geometry: Geometry, side: usize) -> Self {
        let (start, size) = (mapping.start(), mapping.size());
        assert!(size >= geometry.size() && side < 2);
        // SAFETY: every geometry holds both sides' slots, lanes and rings.
        let at = |offset| unsafe { start.add(offset) };
        let (slot, ring) = (at(layout::line_at(side)), at(layout::ring_at(side, 0)));
        let lane = at(offset_of!(Control, lanes) + side * size_of::<Lane>()).cast();
        Self {
            slot,
            lane,
            ring,
            start,
            size,
            prefetch: Prefetcher::detect(),
            side,
            geometry,
            mapping,
        }
    }

    /// The other direction.
    pub(crate) fn reversed(&self) -> Self {
        let other = Self::new(Arc::clone(&self.mapping), self.geometry, 1 - self.side);
        Self { prefetch: self.prefetch, ..other }
    }

    /// The side that sends.
    #[inline(always)]
    pub(crate) fn side(&self) -> usize {
        self.side
    }

    /// Takes the portable path whatever the processor offers.
    #[cfg(test)]
    pub(crate) fn portable(self) -> Self {
        Self { prefetch: Prefetcher::NONE, ..self }
    }

    #[inline(always)]
    fn control(&self) -> &Control {
        // SAFETY: the mapping is page-aligned and starts with a `Control`, which is all atomics,
        // so any contents are valid.
        unsafe { self.start.cast().as_ref() }
    }

    #[inline(always)]
    fn lane(&self) -> &Lane {
        // SAFETY: it is part of the `Control`.
        unsafe { self.lane.as_ref() }
    }

    /// The word in the shared line.
    #[inline(always)]
    pub(crate) fn line(&self) -> &AtomicU64 {
        // SAFETY: in a `Slot`, the word comes right before the bytes.
        unsafe { self.slot.cast().sub(1).as_ref() }
    }

    #[inline(always)]
    pub(crate) fn head(&self) -> &AtomicU32 {
        &self.lane().head.0
    }

    #[inline(always)]
    pub(crate) fn tail(&self) -> &AtomicU32 {
        &self.lane().tail.0
    }

    #[inline(always)]
    pub(crate) fn taken(&self, side: usize) -> &AtomicU32 {
        &self.control().lanes[side & 1].taken.0
    }

    #[inline(always)]
    pub(crate) fn extent(&self, buffer: Buffer) -> &AtomicU32 {
        &self.control().lanes[buffer.home()].extents.0[buffer.index()]
    }

    /// The word that starts the record at `position` of the ring.
    #[inline(always)]
    pub(crate) fn header(&self, position: u32) -> &AtomicU64 {
        // SAFETY: `record` is aligned and within the ring.
        unsafe { self.record(position, 0).cast().as_ref() }
    }

    /// The start of a record. The layout leaves room for the longest after the last position.
    #[inline(always)]
    fn record(&self, position: u32, len: usize) -> NonNull<u8> {
        assert!(len <= RING_BYTES);
        // SAFETY: the offset is less than the ring's size.
        unsafe { self.ring.add((position & (RING - 8)) as usize) }
    }

    #[inline(always)]
    pub(crate) fn buffer_at(&self, buffer: Buffer) -> usize {
        self.geometry.buffer_at(buffer.home(), buffer.index())
    }

    #[inline(always)]
    fn checked(&self, at: usize, len: usize) -> *mut u8 {
        assert!(at <= self.size && len <= self.size - at);
        self.start.as_ptr().wrapping_add(at)
    }

    /// Bytes that the peer has handed over.
    #[inline(always)]
    pub(crate) fn bytes(&self, at: usize, len: usize) -> &[u8] {
        // SAFETY: the range is within the mapping, and by the protocol nobody writes to it until
        // this half's next call, which ends the borrow.
        unsafe { slice::from_raw_parts(self.checked(at, len), len) }
    }

    /// Bytes that this half has reserved.
    #[inline(always)]
    pub(crate) fn bytes_mut(&mut self, at: usize, len: usize) -> &mut [u8] {
        // SAFETY: the range is within the mapping, and by the protocol nobody else touches it
        // until this half publishes it, which ends the borrow.
        unsafe { slice::from_raw_parts_mut(self.checked(at, len), len) }
    }

    /// [`bytes`](Self::bytes) in the shared line.
    #[inline(always)]
    pub(crate) fn line_bytes(&self) -> &[u8; LINE_BYTES] {
        // SAFETY: as for `bytes`; the slot is within the `Control`.
        unsafe { self.slot.cast().as_ref() }
    }

    /// [`bytes_mut`](Self::bytes_mut) in the shared line.
    #[inline(always)]
    pub(crate) fn line_bytes_mut(&mut self) -> &mut [u8; LINE_BYTES] {
        // SAFETY: as for `bytes_mut`; the slot is within the `Control`.
        unsafe { self.slot.cast().as_mut() }
    }

    /// [`bytes`](Self::bytes) in the record at `position`.
    #[inline(always)]
    pub(crate) fn record_bytes(&self, position: u32, len: usize) -> &[u8] {
        // SAFETY: as for `bytes`; `record` leaves room for the word and `len` bytes.
        unsafe { slice::from_raw_parts(self.record(position, len).add(8).as_ptr(), len) }
    }

    /// [`bytes_mut`](Self::bytes_mut) in the record at `position`.
    #[inline(always)]
    pub(crate) fn record_bytes_mut(&mut self, position: u32, len: usize) -> &mut [u8] {
        // SAFETY: as for `bytes_mut`; `record` leaves room for the word and `len` bytes.
        unsafe { slice::from_raw_parts_mut(self.record(position, len).add(8).as_ptr(), len) }
    }

    /// Backs a range with memory.
    pub(crate) fn populate(&self, at: usize, len: usize) -> Result<()> {
        self.mapping.populate(at..at + len)
    }

    /// Gives back the memory behind a buffer that this half holds.
    pub(crate) fn discard(&mut self, at: usize, len: usize) {
        // SAFETY: the caller holds the buffer, which shares no page with another, and `&mut self`
        // shows that this half lends none of it.
        unsafe { self.mapping.discard(at..at + len) }
    }

    /// [`line`](Self::line), fetched ready for this side to write its own half.
    #[inline(always)]
    pub(crate) fn line_to_answer(&self) -> &AtomicU64 {
        self.prefetch.fetched(self.line())
    }

    /// Asks for the shared line, ready for writing.
    #[inline(always)]
    pub(crate) fn prefetch_line(&self) {
        self.prefetch.fetch(self.slot.as_ptr(), 1);
    }

    /// The same for a range of bytes.
    #[inline(always)]
    pub(crate) fn prefetch_bytes(&self, at: usize, len: usize) {
        self.prefetch.fetch(self.start.as_ptr().wrapping_add(at), len);
    }

    /// The same for the cache line at `position` of the ring.
    #[inline(always)]
    pub(crate) fn prefetch_ring(&self, position: u32) {
        self.prefetch.fetch(self.record(position, 0).as_ptr(), 1);
    }
}
