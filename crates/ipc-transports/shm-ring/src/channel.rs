//! A whole connection: two halves, and the short cuts that taking turns allows.
//!
//! A message that follows a received one goes on the shared line if the peer has taken the last
//! one from there, and reuses the received message's buffer. Any other goes in the ring.

use ipc_core::half::SendHalf;
use ipc_core::{Deadline, Receiver, Result, Sender};

use crate::Bell;
use crate::inbox::Inbox;
use crate::layout::LINE_BYTES;
use crate::outbox::Outbox;
use crate::pool::Buffer;
use crate::receiver::RingReceiver;
use crate::region::Region;
use crate::sender::{RingSender, checked, copy_of};

/// How much of a buffer that came on the line is fetched ready for writing the answer.
const FETCH_FOR_ANSWER: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Turn {
    /// The line is free, and the last call received a message.
    Ours,
    /// The last call put a message on the line.
    Theirs,
    /// The sides are not taking turns.
    Nobodys,
}

#[derive(Debug)]
pub(crate) struct Channel {
    pub(crate) sender: RingSender,
    pub(crate) receiver: RingReceiver,
    turn: Turn,
    line_limit: usize,
}

impl Channel {
    pub(crate) fn new(region: Region, side: usize, limit: usize, send: Bell, recv: Bell) -> Self {
        Self {
            receiver: RingReceiver::new(Inbox::new(region.clone(), 1 - side, limit), recv),
            sender: RingSender { outbox: Outbox::new(region, side, limit), bell: send },
            turn: Turn::Ours,
            line_limit: limit.min(LINE_BYTES),
        }
    }

    pub(crate) fn max_message(&self) -> usize {
        self.sender.max_message()
    }

    #[inline(always)]
    pub(crate) fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.write_by(message.len(), deadline, copy_of(message))
    }

    #[inline(always)]
    pub(crate) fn write_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        if self.fits_line(capacity) {
            return self.write_on_line(capacity, fill);
        }
        let at = match self.begin(capacity)? {
            Some(at) => at,
            None => self.sender.reserve(capacity, deadline)?,
        };
        self.finish(at, capacity, fill)
    }

    /// Whether the next message can travel in the line itself.
    #[inline(always)]
    pub(crate) fn fits_line(&self, capacity: usize) -> bool {
        self.turn == Turn::Ours && capacity <= self.line_limit
    }

    #[inline(always)]
    pub(crate) fn write_on_line(
        &mut self,
        capacity: usize,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        let outbox = &mut self.sender.outbox;
        let bytes = &mut outbox.region.line_bytes_mut(outbox.side)[..capacity];
        if let Some(len) = checked(fill(bytes), capacity)? {
            self.publish_on_line(len, None);
        }
        self.receiver.give_back();
        Ok(())
    }

    /// Starts a longer message. Returns where to write it if it goes on the line; otherwise the caller
    /// reserves a place in the ring.
    #[inline(always)]
    pub(crate) fn begin(&mut self, capacity: usize) -> Result<Option<usize>> {
        if self.sender.outbox.buffer.is_some() {
            self.abandon();
        }
        self.sender.begin(capacity)?;
        let buffer = if self.turn == Turn::Ours { self.buffer_for_answer(capacity) } else { None };
        self.receiver.give_back();
        match buffer {
            Some(buffer) => self.sender.outbox.hold(buffer, capacity).map(Some),
            None => {
                self.turn = Turn::Nobodys;
                Ok(None)
            }
        }
    }

    #[inline(always)]
    fn buffer_for_answer(&mut self, capacity: usize) -> Option<Buffer> {
        let (inbox, outbox) = (&mut self.receiver.inbox, &self.sender.outbox);
        let (from_line, limit) = (inbox.held_from_line, inbox.limit);
        let reused = inbox.held.take_if(|held| from_line && capacity <= held.capacity(limit));
        reused.or_else(|| Buffer::take(&outbox.region, outbox.side, capacity))
    }

    /// Fills and publishes the message that [`begin`](Self::begin) started.
    #[inline(always)]
    pub(crate) fn finish(
        &mut self,
        at: usize,
        capacity: usize,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        let len = match self.sender.fill(at, capacity, fill) {
            Ok(Some(len)) => len,
            outcome => {
                self.abandon();
                return outcome.map(drop);
            }
        };
        let buffer = self.sender.outbox.buffer;
        if self.turn == Turn::Ours {
            self.sender.outbox.buffer = None;
            self.publish_on_line(len, buffer);
        } else {
            self.sender.outbox.seen = self.receiver.inbox.seen;
            self.sender.outbox.publish_in_ring(len);
            self.sender.bell.ring();
        }
        if buffer.is_some() {
            self.receiver.used_buffer(len);
        }
        Ok(())
    }

    #[inline(always)]
    fn publish_on_line(&mut self, len: usize, buffer: Option<Buffer>) {
        self.sender.outbox.seen = self.receiver.inbox.seen;
        self.sender.outbox.publish_on_line(len, buffer);
        self.turn = Turn::Theirs;
        self.sender.bell.ring();
    }

    /// Frees the buffer of a message that was not sent. It may be the peer's.
    #[cold]
    fn abandon(&mut self) {
        if let Some(buffer) = self.sender.outbox.buffer.take() {
            buffer.free(&self.sender.outbox.region);
            self.receiver.bell.ring();
        }
    }

    #[inline(always)]
    pub(crate) fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.receiver.give_back();
        self.receiver.wait(deadline, self.turn == Turn::Theirs)?;
        self.take()
    }

    /// Takes and lends the message that a wait found.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Result<&[u8]> {
        if let Some((len, peer_seen)) = self.receiver.inbox.take_small() {
            self.note(peer_seen);
            let inbox = &self.receiver.inbox;
            return Ok(&inbox.region.line_bytes(inbox.peer)[..len]);
        }
        let message = self.receiver.take()?;
        let inbox = &self.receiver.inbox;
        if self.turn == Turn::Theirs && inbox.held.is_some() && inbox.held_from_line {
            for offset in (0..message.len.min(FETCH_FOR_ANSWER)).step_by(64) {
                inbox.region.prefetch(message.at + offset);
            }
        }
        self.note(message.peer_seen);
        Ok(self.receiver.lend(message))
    }

    /// At most one message is on the line, so equal counts mean that the peer is done with it.
    #[inline(always)]
    fn note(&mut self, peer_seen: bool) {
        self.turn = if peer_seen == self.sender.outbox.sent { Turn::Ours } else { Turn::Nobodys };
    }

    /// The halves use only the rings, and never answer in a received buffer.
    pub(crate) fn into_halves(mut self) -> (RingSender, RingReceiver) {
        self.abandon();
        (self.sender, self.receiver.into_half())
    }

    pub(crate) fn split(self) -> Result<(Sender, Receiver)> {
        let (sender, receiver) = self.into_halves();
        Ok((Sender::new(sender), Receiver::new(receiver)))
    }
}
