//! Lets a retried send carry on where it timed out.

use std::fmt;

/// A copy of the part of an abandoned message that is already with the peer.
///
/// Without it, a `try_send` loop would start a message larger than the channel again and again.
/// If the next message has the same length and starts with these bytes, sending the rest delivers
/// exactly that message, once. Only a send that gives up half-way pays for the copy.
#[derive(Default)]
pub(crate) struct SentPrefix {
    bytes: Vec<u8>,
    total: usize,
}

impl SentPrefix {
    /// Notes that `sent` bytes of `message` have gone. What is noted already is a prefix of them.
    #[cold]
    pub(crate) fn keep(&mut self, message: &[u8], sent: usize) {
        self.bytes.extend_from_slice(&message[self.bytes.len()..sent]);
        self.total = message.len();
    }

    /// Whether `message` completes the abandoned one.
    pub(crate) fn matches(&self, message: &[u8]) -> bool {
        message.len() == self.total && message.starts_with(&self.bytes)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn forget(&mut self) {
        if self.bytes.capacity() > 0 {
            self.bytes = Vec::new();
        }
    }
}

impl fmt::Debug for SentPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SentPrefix({} of {} bytes)", self.bytes.len(), self.total)
    }
}
