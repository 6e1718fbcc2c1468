//! Messages in packets of bounded size, with no I/O.
//!
//! Each packet carries a [`Piece`] and part of a message. Packets must arrive in order. A piece at
//! offset 0 starts a message and voids any unfinished one, which is how a send that timed out is
//! never delivered.

use std::fmt;
use std::time::Duration;

use ipc_core::{Deadline, Error, Result};
use ipc_sys::{SharedBytes, heap};

use crate::ReadBudget;
use crate::sent_prefix::SentPrefix;
use crate::trim::{LARGE, SendBuffers, Timer, Trim};

/// After this many packets, a receive checks its deadline even though more keep coming.
const UNTIMED_PACKETS: u32 = 128;
/// Room for a packet's header ahead of a message. A large allocation starts 16 bytes into a page,
/// so this also aligns the message, and keeps a packet out of the page's first 32 bytes: some
/// processors take three times as long to copy to there from the kernel's pages.
const FRONT: usize = 112;

/// Where a packet's bytes belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The length of the whole message.
    pub total: u32,
    /// Where in the message this packet's bytes start.
    pub offset: u32,
}

impl Piece {
    /// The length of the encoded form.
    pub const SIZE: usize = 8;

    /// The only piece of a message of `len` bytes, which is within the connection's limit.
    #[inline]
    pub fn whole(len: usize) -> Self {
        Self { total: len as u32, offset: 0 }
    }

    /// Whether the message ends with this piece, which has `len` bytes.
    #[inline]
    pub fn is_last(self, len: usize) -> bool {
        self.offset as usize + len == self.total as usize
    }

    /// `total` then `offset`, each little-endian.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        (u64::from(self.total) | u64::from(self.offset) << 32).to_le_bytes()
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    #[inline]
    pub fn from_bytes(bytes: [u8; Self::SIZE]) -> Self {
        let word = u64::from_le_bytes(bytes);
        Self { total: word as u32, offset: (word >> 32) as u32 }
    }
}

/// Cuts messages into pieces.
#[derive(Debug, Default)]
pub struct Fragmenter {
    abandoned: SentPrefix,
}

impl Fragmenter {
    /// The copy of an abandoned message is kept in `buffers`.
    pub fn new(buffers: &SendBuffers) -> Self {
        Self { abandoned: SentPrefix::new(buffers) }
    }

    /// Calls `put` with each piece of at most `capacity` bytes. When `put` fails, it must have
    /// sent nothing; sending the same message next carries on from there.
    ///
    /// The caller has checked `message` against the connection's limit.
    #[inline]
    pub fn send(
        &mut self,
        message: &[u8],
        capacity: usize,
        mut put: impl FnMut(Piece, &[u8]) -> Result<()>,
    ) -> Result<()> {
        if self.abandoned.len() > 0 && !self.abandoned.matches(message) {
            self.forget();
        }
        let start = self.abandoned.len();
        let mut offset = start;
        loop {
            let end = message.len().min(offset + capacity);
            let piece = Piece { total: message.len() as u32, offset: offset as u32 };
            if let Err(error) = put(piece, &message[offset..end]) {
                self.abandoned.keep(message, offset);
                return Err(error);
            }
            offset = end;
            if end == message.len() {
                self.forget();
                return Ok(());
            }
            if offset - start >= self.abandoned.most_bytes() {
                self.abandoned.keep(message, offset);
                return Err(Error::timed_out(crate::ROOM));
            }
        }
    }

    /// For [`SentPrefix::send_step`].
    pub fn prefix(&mut self) -> &mut SentPrefix {
        &mut self.abandoned
    }

    /// Call this when a [`Piece::whole`] is sent by other means, as when writing in place. It
    /// forgets any abandoned message.
    #[inline]
    pub fn forget(&mut self) {
        self.abandoned.forget();
    }
}

/// How far a packet has brought its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The packet is a whole message. It was not copied: lend it from where it is.
    Whole,
    /// More pieces must come.
    Partial,
    /// [`Reassembler::message`] has the finished message.
    Complete,
}

/// Puts pieces together. Its memory grows with the bytes that arrive, not with what is announced.
pub struct Reassembler {
    /// [`FRONT`] bytes, then the message.
    buffer: Vec<u8>,
    /// How much of an unfinished message is here.
    filled: usize,
    total: usize,
    limit: usize,
    timer: Timer,
}

