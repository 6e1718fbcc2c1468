//! Lets a send carry on where it found no room.

use ipc_core::readiness::SendStep;
use ipc_core::{Error, Result};

use crate::trim::{SendBuffers, Trim};

/// The part of an unfinished message that is already with the peer.
///
/// Without it, a `try_send` loop would start a message larger than the channel again and again.
/// If the next message has the same length and starts with these bytes, sending the rest delivers
/// exactly that message, once. Only a send that gives up half-way pays for a copy of them: between
/// the steps of one send, the caller promises that the message is the same.
#[derive(Debug, Default)]
pub struct SentPrefix {
    buffers: SendBuffers,
    len: usize,
    total: usize,
    /// Whether `buffers` lacks some of the `len` bytes.
    uncopied: bool,
    /// The step that is running, if this send is one.
    step: Option<SendStep>,
}

impl SentPrefix {
    /// The copy is kept in `buffers`.
    pub(crate) fn new(buffers: &SendBuffers) -> Self {
        Self { buffers: buffers.clone(), ..Self::default() }
    }

    /// Implements `send_step` for a `sender` that has a `prefix`, and whose `send` does not wait.
    #[inline]
    pub fn send_step<S>(
        sender: &mut S,
        prefix: impl Fn(&mut S) -> &mut Self,
        (messages, step, limit): (&[&[u8]], SendStep, usize),
        send: impl Fn(&mut S, &[u8]) -> Result<()>,
    ) -> Result<usize> {
        step.each(messages, limit, |message, step| {
            if step == SendStep::Abandon {
                prefix(sender).abandon(message);
                return Ok(false);
            }
            prefix(sender).step = Some(step);
            let outcome = send(sender, message);
            prefix(sender).step = None;
            match outcome {
                Err(Error::TimedOut { .. }) => Ok(false),
                outcome => outcome.map(|()| true),
            }
        })
    }

    fn abandon(&mut self, message: &[u8]) {
        if self.uncopied && message.len() == self.total {
            self.keep(message, self.len);
        }
    }

    /// The most bytes that this send should write before it gives up as if there were no room.
    #[inline]
    pub(crate) fn most_bytes(&self) -> usize {
        if self.step.is_some() { SendStep::BYTES } else { usize::MAX }
    }

    /// Notes that `sent` bytes of `message` have gone. Any bytes noted earlier are a prefix of
    /// these.
    #[cold]
    pub(crate) fn keep(&mut self, message: &[u8], sent: usize) {
        self.uncopied = sent > 0 && self.step.is_some();
        if sent > 0 && !self.uncopied {
            self.buffers.extend_prefix(&message[..sent]);
        }
        (self.len, self.total) = (sent, message.len());
    }

    /// Whether `message` completes the unfinished one.
    pub(crate) fn matches(&self, message: &[u8]) -> bool {
        message.len() == self.total
            && (self.step == Some(SendStep::Continue)
                || !self.uncopied && self.buffers.has_prefix(&message[..self.len]))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Drops the copy. Every send that succeeds ends with this, so it is also where a sender with
    /// no waiting receiver trims its buffers.
    #[inline]
    pub(crate) fn forget(&mut self) {
        if self.len > 0 {
            (self.len, self.uncopied) = (0, false);
            self.buffers.clear_prefix();
        }
        self.buffers.trim();
    }
}
