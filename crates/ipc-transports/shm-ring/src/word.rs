//! The 64-bit word that describes a message: on the line, in a ring, or while it is being copied.
//!
//! | Bits | Meaning |
//! |---|---|
//! | 0 to 31 | the length |
//! | 32 to 39 | where the bytes are: 0 after the word, or 64 + a buffer |
//! | 40 to 55 | how many bytes the sender has taken from the other ring, wrapping |
//! | 60 | in a ring, if both hellos offer descriptors: the message has some |
//! | 61 | always set, so that a word is never 0 |
//! | 62 | how many messages the sender has put on the line, this one included, modulo 2 |
//! | 63 | how many it has taken from the line, modulo 2 |
//!
//! A jump has only the first two fields: an offset, and 1 for the ring or 2 for the overflow.
//! A progress word has the first two fields, and from bit 40 up the number of finished pieces.

use crate::layout::{BUFFERS, MEDIUM, MEDIUM_BUFFERS, PADDED_FROM, PIECE};

const PLACE_SHIFT: u32 = 32;
const JUMP_TO_RING: u64 = 1;
const JUMP_TO_OVERFLOW: u64 = 2;
const FIRST_BUFFER: u64 = 64;
const ACKED_TAIL_SHIFT: u32 = 40;
const ACKED_TAIL: u64 = 0xffff << ACKED_TAIL_SHIFT;
const FDS: u64 = 1 << 60;
const MARK: u64 = 1 << 61;
const SENT: u64 = 1 << 62;
const SEEN: u64 = 1 << 63;
/// The bits that acknowledge the other direction's messages.
const ACK: u64 = ACKED_TAIL | SEEN;
const BODY: u64 = !(ACK | MARK | SENT);
const PIECES_SHIFT: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word(pub(crate) u64);

impl Word {
    /// No message. It follows the last record of a ring.
    pub(crate) const NONE: Self = Self(0);

    /// Says that the next record is at `spot`.
    pub(crate) fn jump(spot: Spot) -> Self {
        let place = if spot.area == Area::Ring { JUMP_TO_RING } else { JUMP_TO_OVERFLOW };
        Self(u64::from(spot.offset) | place << PLACE_SHIFT)
    }

    /// A message of `len` bytes in `buffer`, or else right after the word.
    #[inline(always)]
    pub(crate) fn new(len: usize, buffer: Option<BufferId>) -> Self {
        let place = buffer.map_or(0, |buffer| FIRST_BUFFER + u64::from(buffer.0));
        Self(len as u64 | place << PLACE_SHIFT)
    }

    /// A word with only the `sent` bit and the mark, which is the bit that is always set.
    #[inline(always)]
    pub(crate) fn count(sent: bool) -> Self {
        Self(MARK | if sent { SENT } else { 0 })
    }

    /// A word with only the acknowledgement: what its sender has taken from the line and from the
    /// ring.
    #[inline(always)]
    pub(crate) fn ack(seen: bool, tail: u32) -> Self {
        Self(u64::from(tail as u16) << ACKED_TAIL_SHIFT | if seen { SEEN } else { 0 })
    }

    #[inline(always)]
    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// This word with the mark set, so that it is never [`Word::NONE`].
    #[inline(always)]
    pub(crate) fn marked(self) -> Self {
        Self(self.0 | MARK)
    }

    /// This word with the flag for descriptors set or cleared. Only the slow path receives a
    /// message that has the flag.
    pub(crate) fn with_fds(self, has_fds: bool) -> Self {
        Self(if has_fds { self.0 | FDS } else { self.0 & !FDS })
    }

    pub(crate) fn has_fds(self) -> bool {
        self.0 & FDS != 0
    }

    /// The length, unchecked.
    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    pub(crate) fn sent(self) -> bool {
        self.0 & SENT != 0
    }

    pub(crate) fn seen(self) -> bool {
        self.0 & SEEN != 0
    }

    #[inline(always)]
    pub(crate) fn is_jump(self) -> bool {
        matches!(self.0 >> PLACE_SHIFT, JUMP_TO_RING | JUMP_TO_OVERFLOW)
    }

