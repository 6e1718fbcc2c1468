//! The sending side of the protocol. Nothing here waits, and only growing a buffer calls the system.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::{Error, Result};

use crate::layout::{MAX_INLINE_RECORD, RING_CAPACITY};
use crate::pool::Buffer;
use crate::region::Region;
use crate::word::{BufferId, Word, record_size};

/// How far ahead of the head the ring's cache lines are fetched.
const FETCH_AHEAD: u32 = 512;
/// Room that is kept free after the last record, for the word that says that it is the last.
const END_WORD: u32 = 8;

#[derive(Debug)]
pub(crate) struct Outbox {
    pub(crate) region: Region,
    pub(crate) limit: usize,
    record_limit: usize,

    /// The buffer that was last taken for the ring.
    last: Option<BufferId>,
    /// How many messages this side has put on the line, modulo 2.
    sent: bool,
    /// That count, and how many it has taken from the line, as its words carry them.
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
        Self {
            region,
            limit,
            record_limit: limit.min(MAX_INLINE_RECORD),
            last: None,
            sent: false,
            counts: Word::count(false),
            head,
            end: head,
            tail: head,
        }
    }

    /// The acknowledgement of a peer that has taken all that this side has sent, and so is done with the
    /// line.
    #[inline(always)]
    pub(crate) fn full_ack(&self) -> Word {
        Word::ack(self.sent, self.head)
    }

    /// Whether the peer's `word` shows that it had taken all of this side's records.
    #[inline(always)]
    pub(crate) fn is_drained_by(&self, word: Word) -> bool {
        word.acks_tail(self.head)
    }

    /// How many messages this side has put on the line, modulo 2.
    pub(crate) fn sent(&self) -> bool {
        self.sent
    }

    /// See [`Bell::reached`](crate::Bell::reached).
    #[inline(always)]
    pub(crate) fn position(&self) -> u32 {
        self.head | u32::from(self.sent)
    }

    /// Sets what the next messages report as taken from the line.
    #[inline(always)]
    pub(crate) fn report(&mut self, seen: bool) {
        self.counts = Word::count(self.sent).with(Word::ack(seen, 0));
    }

    /// Sets whether the next records say that their message has descriptors.
    pub(crate) fn flag_fds(&mut self, has_fds: bool) {
        self.counts = self.counts.with_fds(has_fds);
    }

    /// The word for a message from a side that has taken `tail` bytes from the other ring.
    #[inline(always)]
    fn word(&self, len: usize, buffer: Option<BufferId>, tail: u32) -> Word {
        Word::new(len, buffer).with(self.counts).with(Word::ack(false, tail))
    }

    /// Puts a message on the line, which must be free. Its bytes are in `buffer` or the slot.
    #[inline(always)]
    pub(crate) fn publish_on_line(
        &mut self,
        len: usize,
        buffer: Option<BufferId>,
        seen: bool,
        tail: u32,
    ) {
        self.sent = !self.sent;
        self.report(seen);
        self.region.line().store(self.word(len, buffer, tail).0, Release);
    }

    /// Whether a record with `capacity` bytes in it is known to fit.
    #[inline(always)]
    pub(crate) fn has_record(&self, capacity: usize) -> bool {
        capacity <= self.record_limit
            && capacity <= MAX_INLINE_RECORD
            && record_size(capacity) <= self.end.wrapping_sub(self.head)
    }

    /// Makes room for a record, and takes a buffer if `capacity` calls for one. `None` means that
    /// there is no room yet.
    pub(crate) fn reserve(&mut self, capacity: usize) -> Option<Result<Option<Buffer>>> {
        if let Err(refusal) = self.reserve_record(capacity)? {
            return Some(Err(refusal));
        }
        if capacity <= MAX_INLINE_RECORD {
            return Some(Ok(None));
        }
        let mut buffer = Buffer::take(&self.region, capacity, self.last)?;
        self.last = Some(buffer.id());
        Some(buffer.grow(capacity).map(|()| Some(buffer)))
    }

    /// Whether [`reserve`](Self::reserve) would have an answer.
    pub(crate) fn has_room(&mut self, capacity: usize) -> bool {
        self.reserve_record(capacity).is_some_and(|record| {
            record.is_err()
                || capacity <= MAX_INLINE_RECORD
                || Buffer::take(&self.region, capacity, None).is_some()
        })
    }

    #[inline]
    fn reserve_record(&mut self, capacity: usize) -> Option<Result<()>> {
        let size = record_size(if capacity <= MAX_INLINE_RECORD { capacity } else { 0 });
        if size > self.end.wrapping_sub(self.head) { self.make_room(size) } else { Some(Ok(())) }
    }

    /// The bytes of the reserved record.
    #[inline(always)]
    pub(crate) fn record_bytes(&mut self, len: usize) -> ipc_sys::SharedBytesMut<'_> {
        self.region.record_bytes_mut(self.head, len)
    }

    /// Puts the reserved record in the ring, for a message of at most the reserved length.
    #[inline(always)]
    pub(crate) fn publish_in_ring(&mut self, len: usize, buffer: Option<Buffer>, tail: u32) {
        let (region, position) = (&self.region, self.head);
        let size = record_size(if buffer.is_none() { len } else { 0 });
        let word = self.word(len, buffer.map(|buffer| buffer.pass_on().id()), tail);
        let head = position.wrapping_add(size);
        let (end_word, header, shared_head) =
            (region.header(head), region.header(position), region.head());
        if self.end.wrapping_sub(head) > FETCH_AHEAD + 64 {
            region.prefetch_ring(head.wrapping_add(FETCH_AHEAD));
        }
        self.head = head;
        end_word.store(Word::NONE.0, Relaxed);
        header.store(word.0, Release);
        shared_head.store(head, Release);
    }

    #[inline(always)]
    fn room(&self) -> u32 {
        RING_CAPACITY - END_WORD - self.head.wrapping_sub(self.tail)
    }

    /// Looks at the tail again, and skips the ring's end if `size` bytes do not fit before it.
    fn make_room(&mut self, size: u32) -> Option<Result<()>> {
        let tail = self.region.tail().load(Acquire);
        if tail.wrapping_sub(self.tail) > self.head.wrapping_sub(self.tail) {
            return Some(Err(Error::protocol("the peer's tail is outside the ring's contents")));
        }
        self.tail = tail;
        let to_end = RING_CAPACITY - self.head % RING_CAPACITY;
        let skipped = if size > to_end { to_end } else { 0 };
        if skipped + size > self.room() {
            return None;
        }
        if skipped > 0 {
            self.region.header(0).store(Word::NONE.0, Relaxed);
            self.region.header(self.head).store(Word::SKIP.0, Release);
            self.head = self.head.wrapping_add(skipped);
        }
        self.end =
            self.head.wrapping_add(self.room().min(RING_CAPACITY - self.head % RING_CAPACITY));
        Some(Ok(()))
    }
}
