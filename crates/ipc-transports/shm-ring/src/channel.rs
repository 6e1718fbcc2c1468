//! A whole connection: two halves, and the short cuts that taking turns allows.
//!
//! A message that follows a received one goes on the shared line if the peer has taken the last
//! one from there, and reuses the received message's buffer. Any other goes in the ring.

use ipc_core::half::SendHalf;
use ipc_core::{Deadline, Error, Receiver, Result, Sender};

use crate::Bell;
use crate::inbox::Inbox;
use crate::layout::LINE_BYTES;
use crate::outbox::Outbox;
use crate::pace::{self, Pace};
use crate::pool::Buffer;
use crate::receiver::RingReceiver;
use crate::region::Region;
use crate::sender::{RingSender, copy_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Turn {
    /// The line is free, and the last call received a message.
    Ours,
    /// The last call put a message on the line.
    Theirs,
    /// The last call put a message in the ring, so the next has nothing to catch up on.
    Streaming,
    /// None of those.
    Nobodys,
}

/// Where a message is being written.
#[derive(Clone, Copy)]
enum Route {
    Line,
    Stream,
    /// Over the message that it answers.
    Answer,
    Reserved,
}

#[derive(Debug)]
pub(crate) struct Channel {
    pub(crate) sender: RingSender,
    pub(crate) receiver: RingReceiver,
    turn: Turn,
    line_limit: usize,
    /// For each class of size, and the class of the last message on the line.
    paces: [Pace; pace::CLASSES],
    class: usize,
}

impl Channel {
    pub(crate) fn new(region: Region, limit: usize, send: Bell, recv: Bell) -> Self {
        Self {
            receiver: RingReceiver::new(Inbox::new(region.reversed(), limit), recv),
            sender: RingSender { outbox: Outbox::new(region, limit), bell: send },
            turn: Turn::Ours,
            line_limit: limit.min(LINE_BYTES),
            paces: Default::default(),
            class: 0,
        }
    }

    pub(crate) fn max_message(&self) -> usize {
        self.sender.max_message()
    }

    #[inline(always)]
    pub(crate) fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send_up_to_by(message.len(), deadline, copy_of(message))
    }

    #[inline(always)]
    pub(crate) fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        // One call of `fill`, so that it is inlined, between the quick routes and the rest.
        let (outbox, ours) = (&mut self.sender.outbox, self.turn == Turn::Ours);
        let request =
            self.receiver.inbox.answerable.filter(|request| ours && capacity <= request.len);
        let (route, bytes) = if ours && capacity <= self.line_limit {
            (Route::Line, &mut outbox.region.line_bytes_mut()[..capacity])
        } else if self.turn == Turn::Streaming && outbox.has_record(capacity) {
            (Route::Stream, outbox.bytes(None, capacity))
        } else if let Some(request) = request {
            (Route::Answer, outbox.region.bytes_mut(request.at, capacity))
        } else {
            self.reserve(capacity, deadline)?;
            (Route::Reserved, self.reserved_bytes(capacity))
        };
        match (fill(bytes), route) {
            (Some(len), Route::Line) if len <= capacity => {
                self.publish_on_line(len, None);
                self.receiver.give_back();
            }
            (Some(len), Route::Stream) if len <= capacity => self.sender.publish(len, None),
            (Some(len), Route::Answer) if len <= capacity => {
                let buffer = self.receiver.inbox.reuse(|_| true);
                self.publish_on_line(len, buffer);
            }
            (Some(len), Route::Reserved) if len <= capacity => self.publish(len),
            (len, _) => {
                self.abandon();
                Error::check_size(len.unwrap_or(0), capacity)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn reserve(&mut self, capacity: usize, deadline: Deadline) -> Result<()> {
        if self.begin(capacity)? { Ok(()) } else { self.sender.reserve(capacity, deadline) }
    }

    /// Starts a message, and says whether it has a place on the line. If not, the caller reserves
    /// one in the ring.
    #[inline]
    pub(crate) fn begin(&mut self, capacity: usize) -> Result<bool> {
        self.abandon();
        Error::check_size(capacity, self.max_message())?;
        let ours = self.turn == Turn::Ours;
        let in_slot = ours && capacity <= LINE_BYTES;
        let buffer = if ours && !in_slot { self.buffer_for_answer(capacity) } else { None };
        self.receiver.give_back();
        match buffer {
            Some(buffer) => self.sender.outbox.hold(buffer, capacity)?,
            None if in_slot => {}
            None => self.turn = Turn::Nobodys,
        }
        Ok(self.turn == Turn::Ours)
    }

    #[inline]
    fn buffer_for_answer(&mut self, capacity: usize) -> Option<Buffer> {
        let limit = self.max_message();
        let reused = self.receiver.inbox.reuse(|held| capacity <= held.capacity(limit));
        reused.or_else(|| Buffer::take(&self.sender.outbox.region, capacity, None))
    }

    /// The bytes of the message that [`begin`](Self::begin) started.
    #[inline]
    pub(crate) fn reserved_bytes(&mut self, capacity: usize) -> &mut [u8] {
        let outbox = &mut self.sender.outbox;
        match outbox.buffer {
            None if self.turn == Turn::Ours => &mut outbox.region.line_bytes_mut()[..capacity],
            buffer => outbox.bytes(buffer, capacity),
        }
    }

    /// Publishes the message that [`begin`](Self::begin) started.
    #[inline(never)]
    pub(crate) fn publish(&mut self, len: usize) {
        let buffer = self.sender.outbox.buffer.take();
        if self.turn == Turn::Ours {
            self.publish_on_line(len, buffer);
        } else {
            self.sender.outbox.report(self.receiver.inbox.seen);
            self.sender.publish(len, buffer);
            self.turn = Turn::Streaming;
        }
        if buffer.is_some() {
            self.receiver.used_buffer(len);
        }
    }

    #[inline(always)]
    fn publish_on_line(&mut self, len: usize, buffer: Option<Buffer>) {
        self.sender.outbox.publish_on_line(len, buffer, self.receiver.inbox.seen);
        self.turn = Turn::Theirs;
        self.class = 0;
        if let Some(buffer) = buffer {
            self.class = pace::class_of(len);
            self.paces[self.class].expect(self.sender.outbox.region.buffer_at(buffer), len);
        }
        // The wait for the answer is timed from here. Behind a fence the message has left by then,
        // which makes the first look more exact and a short round trip up to a tenth quicker.
        self.sender.bell.fence_and_ring();
    }

    /// Frees the buffer of a message that was not sent. It may be the peer's.
    #[inline]
    fn abandon(&mut self) {
        if self.sender.abandon() {
            self.receiver.bell.ring();
        }
    }

    #[inline(always)]
    pub(crate) fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        if let Some((position, len)) = self.receiver.inbox.take_from_run() {
            return Ok(self.receiver.inbox.region.record_bytes(position, len));
        }
        self.receiver.give_back();
        if self.turn == Turn::Theirs {
            self.receiver.wait_for_answer(deadline, &mut self.paces[self.class % pace::CLASSES])?;
        } else {
            self.receiver.wait(deadline)?;
        }
        self.take()
    }

    /// Takes and lends the message that a wait found.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Result<&[u8]> {
        if let Some((len, peer_seen)) = self.receiver.inbox.take_small() {
            self.note(peer_seen);
            return Ok(&self.receiver.inbox.region.line_bytes()[..len]);
        }
        let Some(message) = self.receiver.inbox.take_answerable() else { return self.take_other() };
        self.note(message.peer_seen);
        self.receiver.inbox.region.prefetch_bytes(message.at, pace::worth_fetching(message.len));
        self.receiver.used_buffer(message.len);
        Ok(self.receiver.lend(message))
    }

    #[inline(never)]
    fn take_other(&mut self) -> Result<&[u8]> {
        let message = self.receiver.take()?;
        self.note(message.peer_seen);
        Ok(self.receiver.lend(message))
    }

    /// At most one message is on the line, so equal counts mean that the peer is done with it.
    #[inline(always)]
    fn note(&mut self, peer_seen: bool) {
        self.turn = if peer_seen == self.sender.outbox.sent() { Turn::Ours } else { Turn::Nobodys };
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
