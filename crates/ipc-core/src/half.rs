//! What a transport of your own implements so that it can be [split](crate::Transport::split).
//! Wrap the two halves with [`Sender::new`] and [`Receiver::new`], and give each the connection's
//! [`Controls`] if it has any.

#[cfg(unix)]
use std::os::fd::{BorrowedFd, OwnedFd};

pub use crate::controls::Controls;
use crate::error::unless_timed_out;
use crate::readiness::{self, Hint, Readiness, SendStep};
use crate::{Deadline, Error, Message, Result, fill};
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

    /// See [`Transport::send_batch`](crate::Transport::send_batch).
    fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        Error::check_batch(messages, self.max_message())?;
        messages.iter().try_for_each(|message| self.send_by(message, Deadline::NEVER))
    }

    /// See [`Transport::send_with_fds_by`](crate::Transport::send_with_fds_by).
    #[cfg(unix)]
    fn send_with_fds_by(
        &mut self,
        message: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        let _ = (message, fds, deadline);
        Err(Error::cannot_pass_fds())
    }

    /// See [`Transport::send_step`](crate::Transport::send_step).
    #[inline]
    fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        step.each(messages, self.max_message(), |message, step| {
            Ok(step != SendStep::Abandon
                && unless_timed_out(self.send_by(message, Deadline::NOW))?.is_some())
        })
    }

    /// See [`Sender::try_close`].
    #[doc(hidden)]
    fn try_close(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// See [`Transport::arm`](crate::Transport::arm), with `Interest::Send`.
    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(readiness::cannot_arm("this transport"))
    }

    /// See [`Transport::ready_hint`](crate::Transport::ready_hint).
    #[inline]
    fn ready_hint(&mut self) -> Hint {
        Hint::Unknown
    }
}

/// What a transport implements to supply a [`Receiver`].
pub trait RecvHalf {
    /// See [`Transport::recv_by`](crate::Transport::recv_by).
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]>;

    /// See [`Transport::recv_into_by`](crate::Transport::recv_into_by).
    #[inline]
    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        fill::replace(buffer, self.recv_by(deadline)?)
    }

    /// See [`Transport::recv_pieces_by`](crate::Transport::recv_pieces_by).
    #[inline]
    fn recv_pieces_by(
        &mut self,
        deadline: Deadline,
        each: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<usize> {
        Ok(fill::one_piece(self.recv_by(deadline)?, each))
    }

    /// See [`Transport::recv_owned_by`](crate::Transport::recv_owned_by).
    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        fill::owned(|buffer| self.recv_into_by(buffer, deadline))
    }

    /// See [`Transport::recv_with_fds_by`](crate::Transport::recv_with_fds_by).
    #[cfg(unix)]
    fn recv_with_fds_by(&mut self, fds: &mut Vec<OwnedFd>, deadline: Deadline) -> Result<&[u8]> {
        let _ = (fds, deadline);
        Err(Error::cannot_pass_fds())
    }

    /// See [`Transport::arm`](crate::Transport::arm), with `Interest::Recv`.
    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(readiness::cannot_arm("this transport"))
    }

    /// See [`Transport::ready_hint`](crate::Transport::ready_hint).
    #[inline]
    fn ready_hint(&mut self) -> Hint {
        Hint::Unknown
    }
}
