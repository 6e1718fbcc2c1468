//! The sending half: an outbox, and the bell that tells the peer of it.

use ipc_core::half::SendHalf;
use ipc_core::{Deadline, Error, Result};

use crate::Bell;
use crate::outbox::Outbox;
use crate::pool::Buffer;

#[derive(Debug)]
pub(crate) struct RingSender {
    pub(crate) outbox: Outbox,
    pub(crate) bell: Bell,
}

impl RingSender {
    /// Frees the buffer of a message that was never finished, and says whether there was one.
    #[inline]
    pub(crate) fn abandon(&mut self) -> bool {
        self.outbox.buffer.take().inspect(|buffer| buffer.free(&self.outbox.region)).is_some()
    }

    /// Starts a message, refusing one past the limit.
    pub(crate) fn begin(&mut self, capacity: usize) -> Result<()> {
        self.abandon();
        Error::check_size(capacity, self.outbox.limit)
    }

    /// Waits for a place in the ring.
    pub(crate) fn reserve(&mut self, capacity: usize, deadline: Deadline) -> Result<()> {
        self.bell.saw_size(capacity);
        self.bell.wait(deadline, ipc_transport_support::ROOM, || self.outbox.reserve(capacity))?
    }

    /// Fills and publishes what was reserved.
    #[inline(always)]
    pub(crate) fn finish(
        &mut self,
        capacity: usize,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        let buffer = self.outbox.buffer;
        if let Some(len) = fill(self.outbox.bytes(buffer, capacity)) {
            Error::check_size(len, capacity)?;
            self.outbox.buffer = None;
            self.publish(len, buffer);
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn publish(&mut self, len: usize, buffer: Option<Buffer>) {
        self.outbox.publish_in_ring(len, buffer);
        self.bell.ring();
    }
}

impl SendHalf for RingSender {
    fn max_message(&self) -> usize {
        self.outbox.limit
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send_up_to_by(message.len(), deadline, copy_of(message))
    }

    #[inline]
    fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        if self.outbox.buffer.is_some() || !self.outbox.has_record(capacity) {
            self.begin(capacity)?;
            self.reserve(capacity, deadline)?;
        }
        self.finish(capacity, fill)
    }
}

/// The way to fill bytes with `message`.
#[inline(always)]
pub(crate) fn copy_of(message: &[u8]) -> impl FnOnce(&mut [u8]) -> Option<usize> + Send {
    |bytes| {
        bytes.copy_from_slice(message);
        Some(message.len())
    }
}
