//! The sending direction.

use ipc_core::half::SendHalf;
use ipc_core::{Deadline, Error, Result};

use super::buffer::Buffer;
use crate::bell::Bell;
use crate::fragment::{Fragmenter, Piece};
use crate::{ROOM, Scratch};

/// Sends messages: in the shuttle if it is given one, and otherwise in its own two buffers.
#[derive(Debug)]
pub(super) struct Outbox {
    lane: Lane,
    fragmenter: Fragmenter,
    scratch: Scratch,
    limit: usize,
}

#[derive(Debug)]
struct Lane {
    buffers: [Buffer; 2],
    /// Which of them was chosen last.
    current: usize,
    sequence: u32,
    bell: Bell,
}

impl Outbox {
    pub(super) fn new(buffers: [Buffer; 2], bell: Bell, limit: usize) -> Self {
        let (fragmenter, scratch) = Default::default();
        Self { lane: Lane { buffers, current: 0, sequence: 0, bell }, fragmenter, scratch, limit }
    }

    #[inline(always)]
    pub(super) fn send(
        &mut self,
        shuttle: Option<&mut Buffer>,
        message: &[u8],
        deadline: Deadline,
    ) -> Result<()> {
        if message.len() > self.lane.capacity() {
            Error::check_size(message.len(), self.limit)?;
            return self.lane.send_pieces(&mut self.fragmenter, message, deadline);
        }
        self.write(shuttle, message.len(), deadline, |bytes| {
            bytes.copy_from_slice(message);
            Some(message.len())
        })
    }

    #[inline(always)]
    pub(super) fn write(
        &mut self,
        shuttle: Option<&mut Buffer>,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        if capacity > self.lane.capacity() {
            return self.write_long(capacity, deadline, fill);
        }
        let sequence = self.lane.sequence;
        let buffer = match shuttle {
            Some(shuttle) => shuttle,
            None => self.lane.room(deadline)?,
        };
        let Some(len) = fill(buffer.bytes_mut(capacity)) else { return Ok(()) };
        Error::check_size(len, capacity)?;
        buffer.truncate(capacity, len);
        buffer.publish(sequence, Piece::whole(len));
        self.lane.sent(len);
        self.fragmenter.forget();
        Ok(())
    }

    #[inline(never)]
    fn write_long(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        let Some(message) = self.scratch.fill(capacity, self.limit, fill)? else { return Ok(()) };
        self.lane.send_pieces(&mut self.fragmenter, message, deadline)
    }
}

impl Lane {
    #[inline(always)]
    fn capacity(&self) -> usize {
        self.buffers[0].capacity()
    }

    /// The buffer whose turn it is, once the peer has handed it back.
    fn room(&mut self, deadline: Deadline) -> Result<&mut Buffer> {
        if !self.buffers[self.current].is_held() {
            let next = &mut self.buffers[self.current ^ 1];
            if !next.is_held() {
                self.bell.wait(deadline, ROOM, || next.to_us.is_set().then_some(()))?;
                next.take()?;
            }
            self.current ^= 1;
        }
        Ok(&mut self.buffers[self.current])
    }

    #[inline(always)]
    fn sent(&mut self, len: usize) {
        self.sequence = self.sequence.wrapping_add(1);
        self.bell.saw_size(len);
        self.bell.ring();
    }

    fn send_pieces(
        &mut self,
        fragmenter: &mut Fragmenter,
        message: &[u8],
        deadline: Deadline,
    ) -> Result<()> {
        fragmenter.send(message, self.capacity(), |piece, bytes| {
            let sequence = self.sequence;
            let buffer = self.room(deadline)?;
            buffer.bytes_mut(bytes.len()).copy_from_slice(bytes);
            buffer.publish(sequence, piece);
            self.sent(bytes.len());
            Ok(())
        })
    }
}

/// A split half never has the shuttle: the other half may still be lending its bytes.
impl SendHalf for Outbox {
    fn max_message(&self) -> usize {
        self.limit
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send(None, message, deadline)
    }

    fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        self.write(None, capacity, deadline, fill)
    }
}
