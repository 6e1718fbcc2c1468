//! A layout so small that a few messages fill the ring and use up the buffers.

pub(crate) const LINE_BYTES: usize = 8;
pub(crate) const RING_CAPACITY: u32 = 64;
pub(crate) const MAX_INLINE_RECORD: usize = 16;
pub(crate) const MAX_OVERFLOW_RECORD: usize = MAX_INLINE_RECORD;
pub(crate) const PADDED_FROM: usize = 512;
pub(crate) const LAP_START: u32 = 0;
pub(crate) const OVERFLOW: u32 = 128;
pub(crate) const LEASE: u32 = 56;
pub(crate) const LEAST_LAP: u32 = 32;
pub(crate) const MEDIUM: usize = 32;
pub(crate) const MEDIUM_BUFFERS: usize = 2;
pub(crate) const BUFFERS: usize = 3;
pub(crate) const PIECE: usize = 16;
pub(crate) const LIMIT: usize = 64;
/// A length that fits the line.
pub(super) const SMALL: usize = 1;

/// The words of a side's ring and then of its overflow.
pub(super) const WORDS: usize = (RING_CAPACITY + OVERFLOW) as usize / 8;
const RECORDS_AT: usize = 2 * LINE_BYTES;
const BUFFERS_AT: usize = RECORDS_AT + 2 * 8 * WORDS;
pub(crate) const SIZE: usize = buffer_at(2, 0);

pub(crate) const fn line_at(side: usize) -> usize {
    side * LINE_BYTES
}

pub(super) const fn word_at(side: usize, index: usize) -> usize {
    RECORDS_AT + 8 * (side * WORDS + index)
}

pub(crate) const fn buffer_at(side: usize, index: usize) -> usize {
    BUFFERS_AT + (side * BUFFERS + index) * LIMIT
}
