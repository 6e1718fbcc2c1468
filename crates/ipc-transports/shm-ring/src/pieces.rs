//! Reading a long message while its sender still copies it.
//!
//! The sender reports its progress in a word of its own, clears that word, and then publishes the
//! message as usual. So progress adds nothing to what is delivered: a message whose sender dies is
//! never published. The receiver reads the word and then polls for a message. If it finds none, all
//! earlier messages have been taken, and the word belongs to the next one.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::Result;
use ipc_sys::{SharedBytes, heap};

use crate::Bell;
use crate::inbox::{Inbox, Message, Place};
use crate::layout::PIECE;
use crate::pool::{self, Buffer};
use crate::region::Region;
use crate::word::Word;

/// A sleeping receiver is woken for one piece in this many, since each wake-up costs the sender
/// about as much as copying a piece.
const WAKE_EVERY: usize = 16;

/// Copies `message` into `buffer`, and reports the progress if the receiver has asked for that.
pub(crate) fn copy(message: &[u8], buffer: &mut Buffer, region: &Region, bell: &mut Bell) {
    let (len, mut done) = (message.len(), 0);
    if len >= 2 * PIECE && region.progress_wanted().load(Relaxed) != 0 {
        let word = Word::new(len, Some(buffer.id()));
        while len - done > PIECE {
            buffer.bytes_mut(done..done + PIECE).copy_from(&message[done..done + PIECE]);
            done += PIECE;
            region.progress().store(word.progress(done).0, Release);
            if done / PIECE % WAKE_EVERY == 1 {
                // Publishing the message wakes the receiver again, and reports a failure.
                bell.ring_or_owe();
            }
        }
        region.progress().store(Word::NONE.0, Relaxed);
    }
    buffer.bytes_mut(done..len).copy_from(&message[done..]);
}

/// A consumer of the pieces of a message.
pub(crate) trait Reader {
    /// Prepares for a message of `len` bytes. After an error, the message stays for the next call.
    #[inline(always)]
    fn expect(&mut self, _len: usize) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, offset: usize, piece: SharedBytes<'_>) -> Result<()>;
}

impl Reader for &mut dyn FnMut(usize, &[u8]) {
    #[inline(always)]
    fn read(&mut self, offset: usize, piece: SharedBytes<'_>) -> Result<()> {
        self(offset, piece.lend());
        Ok(())
    }
}

/// Copies a message to a buffer of the user's.
#[derive(Debug)]
pub(crate) struct Copier<'a> {
    buffer: &'a mut Vec<u8>,
    begun: bool,
}

impl<'a> Copier<'a> {
    /// Calls `receive`, and leaves no part of a message in `buffer` if that fails.
    #[inline(always)]
    pub(crate) fn run(
        buffer: &'a mut Vec<u8>,
        receive: impl FnOnce(&mut Self) -> Result<usize>,
    ) -> Result<()> {
        let mut copier = Self { buffer, begun: false };
        let outcome = receive(&mut copier);
        if outcome.is_err() && copier.begun {
            copier.buffer.clear();
        }
        outcome.map(drop)
    }
}

impl Reader for Copier<'_> {
    #[inline(always)]
    fn expect(&mut self, len: usize) -> Result<()> {
        heap::reserve(self.buffer, len)
    }

    #[inline(always)]
    fn read(&mut self, offset: usize, piece: SharedBytes<'_>) -> Result<()> {
        self.begun = true;
        self.buffer.truncate(offset);
        piece.append_to(self.buffer)
    }
}

/// What one call has seen of the message that is on its way.
#[derive(Debug)]
pub(crate) struct Preview {
    /// The progress word that the last poll found, and the one whose bytes were last shown.
    found: Word,
    shown: Word,
}

impl Preview {
    pub(crate) fn new() -> Self {
        Self { found: Word::NONE, shown: Word::NONE }
    }

    /// Whether the sender has got further. Poll the inbox after this, and not before.
    #[inline(always)]
    pub(crate) fn poll(&mut self, region: &Region) -> bool {
        self.found = Word(region.progress().load(Acquire));
        self.found != Word::NONE && self.found != self.shown
    }

    /// After a poll that found progress and no message: shows `reader` the new bytes.
    pub(crate) fn show(&mut self, inbox: &mut Inbox, reader: &mut impl Reader) -> Result<()> {
        let ((word, done), (earlier, from)) =
            (self.found.message_and_done(), self.shown.message_and_done());
        let (id, len) = word
            .buffered(inbox.limit)
            .filter(|&(_, len)| from < done && done <= len as u64 && (from == 0 || word == earlier))
            .ok_or_else(|| inbox.bad_word(self.found))?;
        inbox.cached_claim = None;
        let claim = pool::look_at(&inbox.region, id, len)?;
        reader.expect(len)?;
        reader.read(from as usize, claim.bytes(from as usize..done as usize))?;
        self.shown = self.found;
        Ok(())
    }

    /// Shows `reader` the rest of the message that was taken, which must be the one that was begun.
    #[inline(always)]
    pub(crate) fn finish(
        self,
        inbox: &Inbox,
        message: Message,
        reader: &mut impl Reader,
    ) -> Result<()> {
        let (word, from) = self.shown.message_and_done();
        match &inbox.held {
            _ if self.shown == Word::NONE => reader.read(0, inbox.bytes(message)),
            Some(buffer)
                if message.place == Place::Buffer
                    && word == Word::new(message.len, Some(buffer.id())) =>
            {
                reader.read(from as usize, buffer.bytes(from as usize..message.len))
            }
            _ => Err(inbox.bad_word(self.shown)),
        }
    }
}
