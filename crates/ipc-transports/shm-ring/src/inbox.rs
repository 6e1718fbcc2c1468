//! The receiving side of the protocol. Nothing here waits or calls the system, and nothing that
//! the peer wrote is used before it is checked.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::{Error, Result};

use crate::layout::{self, LINE_BYTES, RING, RING_BYTES};
use crate::pool::Buffer;
use crate::region::Region;
use crate::word::{Word, record_size};

/// The tail is published in steps of this much, so that its cache line seldom moves. An empty ring
/// still has room for any record.
const TAIL_STEP: u32 = RING / 8;

/// A message that has been taken.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Message {
    pub(crate) at: usize,
    pub(crate) len: usize,
    /// How many messages the peer had taken from the line, modulo 2.
    pub(crate) peer_seen: bool,
}

#[derive(Debug)]
pub(crate) struct Inbox {
    pub(crate) region: Region,
    pub(crate) limit: usize,
    /// How many messages this side has taken from the line, modulo 2.
    pub(crate) seen: bool,
    /// The buffer of the message that is lent out.
    pub(crate) held: Option<Buffer>,
    /// That message, if it came on the line, so that an answer may use its buffer.
    pub(crate) answerable: Option<Message>,
    /// Whether more than one record was found at a time since this was last cleared.
    pub(crate) in_burst: bool,
    line_limit: usize,
    /// Up to here, the ring's records have only to be checked one by one, with these counts.
    run_end: u32,
    run_counts: Word,
    /// The peer's word on the line and its head, when they were last read.
    line: Word,
    head: u32,
    tail: u32,
    published_tail: u32,
}

impl Inbox {
    pub(crate) fn new(region: Region, limit: usize) -> Self {
        let tail = region.tail().load(Relaxed) & !7;
        Self {
            region,
            limit,
            seen: false,
            held: None,
            answerable: None,
            in_burst: false,
            run_end: tail,
            run_counts: Word::default(),
            line_limit: limit.min(LINE_BYTES),
            line: Word::default(),
            head: tail,
            tail,
            published_tail: tail,
        }
    }

    /// Whether records are known to be in the ring.
    #[inline(always)]
    pub(crate) fn has_records(&self) -> bool {
        self.head != self.tail
    }

    /// Looks for a message. The line is read first, so that every record that was sent before the
    /// message on it is seen too.
    #[inline(always)]
    pub(crate) fn poll(&mut self) -> Option<()> {
        self.poll_after(self.region.line().load(Acquire))
    }

    /// The same, for a side that is likely to answer on the line.
    #[inline(always)]
    pub(crate) fn poll_to_answer(&mut self) -> Option<()> {
        self.poll_after(self.region.line_to_answer().load(Acquire))
    }

    #[inline(always)]
    fn poll_after(&mut self, line: u64) -> Option<()> {
        self.line = Word(line);
        self.head = self.region.head().load(Acquire);
        (self.line.sent() != self.seen || self.has_records()).then_some(())
    }

    /// The next record's position and length, if it is like the one before. This is the whole of
    /// the work for most messages of a stream.
    #[inline(always)]
    pub(crate) fn take_from_run(&mut self) -> Option<(u32, usize)> {
        let (position, left) = (self.tail, self.run_end.wrapping_sub(self.tail));
        if left == 0 {
            return None;
        }
        let len = self.header().inline_len_with(self.run_counts, RING_BYTES)?;
        if len > self.limit || record_size(len) > left {
            return None;
        }
        self.tail = position.wrapping_add(record_size(len));
        Some((position, len))
    }

    /// A run ends at the head, at the ring's end, or where the tail is due to be published.
    fn start_run(&mut self, last: Word) {
        let step_left = TAIL_STEP.saturating_sub(self.tail.wrapping_sub(self.published_tail));
        let len = self.head.wrapping_sub(self.tail).min(RING - self.tail % RING).min(step_left);
        self.run_end = self.tail.wrapping_add(len);
        self.run_counts = Word::counts(last.sent(), last.seen());
    }

    /// After a successful poll: the next message, if its bytes are on the line.
    #[inline(always)]
    pub(crate) fn take_small(&mut self) -> Option<(usize, bool)> {
        let len = self.line.inline_len(self.line_limit).filter(|_| !self.has_records())?;
        self.seen = !self.seen;
        Some((len.min(LINE_BYTES), self.line.seen()))
    }

