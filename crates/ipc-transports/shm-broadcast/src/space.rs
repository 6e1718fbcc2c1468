//! The publisher's private record of which parts of the pool are free.

use std::ops::Range;

/// Messages start on a pair of cache lines.
const ALIGN: usize = 128;

/// A first-fit allocator with no upper bound. It gives the lowest offset that fits, so the pool
/// stays as small as the messages that are in use allow.
#[derive(Debug)]
pub(crate) struct Space {
    /// In order, and never adjacent.
    gaps: Vec<Range<usize>>,
    /// Everything from here on is free.
    top: usize,
}

impl Space {
    pub(crate) fn new(start: usize) -> Self {
        Self { gaps: Vec::new(), top: start }
    }

    /// Where `len` bytes would fit. They stay free until they are [taken](Self::take).
    #[inline]
    pub(crate) fn find(&self, len: usize) -> usize {
        self.gaps.iter().find(|gap| gap.len() >= padded(len)).map_or(self.top, |gap| gap.start)
    }

    /// Takes `len` bytes at an `offset` where at least as many were just found.
    #[inline]
    pub(crate) fn take(&mut self, offset: usize, len: usize) -> Range<usize> {
        let end = offset + padded(len);
        match self.gaps.iter().position(|gap| gap.start == offset) {
            Some(index) if self.gaps[index].end == end => drop(self.gaps.remove(index)),
            Some(index) => self.gaps[index].start = end,
            None => self.top = end,
        }
        offset..end
    }

    /// Frees what [`take`](Self::take) returned.
    pub(crate) fn free(&mut self, mut range: Range<usize>) {
        let index = self.gaps.partition_point(|gap| gap.start < range.start);
        if self.gaps.get(index).is_some_and(|after| after.start == range.end) {
            range.end = self.gaps.remove(index).end;
        }
        match self.gaps[..index].last_mut() {
            Some(before) if before.end == range.start => before.end = range.end,
            _ => self.gaps.insert(index, range),
        }
        if let Some(last) = self.gaps.last().filter(|last| last.end == self.top) {
            self.top = last.start;
            self.gaps.pop();
        }
    }
}

#[inline]
fn padded(len: usize) -> usize {
    len.max(1).next_multiple_of(ALIGN)
}
