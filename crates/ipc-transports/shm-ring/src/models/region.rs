//! One direction of the model's memory.

use std::ops::Range;

use ipc_core::Result;
use ipc_sys::{SharedBytes, SharedBytesMut};
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::atomic::{AtomicU32, AtomicU64};

use super::layout::{self, BUFFERS, OVERFLOW, RING_CAPACITY};
use super::memory::{Claim, Counters, Memory};
use crate::word::{Area, BufferId, Spot, WORD};

#[derive(Debug)]
pub(crate) struct Region {
    memory: Memory,
    side: usize,
    area: Area,
    origin: u32,
}

impl Region {
    pub(crate) fn pair(memory: Memory, side: usize) -> [Self; 2] {
        [side, 1 - side].map(|side| Self {
            memory: memory.clone(),
            side,
            area: Area::Ring,
            origin: 0,
        })
    }

    pub(crate) fn share(&self) -> Self {
        Self { memory: self.memory.clone(), ..*self }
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

    pub(crate) fn overflow_extent(&self) -> &AtomicU32 {
        &self.counters(self.side).extents[BUFFERS]
    }

    pub(crate) fn size_of(&self, area: Area) -> u32 {
        if area == Area::Ring { RING_CAPACITY } else { OVERFLOW }
    }

    pub(crate) fn map(&mut self, _area: Area) -> Result<()> {
        Ok(())
    }

    pub(crate) fn populate_overflow(&self, _range: Range<u32>) -> Result<()> {
        Ok(())
    }

    /// It writes the zeros, so that loom sees a race with any other use of these bytes.
    pub(crate) fn discard(&mut self, area: Area, range: Range<u32>) {
        for offset in range.step_by(8) {
            let at = layout::word_at(self.side, self.index(Spot { area, offset }, 0));
            self.memory.shared.bytes_mut(at, 8).lend().fill(0);
            self.word_at(Spot { area, offset }).store(0, Relaxed);
        }
    }

    pub(crate) fn enter(&mut self, position: u32, spot: Spot) {
        (self.area, self.origin) = (spot.area, position.wrapping_sub(spot.offset));
    }

    pub(crate) fn spot(&self, position: u32) -> Spot {
        Spot { area: self.area, offset: position.wrapping_sub(self.origin) }
    }

    pub(crate) fn room_after(&self, position: u32) -> u32 {
        self.size_of(self.area) - WORD - self.spot(position).offset
    }

    /// The index of the word at `spot`, which `len` more bytes of its area follow.
    fn index(&self, spot: Spot, len: usize) -> usize {
        assert!(spot.offset + WORD + len as u32 <= self.size_of(spot.area));
        (spot.offset + if spot.area == Area::Ring { 0 } else { RING_CAPACITY }) as usize / 8
    }

    pub(crate) fn word_at(&self, spot: Spot) -> &AtomicU64 {
        &self.counters(self.side).headers[self.index(spot, 0)]
    }

    pub(crate) fn header(&self, position: u32) -> &AtomicU64 {
        self.word_at(self.spot(position))
    }

    pub(crate) fn line_bytes(&self, len: usize) -> SharedBytes<'_> {
        self.memory.shared.bytes(layout::line_at(self.side), len)
    }

    pub(crate) fn line_bytes_mut(&mut self, len: usize) -> SharedBytesMut<'_> {
        self.memory.shared.bytes_mut(layout::line_at(self.side), len)
    }

    pub(crate) fn record_bytes(&self, position: u32, len: usize) -> SharedBytes<'_> {
        let index = self.index(self.spot(position), len);
        self.memory.shared.bytes(layout::word_at(self.side, index + 1), len)
    }

    pub(crate) fn record_bytes_mut(&mut self, position: u32, len: usize) -> SharedBytesMut<'_> {
        self.bytes_after_mut(self.spot(position), len)
    }

    /// In real memory the bytes overwrite the words of earlier records, so they do here.
    pub(crate) fn bytes_after_mut(&mut self, spot: Spot, len: usize) -> SharedBytesMut<'_> {
        let first = self.index(spot, len) + 1;
        let words = &self.counters(self.side).headers[first..first + len.div_ceil(8)];
        words.iter().for_each(|word| word.store(!0, Relaxed));
        self.memory.shared.bytes_mut(layout::word_at(self.side, first), len)
    }

    pub(crate) fn line_to_reply(&self) -> &AtomicU64 {
        self.line()
    }

    pub(crate) fn prefetch_line(&self) {}

    pub(crate) fn prefetch_bytes(&self, _address: usize, _len: usize) {}

    pub(crate) fn prefetch_ring(&self, _position: u32, _len: u32) {}
}
