//! The traits that a transport implements for each direction.

#[cfg(unix)]
use std::os::fd::{BorrowedFd, OwnedFd};

use crate::error::unless_timed_out;
use crate::readiness::{self, Hint, Readiness, SendStep};
use crate::room::{Room, Ticket};
use crate::{Deadline, Error, Message, Result};

/// The sending direction of a connection. Only `max_message` and `send_by` are required.
pub trait SendHalf: AsDynSendHalf {
    /// The longest message in bytes.
    fn max_message(&self) -> usize;

    /// Sends `message`, waiting for room until `deadline`. After an error it is never delivered.
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;

    /// Finds `len` bytes to write a message in, waiting until `deadline`. The default allocates a
    /// private buffer.
    ///
    /// After a [`Room::InPlace`], the next call is [`commit`](Self::commit) or
    /// [`cancel`](Self::cancel). A [`Room::Private`] buffer comes back through
    /// [`recycle`](Self::recycle). If the user leaks the loan, none of these is called, and the
    /// half must still work.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if `len` exceeds [`max_message`](Self::max_message), and the errors of
    /// `send_by`.
    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        let _ = deadline;
        Error::check_size(len, self.max_message())?;
        Room::allocate(len)
    }

    /// Sends the first `used` bytes of a [`Room::InPlace`], without waiting. `used` is at most the
    /// reserved length.
    fn commit(&mut self, ticket: Ticket, used: usize) -> Result<()> {
        let _ = (ticket, used);
        Err(Error::unsupported("a half that lends its memory must implement `commit`"))
    }

    /// Takes a [`Room::InPlace`] back, and sends nothing.
    #[inline]
    fn cancel(&mut self, ticket: Ticket) {
        let _ = ticket;
    }

    /// Takes back the buffer of a [`Room::Private`], to lend it again. `used` is the length of its
    /// message, or `None` if the loan was dropped without a send.
    #[inline]
    fn recycle(&mut self, buffer: Vec<u8>, used: Option<usize>) {
        let _ = (buffer, used);
    }

    /// Sends each of `messages`, or none if one is past the limit.
    fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        Error::check_batch(messages, self.max_message())?;
        messages.iter().try_for_each(|message| self.send_by(message, Deadline::NEVER))
    }

    /// Sends `message` together with copies of `fds`. The default is [`Error::Unsupported`].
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

    /// Sends as much of `messages` as it can without waiting, and returns how many were sent
    /// completely.
    #[inline]
    fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        send_step_whole(self, messages, step)
    }

    /// Starts closing, and returns whether all the data that was sent has left this side.
    fn try_close(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// Returns [`Readiness::Ready`] if there is room to send, and otherwise
    /// [what to sleep on](readiness).
    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(readiness::cannot_arm("this transport"))
    }

    /// Checks for readiness cheaply. Unlike [`arm`](Self::arm), it makes no system call and does
    /// not ask the peer for a wake-up.
    #[inline]
    fn ready_hint(&mut self) -> Hint {
        Hint::Unknown
    }
}

/// The default of [`SendHalf::send_step`]: each message goes whole or not at all, so there is
/// nothing to abandon.
#[inline]
pub fn send_step_whole(
    half: &mut (impl SendHalf + ?Sized),
    messages: &[&[u8]],
    step: SendStep,
) -> Result<usize> {
    step.each(messages, half.max_message(), |message, step| {
        Ok(step != SendStep::Abandon
            && unless_timed_out(half.send_by(message, Deadline::NOW))?.is_some())
    })
}

/// The receiving direction of a connection. Only `recv_by` is required.
pub trait RecvHalf: AsDynRecvHalf {
    /// Waits for the next message until `deadline`, and lends it. A timeout loses nothing.
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]>;

    /// Replaces the contents of `buffer` with the next message.
    #[inline]
    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        let message = self.recv_by(deadline)?;
        buffer.clear();
        buffer.try_reserve(message.len()).map_err(|_| Error::out_of_memory(message.len()))?;
        buffer.extend_from_slice(message);
        Ok(())
    }

    /// Passes the next message to `each` in pieces with their offsets, and returns its length.
    #[inline]
    fn recv_pieces_by(
        &mut self,
        deadline: Deadline,
        each: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<usize> {
        let message = self.recv_by(deadline)?;
        each(0, message);
        Ok(message.len())
    }

    /// Returns the next message as an owned [`Message`].
    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        let mut buffer = Vec::new();
        self.recv_into_by(&mut buffer, deadline).map(|()| buffer.into())
    }

    /// Lends the next message, and moves its descriptors to `fds`. The default is
    /// [`Error::Unsupported`].
    #[cfg(unix)]
    fn recv_with_fds_by(&mut self, fds: &mut Vec<OwnedFd>, deadline: Deadline) -> Result<&[u8]> {
        let _ = (fds, deadline);
        Err(Error::cannot_pass_fds())
    }

    /// Returns [`Readiness::Ready`] if there is something to receive, and otherwise
    /// [what to sleep on](readiness).
    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(readiness::cannot_arm("this transport"))
    }

    /// Checks for readiness cheaply. Unlike [`arm`](Self::arm), it makes no system call and does
    /// not ask the peer for a wake-up.
    #[inline]
    fn ready_hint(&mut self) -> Hint {
        Hint::Unknown
    }

    /// Spins for a few microseconds at most, if a reply to the last message is due. A loop with
    /// nothing else to do calls it before `ready_hint`, because polling too early delays the reply.
    #[inline]
    fn linger_for_reply(&mut self) {}
}

/// Converts a half to `&mut dyn SendHalf`, even if it is already a trait object. Every half
/// implements it.
#[doc(hidden)]
pub trait AsDynSendHalf {
    fn as_dyn_send_half(&mut self) -> &mut dyn SendHalf;
}

impl<H: SendHalf> AsDynSendHalf for H {
    #[inline]
    fn as_dyn_send_half(&mut self) -> &mut dyn SendHalf {
        self
    }
}

/// [`AsDynSendHalf`] for the receiving direction.
#[doc(hidden)]
pub trait AsDynRecvHalf {
    fn as_dyn_recv_half(&mut self) -> &mut dyn RecvHalf;
}

impl<H: RecvHalf> AsDynRecvHalf for H {
    #[inline]
    fn as_dyn_recv_half(&mut self) -> &mut dyn RecvHalf {
        self
    }
}
