//! What a typed channel needs from the channel beneath it.

use crate::{Deadline, Receiver, Result, Sender, Transport};

/// What [`Typed`](super::Typed) can send through: a connection, a [`Sender`] or a publisher.
pub trait SendBytes {
    /// See [`Transport::send_by`].
    fn send_bytes(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;
}

/// What [`Typed`](super::Typed) can receive from: a connection, a [`Receiver`] or a subscriber.
pub trait RecvBytes {
    /// See [`Transport::recv_into_by`].
    fn recv_bytes(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()>;
}

impl<T: Transport> SendBytes for T {
    #[inline]
    fn send_bytes(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send_by(message, deadline)
    }
}

impl SendBytes for Sender {
    #[inline]
    fn send_bytes(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send_by(message, deadline)
    }
}

impl<T: Transport> RecvBytes for T {
    #[inline]
    fn recv_bytes(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.recv_into_by(buffer, deadline)
    }
}

impl RecvBytes for Receiver {
    #[inline]
    fn recv_bytes(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.recv_into_by(buffer, deadline)
    }
}
