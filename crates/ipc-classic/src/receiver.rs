//! The receiving direction.

use std::time::Duration;

use ipc_core::half::RecvHalf;
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::bell::Bell;
use ipc_link::fragment::{Piece, Progress, Reassembler};
use ipc_link::trim::{self, SendBuffers, Trim};
use ipc_link::{MESSAGE, ReadBudget};
use ipc_sys::{SharedBytes, heap};

use crate::buffer::Buffer;

/// How many pieces the peer's own buffers hold, and so how far one can be ahead of its turn.
const DEPTH: u32 = 2;

/// Receives messages from the shuttle and from the peer's two buffers, in order.
#[derive(Debug)]
pub(super) struct BufferReceiver {
    shuttle: Buffer,
    buffers: [Buffer; 2],
    /// Which of `buffers` has the piece that was taken last, or is to have the next.
    current: usize,
    /// Whether the current buffer has yet to be handed back.
    owed: bool,
    sequence: u32,
    bell: Bell,
    reassembler: Reassembler,
    send_buffers: SendBuffers,
}

/// Where a piece is.
#[derive(Clone, Copy)]
enum Source {
    Shuttle,
    Current,
}

impl Source {
    #[inline(always)]
    fn pick<T>(self, shuttle: T, current: T) -> T {
        match self {
            Self::Shuttle => shuttle,
            Self::Current => current,
        }
    }
}

/// Where a message will be copied to: a buffer of the user's, or nowhere.
trait Target {
    #[inline(always)]
    fn reserve(&mut self, _len: usize) -> Result<()> {
        Ok(())
    }
}

impl Target for () {}

impl Target for Vec<u8> {
    #[inline(always)]
    fn reserve(&mut self, len: usize) -> Result<()> {
        heap::reserve(self, len)
    }
}

/// Every piece but a message's last fills its buffer.
fn piece_len(piece: Piece, buffer: &Buffer) -> usize {
    (piece.total.saturating_sub(piece.offset) as usize).min(buffer.capacity())
}

/// Where the piece with the number `due` is, if it has come.
#[inline(always)]
fn find(shuttle: &Buffer, current: &Buffer, due: u32) -> Option<Source> {
    let early = |buffer: &Buffer| (1..=DEPTH).contains(&buffer.sequence().wrapping_sub(due));
    if shuttle.to_us.is_set_for_writing() && !early(shuttle) {
        return Some(Source::Shuttle);
    }
    (current.to_us.is_set() && !early(current)).then_some(Source::Current)
}

impl BufferReceiver {
    pub(super) fn new(
        shuttle: Buffer,
        buffers: [Buffer; 2],
        bell: Bell,
        send_buffers: SendBuffers,
        limit: usize,
    ) -> Self {
        let reassembler = Reassembler::new(limit);
        let (current, owed, sequence) = (0, false, 0);
        Self { shuttle, buffers, current, owed, sequence, bell, reassembler, send_buffers }
    }

    /// Ends the loan of the last message, and returns the shuttle if it is with this side.
    #[inline(always)]
    pub(super) fn end_loan(&mut self) -> Option<&mut Buffer> {
        if self.owed {
            self.hand_back();
        }
        self.held_shuttle()
    }

    #[inline(always)]
    pub(super) fn held_shuttle(&mut self) -> Option<&mut Buffer> {
        self.shuttle.is_held().then_some(&mut self.shuttle)
    }

    fn hand_back(&mut self) {
        self.buffers[self.current].hand_over();
        self.current ^= 1;
        self.owed = false;
        self.bell.ring_or_owe();
    }

