//! A whole connection: two halves, and the short cuts that taking turns allows.
//!
//! A side has the turn if the last message that it received shows that the peer had taken all of
//! its own. From its second turn in a row it sends on the shared line, and reuses the received
//! message's buffer. Any other message goes in the ring.

use std::os::fd::{BorrowedFd, OwnedFd};

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::readiness::{Hint, SendStep};
use ipc_core::{Deadline, Error, Interest, Message, Readiness, Receiver, Result, Sender};
use ipc_link::trim::SendBuffers;
use ipc_link::{PrivateCopy, Scratch};
use ipc_sys::SharedBytesMut;

use crate::inbox::Inbox;
use crate::layout::{LINE_BYTES, MEDIUM, RING_BYTES};
use crate::outbox::Outbox;
use crate::pool::{Buffer, Passed};
use crate::receiver::RingReceiver;
use crate::region::Region;
use crate::sender::{RingSender, copy_of, fill_privately, lending};
use crate::word::Word;
use crate::{Bell, kept};

/// Up to this length, freeing and taking buffers is a noticeable part of a round trip.
const SHORT: usize = 2 * RING_BYTES;

/// No word has this receipt.
const NO_RECEIPT: Word = Word::SKIP;

/// Where a message is written, and how it is announced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    /// In the line itself.
    Line,
    /// Over the message that it answers, and announced on the line.
    Answer,
    /// In a record of the ring.
    Record,
}

/// A place for any message.
#[derive(Debug)]
enum Reserved {
    Quick(Route),
    /// A buffer of our own, announced on the line.
    OnLine(Buffer),
    /// A buffer of our own, announced in the ring.
    InRing(Buffer),
}

impl From<Option<Buffer>> for Reserved {
    /// What the outbox has reserved.
    fn from(buffer: Option<Buffer>) -> Self {
        buffer.map_or(Self::Quick(Route::Record), Self::InRing)
    }
}

#[derive(Debug)]
pub(crate) struct Channel {
    pub(crate) sender: RingSender,
    pub(crate) receiver: RingReceiver,
    /// Whether this side had the turn for its last message.
    had_turn: bool,
    /// While this side uses the line: the receipt that gives it the turn. It is worked out while
    /// the peer answers, and not when our next message is waiting for it.
    awaited: Word,
    line_limit: usize,
}

impl Channel {
    /// `regions` and `bells` are for sending, and then for receiving.
    pub(crate) fn new(regions: [Region; 2], bells: [Bell; 2], limit: usize, marks: bool) -> Self {
        let ([outward, inward], [send, recv]) = (regions, bells);
        Self {
            sender: RingSender::new(Outbox::new(outward, limit, marks), send),
            receiver: RingReceiver::new(Inbox::new(inward, limit, marks), recv),
            had_turn: true,
            awaited: NO_RECEIPT,
            line_limit: limit.min(LINE_BYTES),
        }
    }

    /// Makes the calls that would lend shared memory copy.
    pub(crate) fn distrust_peer(&mut self) {
        let buffers = SendBuffers::default();
        self.sender.scratch = Some(Box::new(Scratch::new(&buffers)));
        self.receiver.copy = Some(Box::new(PrivateCopy::new(buffers)));
    }

    pub(crate) fn max_message(&self) -> usize {
        self.sender.max_message()
    }

