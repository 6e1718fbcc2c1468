//! The receiving side of the [protocol](crate::protocol). Nothing here waits, only mapping memory
//! makes a system call, and nothing that the peer wrote is used before it is checked.
//!
//! A *run* is a series of records with their bytes inline, which the fast path takes with few
//! checks. A *batch* is the records that a stream's sender had written when its `head` was last
//! read.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::{Error, Result};
use ipc_sys::SharedBytes;

use crate::layout::{LINE_BYTES, MAX_INLINE_RECORD, RING_CAPACITY};
use crate::overflow::{self, Holder};
use crate::pool::{Buffer, CachedClaim};
use crate::region::Region;
use crate::word::{Area, BufferId, Spot, WORD, Word, record_size};

/// The tail is published in steps of this much, so that its cache line seldom moves. An empty ring
/// still has room for any record.
pub(crate) const TAIL_STEP: u32 = RING_CAPACITY / 8;

/// A message that has been taken.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Message {
    pub(crate) place: Place,
    pub(crate) len: usize,
}

/// Where a message's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Line,
    /// In the ring's record at this position.
    Record(u32),
    /// In [`Inbox::held`].
    Buffer,
}

#[derive(Debug)]
pub(crate) struct Inbox {
    /// The buffer of the message that is lent out. Buffers are dropped before the region.
    pub(crate) held: Option<Buffer>,
    /// The buffer of this side's last message on the line, in which the answer is likely to come.
    pub(crate) cached_claim: Option<CachedClaim>,
    /// The lent message's length if it came on the line, so that an answer may use its buffer.
    pub(crate) reply_to_len: Option<usize>,
    /// The word of the last message.
    pub(crate) last_header: Word,
    /// Cleared by a message that came on the line or in a buffer, so that the next send checks
    /// whether it has the turn.
    pub(crate) only_records: bool,
    pub(crate) region: Region,
    pub(crate) limit: usize,

    /// How many messages this side has taken from the line, modulo 2.
    seen: bool,
    line_limit: usize,
    record_limit: usize,
    /// Fast path: records before `run_end` need only their length and `run_count` checked.
    run_end: u32,
    run_count: Word,
    /// What the last poll found: the word on the line, and the next record's or [`Word::NONE`].
    line: Word,
    next: Word,
    /// Whether runs end at `head`, which is the peer's head when it was last read.
    in_batches: bool,
    head: u32,
    tail: u32,
    published_tail: u32,
    /// Why the jump that the last poll found cannot be followed.
    dead_end: Option<AssertUnwindSafe<Box<Error>>>,
    /// Whether the overflow may have memory, and whether a jump has led there since
    /// `overflows_again` was last cleared.
    pub(crate) has_overflowed: bool,
    pub(crate) overflows_again: bool,
}

impl Inbox {
    pub(crate) fn new(mut region: Region, limit: usize) -> Self {
        let tail = region.tail().load(Relaxed) & !7;
        region.enter(tail, Spot { area: Area::Ring, offset: tail % RING_CAPACITY });
        Self {
            held: None,
            cached_claim: None,
            reply_to_len: None,
            // Whoever sends first has the turn.
            last_header: Word::NONE,
            only_records: false,
            region,
            limit,
            seen: false,
            line_limit: limit.min(LINE_BYTES),
            record_limit: limit.min(MAX_INLINE_RECORD),
            run_end: tail,
            run_count: Word::NONE,
            line: Word::NONE,
            next: Word::NONE,
            in_batches: false,
            head: tail,
            tail,
            published_tail: tail,
            dead_end: None,
            has_overflowed: false,
            overflows_again: false,
        }
    }

    /// How many messages this side has taken from the line, modulo 2.
    #[inline(always)]
    pub(crate) fn seen(&self) -> bool {
        self.seen
    }

    /// How many bytes it has taken from the ring, wrapping.
    #[inline(always)]
    pub(crate) fn tail(&self) -> u32 {
        self.tail
    }

    /// Polls for a message. The line is read first, so that every record that was sent before the
    /// message on it is seen too.
    #[inline(always)]
    pub(crate) fn poll(&mut self) -> bool {
        self.poll_after(self.region.line().load(Acquire))
    }

    /// [`poll`](Self::poll), for a side that is likely to answer on the line. It fetches the line
    /// ready for writing.
    #[inline(always)]
    pub(crate) fn poll_to_reply(&mut self) -> bool {
        self.poll_after(self.region.line_to_reply().load(Acquire))
    }

    #[inline(always)]
    fn poll_after(&mut self, line: u64) -> bool {
        self.line = Word(line);
        self.next = self.header();
        if self.next.is_jump() {
            self.jump();
        }
        self.has_message()
    }

    /// Whether the last poll found a message.
    #[inline(always)]
    pub(crate) fn has_message(&self) -> bool {
        self.next != Word::NONE || self.line.sent() != self.seen
    }

    #[inline(always)]
    fn header(&self) -> Word {
        Word(self.region.header(self.tail).load(Acquire))
    }

