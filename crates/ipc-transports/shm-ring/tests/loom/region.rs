//! Shared memory whose every access loom sees.

use std::sync::{Arc, Mutex};

use ipc_core::Result;
use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU32, AtomicU64};

use crate::layout::{self, BUFFERS, LINE_BYTES, RING, SIZE};
use crate::pool::Buffer;

#[derive(Debug, Default)]
struct Lane {
    line: AtomicU64,
    head: AtomicU32,
    tail: AtomicU32,
    taken: AtomicU32,
    extents: [AtomicU32; BUFFERS],
    headers: [AtomicU64; RING as usize / 8],
}

/// The bytes themselves, and for each 8 of them a cell on which loom detects races.
#[derive(Debug)]
struct Memory {
    lanes: [Lane; 2],
    bytes: [std::cell::UnsafeCell<u8>; SIZE],
    cells: Mutex<Vec<UnsafeCell<()>>>,
}

#[allow(unsafe_code)]
// SAFETY: loom runs one thread at a time, and fails the model on unordered accesses.
unsafe impl Sync for Memory {}

#[derive(Clone, Debug)]
pub(crate) struct Region(Arc<Memory>, usize);

#[allow(unsafe_code)]
impl Region {
    pub(crate) fn new() -> Self {
        let memory = Memory {
            lanes: Default::default(),
            bytes: std::array::from_fn(|_| 0.into()),
            cells: Mutex::new((0..SIZE / 8).map(|_| UnsafeCell::new(())).collect()),
        };
        Self(Arc::new(memory), 0)
    }

    pub(crate) fn reversed(&self) -> Self {
        Self(Arc::clone(&self.0), 1 - self.1)
    }

    pub(crate) fn side(&self) -> usize {
        self.1
    }

    pub(crate) fn line(&self) -> &AtomicU64 {
        &self.0.lanes[self.1].line
    }

    pub(crate) fn head(&self) -> &AtomicU32 {
        &self.0.lanes[self.1].head
    }

    pub(crate) fn tail(&self) -> &AtomicU32 {
        &self.0.lanes[self.1].tail
    }

    pub(crate) fn taken(&self, side: usize) -> &AtomicU32 {
        &self.0.lanes[side].taken
    }

    pub(crate) fn extent(&self, buffer: Buffer) -> &AtomicU32 {
        &self.0.lanes[buffer.home()].extents[buffer.index()]
    }

    pub(crate) fn header(&self, position: u32) -> &AtomicU64 {
        &self.0.lanes[self.1].headers[(position % RING / 8) as usize]
    }

    pub(crate) fn buffer_at(&self, buffer: Buffer) -> usize {
        layout::buffer_at(buffer.home(), buffer.index())
    }

    fn access(&self, at: usize, len: usize, note: fn(&UnsafeCell<()>)) -> *mut u8 {
        self.0.cells.lock().unwrap()[at / 8..(at + len).div_ceil(8)].iter().for_each(note);
        std::cell::UnsafeCell::raw_get(self.0.bytes[at..at + len].as_ptr())
    }

    pub(crate) fn bytes(&self, at: usize, len: usize) -> &[u8] {
        // SAFETY: `access` checks the range, and that nobody writes to it unordered.
        unsafe { std::slice::from_raw_parts(self.access(at, len, |cell| cell.with(|_| ())), len) }
    }

    pub(crate) fn bytes_mut(&mut self, at: usize, len: usize) -> &mut [u8] {
        let start = self.access(at, len, |cell| cell.with_mut(|_| ()));
        // SAFETY: `access` checks the range, and that nobody touches it unordered.
        unsafe { std::slice::from_raw_parts_mut(start, len) }
    }

    pub(crate) fn line_bytes(&self) -> &[u8] {
        self.bytes(layout::line_at(self.1), LINE_BYTES)
    }

    pub(crate) fn line_bytes_mut(&mut self) -> &mut [u8] {
        self.bytes_mut(layout::line_at(self.1), LINE_BYTES)
    }

    pub(crate) fn record_bytes(&self, position: u32, len: usize) -> &[u8] {
        self.bytes(layout::ring_at(self.1, position) + 8, len)
    }

    pub(crate) fn record_bytes_mut(&mut self, position: u32, len: usize) -> &mut [u8] {
        self.bytes_mut(layout::ring_at(self.1, position) + 8, len)
    }

    pub(crate) fn discard(&mut self, at: usize, len: usize) {
        self.bytes_mut(at, len).fill(0);
    }

    pub(crate) fn populate(&self, _at: usize, _len: usize) -> Result<()> {
        Ok(())
    }

    pub(crate) fn line_to_answer(&self) -> &AtomicU64 {
        self.line()
    }

    pub(crate) fn prefetch_line(&self) {}

    pub(crate) fn prefetch_bytes(&self, _at: usize, _len: usize) {}

    pub(crate) fn prefetch_ring(&self, _position: u32) {}
}