    #[inline(always)]
    pub(crate) fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        match self.quick_route(message.len()) {
            Some(route) => self.send_on(route, message.len(), copy_of(message)),
            None => self.send_slowly(message, deadline),
        }
    }

    #[inline(never)]
    fn send_slowly(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        let reserved = self.reserve(message.len(), deadline)?;
        self.copy_to(reserved, message)
    }

    /// Sends `message` in the place that was reserved for it.
    fn copy_to(&mut self, mut reserved: Reserved, message: &[u8]) -> Result<()> {
        let buffer = match (&mut reserved, &mut self.receiver.inbox.held) {
            (Reserved::OnLine(buffer) | Reserved::InRing(buffer), _)
            | (Reserved::Quick(Route::Answer), Some(buffer)) => buffer,
            _ => return self.send_reserved(reserved, message.len(), copy_of(message)),
        };
        self.sender.copy(message, buffer);
        self.publish(reserved, message.len())
    }

    #[inline(always)]
    pub(crate) fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        match self.sender.scratch.is_none().then(|| self.quick_route(capacity)).flatten() {
            Some(route) => self.send_on(route, capacity, lending(fill)),
            None => self.fill_slowly(capacity, deadline, fill),
        }
    }

    #[inline(never)]
    fn fill_slowly(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        if self.sender.scratch.is_some() {
            let send = |channel: &mut Self, message: &[u8]| channel.send_by(message, deadline);
            return fill_privately(self, |channel| &mut channel.sender, capacity, fill, send);
        }
        let reserved = self.reserve(capacity, deadline)?;
        self.send_reserved(reserved, capacity, lending(fill))
    }

    pub(crate) fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        if let [message] = messages {
            return self.send_by(message, Deadline::NEVER);
        }
        self.turn_to_ring(false);
        let longest = messages.iter().map(|message| message.len()).max();
        self.receiver.used_buffer(longest.unwrap_or(0));
        self.sender.send_batch(messages)
    }

    pub(crate) fn send_with_fds_by(
        &mut self,
        message: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        self.turn_to_ring(false);
        self.receiver.used_buffer(message.len());
        self.sender.send_with_fds_by(message, fds, deadline)
    }

    /// Whether the next message may go on the line. If not, this prepares it for the ring.
    #[inline(always)]
    fn takes_turn(&mut self) -> bool {
        let Inbox { heard, only_records, .. } = self.receiver.inbox;
        if only_records && !self.sender.outbox.is_drained_by(heard) {
            return false;
        }
        heard.has_receipt(self.awaited) || self.gains_turn()
    }

    #[inline(never)]
    fn gains_turn(&mut self) -> bool {
        let has_turn = self.has_turn();
        if !(has_turn && self.had_turn) {
            self.turn_to_ring(has_turn);
            return false;
        }
        self.receiver.inbox.only_records = false;
        self.awaited = self.sender.outbox.full_receipt();
        true
    }

    fn has_turn(&self) -> bool {
        self.receiver.inbox.heard.has_receipt(self.sender.outbox.full_receipt())
    }

    fn turn_to_ring(&mut self, has_turn: bool) {
        self.receiver.give_back();
        self.receiver.answers.expect_nothing();
        self.sender.outbox.report(self.receiver.inbox.seen());
        self.receiver.inbox.only_records = !has_turn;
        (self.had_turn, self.awaited) = (has_turn, NO_RECEIPT);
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
        match (inbox.answerable, &mut inbox.held) {
            (Some(request), Some(buffer)) => (capacity <= SHORT
                && answers_in(buffer, request, capacity)
                && (capacity <= request || capacity <= inbox.limit && buffer.has_room(capacity)))
            .then_some(Route::Answer),
            _ => (capacity <= self.line_limit && !inbox.owes()).then_some(Route::Line),
        }
    }

    /// Any route, after [`quick_route`](Self::quick_route) has found none.
    #[inline(never)]
    fn reserve(&mut self, capacity: usize, deadline: Deadline) -> Result<Reserved> {
        match self.reserve_on_line(capacity)? {
            Some(reserved) => Ok(reserved),
            None => self.sender.reserve(capacity, deadline).map(Reserved::from),
        }
    }

    #[inline]
    fn reserve_on_line(&mut self, capacity: usize) -> Result<Option<Reserved>> {
        Error::check_size(capacity, self.max_message())?;
        let inbox = &mut self.receiver.inbox;
        inbox.passed = None;
        if !inbox.heard.has_receipt(self.awaited) || !self.sender.bell.is_open() {
            // The peer may need the room to go on, while we wait for room ourselves.
            self.receiver.give_back();
            return Ok(None);
        }
        self.sender.bell.check_peer()?;
        if let (Some((id, len)), None) = (self.receiver.kept.take(), &inbox.held) {
            // If the kept request has been dropped, its buffer is the quickest to answer in.
            inbox.held = Buffer::try_take(&inbox.region, id);
            inbox.answerable = inbox.held.as_ref().map(|_| len);
        }
        if let (Some(request), Some(buffer)) = (inbox.answerable, &mut inbox.held) {
            if answers_in(buffer, request, capacity) && !kept::is_last(&inbox.region, buffer.id()) {
                buffer.grow(capacity)?;
                self.receiver.answer_waits = !buffer.id().is_medium();
                return Ok(Some(Reserved::Quick(Route::Answer)));
            }
        }
        // The peer must find its buffer free when it sees the answer, or it would fill another.
        self.receiver.give_back();
        if capacity <= LINE_BYTES {
            return Ok(Some(Reserved::Quick(Route::Line)));
        }
        let Some(mut buffer) = Buffer::take(&self.sender.outbox.region, capacity, None) else {
            self.turn_to_ring(true);
            return Ok(None);
        };
        buffer.grow(capacity)?;
        Ok(Some(Reserved::OnLine(buffer)))
    }

    #[inline(always)]
    fn bytes(&mut self, route: Route, capacity: usize) -> SharedBytesMut<'_> {
        match (route, &mut self.receiver.inbox.held) {
            (Route::Record, _) => self.sender.outbox.record_bytes(capacity),
            (Route::Answer, Some(buffer)) => buffer.bytes_mut(0..capacity),
            _ => self.sender.outbox.region.line_bytes_mut(capacity),
        }
    }

    /// Fills and publishes a message. Giving it up leaves the connection as it was.
    #[inline(always)]
    fn send_on(
        &mut self,
        route: Route,
        capacity: usize,
        fill: impl FnOnce(SharedBytesMut<'_>) -> Option<usize>,
    ) -> Result<()> {
        if route == Route::Record {
            return self.sender.send_record(capacity, self.receiver.inbox.tail(), fill);
        }
        let Some(len) = fill(self.bytes(route, capacity)) else { return Ok(()) };
        Error::check_size(len, capacity)?;
        self.publish_on(route, len)
    }

    /// The same for any place. Giving the message up drops `reserved`, which frees its buffer.
    #[inline]
    fn send_reserved(
        &mut self,
        mut reserved: Reserved,
        capacity: usize,
        fill: impl FnOnce(SharedBytesMut<'_>) -> Option<usize>,
    ) -> Result<()> {
        let bytes = match &mut reserved {
            Reserved::Quick(route) => self.bytes(*route, capacity),
            Reserved::OnLine(buffer) | Reserved::InRing(buffer) => buffer.bytes_mut(0..capacity),
        };
        let Some(len) = fill(bytes) else { return Ok(()) };
        Error::check_size(len, capacity)?;
        self.publish(reserved, len)
    }

    #[inline(never)]
    fn publish(&mut self, reserved: Reserved, len: usize) -> Result<()> {
        match reserved {
            Reserved::Quick(route) => self.publish_on(route, len),
            Reserved::OnLine(buffer) => self.publish_on_line(len, Some(buffer)),
            Reserved::InRing(buffer) => {
                self.receiver.used_buffer(len);
                self.sender.publish(len, Some(buffer), self.receiver.inbox.tail())
            }
        }
    }

    #[inline(always)]
    fn publish_on(&mut self, route: Route, len: usize) -> Result<()> {
        match route {
            Route::Record => self.sender.publish(len, None, self.receiver.inbox.tail()),
            Route::Line => self.publish_on_line(len, None),
            Route::Answer => {
                self.receiver.inbox.answerable = None;
                let buffer = self.receiver.inbox.held.take();
                self.publish_on_line(len, buffer)
            }
        }
    }

    #[inline(always)]
    fn publish_on_line(&mut self, len: usize, buffer: Option<Buffer>) -> Result<()> {
        let Self { sender, receiver, .. } = self;
        let address = buffer.as_ref().map(Buffer::address);
        let passed = buffer.map(Buffer::pass_on);
        let (seen, tail) = (receiver.inbox.seen(), receiver.inbox.tail());
        sender.outbox.publish_on_line(len, passed.as_ref().map(Passed::id), seen, tail);
        self.awaited = sender.outbox.full_receipt();
        match address {
            Some(address) => {
                // A large buffer is one of few, and must be there to take once the peer frees it.
                receiver.inbox.passed = passed.filter(|passed| passed.id().is_medium());
                receiver.answers.expect_at(address, len);
                receiver.used_buffer(len);
            }
            None => receiver.answers.expect_on_line(),
        }
        // The wait for the answer is timed from here. Behind a fence the message has left by then,
        // which makes the first look more exact and a short round trip up to a tenth quicker.
        sender.bell.fence_and_ring(|| sender.outbox.position())
    }

    #[inline(always)]
    pub(crate) fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.receiver.recv_in_turn(deadline)
    }

    pub(crate) fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        let receipt = self.sender.outbox.full_receipt();
        self.receiver.keep_next(deadline, |heard| heard.has_receipt(receipt))
    }

    pub(crate) fn recv_with_fds_by(
        &mut self,
        fds: &mut Vec<OwnedFd>,
        deadline: Deadline,
    ) -> Result<&[u8]> {
        self.receiver.recv_with_fds_by(fds, deadline)
    }

    pub(crate) fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.receiver.recv_into_by(buffer, deadline)
    }

    #[inline]
    pub(crate) fn recv_pieces_by(
        &mut self,
        deadline: Deadline,
        mut each: impl FnMut(usize, &[u8]),
    ) -> Result<usize> {
        self.receiver.recv_pieces_by(deadline, &mut each)
    }

    /// A message is written in one step once there is room, so there is nothing to abandon.
    #[inline]
    pub(crate) fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        step.each(messages, self.max_message(), |message, step| {
            let outcome = (step != SendStep::Abandon).then(|| self.send_by(message, Deadline::NOW));
            match outcome {
                None | Some(Err(Error::TimedOut { .. })) => Ok(false),
                Some(outcome) => outcome.map(|()| true),
            }
        })
    }

    pub(crate) fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        // The peer may need the room to go on, while we wait for room ourselves.
        self.receiver.give_back();
        if interest == Interest::Recv { self.receiver.arm() } else { self.sender.arm() }
    }

    #[inline(always)]
    pub(crate) fn ready_hint(&mut self, interest: Interest) -> Hint {
        if interest == Interest::Recv {
            self.receiver.ready_hint()
        } else {
            self.sender.ready_hint()
        }
    }

    /// The halves use only the rings, and never answer in a received buffer.
    pub(crate) fn into_halves(self) -> (RingSender, RingReceiver) {
        (self.sender, self.receiver.into_half())
    }

    pub(crate) fn split(self) -> Result<(Sender, Receiver)> {
        let (sender, receiver) = self.into_halves();
        Ok((Sender::new(sender), Receiver::new(receiver)))
    }
}

/// Whether an answer of `capacity` bytes should go in the `buffer` of a request of `request` bytes.
///
/// Passing a buffer back is quicker than freeing it for the peer to take again. But between two
/// messages that fit the line it is not needed, and a short answer must not keep the memory of a
/// long request.
#[inline(always)]
fn answers_in(buffer: &Buffer, request: usize, capacity: usize) -> bool {
    match capacity {
        ..=LINE_BYTES => buffer.id().is_medium() && LINE_BYTES < request && request <= SHORT,
        _ => buffer.id().is_medium() == (capacity <= MEDIUM),
    }
}
