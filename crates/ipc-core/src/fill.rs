//! The ways to write a message in place, each in terms of `send_up_to_by`.

use crate::{Error, Result};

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
    let mut buffer = vec![0; capacity + 7];
    let start = buffer.as_ptr().addr().wrapping_neg() % 8;
    let bytes = &mut buffer[start..start + capacity];
    let Some(len) = fill(bytes) else { return Ok(()) };
    Error::check_size(len, capacity)?;
    send(&bytes[..len])
}

/// Replaces what `buffer` holds with `message`.
#[inline]
pub(crate) fn replace(buffer: &mut Vec<u8>, message: &[u8]) {
    buffer.clear();
    buffer.extend_from_slice(message);
}
