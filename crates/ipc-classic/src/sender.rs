//! The sending direction.

use ipc_core::half::SendHalf;
use ipc_core::readiness::{Hint, SendStep};
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::bell::Bell;
use ipc_link::fragment::{Fragmenter, Piece};
use ipc_link::trim::SendBuffers;
use ipc_link::{ROOM, Scratch, SentPrefix};
use ipc_sys::SharedBytesMut;

use crate::buffer::Buffer;

/// Sends messages: in the shuttle if it is given one, and otherwise in its own two buffers.
#[derive(Debug)]
pub(super) struct BufferSender {
    own: OwnBuffers,
    fragmenter: Fragmenter,
    scratch: Scratch,
    limit: usize,
}

#[derive(Debug)]
struct OwnBuffers {
    buffers: [Buffer; 2],
    /// Which of them was chosen last.
    current: usize,
    sequence: u32,
    bell: Bell,
}

impl BufferSender {
    pub(super) fn new(buffers: [Buffer; 2], bell: Bell, large: &SendBuffers, limit: usize) -> Self {
        let (fragmenter, scratch) = (Fragmenter::new(large), Scratch::new(large));
        Self {
            own: OwnBuffers { buffers, current: 0, sequence: 0, bell },
            fragmenter,
            scratch,
            limit,
        }
    }

    #[inline(always)]
    pub(super) fn send(
        &mut self,
        shuttle: Option<&mut Buffer>,
        message: &[u8],
        deadline: Deadline,
    ) -> Result<()> {
        if message.len() > self.own.capacity() {
            Error::check_size(message.len(), self.limit)?;
            return self.own.send_pieces(&mut self.fragmenter, message, deadline);
        }
        self.write_piece(shuttle, message.len(), deadline, |bytes| {
            bytes.copy_from(message);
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
        if capacity > self.own.capacity() {
            return self.write_long(capacity, deadline, fill);
        }
        self.write_piece(shuttle, capacity, deadline, |bytes| fill(bytes.lend()))
    }

    /// Sends a message that fits one buffer.
    #[inline(always)]
    fn write_piece(
        &mut self,
        shuttle: Option<&mut Buffer>,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(SharedBytesMut<'_>) -> Option<usize>,
    ) -> Result<()> {
        let sequence = self.own.sequence;
        let buffer = match shuttle {
            Some(shuttle) => self.own.bell.check_peer().map(|()| shuttle)?,
            None => self.own.room(deadline)?,
        };
        let Some(len) = fill(buffer.bytes_mut(capacity)) else { return Ok(()) };
        Error::check_size(len, capacity)?;
        buffer.truncate(capacity, len);
        buffer.publish(sequence, Piece::whole(len));
        self.own.sent(len);
        let rung = self.own.bell.ring(|| self.own.sequence);
        self.fragmenter.forget();
        rung
    }

    pub(super) fn prefix(&mut self) -> &mut SentPrefix {
        self.fragmenter.prefix()
    }

    #[inline(never)]
    fn write_long(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        let Some(message) = self.scratch.fill(capacity, self.limit, fill)? else { return Ok(()) };
        self.own.send_pieces(&mut self.fragmenter, &message, deadline)
    }
}

impl OwnBuffers {
    #[inline(always)]
    fn capacity(&self) -> usize {
        self.buffers[0].capacity()
    }

    /// The buffer whose turn it is, once the peer has handed it back. Fails if the peer is gone.
    fn room(&mut self, deadline: Deadline) -> Result<&mut Buffer> {
        if !self.buffers[self.current].is_held() {
            let next = &mut self.buffers[self.current ^ 1];
            if !next.is_held() {
                self.bell.wait(deadline, ROOM, || next.to_us.is_set().then_some(()))?;
                next.take()?;
            }
            self.current ^= 1;
        }
        self.bell.check_peer()?;
        Ok(&mut self.buffers[self.current])
    }

    #[inline(always)]
    fn sent(&mut self, len: usize) {
        self.sequence = self.sequence.wrapping_add(1);
        self.bell.saw_size(len);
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
            buffer.bytes_mut(bytes.len()).copy_from(bytes);
            buffer.publish(sequence, piece);
            self.sent(bytes.len());
            // An error here would say that the piece had not gone.
            if !piece.is_last(bytes.len()) {
                self.bell.ring_or_owe();
            }
            Ok(())
        })?;
        self.bell.ring(|| self.sequence)
    }
}

/// A split half never has the shuttle: the other half may still be lending its bytes.
impl SendHalf for BufferSender {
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

    fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        let call = (messages, step, self.limit);
        SentPrefix::send_step(self, Self::prefix, call, |half, it| half.send_by(it, Deadline::NOW))
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        let OwnBuffers { buffers, current, bell, .. } = &mut self.own;
        bell.arm(|| has_room(buffers, *current))
    }

    fn ready_hint(&mut self) -> Hint {
        self.own.bell.hint(has_room(&self.own.buffers, self.own.current))
    }
}

/// Whether [`OwnBuffers::room`] would return at once.
fn has_room(buffers: &[Buffer; 2], current: usize) -> bool {
    buffers.iter().any(Buffer::is_held) || buffers[current ^ 1].to_us.is_set()
}