    /// Where a jump leads, unchecked.
    pub(crate) fn target(self) -> Spot {
        let area = if self.0 >> PLACE_SHIFT == JUMP_TO_RING { Area::Ring } else { Area::Overflow };
        Spot { area, offset: self.0 as u32 }
    }

    /// Whether its sender had taken the ring's records up to `head`.
    #[inline(always)]
    pub(crate) fn acks_tail(self, head: u32) -> bool {
        (self.0 >> ACKED_TAIL_SHIFT) as u16 == head as u16
    }

    #[inline(always)]
    pub(crate) fn has_ack(self, ack: Self) -> bool {
        self.0 & ACK == ack.0
    }

    /// The length, if the bytes follow the word and are at most `most`.
    #[inline(always)]
    pub(crate) fn inline_len(self, most: usize) -> Option<usize> {
        (self.0 & BODY <= most as u64).then_some((self.0 & BODY) as usize)
    }

    /// [`inline_len`](Self::inline_len), if the word also has this [`count`](Self::count).
    #[inline(always)]
    pub(crate) fn inline_len_with(self, count: Self, most: usize) -> Option<usize> {
        let rest = (self.0 ^ count.0) & !ACK;
        (rest <= most as u64).then_some(rest as usize)
    }

    /// The buffer and the length, if the word names a buffer that can hold that length.
    #[inline(always)]
    pub(crate) fn buffered(self, limit: usize) -> Option<(BufferId, usize)> {
        let code = ((self.0 & BODY) >> PLACE_SHIFT).wrapping_sub(FIRST_BUFFER);
        let (buffer, len) = (BufferId::from_code(code)?, self.len());
        (len <= buffer.capacity(limit)).then_some((buffer, len))
    }

    /// The progress word for this message, once its first `done` bytes are written.
    pub(crate) fn progress(self, done: usize) -> Self {
        Self(self.0 | ((done / PIECE) as u64) << PIECES_SHIFT)
    }

    /// The reverse of [`progress`](Self::progress).
    pub(crate) fn message_and_done(self) -> (Self, u64) {
        (Self(self.0 % (1 << PIECES_SHIFT)), (self.0 >> PIECES_SHIFT) * PIECE as u64)
    }
}

/// The size of a word in bytes. That many stay free after the last record, for the next word.
pub(crate) const WORD: u32 = 8;

/// Where a direction's records can lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// Small, and always there.
    Ring,
    /// Large, and backed by memory only while a burst needs it.
    Overflow,
}

/// The place of a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Spot {
    pub(crate) area: Area,
    pub(crate) offset: u32,
}

/// The bytes that a ring's record takes, with `inline` bytes after its word.
#[inline(always)]
pub(crate) fn record_size(inline: usize) -> u32 {
    let mask = if inline < PADDED_FROM { WORD - 1 } else { 63 };
    (WORD + inline as u32 + mask) & !mask
}

/// Identifies a buffer: its side in bit 5, and below that an index less than `BUFFERS`. An id gives
/// no access to the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BufferId(u8);

impl BufferId {
    #[inline(always)]
    pub(crate) fn new(home: usize, index: usize) -> Self {
        assert!(home < 2 && index < BUFFERS);
        Self((home << 5 | index) as u8)
    }

    #[inline(always)]
    pub(crate) fn from_code(code: u64) -> Option<Self> {
        (code < 64 && code % 32 < BUFFERS as u64).then_some(Self(code as u8))
    }

    /// The side that may take it when it is free.
    #[inline(always)]
    pub(crate) fn home(self) -> usize {
        usize::from(self.0 >> 5 & 1)
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0 % 32)
    }

    /// Its bit in its side's `in_use` word.
    #[inline(always)]
    pub(crate) fn bit(self) -> u32 {
        1 << self.index()
    }

    #[inline(always)]
    pub(crate) fn is_medium(self) -> bool {
        self.index() < MEDIUM_BUFFERS
    }

    /// The most that it holds on a connection with this limit.
    #[inline(always)]
    pub(crate) fn capacity(self, limit: usize) -> usize {
        match self.is_medium() {
            true => limit.min(MEDIUM),
            false if limit > MEDIUM => limit,
            false => 0,
        }
    }
}
