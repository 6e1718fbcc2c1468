//! The sending side of the protocol. Nothing here waits, and only growing a buffer calls the system.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::{Error, Result};

use crate::layout::{self, RING, RING_BYTES};
use crate::pool::Buffer;
use crate::region::Region;
use crate::word::{Word, record_size};

/// How far ahead of the head the ring's cache lines are fetched.
const FETCH_AHEAD: u32 = 512;

#[derive(Debug)]
pub(crate) struct Outbox {
    pub(crate) region: Region,
    pub(crate) side: usize,
    pub(crate) limit: usize,
    /// How many messages this side has put on the line, modulo 2.
    pub(crate) sent: bool,
    /// How many it has taken from the line, modulo 2, for the peer to learn.
    pub(crate) seen: bool,
    /// The buffer that the next message is being written to.
    pub(crate) buffer: Option<Buffer>,
    head: u32,
    /// The receiver's tail when it was last read.
    tail: u32,
}

impl Outbox {
    pub(crate) fn new(region: Region, side: usize, limit: usize) -> Self {
        let head = region.head(side).load(Relaxed) & !7;
        Self { region, side, limit, sent: false, seen: false, buffer: None, head, tail: head }
    }

    /// Puts a message on the line, which must be free. Its bytes are in `buffer` or the slot.
    #[inline(always)]
    pub(crate) fn publish_on_line(&mut self, len: usize, buffer: Option<Buffer>) {
        self.sent = !self.sent;
        let word = Word::new(len, buffer).with_counts(self.sent, self.seen);
        self.region.line(self.side).store(word.0, Release);
    }

    /// Reserves a record in the ring, and a buffer if `capacity` calls for one. Returns where to
    /// write the message, or `None` if there is no room yet.
    #[inline(always)]
    pub(crate) fn reserve(&mut self, capacity: usize) -> Option<Result<usize>> {
        let inline = capacity <= RING_BYTES;
        let size = record_size(if inline { capacity } else { 0 });
        if size > self.room().min(RING - self.head % RING) {
            if let Err(refusal) = self.make_room(size)? {
                return Some(Err(refusal));
            }
        }
        if inline {
            return Some(Ok(layout::ring_at(self.side, self.head) + 8));
        }
        let buffer = Buffer::take(&self.region, self.side, capacity)?;
        Some(self.hold(buffer, capacity))
    }

    /// Makes a held buffer the one for the next message, and returns where to write.
    #[inline(always)]
    pub(crate) fn hold(&mut self, buffer: Buffer, capacity: usize) -> Result<usize> {
        self.buffer = Some(buffer);
        buffer.grow(&self.region, capacity)?;
        Ok(self.region.buffer_at(buffer))
    }

    /// Puts the reserved record in the ring, for a message of at most the reserved length.
    #[inline(always)]
    pub(crate) fn publish_in_ring(&mut self, len: usize) {
        let buffer = self.buffer.take();
        let word = Word::new(len, buffer).with_counts(self.sent, self.seen);
        self.region.header(self.side, self.head).store(word.0, Relaxed);
        self.head = self.head.wrapping_add(record_size(if buffer.is_none() { len } else { 0 }));
        self.region.head(self.side).store(self.head, Release);
        if self.room() > FETCH_AHEAD + 128 {
            let ahead = layout::ring_at(self.side, self.head.wrapping_add(FETCH_AHEAD));
            self.region.prefetch(ahead);
        }
    }

    #[inline(always)]
    fn room(&self) -> u32 {
        RING - self.head.wrapping_sub(self.tail)
    }

    /// Looks at the tail again, and skips the ring's end if `size` bytes do not fit before it.
    fn make_room(&mut self, size: u32) -> Option<Result<()>> {
        let tail = self.region.tail(self.side).load(Acquire);
        if tail.wrapping_sub(self.tail) > self.head.wrapping_sub(self.tail) {
            return Some(Err(Error::protocol("the peer's tail is outside the ring's contents")));
        }
        self.tail = tail;
        let to_end = RING - self.head % RING;
        let skipped = if size > to_end { to_end } else { 0 };
        if skipped + size > self.room() {
            return None;
        }
        if skipped > 0 {
            // It is published together with the record that follows it.
            self.region.header(self.side, self.head).store(Word::SKIP.0, Relaxed);
            self.head = self.head.wrapping_add(skipped);
        }
        Some(Ok(()))
    }
}
