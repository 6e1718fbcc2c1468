//! The two halves of a split connection, which have the same types for every transport.

use std::fmt;
use std::time::Duration;

use crate::error::unless_timed_out;
use crate::half::{RecvHalf, SendHalf};
use crate::{Deadline, Error, Result, fill};

type DynFill<'a> = &'a mut dyn FnMut(&mut [u8]) -> Option<usize>;

/// [`SendHalf`] without its generic method.
trait DynSendHalf: Send {
    fn limit(&self) -> usize;
    fn send(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;
    fn write(&mut self, capacity: usize, deadline: Deadline, fill: DynFill<'_>) -> Result<()>;
}

impl<S: SendHalf + Send> DynSendHalf for S {
    fn limit(&self) -> usize {
        self.max_message()
    }

    fn send(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send_by(message, deadline)
    }

    fn write(&mut self, capacity: usize, deadline: Deadline, fill: DynFill<'_>) -> Result<()> {
        self.send_up_to_by(capacity, deadline, fill)
    }
}

/// The sending half of a connection. Its methods are those of [`Transport`](crate::Transport).
///
/// Dropping it ends its direction: the peer receives all that was sent, then
/// [`Error::Disconnected`], and can still send.
pub struct Sender(Box<dyn DynSendHalf>);

impl Sender {
    /// Wraps a transport's own half.
    pub fn new(half: impl SendHalf + Send + 'static) -> Self {
        Self(Box::new(half))
    }

    /// The longest message in bytes.
    pub fn max_message(&self) -> usize {
        self.0.limit()
    }

    /// Sends `message`, waiting for room for as long as it takes.
    pub fn send(&mut self, message: &[u8]) -> Result<()> {
        self.send_by(message, Deadline::NEVER)
    }

    /// Sends `message`, waiting for room until `deadline`.
    pub fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.0.send(message, deadline)
    }

    /// Sends `message`, waiting for room for at most `timeout`.
    pub fn send_timeout(&mut self, message: &[u8], timeout: Duration) -> Result<()> {
        self.send_by(message, Deadline::after(timeout))
    }

    /// Sends `message` if there is room now, and says whether it did.
    pub fn try_send(&mut self, message: &[u8]) -> Result<bool> {
        Ok(unless_timed_out(self.send_by(message, Deadline::NOW))?.is_some())
    }

    /// Lends `capacity` bytes to `fill`, and sends as many as it returns, or nothing for `None`.
    pub fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        let mut fill = Some(fill);
        self.0.write(capacity, deadline, &mut |bytes| fill.take()?(bytes))
    }

    /// Sends `len` bytes that `fill` writes in place.
    pub fn send_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        self.send_up_to_by(len, Deadline::NEVER, fill::whole(fill))
    }

    /// Sends as many of `capacity` bytes as `fill` wrote, or nothing if it fails.
    pub fn send_up_to<E: From<Error>>(
        &mut self,
        capacity: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(), E> {
        let mut outcome = Ok(());
        self.send_up_to_by(capacity, Deadline::NEVER, fill::fallible(fill, &mut outcome))?;
        outcome
    }
}

/// The receiving half of a connection. Its methods are those of [`Transport`](crate::Transport).
///
/// Dropping it leaves the [`Sender`] working. What the peer sends after that is never read, and its
/// sends fail, or wait for room until the `Sender` is dropped too.
pub struct Receiver(Box<dyn RecvHalf + Send>);

impl Receiver {
    /// Wraps a transport's own half.
    pub fn new(half: impl RecvHalf + Send + 'static) -> Self {
        Self(Box::new(half))
    }

    /// Waits for the next message, and lends it until the next call.
    pub fn recv(&mut self) -> Result<&[u8]> {
        self.recv_by(Deadline::NEVER)
    }

    /// Like [`recv`](Self::recv), waiting until `deadline`.
    pub fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.0.recv_by(deadline)
    }

    /// Like [`recv`](Self::recv), waiting for at most `timeout`.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<&[u8]> {
        self.recv_by(Deadline::after(timeout))
    }

    /// The next message if all of it is here now.
    pub fn try_recv(&mut self) -> Result<Option<&[u8]>> {
        unless_timed_out(self.recv_by(Deadline::NOW))
    }

    /// Waits for the next message, and replaces the contents of `buffer` with it.
    pub fn recv_into(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        fill::replace(buffer, self.recv()?);
        Ok(())
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}
