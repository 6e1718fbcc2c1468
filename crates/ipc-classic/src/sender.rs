//! The sending direction.

use ipc_core::half::{Room, SendHalf, Ticket};
use ipc_core::readiness::{Hint, SendStep};
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::bell::Bell;
use ipc_link::fragment::{Fragmenter, Piece};
use ipc_link::trim::SendBuffers;
use ipc_link::{ROOM, Scratch, SentPrefix};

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
    /// Which of `buffers` was chosen last.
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
        mut shuttle: Option<&mut Buffer>,
        message: &[u8],
        deadline: Deadline,
    ) -> Result<()> {
        if message.len() > self.own.capacity() {
            Error::check_size(message.len(), self.limit)?;
            return self.own.send_pieces(&mut self.fragmenter, message, deadline);
        }
        let buffer = self.own.shuttle_or_room(shuttle.as_deref_mut(), deadline)?;
        buffer.bytes_mut(message.len()).copy_from(message);
        self.publish(shuttle, message.len(), message.len())
    }

    #[inline(always)]
    pub(super) fn reserve<'a>(
        &'a mut self,
        shuttle: Option<&'a mut Buffer>,
        len: usize,
        deadline: Deadline,
    ) -> Result<Room<'a>> {
        if len > self.own.capacity() {
            return self.scratch.lend(len, self.limit);
        }
        let bytes = self.own.shuttle_or_room(shuttle, deadline)?.bytes_mut(len).lend();
        Ok(Room::InPlace { bytes, place: 0 })
    }

    /// Sends `len` of the `capacity` bytes that were reserved, in the same `shuttle` if any.
    #[inline(always)]
    pub(super) fn publish(
        &mut self,
        shuttle: Option<&mut Buffer>,
        capacity: usize,
        len: usize,
    ) -> Result<()> {
        let sequence = self.own.sequence;
        let buffer = shuttle.unwrap_or(&mut self.own.buffers[self.own.current & 1]);
        buffer.truncate(capacity, len);
        buffer.publish(sequence, Piece::whole(len));
        self.own.sent();
        let rung = self.own.bell.ring(|| self.own.sequence);
        self.fragmenter.forget();
        rung
    }

    pub(super) fn prefix(&mut self) -> &mut SentPrefix {
        self.fragmenter.prefix()
    }
}

impl OwnBuffers {
    #[inline(always)]
    fn capacity(&self) -> usize {
        self.buffers[0].capacity()
    }

    #[inline(always)]
    fn shuttle_or_room<'a>(
        &'a mut self,
        shuttle: Option<&'a mut Buffer>,
        deadline: Deadline,
    ) -> Result<&'a mut Buffer> {
        match shuttle {
            Some(shuttle) => self.bell.check_peer().map(|()| shuttle),
            None => self.room(deadline),
        }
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
    fn sent(&mut self) {
        self.sequence = self.sequence.wrapping_add(1);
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
            self.sent();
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

    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        self.reserve(None, len, deadline)
    }

    fn commit(&mut self, ticket: Ticket, used: usize) -> Result<()> {
        self.publish(None, ticket.len, used)
    }

    fn recycle(&mut self, buffer: Vec<u8>, used: Option<usize>) {
        self.scratch.recycle(buffer, used);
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
