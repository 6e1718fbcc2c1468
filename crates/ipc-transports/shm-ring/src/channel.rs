//! A whole connection: its two halves, and the fast paths for sides that take turns.
//!
//! A side has the turn if the last message that it received shows that the peer had taken all of
//! its own. From its second turn in a row it sends on the shared line, and reuses the received
//! message's buffer. Any other message goes in the ring.

use std::os::fd::BorrowedFd;

use ipc_core::half::{RecvHalf, Room, SendHalf, Ticket, send_step_whole};
use ipc_core::readiness::{Hint, SendStep};
use ipc_core::{Deadline, Error, Readiness, Receiver, Result, Sender};
use ipc_link::trim::SendBuffers;
use ipc_link::{Halves, PrivateCopy, Scratch};
use ipc_sys::SharedBytesMut;

use crate::inbox::Inbox;
use crate::layout::{LINE_BYTES, MEDIUM, PIECE};
use crate::outbox::Outbox;
use crate::pool::{Buffer, CachedClaim};
use crate::receiver::RingReceiver;
use crate::region::Region;
use crate::sender::{RingSender, Route};
use crate::split::SplitReceiver;
use crate::word::Word;
use crate::{Bell, kept, pieces};

/// Up to this length, freeing and taking buffers is a noticeable part of a round trip.
const SHORT: usize = PIECE / 2;

/// No word has this acknowledgement.
const NO_ACK: Word = Word(1);

/// An open connection. As a [`SendHalf`], it adds the routes that the turn allows.
#[derive(Debug)]
pub struct Channel {
    pub(crate) sender: RingSender,
    pub(crate) receiver: RingReceiver,
    /// Whether this side had the turn for its last message.
    had_turn: bool,
    /// While this side uses the line: the acknowledgement that gives it the turn. It is computed
    /// while the peer prepares its answer, so that our next message is not delayed by that.
    expected_ack: Word,
    line_limit: usize,
}

impl Channel {
    /// `regions` and `bells` each hold the one for sending, and then the one for receiving.
    pub(crate) fn new(
        regions: [Region; 2],
        bells: [Bell; 2],
        limit: usize,
        capacity: usize,
    ) -> Self {
        let ([outward, inward], [send, recv]) = (regions, bells);
        Self {
            sender: RingSender::new(Outbox::new(outward, limit, capacity), send),
            receiver: RingReceiver::new(Inbox::new(inward, limit), recv),
            had_turn: true,
            expected_ack: NO_ACK,
            line_limit: limit.min(LINE_BYTES),
        }
    }

    /// Makes the calls that would lend shared memory lend a private copy instead.
    pub(crate) fn distrust_peer(&mut self) {
        let buffers = SendBuffers::default();
        self.sender.scratch = Some(Box::new(Scratch::new(&buffers)));
        self.receiver.copy = Some(Box::new(PrivateCopy::new(buffers)));
    }

    /// Whether the next message may go on the line. If not, this prepares it for the ring.
    #[inline(always)]
    fn takes_turn(&mut self) -> bool {
        let Inbox { last_header, only_records, .. } = self.receiver.inbox;
        if only_records && !self.sender.outbox.is_drained_by(last_header) {
            return false;
        }
        last_header.has_ack(self.expected_ack) || self.gains_turn()
    }

    #[inline(never)]
    fn gains_turn(&mut self) -> bool {
        let has_turn = self.has_turn();
        if !(has_turn && self.had_turn) {
            self.turn_to_ring(has_turn);
            return false;
        }
        self.receiver.inbox.only_records = false;
        self.expected_ack = self.sender.outbox.full_ack();
        true
    }

    fn has_turn(&self) -> bool {
        self.receiver.inbox.last_header.has_ack(self.sender.outbox.full_ack())
    }

    fn turn_to_ring(&mut self, has_turn: bool) {
        self.receiver.give_back();
        self.receiver.replies.expect_nothing();
        self.sender.outbox.report(self.receiver.inbox.seen());
        self.receiver.inbox.only_records = !has_turn;
        (self.had_turn, self.expected_ack) = (has_turn, NO_ACK);
    }

    /// The route for a short message that needs no waiting and no buffer of our own.
    #[inline(always)]
    fn quick_route(&mut self, capacity: usize) -> Option<Route> {
        if !self.takes_turn() {
            return self.sender.is_ready_for(capacity).then_some(Route::Record);
        }
        if !self.sender.bell.needs_no_check() {
            return None;
        }
        let inbox = &mut self.receiver.inbox;
        match (inbox.reply_to_len, &mut inbox.held) {
            (Some(request), Some(buffer)) => (capacity <= SHORT
                && replies_in(buffer, request, capacity)
                && (capacity <= request || capacity <= inbox.limit && buffer.has_room(capacity)))
            .then_some(Route::Reply),
            _ => (capacity <= self.line_limit && !inbox.owes()).then_some(Route::Line),
        }
    }

