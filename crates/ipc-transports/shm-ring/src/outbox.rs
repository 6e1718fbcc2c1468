//! The sending side of the protocol. Nothing here waits, and only growing a buffer calls the system.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::{Error, Result};

use crate::layout::{RING, RING_BYTES};
use crate::pool::Buffer;
use crate::region::Region;
use crate::word::{Word, record_size};

/// How far ahead of the head the ring's cache lines are fetched.
const FETCH_AHEAD: u32 = 512;

#[derive(Debug)]
pub(crate) struct Outbox {
    pub(crate) region: Region,
    pub(crate) limit: usize,
    /// The buffer that the next message is being written to.
    pub(crate) buffer: Option<Buffer>,
    /// The buffer that was last taken for the ring.
    last: Option<Buffer>,
    /// How many messages this side has put on the line and taken from it.
    counts: Word,
    head: u32,
    /// Records can go in up to here with no further check.
    end: u32,
    /// The receiver's tail when it was last read.
    tail: u32,
}

impl Outbox {
    pub(crate) fn new(region: Region, limit: usize) -> Self {
        let head = region.head().load(Relaxed) & !7;
        let counts = Word::default();
        Self { region, limit, buffer: None, last: None, counts, head, end: head, tail: head }
    }

    /// How many messages this side has put on the line, modulo 2.
    #[inline(always)]
    pub(crate) fn sent(&self) -> bool {
        self.counts.sent()
    }

    /// Sets what the next messages report as taken from the line.
    #[inline(always)]
    pub(crate) fn report(&mut self, seen: bool) {
        self.counts = Word::counts(self.sent(), seen);
    }

    /// Puts a message on the line, which must be free. Its bytes are in `buffer` or the slot.
    #[inline(always)]
    pub(crate) fn publish_on_line(&mut self, len: usize, buffer: Option<Buffer>, seen: bool) {
        self.counts = Word::counts(!self.sent(), seen);
        self.region.line().store(Word::new(len, buffer).with(self.counts).0, Release);
    }

    /// Whether a record with `capacity` bytes in it is known to fit.
    #[inline(always)]
    pub(crate) fn has_record(&self, capacity: usize) -> bool {
        capacity <= RING_BYTES
            && capacity <= self.limit
            && record_size(capacity) <= self.end.wrapping_sub(self.head)
    }

    /// Makes room for a record, and takes a buffer if `capacity` calls for one. `None` means that
    /// there is no room yet.
    pub(crate) fn reserve(&mut self, capacity: usize) -> Option<Result<()>> {
        let inline = capacity <= RING_BYTES;
        let size = record_size(if inline { capacity } else { 0 });
        if size > self.end.wrapping_sub(self.head) {
            if let Err(refusal) = self.make_room(size)? {
                return Some(Err(refusal));
            }
        }
        if inline {
            return Some(Ok(()));
        }
        let buffer = Buffer::take(&self.region, capacity, self.last)?;
        self.last = Some(buffer);
        Some(self.hold(buffer, capacity))
    }

    /// Makes a held buffer the one for the next message.
    #[inline]
    pub(crate) fn hold(&mut self, buffer: Buffer, capacity: usize) -> Result<()> {
        self.buffer = Some(buffer);
        buffer.grow(&mut self.region, capacity)
    }

    /// The bytes for the next message: those of `buffer`, or else of the next record.
    #[inline(always)]
    pub(crate) fn bytes(&mut self, buffer: Option<Buffer>, capacity: usize) -> &mut [u8] {
        match buffer {
            Some(buffer) => self.region.bytes_mut(self.region.buffer_at(buffer), capacity),
            None => self.region.record_bytes_mut(self.head, capacity),
        }
    }

    /// Puts the reserved record in the ring, for a message of at most the reserved length.
    #[inline(always)]
    pub(crate) fn publish_in_ring(&mut self, len: usize, buffer: Option<Buffer>) {
        let (region, position) = (&self.region, self.head);
        let head = position.wrapping_add(record_size(if buffer.is_none() { len } else { 0 }));
        self.head = head;
        if self.end.wrapping_sub(head) > FETCH_AHEAD + 64 {
            region.prefetch_ring(head.wrapping_add(FETCH_AHEAD));
        }
        region.header(position).store(Word::new(len, buffer).with(self.counts).0, Relaxed);
        region.head().store(head, Release);
    }

    #[inline(always)]
    fn room(&self) -> u32 {
        RING - self.head.wrapping_sub(self.tail)
    }

    /// Looks at the tail again, and skips the ring's end if `size` bytes do not fit before it.
    fn make_room(&mut self, size: u32) -> Option<Result<()>> {
        let tail = self.region.tail().load(Acquire);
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
            self.region.header(self.head).store(Word::SKIP.0, Relaxed);
            self.head = self.head.wrapping_add(skipped);
        }
        self.end = self.head.wrapping_add(self.room().min(RING - self.head % RING));
        Some(Ok(()))
    }
}
