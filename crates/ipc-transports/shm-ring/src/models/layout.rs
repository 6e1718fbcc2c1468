//! A layout so small that a few messages fill the ring and use up the buffers.

pub(crate) const LINE_BYTES: usize = 8;
pub(crate) const RING_CAPACITY: u32 = 64;
pub(crate) const MAX_INLINE_RECORD: usize = 16;
pub(crate) const MEDIUM: usize = 32;
pub(crate) const MEDIUM_BUFFERS: usize = 2;
pub(crate) const BUFFERS: usize = 3;
pub(crate) const PIECE: usize = 16;
pub(crate) const LIMIT: usize = 64;
/// A length that fits the line.
pub(super) const SMALL: usize = 1;

const RINGS_AT: usize = 2 * LINE_BYTES;
const BUFFERS_AT: usize = RINGS_AT + 2 * RING_CAPACITY as usize;
pub(crate) const SIZE: usize = buffer_at(2, 0);

pub(crate) const fn line_at(side: usize) -> usize {
    side * LINE_BYTES
}

pub(crate) const fn ring_at(side: usize, position: u32) -> usize {
    RINGS_AT + side * RING_CAPACITY as usize + (position % RING_CAPACITY) as usize
}

pub(crate) const fn buffer_at(side: usize, index: usize) -> usize {
    BUFFERS_AT + (side * BUFFERS + index) * LIMIT
}
