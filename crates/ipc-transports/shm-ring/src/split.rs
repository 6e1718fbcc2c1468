//! The receiving half after `split`.

use std::os::fd::OwnedFd;

use ipc_core::half::RecvHalf;
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Message, Readiness, Result};

use crate::receiver::RingReceiver;

/// A receiver whose `recv_by` leaves out the wait for a reply on the line. Behind `dyn`, that code
/// would make every call save registers, and stores are what limits a stream of short messages.
#[derive(Debug)]
pub(crate) struct SplitReceiver(pub(crate) RingReceiver);

// Every method must be forwarded: a default method would bypass the receiver's own version.
#[deny(clippy::missing_trait_methods)]
impl RecvHalf for SplitReceiver {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.0.recv_record(deadline)
    }

    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.0.recv_into_by(buffer, deadline)
    }

    fn recv_pieces_by(
        &mut self,
        deadline: Deadline,
        each: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<usize> {
        self.0.recv_pieces_by(deadline, each)
    }

    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        self.0.recv_owned_by(deadline)
    }

    fn recv_with_fds_by(&mut self, fds: &mut Vec<OwnedFd>, deadline: Deadline) -> Result<&[u8]> {
        self.0.recv_with_fds_by(fds, deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.0.arm()
    }

    fn ready_hint(&mut self) -> Hint {
        self.0.ready_hint()
    }

    fn linger_for_reply(&mut self) {}
}
