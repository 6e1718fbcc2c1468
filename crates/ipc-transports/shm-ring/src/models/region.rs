//! One direction of the model's memory.

use ipc_sys::{SharedBytes, SharedBytesMut};
use loom::sync::atomic::{AtomicU32, AtomicU64};

use super::layout::{self, RING_CAPACITY};
use super::memory::{Claim, Counters, Memory};
use crate::word::BufferId;

#[derive(Debug)]
pub(crate) struct Region {
    memory: Memory,
    side: usize,
}

impl Region {
    pub(crate) fn pair(memory: Memory, side: usize) -> [Self; 2] {
        [Self { memory: memory.clone(), side }, Self { memory, side: 1 - side }]
    }

    pub(crate) fn share(&self) -> Self {
        Self { memory: self.memory.clone(), side: self.side }
    }

    fn counters(&self, side: usize) -> &Counters {
        &self.memory.shared.counters[side]
    }

    pub(crate) fn side(&self) -> usize {
        self.side
    }

    pub(crate) fn line(&self) -> &AtomicU64 {
        &self.counters(self.side).line
    }

    pub(crate) fn head(&self) -> &AtomicU32 {
        &self.counters(self.side).head
    }

    pub(crate) fn opposite_head(&self) -> &std::sync::atomic::AtomicU32 {
        &self.counters(1 - self.side).head_as_hint
    }

    pub(crate) fn tail(&self) -> &AtomicU32 {
        &self.counters(self.side).tail
    }

    pub(crate) fn progress(&self) -> &AtomicU64 {
        &self.counters(self.side).progress
    }

    pub(crate) fn progress_wanted(&self) -> &std::sync::atomic::AtomicU32 {
        &self.counters(self.side).progress_wanted
    }

    pub(crate) fn in_use(&self, side: usize) -> &AtomicU32 {
        &self.counters(side).in_use
    }

    pub(crate) fn extent(&self, buffer: BufferId) -> &AtomicU32 {
        &self.counters(buffer.home()).extents[buffer.index()]
    }

    pub(crate) fn claim(&self, buffer: BufferId) -> Option<Claim> {
        self.memory.claim(buffer)
    }

    pub(crate) fn header(&self, position: u32) -> &AtomicU64 {
        &self.counters(self.side).headers[(position % RING_CAPACITY / 8) as usize]
    }

    pub(crate) fn line_bytes(&self, len: usize) -> SharedBytes<'_> {
        self.memory.shared.bytes(layout::line_at(self.side), len)
    }

    pub(crate) fn line_bytes_mut(&mut self, len: usize) -> SharedBytesMut<'_> {
        self.memory.shared.bytes_mut(layout::line_at(self.side), len)
    }

    pub(crate) fn record_bytes(&self, position: u32, len: usize) -> SharedBytes<'_> {
        self.memory.shared.bytes(layout::ring_at(self.side, position) + 8, len)
    }

    /// In real memory the bytes overwrite the words of earlier records, so they do here.
    pub(crate) fn record_bytes_mut(&mut self, position: u32, len: usize) -> SharedBytesMut<'_> {
        for offset in (0..len as u32).step_by(8) {
            self.header(position + 8 + offset).store(!0, loom::sync::atomic::Ordering::Relaxed);
        }
        self.memory.shared.bytes_mut(layout::ring_at(self.side, position) + 8, len)
    }

    pub(crate) fn line_to_reply(&self) -> &AtomicU64 {
        self.line()
    }

    pub(crate) fn prefetch_line(&self) {}

    pub(crate) fn prefetch_bytes(&self, _address: usize, _len: usize) {}

    pub(crate) fn prefetch_ring(&self, _position: u32) {}
}
