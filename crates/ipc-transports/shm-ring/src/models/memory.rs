//! Shared memory whose every access loom sees, and one process's claims on its buffers.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use ipc_core::Result;
use ipc_sys::{SharedBytes, SharedBytesMut};
use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU32, AtomicU64};

use super::layout::{self, BUFFERS, LIMIT, SIZE, WORDS};
use crate::word::BufferId;

#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub(crate) line: AtomicU64,
    pub(crate) head: AtomicU32,
    pub(crate) tail: AtomicU32,
    pub(crate) in_use: AtomicU32,
    pub(crate) progress: AtomicU64,
    /// Words that are only hints need no ordering, so loom is spared them.
    pub(crate) progress_wanted: std::sync::atomic::AtomicU32,
    pub(crate) head_as_hint: std::sync::atomic::AtomicU32,
    pub(crate) extents: [AtomicU32; BUFFERS + 1],
    pub(crate) headers: [AtomicU64; WORDS],
}

/// The bytes themselves, and for each 8 of them a cell on which loom detects races.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) counters: [Counters; 2],
    bytes: [std::cell::UnsafeCell<u8>; SIZE],
    cells: Mutex<Vec<UnsafeCell<()>>>,
}

// SAFETY: loom runs one thread at a time, and fails the model on unordered accesses.
unsafe impl Sync for Shared {}

impl Shared {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            counters: Default::default(),
            bytes: std::array::from_fn(|_| 0.into()),
            cells: Mutex::new((0..SIZE / 8).map(|_| UnsafeCell::new(())).collect()),
        })
    }

    fn access(&self, at: usize, len: usize, note: fn(&UnsafeCell<()>)) -> *mut u8 {
        self.cells.lock().unwrap()[at / 8..(at + len).div_ceil(8)].iter().for_each(note);
        std::cell::UnsafeCell::raw_get(self.bytes[at..at + len].as_ptr())
    }

    pub(crate) fn bytes(&self, at: usize, len: usize) -> SharedBytes<'_> {
        // SAFETY: `access` checks the range, and that nobody writes to it unordered.
        unsafe { SharedBytes::new(self.access(at, len, |cell| cell.with(|_| ())), len) }
    }

    pub(crate) fn bytes_mut(&self, at: usize, len: usize) -> SharedBytesMut<'_> {
        // SAFETY: `access` checks the range, and that nobody touches it unordered.
        unsafe { SharedBytesMut::new(self.access(at, len, |cell| cell.with_mut(|_| ())), len) }
    }
}

/// One process's view. Its claims are private, so loom need not order them.
#[derive(Clone, Debug)]
pub(crate) struct Memory {
    pub(crate) shared: Arc<Shared>,
    claimed: Arc<[[std::sync::atomic::AtomicBool; BUFFERS]; 2]>,
}

impl Memory {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: Arc::clone(shared), claimed: Arc::default() }
    }

    pub(crate) fn claim(&self, id: BufferId) -> Option<Claim> {
        let was_claimed = self.claimed[id.home()][id.index()].swap(true, Relaxed);
        (!was_claimed).then(|| Claim { memory: self.clone(), id, grown: false })
    }
}

#[derive(Debug)]
pub(crate) struct Claim {
    memory: Memory,
    id: BufferId,
    grown: bool,
}

impl Claim {
    pub(crate) fn id(&self) -> BufferId {
        self.id
    }

    pub(crate) fn in_use(&self) -> &AtomicU32 {
        &self.memory.shared.counters[self.id.home()].in_use
    }

    pub(crate) fn extent(&self) -> &AtomicU32 {
        &self.memory.shared.counters[self.id.home()].extents[self.id.index()]
    }

    pub(crate) fn set_kept(&self, _len: usize) {}

    pub(crate) fn reaches(&self, len: usize) -> bool {
        len <= LIMIT
    }

    pub(crate) fn remap(&mut self, _len: usize) -> Result<()> {
        Ok(())
    }

    pub(crate) fn address(&self) -> usize {
        layout::buffer_at(self.id.home(), self.id.index())
    }

    pub(crate) fn bytes(&self, range: Range<usize>) -> SharedBytes<'_> {
        self.memory.shared.bytes(self.address() + range.start, range.len())
    }

    pub(crate) fn bytes_mut(&mut self, range: Range<usize>) -> SharedBytesMut<'_> {
        self.memory.shared.bytes_mut(self.address() + range.start, range.len())
    }

    pub(crate) fn populate(&mut self, _range: Range<usize>) -> Result<()> {
        self.grown = true;
        Ok(())
    }

    pub(crate) fn has_grown(&self) -> bool {
        self.grown
    }

    pub(crate) fn forget_growth(&mut self) {
        self.grown = false;
    }

    pub(crate) fn discard(&mut self, len: usize) {
        self.bytes_mut(0..len.min(LIMIT)).lend().fill(0);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.memory.claimed[self.id.home()][self.id.index()].store(false, Relaxed);
    }
}