    /// The slow path, after [`quick_route`](Self::quick_route) has found no route. It may wait.
    #[inline(never)]
    fn wait_for_route(&mut self, capacity: usize, deadline: Deadline) -> Result<Route> {
        match self.route_on_line(capacity)? {
            Some(route) => Ok(route),
            None => self.sender.wait_for_route(capacity, deadline),
        }
    }

    #[inline]
    fn route_on_line(&mut self, capacity: usize) -> Result<Option<Route>> {
        Error::check_size(capacity, self.max_message())?;
        self.sender.release();
        let inbox = &mut self.receiver.inbox;
        inbox.cached_claim = None;
        if !inbox.last_header.has_ack(self.expected_ack) || !self.sender.bell.is_open() {
            // The peer may need the room to go on, while we wait for room ourselves.
            self.receiver.give_back();
            return Ok(None);
        }
        self.sender.bell.check_answering_peer()?;
        if let (Some((id, len)), None) = (self.receiver.kept.take(), &inbox.held) {
            // If the kept request has been dropped, its buffer is the quickest to answer in.
            inbox.held = Buffer::try_take(&inbox.region, id);
            inbox.reply_to_len = inbox.held.as_ref().map(|_| len);
        }
        if let (Some(request), Some(buffer)) = (inbox.reply_to_len, &mut inbox.held) {
            if replies_in(buffer, request, capacity) && !kept::is_last(&inbox.region, buffer.id()) {
                buffer.grow(capacity)?;
                let count = !self.sender.outbox.sent();
                self.receiver.unacked_reply = (!buffer.id().is_medium()).then_some(count);
                return Ok(Some(Route::Reply));
            }
        }
        // The peer must find its buffer free when it sees the answer, or it would fill another.
        self.receiver.give_back();
        if capacity <= LINE_BYTES {
            return Ok(Some(Route::Line));
        }
        let Some(mut buffer) = self.sender.outbox.take_buffer(capacity, None) else {
            self.turn_to_ring(true);
            return Ok(None);
        };
        buffer.grow(capacity)?;
        self.sender.reserved = Some(buffer);
        Ok(Some(Route::BufferOnLine))
    }

    #[inline(always)]
    fn bytes(&mut self, route: Route, capacity: usize) -> SharedBytesMut<'_> {
        match (route, &mut self.receiver.inbox.held) {
            (Route::Reply, Some(buffer)) => buffer.bytes_mut(0..capacity),
            _ => self.sender.bytes(route, capacity),
        }
    }

    #[inline(never)]
    fn send_slowly(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        let route = self.wait_for_route(message.len(), deadline)?;
        let Self { sender, receiver, .. } = self;
        match (route, &mut receiver.inbox.held) {
            (Route::Reply, Some(buffer)) => {
                pieces::copy(message, buffer, &sender.outbox.region, &mut sender.bell);
            }
            _ => sender.write(route, message),
        }
        self.publish(route, message.len())
    }

    #[inline(always)]
    fn publish(&mut self, route: Route, len: usize) -> Result<()> {
        match route {
            Route::Record => self.sender.publish(route, len, self.receiver.inbox.tail()),
            Route::Line => self.publish_on_line(len, None),
            Route::Reply => {
                self.receiver.inbox.reply_to_len = None;
                let buffer = self.receiver.inbox.held.take();
                self.publish_on_line(len, buffer)
            }
            Route::Reserved | Route::BufferOnLine => self.publish_reserved(route, len),
        }
    }

    #[inline(never)]
    fn publish_reserved(&mut self, route: Route, len: usize) -> Result<()> {
        if route == Route::BufferOnLine {
            let buffer = self.sender.reserved.take();
            return self.publish_on_line(len, buffer);
        }
        self.receiver.used_buffer(len);
        self.sender.publish(route, len, self.receiver.inbox.tail())
    }

    #[inline(always)]
    fn publish_on_line(&mut self, len: usize, buffer: Option<Buffer>) -> Result<()> {
        let Self { sender, receiver, .. } = self;
        let address = buffer.as_ref().map(Buffer::address);
        let cached_claim = buffer.map(Buffer::pass_on);
        let (seen, tail) = (receiver.inbox.seen(), receiver.inbox.tail());
        sender.outbox.publish_on_line(len, cached_claim.as_ref().map(CachedClaim::id), seen, tail);
        self.expected_ack = sender.outbox.full_ack();
        match address {
            Some(address) => {
                // A large buffer is one of few, and must be there to take once the peer frees it.
                receiver.inbox.cached_claim =
                    cached_claim.filter(|cached_claim| cached_claim.id().is_medium());
                receiver.replies.expect_at(address, len);
                receiver.used_buffer(len);
            }
            None => receiver.replies.expect_on_line(),
        }
        // The wait for the answer is timed from here. After a fence the message has left this core,
        // which times the first poll better and makes a short round trip up to a tenth quicker.
        sender.bell.fence_and_ring(|| sender.outbox.position())
    }

    /// The halves use only the rings, and never answer in a received buffer.
    pub(crate) fn into_halves(self) -> (RingSender, RingReceiver) {
        (self.sender, self.receiver.into_half())
    }
}

