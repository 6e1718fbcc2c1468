//! The private buffer that a half lends when it cannot lend the memory that the peer reads.

use std::{fmt, mem};

use ipc_core::half::Room;
use ipc_core::{Error, Result};
use ipc_sys::heap;

use crate::trim::{LARGE, SendBuffers};

/// A reusable [`Room::Private`].
pub struct Scratch {
    small: Vec<u8>,
    large: SendBuffers,
}

impl Scratch {
    /// Between calls, the buffer for large messages is kept in `buffers`.
    pub fn new(buffers: &SendBuffers) -> Self {
        Self { small: Vec::new(), large: buffers.clone() }
    }

    /// Room for `len` bytes, on a connection with this `limit`.
    #[inline]
    pub fn lend(&mut self, len: usize, limit: usize) -> Result<Room<'static>> {
        Error::check_size(len, limit)?;
        let mut buffer =
            if len > LARGE { self.large.take_scratch() } else { mem::take(&mut self.small) };
        if buffer.len() < len + Room::SLACK {
            heap::shrink(&mut buffer, 0);
            buffer = heap::zeroed(len.next_power_of_two().min(limit) + Room::SLACK)
                .inspect_err(|_| self.large.return_scratch(Vec::new(), 0))?;
        }
        Ok(Room::Private(buffer))
    }

    /// See [`SendHalf::recycle`](ipc_core::half::SendHalf::recycle). A large buffer whose message
    /// was given up is freed.
    #[inline]
    pub fn recycle(&mut self, mut buffer: Vec<u8>, used: Option<usize>) {
        if buffer.len() <= LARGE + Room::SLACK {
            self.small = buffer;
            return;
        }
        if used.is_none() {
            heap::shrink(&mut buffer, 0);
        }
        self.large.return_scratch(buffer, used.unwrap_or(0));
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").finish_non_exhaustive()
    }
}