impl Reassembler {
    /// For messages of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { buffer: vec![0; FRONT], filled: 0, total: 0, limit, timer: Timer::default() }
    }

    /// Takes a packet that lies elsewhere, copying it unless it is a whole message.
    #[inline]
    pub fn accept(&mut self, piece: Piece, bytes: &[u8]) -> Result<Progress> {
        self.accept_shared(piece, bytes.into())
    }

    /// [`accept`](Self::accept), for a packet in shared memory.
    #[inline]
    pub fn accept_shared(&mut self, piece: Piece, bytes: SharedBytes<'_>) -> Result<Progress> {
        self.admit(piece, bytes.len())?;
        if bytes.len() == self.total {
            return Ok(Progress::Whole);
        }
        bytes.copy_to(self.spare(bytes.len())?);
        Ok(if self.advance(bytes.len()) { Progress::Complete } else { Progress::Partial })
    }

    /// Voids an unfinished message. Call this when a [`Piece::whole`] is taken by other means.
    #[inline(always)]
    pub fn forget(&mut self) {
        if self.filled > 0 {
            self.filled = 0;
            self.timer.restart();
        }
    }

    /// Trims the buffer now. The start of an unfinished message is kept, since its sender may
    /// carry on.
    #[cold]
    pub fn shrink(&mut self) {
        heap::shrink(&mut self.buffer, FRONT + self.filled);
        if self.filled == 0 {
            self.total = 0;
        }
    }

    /// Room for the next packet's bytes where they most likely belong, so that the kernel can
    /// write them there. Follow with [`accept_spare`](Self::accept_spare).
    #[inline]
    pub fn spare(&mut self, len: usize) -> Result<&mut [u8]> {
        let end = FRONT + self.filled + len;
        if self.buffer.len() < end {
            let size = end.max((2 * self.buffer.len()).min(FRONT + self.total));
            if self.filled == 0 {
                // The pages of a fresh buffer cost nothing until they are used.
                heap::shrink(&mut self.buffer, FRONT);
                self.buffer = heap::zeroed(size)?;
            } else {
                heap::grow_zeroed(&mut self.buffer, size)?;
            }
        }
        Ok(&mut self.buffer[end - len..end])
    }

    /// Takes the `len` bytes that were written to [`spare`](Self::spare), and says whether
    /// [`message`](Self::message) is now complete.
    #[inline]
    pub fn accept_spare(&mut self, piece: Piece, len: usize) -> Result<bool> {
        let written_at = self.filled;
        self.admit(piece, len)?;
        if self.filled != written_at {
            self.buffer[FRONT..].copy_within(written_at..written_at + len, 0);
        }
        Ok(self.advance(len))
    }

    /// Calls `read` until a message is complete. `read` waits for a packet, writes it to the
    /// `HEADER + capacity` bytes that it is lent, and returns its piece and how many bytes follow
    /// the header. A peer that keeps sending and finishes nothing cannot outlast `deadline`.
    ///
    /// The bytes land where they belong, and the header overwrites the end of the previous piece,
    /// which is then restored. That is cheaper than a vectored read.
    #[inline]
    pub fn gather<const HEADER: usize>(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        mut read: impl FnMut(&mut [u8]) -> Result<(Piece, usize)>,
    ) -> Result<&[u8]> {
        const { assert!(HEADER <= FRONT) };
        let mut budget = ReadBudget::new(UNTIMED_PACKETS, deadline);
        loop {
            budget.check()?;
            self.spare(capacity)?;
            let packet = &mut self.buffer[FRONT + self.filled - HEADER..][..HEADER + capacity];
            let covered: [u8; HEADER] = std::array::from_fn(|index| packet[index]);
            let outcome = read(packet);
            packet[..HEADER].copy_from_slice(&covered);
            let (piece, len) = outcome?;
            if self.accept_spare(piece, len)? {
                return Ok(self.message());
            }
        }
    }

    /// The longest message that it takes.
    #[inline]
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Whether some pieces of a message have come, and not all.
    pub fn is_within_message(&self) -> bool {
        self.filled > 0
    }

    /// The message that was just completed.
    #[inline]
    pub fn message(&self) -> &[u8] {
        &self.buffer[FRONT..][..self.total]
    }

    #[inline]
    fn admit(&mut self, piece: Piece, len: usize) -> Result<()> {
        let (total, offset) = (piece.total as usize, piece.offset as usize);
        let follows = offset == 0 || (offset == self.filled && total == self.total);
        if !follows || total > self.limit || len > total - offset || (len == 0 && total > 0) {
            return Err(self.refusal(piece, len));
        }
        if total.max(self.filled) > LARGE {
            self.timer.restart();
        }
        (self.total, self.filled) = (total, offset);
        Ok(())
    }

    #[inline]
    fn advance(&mut self, len: usize) -> bool {
        self.filled += len;
        let complete = self.filled == self.total;
        if complete {
            self.filled = 0;
        }
        complete
    }

    #[cold]
    fn refusal(&self, Piece { total, offset }: Piece, len: usize) -> Error {
        if total as usize > self.limit {
            return crate::past_limit(total as usize, self.limit);
        }
        Error::protocol(format_args!(
            "the peer sent {len} bytes at offset {offset} of {total}, where offset {} was due",
            self.filled
        ))
    }
}

impl Trim for Reassembler {
    #[inline(always)]
    fn trim(&mut self) -> Option<Duration> {
        let mut due = false;
        let left = self.timer.check(|| due = true);
        if due {
            self.shrink();
        }
        left
    }
}

impl fmt::Debug for Reassembler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reassembler({} of {} bytes)", self.filled, self.total)
    }
}
