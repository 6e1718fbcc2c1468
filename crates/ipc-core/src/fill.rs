//! What the default ways to send and receive share, on connections and on halves.

use crate::{Error, Message, Result};

/// Adapts a closure that fills all that it is lent.
#[inline(always)]
pub(crate) fn whole(fill: impl FnOnce(&mut [u8])) -> impl FnOnce(&mut [u8]) -> Option<usize> {
    #[inline(always)]
    |bytes| {
        fill(bytes);
        Some(bytes.len())
    }
}

/// Adapts a closure that may fail, keeping its error in `failure`.
#[inline]
pub(crate) fn fallible<E>(
    fill: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    failure: &mut Result<(), E>,
) -> impl FnOnce(&mut [u8]) -> Option<usize> {
    |bytes| fill(bytes).map_err(|error| *failure = Err(error)).ok()
}

/// Lends a fresh aligned buffer to `fill`, then hands what it wrote to `send`.
pub(crate) fn through_buffer(
    capacity: usize,
    fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    send: impl FnOnce(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(capacity + 7).map_err(|_| Error::out_of_memory(capacity))?;
    buffer.resize(capacity + 7, 0);
    let start = buffer.as_ptr().addr().wrapping_neg() % 8;
    let bytes = &mut buffer[start..start + capacity];
    let Some(len) = fill(bytes) else { return Ok(()) };
    Error::check_size(len, capacity)?;
    send(&bytes[..len])
}

/// Replaces what `buffer` holds with `message`.
#[inline]
pub(crate) fn replace(buffer: &mut Vec<u8>, message: &[u8]) -> Result<()> {
    buffer.clear();
    buffer.try_reserve(message.len()).map_err(|_| Error::out_of_memory(message.len()))?;
    buffer.extend_from_slice(message);
    Ok(())
}

/// Shows all of `message` to `each`, and returns its length.
#[inline]
pub(crate) fn one_piece(message: &[u8], mut each: impl FnMut(usize, &[u8])) -> usize {
    each(0, message);
    message.len()
}

/// A message of the bytes that `receive` puts in a fresh buffer.
#[inline]
pub(crate) fn owned(receive: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Message> {
    let mut buffer = Vec::new();
    receive(&mut buffer).map(|()| buffer.into())
}
