//! The receiving direction.

use ipc_core::half::RecvHalf;
use ipc_core::{Deadline, Error, Result};

use super::buffer::Buffer;
use crate::bell::Bell;
use crate::fragment::{Piece, Progress, Reassembler};
use crate::{MESSAGE, Overtime};

/// How many pieces the peer's own buffers hold, and so how far one can be ahead of its turn.
const DEPTH: u32 = 2;

/// Receives messages from the shuttle and from the peer's two buffers, in order.
#[derive(Debug)]
pub(super) struct Inbox {
    shuttle: Buffer,
    buffers: [Buffer; 2],
    /// Which of `buffers` has the piece that was taken last, or is to have the next.
    current: usize,
    /// Whether that buffer has yet to be handed back.
    owed: bool,
    sequence: u32,
    bell: Bell,
    reassembler: Reassembler,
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

impl Inbox {
    pub(super) fn new(shuttle: Buffer, buffers: [Buffer; 2], bell: Bell, limit: usize) -> Self {
        let reassembler = Reassembler::new(limit);
        Self { shuttle, buffers, current: 0, owed: false, sequence: 0, bell, reassembler }
    }

    /// Ends the loan of the last message, and returns the shuttle if it is with this side.
    #[inline(always)]
    pub(super) fn end_loan(&mut self) -> Option<&mut Buffer> {
        if self.owed {
            self.hand_back();
        }
        self.shuttle.is_held().then_some(&mut self.shuttle)
    }

    fn hand_back(&mut self) {
        self.buffers[self.current].hand_over();
        self.current ^= 1;
        self.owed = false;
        self.bell.ring();
    }

    /// Waits for the piece whose turn it is, and takes its buffer.
    #[inline(always)]
    fn next_piece(&mut self, deadline: Deadline) -> Result<(Source, Piece)> {
        let Self { shuttle, buffers, current, owed, sequence, bell, .. } = self;
        let (current, due) = (&mut buffers[*current & 1], *sequence);
        let early = |buffer: &Buffer| (1..=DEPTH).contains(&buffer.sequence().wrapping_sub(due));
        let source = bell.wait(
            deadline,
            MESSAGE,
            #[inline(always)]
            || {
                if shuttle.to_us.is_set_for_writing() && !early(shuttle) {
                    return Some(Source::Shuttle);
                }
                (current.to_us.is_set() && !early(current)).then_some(Source::Current)
            },
        )?;
        let buffer = source.pick(shuttle, current);
        let (found, piece) = (buffer.sequence(), buffer.piece());
        if found != due {
            return Err(out_of_turn(found, due));
        }
        buffer.take()?;
        *owed = matches!(source, Source::Current);
        *sequence = due.wrapping_add(1);
        bell.saw_size(piece.total as usize);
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

    /// Carries on with a receive whose first piece is only part of a message.
    #[inline(never)]
    fn recv_pieces(&mut self, first: (Source, Piece), deadline: Deadline) -> Result<&[u8]> {
        let (mut source, mut piece) = first;
        let mut overtime = Overtime::new(DEPTH, deadline);
        while !self.is_whole(piece) {
            let buffer = source.pick(&self.shuttle, &self.buffers[self.current]);
            let len = (piece.total.saturating_sub(piece.offset) as usize).min(buffer.capacity());
            let progress = self.reassembler.accept(piece, buffer.bytes(len))?;
            self.end_loan();
            if progress == Progress::Complete {
                return Ok(self.reassembler.message());
            }
            overtime.check()?;
            (source, piece) = self.next_piece(deadline)?;
        }
        Ok(self.buffer(source).bytes(piece.total as usize))
    }
}

impl RecvHalf for Inbox {
    #[inline(always)]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.end_loan();
        self.shuttle.let_peer_work();
        let (source, piece) = self.next_piece(deadline)?;
        if !self.is_whole(piece) {
            return self.recv_pieces((source, piece), deadline);
        }
        Ok(self.buffer(source).bytes(piece.total as usize))
    }
}

#[cold]
fn out_of_turn(found: u32, due: u32) -> Error {
    Error::protocol(format_args!("the peer sent piece {found}, where piece {due} was due"))
}
