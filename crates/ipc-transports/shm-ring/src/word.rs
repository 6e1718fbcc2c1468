//! The 64-bit word that describes a message, on the shared line or in a ring.
//!
//! | Bits | Meaning |
//! |---|---|
//! | 0 to 31 | the length |
//! | 32 to 39 | where the bytes are: 0 after the word, 1 nowhere (skip to the ring's start), or 64 + a buffer |
//! | 62 | how many messages the sender has put on the line, this one included, modulo 2 |
//! | 63 | how many it has taken from the line, modulo 2 |

use crate::pool::Buffer;

const PLACE_SHIFT: u32 = 32;
const SKIP: u64 = 1;
const FIRST_BUFFER: u64 = 64;
const SENT_SHIFT: u32 = 62;
const SEEN_SHIFT: u32 = 63;
const BODY: u64 = (1 << SENT_SHIFT) - 1;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Word(pub(crate) u64);

impl Word {
    /// Fills the end of a ring where the next record does not fit.
    pub(crate) const SKIP: Self = Self(SKIP << PLACE_SHIFT);

    /// A message of `len` bytes in `buffer`, or else right after the word.
    #[inline(always)]
    pub(crate) fn new(len: usize, buffer: Option<Buffer>) -> Self {
        let place = buffer.map_or(0, |buffer| FIRST_BUFFER + buffer.code());
        Self(len as u64 | place << PLACE_SHIFT)
    }

    /// A word that holds only the two counts.
    #[inline(always)]
    pub(crate) fn counts(sent: bool, seen: bool) -> Self {
        Self(u64::from(sent) << SENT_SHIFT | u64::from(seen) << SEEN_SHIFT)
    }

    #[inline(always)]
    pub(crate) fn with(self, counts: Self) -> Self {
        Self(self.0 | counts.0)
    }

    /// [`inline_len`](Self::inline_len), if the word also has these counts.
    #[inline(always)]
    pub(crate) fn inline_len_with(self, counts: Self, most: usize) -> Option<usize> {
        (self.0 ^ counts.0 <= most as u64).then_some((self.0 ^ counts.0) as usize)
    }

    #[inline(always)]
    pub(crate) fn sent(self) -> bool {
        self.0 >> SENT_SHIFT & 1 != 0
    }

    #[inline(always)]
    pub(crate) fn seen(self) -> bool {
        self.0 >> SEEN_SHIFT != 0
    }

    /// The length, if the bytes follow the word and are at most `most`.
    #[inline(always)]
    pub(crate) fn inline_len(self, most: usize) -> Option<usize> {
        (self.0 & BODY <= most as u64).then_some((self.0 & BODY) as usize)
    }

    /// The buffer and the length, if the word names a buffer that can hold that length.
    #[inline(always)]
    pub(crate) fn buffered(self, limit: usize) -> Option<(Buffer, usize)> {
        let buffer =
            Buffer::from_code(((self.0 & BODY) >> PLACE_SHIFT).wrapping_sub(FIRST_BUFFER))?;
        let len = self.0 as u32 as usize;
        (len <= buffer.capacity(limit)).then_some((buffer, len))
    }

    #[inline(always)]
    pub(crate) fn is_skip(self) -> bool {
        self.0 == Self::SKIP.0
    }
}

/// The bytes that a ring's record takes, with `inline` bytes after its word.
#[inline(always)]
pub(crate) fn record_size(inline: usize) -> u32 {
    8 + ((inline as u32 + 7) & !7)
}
