//! The shared memory, as atomics and byte slices. All of this crate's `unsafe` is here.
//!
//! Every access is checked against the mapping, so no value from the peer can lead outside it.
//! Who may touch which bytes when is the protocol's business; a peer that breaks it can garble
//! the bytes of a message, as the contract's point 7 says.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ipc_core::Result;
use ipc_transport_support::sys::Mapping;

use crate::layout::{self, Control, Geometry, LINE_BYTES};
use crate::pool::Buffer;

/// One half's view of the memory. A `side` is 0 for the host and 1 for the guest.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    start: NonNull<u8>,
    size: usize,
    /// Whether the processor can fetch a cache line ready for writing.
    prefetch: bool,
    geometry: Geometry,
    mapping: Arc<Mapping>,
}

// SAFETY: `start` points into `mapping`, which belongs to the process and not to a thread.
unsafe impl Send for Region {}
// SAFETY: a shared reference gives only atomics and shared slices.
unsafe impl Sync for Region {}

impl Region {
    pub(crate) fn new(mapping: Mapping, geometry: Geometry) -> Self {
        let (start, size) = (mapping.start(), mapping.size());
        assert!(size >= geometry.size());
        Self { start, size, prefetch: has_prefetch(), geometry, mapping: Arc::new(mapping) }
    }

    /// Takes the portable path whatever the processor offers.
    #[cfg(test)]
    pub(crate) fn portable(self) -> Self {
        Self { prefetch: false, ..self }
    }

    #[inline(always)]
    fn control(&self) -> &Control {
        // SAFETY: the mapping is page-aligned and starts with a `Control`, which is all atomics,
        // so any contents are valid.
        unsafe { self.start.cast().as_ref() }
    }

    #[inline(always)]
    pub(crate) fn line(&self, side: usize) -> &AtomicU64 {
        &self.control().line.0[side & 1].word
    }

    #[inline(always)]
    pub(crate) fn head(&self, side: usize) -> &AtomicU32 {
        &self.control().lanes[side & 1].head.0
    }

    #[inline(always)]
    pub(crate) fn tail(&self, side: usize) -> &AtomicU32 {
        &self.control().lanes[side & 1].tail.0
    }

    #[inline(always)]
    pub(crate) fn taken(&self, side: usize) -> &AtomicU32 {
        &self.control().lanes[side & 1].taken.0
    }

    #[inline(always)]
    pub(crate) fn extent(&self, buffer: Buffer) -> &AtomicU32 {
        &self.control().lanes[buffer.home()].extents.0[buffer.index()]
    }

    /// The word that starts the record at `position` of `side`'s ring.
    #[inline(always)]
    pub(crate) fn header(&self, side: usize, position: u32) -> &AtomicU64 {
        // SAFETY: `ring_at` is within a ring, which every mapping has, and is aligned here.
        unsafe { self.start.add(layout::ring_at(side & 1, position & !7)).cast().as_ref() }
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

    /// [`bytes`](Self::bytes) of `side`'s slot in the shared line.
    #[inline(always)]
    pub(crate) fn line_bytes(&self, side: usize) -> &[u8; LINE_BYTES] {
        // SAFETY: as for `bytes`; the slot is within the `Control`.
        unsafe { self.start.add(layout::line_at(side & 1)).cast().as_ref() }
    }

    /// [`bytes_mut`](Self::bytes_mut) of `side`'s slot in the shared line.
    #[inline(always)]
    pub(crate) fn line_bytes_mut(&mut self, side: usize) -> &mut [u8; LINE_BYTES] {
        // SAFETY: as for `bytes_mut`; the slot is within the `Control`.
        unsafe { self.start.add(layout::line_at(side & 1)).cast().as_mut() }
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

    /// Asks for the cache line at `at`, ready for writing. Reading it and then writing it would
    /// take two trips between the cores.
    #[inline(always)]
    pub(crate) fn prefetch(&self, at: usize) {
        if self.prefetch {
            prefetch_for_write(self.start.as_ptr().wrapping_add(at));
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn has_prefetch() -> bool {
    // The instruction behind this is slow in a virtual machine.
    static FOUND: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        #[allow(unused_unsafe, reason = "older compilers need it")]
        // SAFETY: every x86-64 processor has this leaf.
        let features = unsafe { std::arch::x86_64::__cpuid(0x8000_0001) };
        features.ecx & (1 << 8) != 0
    });
    *FOUND
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch_for_write(address: *const u8) {
    // SAFETY: a prefetch changes nothing and never faults, and `has_prefetch` has found it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly))
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn has_prefetch() -> bool {
    false
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn prefetch_for_write(_: *const u8) {}
