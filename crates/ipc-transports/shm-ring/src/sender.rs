//! The sending half: an outbox, and the bell that tells the peer of it.

use ipc_core::half::SendHalf;
use ipc_core::{Deadline, Error, Result};

use crate::Bell;
use crate::outbox::Outbox;

#[derive(Debug)]
pub(crate) struct RingSender {
    pub(crate) outbox: Outbox,
    pub(crate) bell: Bell,
}

impl RingSender {
    /// Refuses a message past the limit, and frees the buffer of one that was never finished.
    #[inline(always)]
    pub(crate) fn begin(&mut self, capacity: usize) -> Result<()> {
        if let Some(buffer) = self.outbox.buffer.take() {
            buffer.free(&self.outbox.region);
        }
        Error::check_size(capacity, self.outbox.limit)
    }

    /// Waits for a place in the ring, and returns where to write.
    #[inline(always)]
    pub(crate) fn reserve(&mut self, capacity: usize, deadline: Deadline) -> Result<usize> {
        match self.outbox.reserve(capacity) {
            Some(outcome) => outcome,
            None => self.wait_for_room(capacity, deadline),
        }
    }

    #[inline(never)]
    fn wait_for_room(&mut self, capacity: usize, deadline: Deadline) -> Result<usize> {
        self.bell.saw_size(capacity);
        self.bell.wait(deadline, ipc_transport_support::ROOM, || self.outbox.reserve(capacity))?
    }

    /// Lends the reserved bytes to `fill`, and returns the length to publish, if any.
    #[inline(always)]
    pub(crate) fn fill(
        &mut self,
        at: usize,
        capacity: usize,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<Option<usize>> {
        checked(fill(self.outbox.region.bytes_mut(at, capacity)), capacity)
    }

    /// Fills and publishes what was reserved in the ring.
    #[inline(always)]
    pub(crate) fn finish(
        &mut self,
        at: usize,
        capacity: usize,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        if let Some(len) = self.fill(at, capacity, fill)? {
            self.outbox.publish_in_ring(len);
            self.bell.ring();
        }
        Ok(())
    }
}

impl SendHalf for RingSender {
    fn max_message(&self) -> usize {
        self.outbox.limit
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.write_by(message.len(), deadline, copy_of(message))
    }

    #[inline]
    fn write_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        self.begin(capacity)?;
        let at = self.reserve(capacity, deadline)?;
        self.finish(at, capacity, fill)
    }
}

/// Refuses a length that is more than was lent.
#[inline(always)]
pub(crate) fn checked(len: Option<usize>, capacity: usize) -> Result<Option<usize>> {
    Error::check_size(len.unwrap_or(0), capacity)?;
    Ok(len)
}

/// The way to fill bytes with `message`.
#[inline(always)]
pub(crate) fn copy_of(message: &[u8]) -> impl FnOnce(&mut [u8]) -> Option<usize> + Send {
    |bytes| {
        bytes.copy_from_slice(message);
        Some(message.len())
    }
}
