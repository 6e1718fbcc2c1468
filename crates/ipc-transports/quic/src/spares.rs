//! Buffers for what quinn holds until it is acknowledged.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};

use crate::tuning::DATAGRAM_SIZE;

/// Buffers of at least this length are reused. If they were freed, a run of them would go back to
/// the system, and the next long message would fault every page in again.
const REUSED: usize = DATAGRAM_SIZE / 4;
/// The most buffers that are kept: enough for the default window.
const MOST: usize = 40;
/// How long they are kept after the last use.
const KEPT_FOR: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Spares {
    /// The buffers that have been lent, oldest first.
    lent: VecDeque<BytesMut>,
    expiry: Option<Instant>,
}

impl Spares {
    /// A copy of the first `len` bytes of `parts`.
    pub(crate) fn join(&mut self, parts: &[IoSlice<'_>], len: usize) -> Bytes {
        let mut buffer = if len < REUSED {
            BytesMut::with_capacity(len)
        } else {
            let is_free = self.lent.front_mut().is_some_and(|old| old.try_reclaim(DATAGRAM_SIZE));
            let free = if is_free { self.lent.pop_front() } else { None };
            free.unwrap_or_else(|| BytesMut::with_capacity(DATAGRAM_SIZE))
        };
        for part in parts {
            buffer.extend_from_slice(&part[..part.len().min(len - buffer.len())]);
        }
        if len < REUSED || self.lent.len() == MOST {
            return buffer.freeze();
        }
        let joined = buffer.split().freeze();
        self.lent.push_back(buffer);
        self.expiry = Some(Instant::now() + KEPT_FOR);
        joined
    }

    /// When [`expire`](Self::expire) will free the buffers, if there are any.
    pub(crate) fn expiry(&self) -> Option<Instant> {
        self.expiry
    }

    /// Frees the buffers if they have been idle for long enough.
    pub(crate) fn expire(&mut self, now: Instant) {
        if self.expiry.is_some_and(|expiry| expiry <= now) {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_buffers_are_freed() {
        let (mut spares, message) = (Spares::default(), [7; REUSED]);
        let joined = spares.join(&[IoSlice::new(&message)], REUSED);
        let expiry = spares.expiry().unwrap();
        spares.expire(expiry - Duration::from_millis(1));
        assert!(!joined.is_unique());
        spares.expire(expiry);
        assert!(joined.is_unique() && spares.expiry().is_none());
    }
}