    /// Follows a jump. One that cannot be followed stays, for `take` to report.
    #[inline(never)]
    fn jump(&mut self) {
        let spot = self.next.target();
        let is_inside = spot.offset % WORD == 0 && spot.offset < self.region.size_of(spot.area);
        let reached =
            if is_inside { self.region.map(spot.area) } else { Err(self.bad_word(self.next)) };
        self.dead_end = reached.err().map(|error| AssertUnwindSafe(Box::new(error)));
        if self.dead_end.is_none() {
            self.tail = self.tail.wrapping_add(WORD);
            self.run_end = self.tail;
            self.region.enter(self.tail, spot);
            self.has_overflowed |= spot.area == Area::Overflow;
            self.overflows_again |= spot.area == Area::Overflow;
            self.next = self.header();
        }
    }

    /// Gives back the memory of the overflow, and says whether it could: the sender may be using
    /// it. Nothing may be lent, and the peer must be woken afterwards.
    pub(crate) fn shrink(&mut self) -> bool {
        if !Holder::Receiver.try_lock(&self.region) {
            return false;
        }
        let is_empty = self.header() == Word::NONE;
        if is_empty {
            let tail = self.region.spot(self.tail);
            overflow::shrink(&mut self.region, tail);
            self.has_overflowed = tail.area == Area::Overflow;
        }
        Holder::Receiver.unlock(&self.region);
        is_empty
    }

    /// Takes the next record, if it is there and belongs to the current run. This is all the work
    /// for most messages of a stream or a pipeline.
    #[inline(always)]
    pub(crate) fn take_from_run(&mut self) -> Option<Message> {
        let (position, left) = (self.tail, self.run_end.wrapping_sub(self.tail));
        if left == 0 {
            return None;
        }
        let word = self.header();
        let len = word.inline_len_with(self.run_count, self.record_limit)?;
        if record_size(len) > left {
            return None;
        }
        self.tail = position.wrapping_add(record_size(len));
        self.last_header = word;
        Some(Message { place: Place::Record(position), len })
    }

    /// Starts a run. It ends at the end of its area, where the tail is due to be published, or at
    /// the end of the batch, whichever comes first. No message may be on loan.
    #[inline(always)]
    pub(crate) fn start_run(&mut self) {
        let step_left = TAIL_STEP.saturating_sub(self.tail.wrapping_sub(self.published_tail));
        let most = if self.in_batches { self.queued() } else { TAIL_STEP };
        self.run_end = self.tail.wrapping_add(self.span().min(step_left).min(most));
        self.run_count = Word::count(self.seen);
    }

    /// After a successful poll: the next message's word, unchecked.
    #[inline(always)]
    pub(crate) fn next_word(&self) -> Word {
        match self.next {
            Word::NONE => self.line,
            record if record.sent() == self.seen => record,
            // A message went on the line before this record, perhaps after the line was read.
            _ => Word(self.region.line().load(Acquire)),
        }
    }

    /// After a successful poll: the next message's length, or 0 if that is past the limit.
    #[inline(always)]
    pub(crate) fn next_len(&self) -> usize {
        Some(self.next_word().len()).filter(|&len| len <= self.limit).unwrap_or(0)
    }

    /// After a successful poll: the next message's buffer, if it has one.
    pub(crate) fn next_buffer(&self) -> Option<BufferId> {
        self.next_word().with_fds(false).buffered(self.limit).map(|(id, _)| id)
    }

    /// See [`Bell::reached`](crate::Bell::reached).
    pub(crate) fn position(&self) -> u32 {
        self.tail | u32::from(self.seen)
    }

    /// Ends the run, so that the next message must be found by a poll.
    pub(crate) fn end_run(&mut self) {
        self.run_end = self.tail;
    }

    /// After a successful poll: takes the next message if its bytes are in the line, and returns
    /// its length.
    #[inline(always)]
    pub(crate) fn take_small(&mut self) -> Option<usize> {
        let len = self.line.inline_len(self.line_limit).filter(|_| self.next == Word::NONE)?;
        self.took_from_line(self.line);
        Some(len)
    }

    /// After a successful poll: takes the next message if it is announced on the line and lies in
    /// the buffer that this side last passed to the peer. Returns its length.
    #[inline(always)]
    pub(crate) fn take_reply_in_buffer(&mut self) -> Option<usize> {
        let (id, len) = self.line.buffered(self.limit).filter(|_| self.next == Word::NONE)?;
        let buffer = Buffer::take_back(&mut self.cached_claim, id, len)?;
        self.took_from_line(self.line);
        // Nothing is lent during a poll, and saying so spares the code that would free a buffer.
        let lent = self.held.replace(buffer);
        debug_assert!(lent.is_none());
        std::mem::forget(lent);
        self.reply_to_len = Some(len);
        Some(len)
    }

    #[inline(always)]
    fn took_from_line(&mut self, word: Word) {
        (self.seen, self.last_header, self.run_end) = (!self.seen, word, self.tail);
        self.only_records = false;
    }

