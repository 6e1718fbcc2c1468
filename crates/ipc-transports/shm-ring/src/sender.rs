//! The sending half: an [`Outbox`], and the `Bell` (a sleep flag and a socket) that wakes the peer.
//!
//! Every send takes three steps: find a [`Route`], write the bytes, and publish them.

use std::os::fd::BorrowedFd;

use ipc_core::half::{Room, SendHalf, Ticket};
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::{ROOM, Scratch};
use ipc_sys::SharedBytesMut;

use crate::outbox::Outbox;
use crate::pool::Buffer;
use crate::{Bell, pieces};

/// The `tail` that a split sender reports. It does not know how far its own side has read, so its
/// words do not give the peer the turn.
const NO_TAIL: u32 = 0;

/// Where a message is written, and how it is announced. A split sender uses only the first two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// In a record that is known to fit.
    Record,
    /// In the [reserved](RingSender::reserved) buffer, or in a record that needs a jump or the
    /// overflow's lock. A record announces it.
    Reserved,
    /// In the line itself.
    Line,
    /// Over the message that it replies to, and announced on the line.
    Reply,
    /// In the reserved buffer, and announced on the line.
    BufferOnLine,
}

impl Route {
    /// Lends `bytes`, which are on this route.
    #[inline(always)]
    pub(crate) fn lend(self, bytes: SharedBytesMut<'_>) -> Room<'_> {
        Room::InPlace { bytes: bytes.lend(), place: self as usize }
    }

    /// The route that was [lent](Self::lend).
    #[inline(always)]
    pub(crate) fn of(ticket: &Ticket) -> Self {
        match ticket.place {
            0 => Self::Record,
            1 => Self::Reserved,
            2 => Self::Line,
            3 => Self::Reply,
            _ => Self::BufferOnLine,
        }
    }
}

#[derive(Debug)]
pub(crate) struct RingSender {
    /// The buffer of the message that is being written. Buffers are dropped before the region.
    pub(crate) reserved: Option<Buffer>,
    pub(crate) outbox: Outbox,
    pub(crate) bell: Bell,
    /// The length of the message that last found no room, until a reservation succeeds.
    refused: usize,
    /// What is lent in place of shared memory, if the peer is not trusted.
    pub(crate) scratch: Option<Box<Scratch>>,
}

impl RingSender {
    pub(crate) fn new(outbox: Outbox, bell: Bell) -> Self {
        Self { reserved: None, outbox, bell, refused: 0, scratch: None }
    }

    /// Whether a record can be sent with no call of [`wait_for_route`](Self::wait_for_route).
    #[inline(always)]
    pub(crate) fn is_ready_for(&mut self, len: usize) -> bool {
        self.outbox.has_record(len) && self.bell.needs_no_check()
    }

    /// Waits for a place in the ring, and reserves a buffer if the message needs one.
    #[inline(never)]
    pub(crate) fn wait_for_route(&mut self, len: usize, deadline: Deadline) -> Result<Route> {
        Error::check_size(len, self.outbox.limit)?;
        self.bell.check_peer()?;
        self.release();
        let outcome = self.bell.wait(deadline, ROOM, || self.outbox.reserve(len));
        self.refused = if outcome.is_err() { len } else { 0 };
        self.reserved = outcome??;
        let is_plain = self.reserved.is_none() && !self.outbox.has_detour();
        Ok(if is_plain { Route::Record } else { Route::Reserved })
    }

    /// Frees what an abandoned send had reserved. In a forked child, the reservation is still the
    /// parent's and is left alone.
    pub(crate) fn release(&mut self) {
        if self.outbox.has_detour() {
            self.outbox.cancel(self.bell.is_owned());
        }
        match self.reserved.take() {
            Some(buffer) if !self.bell.is_owned() => drop(buffer.pass_on()),
            buffer => drop(buffer),
        }
    }

    /// Fails in a child that was forked while a buffer or the lock was held, since the parent may
    /// free that.
    #[inline(always)]
    pub(crate) fn check_lender(&mut self, route: Route) -> Result<()> {
        if matches!(route, Route::Reserved | Route::BufferOnLine)
            && (self.reserved.is_some() || self.outbox.holds_lock())
            && !self.bell.is_owned()
        {
            self.release();
            return Err(Error::inherited_loan());
        }
        Ok(())
    }

    /// The `len` bytes to write on any route but [`Route::Reply`].
    #[inline(always)]
    pub(crate) fn bytes(&mut self, route: Route, len: usize) -> SharedBytesMut<'_> {
        match (route, &mut self.reserved) {
            (Route::Record, _) => self.outbox.record_bytes(len),
            (Route::Reserved | Route::BufferOnLine, Some(buffer)) => buffer.bytes_mut(0..len),
            (Route::Reserved, None) => self.outbox.reserved_bytes(len),
            _ => self.outbox.region.line_bytes_mut(len),
        }
    }