    /// Waits for the piece whose turn it is, and takes its buffer.
    #[inline(always)]
    fn next_piece(
        &mut self,
        target: &mut impl Target,
        deadline: Deadline,
    ) -> Result<(Source, Piece)> {
        let Self { shuttle, buffers, current, owed, sequence, bell, reassembler, .. } = self;
        let (current, due) = (&mut buffers[*current & 1], *sequence);
        let source = bell.wait(
            deadline,
            MESSAGE,
            #[inline(always)]
            || find(shuttle, current, due),
        )?;
        let buffer = source.pick(shuttle, current);
        let (found, piece) = (buffer.sequence(), buffer.piece());
        if found != due {
            return Err(out_of_turn(found, due));
        }
        // Allocate first, so that a failed allocation leaves the piece for the next call.
        target.reserve((piece.total as usize).min(reassembler.limit()))?;
        if piece.total as usize > buffer.capacity() {
            reassembler.spare(piece_len(piece, buffer))?;
        }
        buffer.take()?;
        *owed = matches!(source, Source::Current);
        *sequence = due.wrapping_add(1);
        bell.reached(*sequence);
        Ok((source, piece))
    }

    #[inline(always)]
    fn is_whole(&self, piece: Piece) -> bool {
        piece.offset == 0 && piece.total as usize <= self.shuttle.capacity()
    }

    #[inline(always)]
    fn buffer(&self, source: Source) -> &Buffer {
        source.pick(&self.shuttle, &self.buffers[self.current & 1])
    }

    /// Waits for the next message.
    #[inline(always)]
    fn next_message(
        &mut self,
        target: &mut impl Target,
        deadline: Deadline,
    ) -> Result<SharedBytes<'_>> {
        self.end_loan();
        self.shuttle.let_peer_work();
        let whole = if self.trim().is_none() {
            let first = self.next_piece(target, deadline)?;
            if self.is_whole(first.1) { Some(first) } else { self.gather(first, target, deadline)? }
        } else {
            self.gather_and_trim(target, deadline)?
        };
        let Some((source, piece)) = whole else { return Ok(self.reassembler.message().into()) };
        self.reassembler.forget();
        Ok(self.buffer(source).bytes(piece.total as usize))
    }

    /// Receives while a trim timer is running. It is a separate function because this path is a
    /// tenth slower for a small message.
    #[inline(never)]
    fn gather_and_trim(
        &mut self,
        target: &mut impl Target,
        deadline: Deadline,
    ) -> Result<Option<(Source, Piece)>> {
        trim::wait(self, deadline, |receiver, until| {
            let first = receiver.next_piece(target, until)?;
            receiver.gather(first, target, until)
        })
    }

    /// Carries on with a receive after its first piece. Returns a piece that is a whole message, or
    /// `None` once the reassembler has one.
    #[inline(never)]
    fn gather(
        &mut self,
        (mut source, mut piece): (Source, Piece),
        target: &mut impl Target,
        deadline: Deadline,
    ) -> Result<Option<(Source, Piece)>> {
        let mut budget = ReadBudget::new(DEPTH, deadline);
        while !self.is_whole(piece) {
            let buffer = source.pick(&self.shuttle, &self.buffers[self.current]);
            let len = piece_len(piece, buffer);
            let progress = self.reassembler.accept_shared(piece, buffer.bytes(len))?;
            self.end_loan();
            if progress == Progress::Complete {
                return Ok(None);
            }
            budget.check()?;
            (source, piece) = self.next_piece(target, deadline)?;
        }
        Ok(Some((source, piece)))
    }
}

impl RecvHalf for BufferReceiver {
    #[inline(always)]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.next_message(&mut (), deadline).map(SharedBytes::lend)
    }

    #[inline]
    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.next_message(buffer, deadline)?.copy_into(buffer)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.end_loan();
        let trim_in = self.trim();
        let Self { shuttle, buffers, current, sequence, bell, .. } = self;
        Ok(bell.arm(|| find(shuttle, &buffers[*current], *sequence).is_some())?.recheck_in(trim_in))
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        self.end_loan();
        self.bell.hint(find(&self.shuttle, &self.buffers[self.current], self.sequence).is_some())
    }
}

impl Trim for BufferReceiver {
    #[inline(always)]
    fn trim(&mut self) -> Option<Duration> {
        (&mut self.reassembler, &mut self.send_buffers).trim()
    }
}

#[cold]
fn out_of_turn(found: u32, due: u32) -> Error {
    Error::protocol(format_args!("the peer sent piece {found}, where piece {due} was due"))
}