    /// After a successful poll: whether the next message has descriptors. Call it before
    /// [`take`](Self::take), which refuses such a message otherwise.
    #[inline]
    pub(crate) fn unflag_fds(&mut self) -> bool {
        let has_fds = self.next.has_fds() && self.next.sent() == self.seen;
        if has_fds {
            self.next = self.next.with_fds(false).marked();
        }
        has_fds
    }

    /// After a successful poll: the next message. An error changes nothing, so it repeats.
    pub(crate) fn take(&mut self) -> Result<Message> {
        self.cached_claim = None;
        let word = self.next;
        if word == Word::NONE {
            return self.take_from_line(self.line);
        }
        match word.inline_len_with(Word::count(self.seen), self.limit) {
            Some(len) => {
                let position = self.tail;
                self.pass(record_size(len))?;
                self.start_run();
                self.last_header = word;
                Ok(Message { place: Place::Record(position), len })
            }
            None => self.take_other(word),
        }
    }

    /// Handles a word that is no inline record to take: a record that names a buffer, a record that
    /// follows a message on the line, or a jump that could not be followed.
    fn take_other(&mut self, word: Word) -> Result<Message> {
        if word.is_jump() {
            return Err(self.dead_end.take().map_or_else(|| self.bad_word(word), |error| *error.0));
        }
        if word.sent() != self.seen {
            // A message went on the line before this record went in the ring.
            let line = Word(self.region.line().load(Acquire));
            if line.sent() != self.seen {
                return self.take_from_line(line);
            }
        } else if let Some((id, len)) = word
            .buffered(self.limit)
            .filter(|(id, _)| id.home() == self.region.side() && self.span() >= record_size(0))
        {
            self.held = Some(Buffer::receive(&self.region, id, len)?);
            self.pass(record_size(0))?;
            (self.last_header, self.only_records) = (word, false);
            return Ok(Message { place: Place::Buffer, len });
        }
        Err(self.bad_word(word))
    }

    fn take_from_line(&mut self, word: Word) -> Result<Message> {
        let message = match word.inline_len(self.line_limit) {
            Some(len) => Message { place: Place::Line, len },
            None => {
                let (id, len) = word.buffered(self.limit).ok_or_else(|| self.bad_word(word))?;
                self.held = Some(Buffer::receive(&self.region, id, len)?);
                self.reply_to_len = Some(len);
                Message { place: Place::Buffer, len }
            }
        };
        self.took_from_line(word);
        Ok(message)
    }

    /// The bytes of the message that was just taken.
    #[inline(always)]
    pub(crate) fn bytes(&self, message: Message) -> SharedBytes<'_> {
        match (message.place, &self.held) {
            (Place::Record(position), _) => self.region.record_bytes(position, message.len),
            (Place::Buffer, Some(buffer)) => buffer.bytes(0..message.len),
            _ => self.region.line_bytes(message.len),
        }
    }

    /// Whether [`give_back`](Self::give_back) has anything to do.
    #[inline(always)]
    pub(crate) fn owes(&self) -> bool {
        self.held.is_some() || self.tail.wrapping_sub(self.published_tail) >= TAIL_STEP
    }

    /// Ends the loan of the last message. The peer must be woken afterwards.
    #[inline]
    pub(crate) fn give_back(&mut self) {
        (self.held, self.reply_to_len) = (None, None);
        if self.tail.wrapping_sub(self.published_tail) >= TAIL_STEP {
            self.published_tail = self.tail;
            self.region.tail().store(self.tail, Release);
        }
    }

    /// How far the next record may reach: to the last word of its area.
    #[inline(always)]
    fn span(&self) -> u32 {
        self.region.room_after(self.tail)
    }

    /// How many bytes lie before the head as it was last read.
    #[inline(always)]
    fn queued(&self) -> u32 {
        (self.head.wrapping_sub(self.tail) as i32).max(0) as u32
    }

    /// Whether records of the present batch remain.
    #[inline(always)]
    pub(crate) fn is_in_batch(&self) -> bool {
        self.in_batches && self.queued() > 0
    }

    /// Sets whether runs end at the sender's current head. Without batches, a receiver stays right
    /// behind the sender of a stream, and keeps taking the cache line that the sender is writing.
    #[inline(always)]
    pub(crate) fn set_batch(&mut self, in_batches: bool) {
        self.in_batches = in_batches;
        if in_batches {
            self.head = self.region.head().load(Acquire);
        }
    }

    /// Moves the tail past a record.
    #[inline(always)]
    fn pass(&mut self, size: u32) -> Result<()> {
        if size > self.span() {
            return Err(self.overrun());
        }
        self.tail = self.tail.wrapping_add(size);
        self.run_end = self.tail;
        Ok(())
    }

    #[cold]
    fn overrun(&self) -> Error {
        let at = self.tail;
        Error::protocol(format_args!("the peer's record at {at} passes the end of its area"))
    }

    #[cold]
    pub(crate) fn bad_word(&self, word: Word) -> Error {
        Error::protocol(format_args!(
            "the peer's control word {:#018x} describes no message within the limit of {}",
            word.0, self.limit
        ))
    }
}
