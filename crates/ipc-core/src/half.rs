//! What a transport of your own implements so that it can be [split](crate::Transport::split).
//! Wrap the two halves with [`Sender::new`] and [`Receiver::new`].

use crate::{Deadline, Error, Result, fill};
#[cfg(doc)]
use crate::{Receiver, Sender};

/// What a transport implements to supply a [`Sender`].
pub trait SendHalf {
    /// See [`Transport::max_message`](crate::Transport::max_message).
    fn max_message(&self) -> usize;

    /// See [`Transport::send_by`](crate::Transport::send_by).
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;

    /// See [`Transport::send_up_to_by`](crate::Transport::send_up_to_by).
    fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        Error::check_size(capacity, self.max_message())?;
        fill::through_buffer(capacity, fill, |message| self.send_by(message, deadline))
    }
}

/// What a transport implements to supply a [`Receiver`].
pub trait RecvHalf {
    /// See [`Transport::recv_by`](crate::Transport::recv_by).
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]>;
}