    /// After a successful poll: the next message. An error changes nothing, so it repeats.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Result<Message> {
        if !self.has_records() {
            return self.take_from_line(self.line);
        }
        let mut word = self.header();
        if word.is_skip() {
            word = self.skip()?;
        }
        if word.sent() != self.seen {
            // A message went on the line before this record went in the ring.
            return self.take_from_line(Word(self.region.line().load(Acquire)));
        }
        let peer_seen = word.seen();
        if let Some(len) = word.inline_len(self.limit.min(RING_BYTES)) {
            let at = layout::ring_at(self.region.side(), self.tail) + 8;
            self.pass(record_size(len))?;
            self.start_run(word);
            return Ok(Message { at, len, peer_seen });
        }
        match word.buffered(self.limit) {
            Some((buffer, len)) if buffer.home() == self.region.side() => {
                self.pass(record_size(0))?;
                self.held = Some(buffer);
                Ok(Message { at: self.region.buffer_at(buffer), len, peer_seen })
            }
            _ => Err(self.bad_word(word)),
        }
    }

    #[inline(always)]
    fn take_from_line(&mut self, word: Word) -> Result<Message> {
        if word.sent() == self.seen {
            return Err(self.bad_word(word));
        }
        self.run_end = self.tail;
        if let Some(len) = word.inline_len(self.line_limit) {
            self.seen = !self.seen;
            return Ok(Message {
                at: layout::line_at(self.region.side()),
                len,
                peer_seen: word.seen(),
            });
        }
        self.take_buffer(word).ok_or_else(|| self.bad_word(word))
    }

    /// After a successful poll: the next message, if it is on the line and in a buffer.
    #[inline(always)]
    pub(crate) fn take_answerable(&mut self) -> Option<Message> {
        if self.has_records() { None } else { self.take_buffer(self.line) }
    }

    #[inline(always)]
    fn take_buffer(&mut self, word: Word) -> Option<Message> {
        let (buffer, len) = word.buffered(self.limit)?;
        let message = Message { at: self.region.buffer_at(buffer), len, peer_seen: word.seen() };
        (self.held, self.answerable, self.seen) = (Some(buffer), Some(message), !self.seen);
        Some(message)
    }

    /// Hands over the buffer of the last message for an answer, if it may be used and `fits`.
    #[inline(always)]
    pub(crate) fn reuse(&mut self, fits: impl FnOnce(Buffer) -> bool) -> Option<Buffer> {
        self.answerable.take()?;
        self.held.take_if(|held| fits(*held))
    }

    /// Whether [`give_back`](Self::give_back) has anything to do.
    #[inline(always)]
    pub(crate) fn owes(&self) -> bool {
        self.held.is_some() || self.tail.wrapping_sub(self.published_tail) >= TAIL_STEP
    }

    /// Ends the loan of the last message. The peer must be woken afterwards.
    pub(crate) fn give_back(&mut self) {
        self.answerable = None;
        if let Some(buffer) = self.held.take() {
            buffer.free(&self.region);
        }
        if self.tail.wrapping_sub(self.published_tail) >= TAIL_STEP {
            self.published_tail = self.tail;
            self.region.tail().store(self.tail, Release);
        }
    }

    #[inline(always)]
    fn header(&self) -> Word {
        Word(self.region.header(self.tail).load(Relaxed))
    }

    #[cold]
    fn skip(&mut self) -> Result<Word> {
        self.pass(RING - self.tail % RING)?;
        if self.has_records() { Ok(self.header()) } else { Err(self.overrun()) }
    }

    /// Moves the tail past a record, which must end before the head and before the ring's end.
    #[inline(always)]
    fn pass(&mut self, size: u32) -> Result<()> {
        let queued = self.head.wrapping_sub(self.tail);
        if queued > RING || size > queued.min(RING - self.tail % RING) {
            return Err(self.overrun());
        }
        self.tail = self.tail.wrapping_add(size);
        self.run_end = self.tail;
        self.in_burst |= self.has_records();
        Ok(())
    }

    #[cold]
    fn overrun(&self) -> Error {
        let Self { head, tail, .. } = self;
        Error::protocol(format_args!("the peer's record at {tail} does not fit its head at {head}"))
    }

    #[cold]
    fn bad_word(&self, word: Word) -> Error {
        Error::protocol(format_args!(
            "the peer's control word {:#018x} describes no message within the limit of {}",
            word.0, self.limit
        ))
    }
}