impl Halves for Channel {
    #[inline(always)]
    fn send_half(&mut self) -> &mut impl SendHalf {
        self
    }

    #[inline(always)]
    fn recv_half(&mut self) -> &mut impl RecvHalf {
        &mut self.receiver
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        let (sender, receiver) = self.into_halves();
        Ok((Sender::new(sender), Receiver::new(SplitReceiver(receiver))))
    }
}

// Every method must be forwarded: a default method would bypass the sender's own version.
#[deny(clippy::missing_trait_methods)]
impl SendHalf for Channel {
    #[inline]
    fn max_message(&self) -> usize {
        self.sender.outbox.limit
    }

    #[inline(always)]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        let len = message.len();
        // Records have a copy of the code to themselves, which keeps a stream's state in registers.
        match self.quick_route(len) {
            Some(Route::Record) => {
                self.bytes(Route::Record, len).copy_from(message);
                self.publish(Route::Record, len)
            }
            Some(route) => {
                self.bytes(route, len).copy_from(message);
                self.publish(route, len)
            }
            None => self.send_slowly(message, deadline),
        }
    }

    #[inline(always)]
    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        if self.sender.scratch.is_some() {
            return self.sender.lend_privately(len);
        }
        let route = match self.quick_route(len) {
            Some(route) => route,
            None => self.wait_for_route(len, deadline)?,
        };
        Ok(route.lend(self.bytes(route, len)))
    }

    #[inline(always)]
    fn commit(&mut self, ticket: Ticket, used: usize) -> Result<()> {
        // Records get their own copy of the code, as in `send_by`. That also spares a stream two
        // jumps through tables.
        if ticket.place == Route::Record as usize {
            return self.publish(Route::Record, used);
        }
        let route = Route::of(&ticket);
        self.sender.check_lender(route)?;
        self.publish(route, used)
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.sender.cancel(ticket);
    }

    fn recycle(&mut self, buffer: Vec<u8>, used: Option<usize>) {
        self.sender.recycle(buffer, used);
    }

    fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        if let [message] = messages {
            return self.send_by(message, Deadline::NEVER);
        }
        self.turn_to_ring(false);
        let longest = messages.iter().map(|message| message.len()).max();
        self.receiver.used_buffer(longest.unwrap_or(0));
        self.sender.send_batch(messages)
    }

    fn send_with_fds_by(
        &mut self,
        message: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        self.turn_to_ring(false);
        self.receiver.used_buffer(message.len());
        self.sender.send_with_fds_by(message, fds, deadline)
    }

    #[inline]
    fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        send_step_whole(self, messages, step)
    }

    fn try_close(&mut self) -> Result<bool> {
        self.sender.try_close()
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        // The peer may need the room to go on, while we wait for room ourselves.
        self.receiver.give_back();
        self.sender.arm()
    }

    #[inline(always)]
    fn ready_hint(&mut self) -> Hint {
        self.sender.ready_hint()
    }
}

/// Whether an answer of `capacity` bytes should go in the `buffer` of a request of `request` bytes.
///
/// Passing a buffer back is quicker than freeing it for the peer to take again. But between two
/// messages that fit the line it is not needed, and a short answer must not keep the memory of a
/// long request.
#[inline(always)]
fn replies_in(buffer: &Buffer, request: usize, capacity: usize) -> bool {
    match capacity {
        ..=LINE_BYTES => buffer.id().is_medium() && LINE_BYTES < request && request <= SHORT,
        _ => buffer.id().is_medium() == (capacity <= MEDIUM),
    }
}
