//! The publisher's private record of which message lies where in the pool.

use std::collections::VecDeque;
use std::ops::Range;

use crate::space::Space;

#[derive(Debug)]
struct Pooled {
    number: u64,
    bytes: Range<usize>,
    /// The total size of all earlier pooled messages.
    after: u64,
}

#[derive(Debug)]
pub(crate) struct Pool {
    space: Space,
    /// The messages from the first kept one on.
    kept: VecDeque<Pooled>,
    /// The size of all messages so far.
    total: u64,
    /// Messages before the first kept one that were still pinned when the pins were last read.
    held: Vec<Pooled>,
    /// Scratch space for the pins that `free_before` reads.
    pins: Vec<u64>,
}

impl Pool {
    /// An empty pool that begins at the offset `start`.
    pub(crate) fn new(start: usize) -> Self {
        let (kept, held, pins) = Default::default();
        Self { space: Space::new(start), kept, total: 0, held, pins }
    }

    /// Where `len` bytes would fit.
    #[inline]
    pub(crate) fn find(&self, len: usize) -> usize {
        self.space.find(len)
    }

    /// Notes the next message, which lies where room was just [found](Self::find). Returns its
    /// size.
    #[inline]
    pub(crate) fn take(&mut self, number: u64, bytes: Range<usize>) -> usize {
        let bytes = self.space.take(bytes.start, bytes.len());
        let size = bytes.len();
        self.kept.push_back(Pooled { number, bytes, after: self.total });
        self.total += size as u64;
        size
    }

    /// The size of the kept messages from `first` on.
    #[inline]
    pub(crate) fn bytes_from(&self, first: u64) -> usize {
        let index = self.kept.partition_point(|message| message.number < first);
        self.kept.get(index).map_or(0, |message| (self.total - message.after) as usize)
    }

    /// The lowest number from which the kept messages take at most `bytes`. The newest pooled
    /// message is always included, however long it is.
    #[inline]
    pub(crate) fn first_within(&self, bytes: usize) -> u64 {
        let beyond = self.kept.partition_point(|it| self.total - it.after > bytes as u64);
        let beyond = beyond.min(self.kept.len().saturating_sub(1));
        beyond.checked_sub(1).map_or(0, |last| self.kept[last].number + 1)
    }

    /// Frees the messages before `first`, apart from those that `pins` name.
    pub(crate) fn free_before(&mut self, first: u64, pins: impl Iterator<Item = u64>) {
        let count = self.kept.partition_point(|message| message.number < first);
        self.held.extend(self.kept.drain(..count));
        if self.held.is_empty() {
            return;
        }
        self.pins.clear();
        self.pins.extend(pins);
        self.pins.sort_unstable();
        self.held.retain(|message| {
            let stays = self.pins.binary_search(&message.number).is_ok();
            if !stays {
                self.space.free(message.bytes.clone());
            }
            stays
        });
    }

    /// The kept messages, each with its number.
    pub(crate) fn into_kept(self) -> impl Iterator<Item = (u64, Range<usize>)> {
        self.kept.into_iter().map(|message| (message.number, message.bytes))
    }
}
