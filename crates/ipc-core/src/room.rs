//! What a half lends to write a message in.

use crate::{Error, Result};

/// The buffer that [`SendHalf::reserve_by`](crate::half::SendHalf::reserve_by) returns for a
/// message to be written in.
#[derive(Debug)]
pub enum Room<'a> {
    /// The transport's own memory, from which the message can be sent without waiting.
    InPlace {
        /// As many bytes as were asked for, 8-byte aligned.
        bytes: &'a mut [u8],
        /// Any number up to `isize::MAX` that tells the half where they are. It comes back in the
        /// [`Ticket`].
        place: usize,
    },
    /// A private buffer, at least [`Room::SLACK`] bytes longer than was requested. Its message is
    /// sent with `send_by`.
    Private(Vec<u8>),
}

impl Room<'_> {
    /// The extra bytes in a private buffer. They let the message start on a cache line, so that the
    /// kernel copies it at full speed.
    pub const SLACK: usize = 64;

    pub(crate) fn allocate(len: usize) -> Result<Self> {
        let (mut buffer, size) = (Vec::new(), len.saturating_add(Self::SLACK));
        buffer.try_reserve_exact(size).map_err(|_| Error::out_of_memory(len))?;
        buffer.resize(size, 0);
        Ok(Self::Private(buffer))
    }
}

/// Names the [`Room::InPlace`] that is to be committed or cancelled. Only a loan makes one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ticket {
    /// The room's `place`.
    pub place: usize,
    /// How many bytes were reserved.
    pub len: usize,
}
