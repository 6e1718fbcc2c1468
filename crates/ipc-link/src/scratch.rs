//! A private buffer to lend to `send_with`.

use std::ops::{Deref, Range};
use std::{fmt, mem};

use ipc_core::{Error, Result};
use ipc_sys::heap;

use crate::trim::{LARGE, SendBuffers};

/// The alignment of the lent bytes: a cache line, so that the kernel copies from it at full speed.
const ALIGN: usize = 64;

/// A reusable, aligned buffer for transports that cannot lend their own memory.
pub struct Scratch {
    small: Vec<u8>,
    large: SendBuffers,
}

impl Scratch {
    /// Between calls, the buffer for large messages is kept in `buffers`.
    pub fn new(buffers: &SendBuffers) -> Self {
        Self { small: Vec::new(), large: buffers.clone() }
    }

    /// Moves its memory to another, and leaves this one empty.
    #[must_use]
    pub fn take(&mut self) -> Self {
        Self { small: mem::take(&mut self.small), large: self.large.clone() }
    }

    /// Lends `capacity` bytes to `fill`, and returns the message that it wrote, if any.
    #[inline]
    pub fn fill(
        &mut self,
        capacity: usize,
        limit: usize,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<Option<Written<'_>>> {
        Error::check_size(capacity, limit)?;
        let large = (capacity > LARGE).then(|| self.large.take_scratch());
        let mut written = Written { scratch: self, large, message: 0..0, given_up: true };
        let buffer = written.large.as_mut().unwrap_or(&mut written.scratch.small);
        if buffer.len() < capacity + ALIGN {
            heap::shrink(buffer, 0);
            *buffer = heap::zeroed(capacity.next_power_of_two().min(limit) + ALIGN)?;
        }
        let start = buffer.as_ptr().addr().wrapping_neg() % ALIGN;
        let Some(len) = fill(&mut buffer[start..start + capacity]) else { return Ok(None) };
        Error::check_size(len, capacity)?;
        (written.message, written.given_up) = (start..start + len, false);
        Ok(Some(written))
    }
}

/// A message in a [`Scratch`]. Dropping it ends the loan of a large buffer, however the send ends.
#[derive(Debug)]
pub struct Written<'a> {
    scratch: &'a mut Scratch,
    large: Option<Vec<u8>>,
    message: Range<usize>,
    /// Whether the closure panicked or wrote no message. The large buffer is then freed.
    given_up: bool,
}

impl Deref for Written<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.large.as_ref().unwrap_or(&self.scratch.small)[self.message.clone()]
    }
}

impl Drop for Written<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(large) = &mut self.large {
            if self.given_up {
                heap::shrink(large, 0);
            }
            self.scratch.large.return_scratch(mem::take(large), self.message.len());
        }
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").finish_non_exhaustive()
    }
}
