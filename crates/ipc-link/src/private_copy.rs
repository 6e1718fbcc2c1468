//! A private buffer to lend in place of memory that an untrusted peer can write to.

use std::time::Duration;
use std::{fmt, mem};

use ipc_core::{Deadline, Result};
use ipc_sys::heap;

use crate::trim::{self, LARGE, SendBuffers, Timer, Trim};

/// The copy of the last message. It gives the memory of a large one back as other buffers do.
pub struct PrivateCopy {
    bytes: Vec<u8>,
    timer: Timer,
    send_buffers: SendBuffers,
}

impl PrivateCopy {
    /// An empty buffer. Its waits also trim the sending half's `send_buffers`.
    pub fn new(send_buffers: SendBuffers) -> Self {
        Self { bytes: Vec::new(), timer: Timer::default(), send_buffers }
    }

    /// Moves the buffer into a new `PrivateCopy`, and leaves this one empty.
    #[must_use]
    pub fn take(&mut self) -> Self {
        mem::replace(self, Self::new(self.send_buffers.clone()))
    }

    /// Copies the next message in by calling `recv_into`, which must lose nothing if it times out.
    pub fn receive(
        &mut self,
        deadline: Deadline,
        mut recv_into: impl FnMut(&mut Vec<u8>, Deadline) -> Result<()>,
    ) -> Result<()> {
        let outcome = trim::wait(self, deadline, |copy, until| recv_into(&mut copy.bytes, until));
        if outcome.is_ok() && self.bytes.len() > LARGE {
            self.timer.restart();
        }
        outcome
    }

    /// The message that was last received.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl Trim for PrivateCopy {
    fn trim(&mut self) -> Option<Duration> {
        let own = self.timer.check(|| heap::shrink(&mut self.bytes, 0));
        own.into_iter().chain(self.send_buffers.trim()).min()
    }
}

impl fmt::Debug for PrivateCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateCopy({} bytes)", self.bytes.len())
    }
}