    /// Copies `message` to its place on `route`. A buffer is filled in pieces if the peer asks for
    /// that.
    pub(crate) fn write(&mut self, route: Route, message: &[u8]) {
        match (route, &mut self.reserved) {
            (Route::Reserved | Route::BufferOnLine, Some(buffer)) => {
                pieces::copy(message, buffer, &self.outbox.region, &mut self.bell);
            }
            _ => self.bytes(route, message.len()).copy_from(message),
        }
    }

    /// Announces a message in the ring, with this side's `tail` in the other ring.
    #[inline(always)]
    pub(crate) fn publish(&mut self, route: Route, len: usize, tail: u32) -> Result<()> {
        match route {
            Route::Record => self.outbox.publish_in_ring(len, None, tail),
            _ => self.outbox.publish_anywhere(len, self.reserved.take(), tail),
        }
        self.ring()
    }

    #[inline(always)]
    fn ring(&mut self) -> Result<()> {
        self.bell.ring(|| self.outbox.position())
    }

    #[inline(never)]
    fn send_slowly(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        let route = self.wait_for_route(message.len(), deadline)?;
        self.write(route, message);
        self.publish(route, message.len(), NO_TAIL)
    }

    #[inline(never)]
    fn reserve_slowly(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        if self.scratch.is_some() {
            return self.lend_privately(len);
        }
        let route = self.wait_for_route(len, deadline)?;
        Ok(route.lend(self.bytes(route, len)))
    }

    #[inline(never)]
    fn commit_slowly(&mut self, route: Route, used: usize) -> Result<()> {
        self.check_lender(route)?;
        self.publish(route, used, NO_TAIL)
    }

    #[cold]
    pub(crate) fn lend_privately(&mut self, len: usize) -> Result<Room<'static>> {
        let scratch = self.scratch.as_mut().expect("the peer is not trusted");
        scratch.lend(len, self.outbox.limit)
    }
}

impl Drop for RingSender {
    fn drop(&mut self) {
        self.release();
    }
}

impl SendHalf for RingSender {
    fn max_message(&self) -> usize {
        self.outbox.limit
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        if !self.is_ready_for(message.len()) {
            return self.send_slowly(message, deadline);
        }
        self.bytes(Route::Record, message.len()).copy_from(message);
        self.publish(Route::Record, message.len(), NO_TAIL)
    }

    #[inline]
    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        if self.scratch.is_some() || !self.is_ready_for(len) {
            return self.reserve_slowly(len, deadline);
        }
        Ok(Route::Record.lend(self.bytes(Route::Record, len)))
    }

    #[inline]
    fn commit(&mut self, ticket: Ticket, used: usize) -> Result<()> {
        match Route::of(&ticket) {
            Route::Record => self.publish(Route::Record, used, NO_TAIL),
            route => self.commit_slowly(route, used),
        }
    }

    fn cancel(&mut self, _: Ticket) {
        self.release();
    }

    fn recycle(&mut self, buffer: Vec<u8>, used: Option<usize>) {
        if let Some(scratch) = &mut self.scratch {
            scratch.recycle(buffer, used);
        }
    }

    /// Records that fit go in one after the other, with one fence and one wake-up for them all.
    fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        Error::check_batch(messages, self.outbox.limit)?;
        let Some((last, others)) = messages.split_last() else { return Ok(()) };
        self.bell.check_peer()?;
        for message in others {
            if self.outbox.has_record(message.len()) {
                self.outbox.record_bytes(message.len()).copy_from(message);
                self.outbox.publish_in_ring(message.len(), None, NO_TAIL);
            } else {
                self.ring()?;
                self.send_slowly(message, Deadline::NEVER)?;
            }
        }
        if !self.outbox.has_record(last.len()) {
            self.ring()?;
        }
        self.send_by(last, Deadline::NEVER)
    }

    /// The message has its place before the descriptors go, so nothing can fail between the two.
    fn send_with_fds_by(
        &mut self,
        message: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        self.bell.check_fds(fds.len())?;
        let route = self.wait_for_route(message.len(), deadline)?;
        if !fds.is_empty() {
            self.bell.send_fds(fds, deadline).inspect_err(|_| self.release())?;
        }
        self.write(route, message);
        self.outbox.flag_fds(!fds.is_empty());
        let outcome = self.publish(route, message.len(), NO_TAIL);
        self.outbox.flag_fds(false);
        outcome
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.bell.arm(|| self.outbox.has_room(self.refused))
    }

    fn ready_hint(&mut self) -> Hint {
        self.bell.hint(!self.bell.lacks_room_for_fds() && self.outbox.has_room(self.refused))
    }
}
