//! The sending half: an outbox, and the bell that tells the peer of it.

use std::os::fd::BorrowedFd;

use ipc_core::half::SendHalf;
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::{ROOM, Scratch};
use ipc_sys::SharedBytesMut;

use crate::outbox::Outbox;
use crate::pool::Buffer;
use crate::{Bell, pieces};

/// A half does not know how far its receiver has got, so its words do not give the peer the turn.
const NO_TAIL: u32 = 0;

#[derive(Debug)]
pub(crate) struct RingSender {
    pub(crate) outbox: Outbox,
    pub(crate) bell: Bell,
    /// The length of the message that last found no room, until a reservation succeeds.
    refused: usize,
    /// What is lent in place of shared memory, if the peer is not trusted.
    pub(crate) scratch: Option<Box<Scratch>>,
}

impl RingSender {
    pub(crate) fn new(outbox: Outbox, bell: Bell) -> Self {
        Self { outbox, bell, refused: 0, scratch: None }
    }

    /// Whether a record can be sent with no call of [`reserve`](Self::reserve).
    #[inline(always)]
    pub(crate) fn is_ready_for(&mut self, capacity: usize) -> bool {
        self.outbox.has_record(capacity) && self.bell.needs_no_check()
    }

    /// Waits for a place in the ring, and returns the buffer if the message needs one.
    #[inline(never)]
    pub(crate) fn reserve(
        &mut self,
        capacity: usize,
        deadline: Deadline,
    ) -> Result<Option<Buffer>> {
        Error::check_size(capacity, self.outbox.limit)?;
        self.bell.check_peer()?;
        self.bell.saw_size(capacity);
        let outcome = self.bell.wait(deadline, ROOM, || self.outbox.reserve(capacity));
        self.refused = if outcome.is_err() { capacity } else { 0 };
        outcome?
    }

    /// Fills and publishes the record that was reserved, with this side's `tail` in the other ring.
    /// Giving up leaves the ring as it was.
    #[inline(always)]
    pub(crate) fn send_record(
        &mut self,
        capacity: usize,
        tail: u32,
        fill: impl FnOnce(SharedBytesMut<'_>) -> Option<usize>,
    ) -> Result<()> {
        let Some(len) = fill(self.outbox.record_bytes(capacity)) else { return Ok(()) };
        Error::check_size(len, capacity)?;
        self.publish(len, None, tail)
    }

    /// The same for what [`reserve`](Self::reserve) returned. Giving up frees the buffer.
    fn send_reserved(
        &mut self,
        buffer: Option<Buffer>,
        capacity: usize,
        fill: impl FnOnce(SharedBytesMut<'_>) -> Option<usize>,
    ) -> Result<()> {
        let Some(mut buffer) = buffer else { return self.send_record(capacity, NO_TAIL, fill) };
        let Some(len) = fill(buffer.bytes_mut(0..capacity)) else { return Ok(()) };
        Error::check_size(len, capacity)?;
        self.publish(len, Some(buffer), NO_TAIL)
    }

    #[inline(always)]
    pub(crate) fn publish(&mut self, len: usize, buffer: Option<Buffer>, tail: u32) -> Result<()> {
        self.outbox.publish_in_ring(len, buffer, tail);
        self.ring()
    }

    #[inline(always)]
    fn ring(&mut self) -> Result<()> {
        self.bell.ring(|| self.outbox.position())
    }

    /// Copies a message into `buffer`, in pieces if the peer asks for that.
    pub(crate) fn copy(&mut self, message: &[u8], buffer: &mut Buffer) {
        pieces::copy(message, buffer, &self.outbox.region, &mut self.bell);
    }

    #[inline(never)]
    fn send_slowly(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        let buffer = self.reserve(message.len(), deadline)?;
        self.copy_to(buffer, message)
    }

    #[inline(never)]
    fn fill_slowly(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        if self.scratch.is_some() {
            let send = |sender: &mut Self, message: &[u8]| sender.send_by(message, deadline);
            return fill_privately(self, |sender| sender, capacity, fill, send);
        }
        let buffer = self.reserve(capacity, deadline)?;
        self.send_reserved(buffer, capacity, lending(fill))
    }

    /// Sends `message` in the place that [`reserve`](Self::reserve) found for it.
    fn copy_to(&mut self, buffer: Option<Buffer>, message: &[u8]) -> Result<()> {
        match buffer {
            Some(mut buffer) => {
                self.copy(message, &mut buffer);
                self.publish(message.len(), Some(buffer), NO_TAIL)
            }
            None => self.send_record(message.len(), NO_TAIL, copy_of(message)),
        }
    }
}

impl SendHalf for RingSender {
    fn max_message(&self) -> usize {
        self.outbox.limit
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        if self.is_ready_for(message.len()) {
            return self.send_record(message.len(), NO_TAIL, copy_of(message));
        }
        self.send_slowly(message, deadline)
    }

    #[inline]
    fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        if self.scratch.is_none() && self.is_ready_for(capacity) {
            return self.send_record(capacity, NO_TAIL, lending(fill));
        }
        self.fill_slowly(capacity, deadline, fill)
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
        let buffer = self.reserve(message.len(), deadline)?;
        if !fds.is_empty() {
            self.bell.send_fds(fds, deadline)?;
        }
        self.outbox.flag_fds(!fds.is_empty());
        let outcome = self.copy_to(buffer, message);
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

/// Lends `fill` the scratch buffer of the `sender` in `end`, and has `send` copy what it wrote.
#[cold]
pub(crate) fn fill_privately<E>(
    end: &mut E,
    sender: impl Fn(&mut E) -> &mut RingSender,
    capacity: usize,
    fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    send: impl FnOnce(&mut E, &[u8]) -> Result<()>,
) -> Result<()> {
    // The sender keeps its own, so that a panic in `fill` cannot leave it without one.
    let RingSender { scratch: Some(scratch), outbox, .. } = sender(end) else { return Ok(()) };
    let (mut lent, limit) = (scratch.take(), outbox.limit);
    let outcome = match lent.fill(capacity, limit, fill)? {
        Some(message) => send(end, &message),
        None => Ok(()),
    };
    sender(end).scratch.iter_mut().zip([lent]).for_each(|(scratch, lent)| **scratch = lent);
    outcome
}

/// The way to fill bytes with `message`.
#[inline(always)]
pub(crate) fn copy_of(message: &[u8]) -> impl FnOnce(SharedBytesMut<'_>) -> Option<usize> + Send {
    #[inline(always)]
    |bytes| {
        bytes.copy_from(message);
        Some(message.len())
    }
}

/// The way to let the user's `fill` write them.
#[inline(always)]
pub(crate) fn lending(
    fill: impl FnOnce(&mut [u8]) -> Option<usize>,
) -> impl FnOnce(SharedBytesMut<'_>) -> Option<usize> {
    #[inline(always)]
    |bytes| fill(bytes.lend())
}
