//! Buffers for what quinn holds until it is acknowledged.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Bytes, BytesMut};

use crate::tuning::DATAGRAM_SIZE;

/// From this length a buffer is reused. Freed, a run of them would go back to the system, and the
/// next long message would fault every page in again.
const REUSED: usize = DATAGRAM_SIZE / 4;
/// The most buffers that are kept: enough for the default window.
const MOST: usize = 40;

/// The buffers that have been lent, oldest first.
#[derive(Debug, Default)]
pub(crate) struct Spares(VecDeque<BytesMut>);

impl Spares {
    /// A copy of the first `len` bytes of `parts`.
    pub(crate) fn join(&mut self, parts: &[IoSlice<'_>], len: usize) -> Bytes {
        let mut buffer = if len < REUSED {
            BytesMut::with_capacity(len)
        } else {
            let is_free = self.0.front_mut().is_some_and(|old| old.try_reclaim(DATAGRAM_SIZE));
            let free = if is_free { self.0.pop_front() } else { None };
            free.unwrap_or_else(|| BytesMut::with_capacity(DATAGRAM_SIZE))
        };
        for part in parts {
            buffer.extend_from_slice(&part[..part.len().min(len - buffer.len())]);
        }
        if len < REUSED || self.0.len() == MOST {
            return buffer.freeze();
        }
        let joined = buffer.split().freeze();
        self.0.push_back(buffer);
        joined
    }
}
