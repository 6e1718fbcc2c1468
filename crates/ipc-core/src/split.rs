//! The two halves of a split connection, which have the same types for every transport.

use std::fmt;
#[cfg(unix)]
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use crate::error::unless_timed_out;
use crate::half::{Controls, RecvHalf, SendHalf};
use crate::readiness::{Hint, Interest, Readiness, SendStep, Source};
use crate::{Credentials, Deadline, Error, Message, Result, ShutdownHandle, fill};

type DynFill<'a> = &'a mut dyn FnMut(&mut [u8]) -> Option<usize>;

/// [`SendHalf`] without its generic method.
trait DynSendHalf: Send {
    fn limit(&self) -> usize;
    fn send(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;
    fn write(&mut self, capacity: usize, deadline: Deadline, fill: DynFill<'_>) -> Result<()>;
    fn batch(&mut self, messages: &[&[u8]]) -> Result<()>;
    fn step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize>;
    #[cfg(unix)]
    fn pass(&mut self, message: &[u8], fds: &[BorrowedFd<'_>], deadline: Deadline) -> Result<()>;
    fn try_end(&mut self) -> Result<bool>;
    fn readiness(&mut self) -> Result<Readiness<'_>>;
    fn hint(&mut self) -> Hint;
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

    fn batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        self.send_batch(messages)
    }

    fn step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        self.send_step(messages, step)
    }

    #[cfg(unix)]
    fn pass(&mut self, message: &[u8], fds: &[BorrowedFd<'_>], deadline: Deadline) -> Result<()> {
        self.send_with_fds_by(message, fds, deadline)
    }

    fn try_end(&mut self) -> Result<bool> {
        self.try_close()
    }

    fn readiness(&mut self) -> Result<Readiness<'_>> {
        self.arm()
    }

    fn hint(&mut self) -> Hint {
        self.ready_hint()
    }
}

/// The methods that both halves answer from their [`Controls`].
macro_rules! controls {
    () => {
        /// For a transport: gives the half its connection's `controls`.
        #[must_use]
        pub fn with_controls(self, controls: Controls) -> Self {
            Self(self.0, controls)
        }

        /// Who the peer is, as the kernel reports it.
        pub fn peer_credentials(&self) -> Result<Credentials> {
            self.1.peer_credentials()
        }

        /// A handle with which another thread ends the whole connection.
        pub fn shutdown_handle(&self) -> Result<ShutdownHandle> {
            self.1.shutdown_handle()
        }
    };
}

/// The sending half of a connection. Its methods and their errors are those of
/// [`Transport`](crate::Transport).
///
/// Dropping it ends its direction: the peer receives all that was sent, then
/// [`Error::Disconnected`], and can still send.
pub struct Sender(Box<dyn DynSendHalf>, Controls);

impl Sender {
    /// Wraps a transport's own half.
    pub fn new(half: impl SendHalf + Send + 'static) -> Self {
        Self(Box::new(half), Controls::default())
    }

    controls!();

    /// The longest message in bytes.
    #[inline]
    pub fn max_message(&self) -> usize {
        self.0.limit()
    }

    /// Sends `message`, waiting for room for as long as it takes.
    #[inline]
    pub fn send(&mut self, message: &[u8]) -> Result<()> {
        self.send_by(message, Deadline::NEVER)
    }

    /// Sends `message`, waiting for room until `deadline`.
    #[inline]
    pub fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.0.send(message, deadline)
    }

    /// Sends `message`, waiting for room for at most `timeout`.
    #[inline]
    pub fn send_timeout(&mut self, message: &[u8], timeout: Duration) -> Result<()> {
        self.send_by(message, Deadline::after(timeout))
    }

    /// Sends `message` if there is room now, and says whether it did.
    #[inline]
    pub fn try_send(&mut self, message: &[u8]) -> Result<bool> {
        Ok(unless_timed_out(self.send_by(message, Deadline::NOW))?.is_some())
    }

    /// Lends `capacity` bytes to `fill`, and sends as many as it returns, or nothing for `None`.
    #[inline]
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
    #[inline]
    pub fn send_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        self.send_up_to_by(len, Deadline::NEVER, fill::whole(fill))
    }

    /// Sends as many of `capacity` bytes as `fill` wrote, or nothing if it fails.
    #[inline]
    pub fn send_up_to<E: From<Error>>(
        &mut self,
        capacity: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(), E> {
        let mut outcome = Ok(());
        self.send_up_to_by(capacity, Deadline::NEVER, fill::fallible(fill, &mut outcome))?;
        outcome
    }

    /// Sends each of `messages` as a message of its own, or none if one is past the limit.
    #[inline]
    pub fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        self.0.batch(messages)
    }

    /// Sends `message` together with copies of `fds`.
    #[cfg(unix)]
    pub fn send_with_fds(&mut self, message: &[u8], fds: &[BorrowedFd<'_>]) -> Result<()> {
        self.send_with_fds_by(message, fds, Deadline::NEVER)
    }

    /// Like [`send_with_fds`](Self::send_with_fds), waiting for room until `deadline`.
    #[cfg(unix)]
    pub fn send_with_fds_by(
        &mut self,
        message: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        self.0.pass(message, fds, deadline)
    }

    /// Sends as much of `messages` as it can without waiting, and returns how many have gone whole.
    #[inline]
    pub fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        self.0.step(messages, step)
    }

    /// [`Transport::try_close`](crate::Transport::try_close), once the [`Receiver`] is dropped.
    #[doc(hidden)]
    pub fn try_close(&mut self) -> Result<bool> {
        self.0.try_end()
    }

    /// Says whether there is room to send, and what to sleep on if not.
    pub fn arm(&mut self) -> Result<Readiness<'_>> {
        self.0.readiness()
    }
}

impl Source for Sender {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Send => self.0.readiness(),
            Interest::Recv => {
                Err(Error::unsupported("a `Sender` cannot receive; arm its `Receiver`"))
            }
        }
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        if interest == Interest::Send { self.0.hint() } else { Hint::Unknown }
    }

    fn receives(&self) -> bool {
        false
    }
}

/// The receiving half of a connection. Its methods and their errors are those of
/// [`Transport`](crate::Transport).
///
/// Dropping it leaves the [`Sender`] working. What the peer sends after that is never read, and its
/// sends fail, or wait for room until the `Sender` is dropped too.
pub struct Receiver(Box<dyn RecvHalf + Send>, Controls);

impl Receiver {
    /// Wraps a transport's own half.
    pub fn new(half: impl RecvHalf + Send + 'static) -> Self {
        Self(Box::new(half), Controls::default())
    }

    controls!();

    /// Waits for the next message, and lends it until the next call.
    #[inline]
    pub fn recv(&mut self) -> Result<&[u8]> {
        self.recv_by(Deadline::NEVER)
    }

    /// Like [`recv`](Self::recv), waiting until `deadline`.
    #[inline]
    pub fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.0.recv_by(deadline)
    }

    /// Like [`recv`](Self::recv), waiting for at most `timeout`.
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<&[u8]> {
        self.recv_by(Deadline::after(timeout))
    }

    /// Like [`recv`](Self::recv), but returns `None` unless a whole message is here now.
    #[inline]
    pub fn try_recv(&mut self) -> Result<Option<&[u8]>> {
        unless_timed_out(self.recv_by(Deadline::NOW))
    }

    /// Waits for the next message, and replaces the contents of `buffer` with it.
    #[inline]
    pub fn recv_into(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        self.recv_into_by(buffer, Deadline::NEVER)
    }

    /// Like [`recv_into`](Self::recv_into), waiting until `deadline`.
    #[inline]
    pub fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.0.recv_into_by(buffer, deadline)
    }

    /// Shows the next message to `each` in pieces with their offsets, and returns its length. Only
    /// `Ok` says that the message was whole.
    #[inline]
    pub fn recv_pieces(&mut self, each: impl FnMut(usize, &[u8])) -> Result<usize> {
        self.recv_pieces_by(Deadline::NEVER, each)
    }

    /// Like [`recv_pieces`](Self::recv_pieces), waiting until `deadline`.
    #[inline]
    pub fn recv_pieces_by(
        &mut self,
        deadline: Deadline,
        mut each: impl FnMut(usize, &[u8]),
    ) -> Result<usize> {
        self.0.recv_pieces_by(deadline, &mut each)
    }

    /// Waits for the next message, and returns it to keep.
    #[inline]
    pub fn recv_owned(&mut self) -> Result<Message> {
        self.recv_owned_by(Deadline::NEVER)
    }

    /// Like [`recv_owned`](Self::recv_owned), waiting until `deadline`.
    #[inline]
    pub fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        self.0.recv_owned_by(deadline)
    }

    /// Like [`recv`](Self::recv), and replaces the contents of `fds` with the message's descriptors.
    #[cfg(unix)]
    pub fn recv_with_fds(&mut self, fds: &mut Vec<OwnedFd>) -> Result<&[u8]> {
        self.recv_with_fds_by(fds, Deadline::NEVER)
    }

    /// Like [`recv_with_fds`](Self::recv_with_fds), waiting until `deadline`.
    #[cfg(unix)]
    pub fn recv_with_fds_by(
        &mut self,
        fds: &mut Vec<OwnedFd>,
        deadline: Deadline,
    ) -> Result<&[u8]> {
        self.0.recv_with_fds_by(fds, deadline)
    }

    /// Says whether there is something to receive, and what to sleep on if not.
    pub fn arm(&mut self) -> Result<Readiness<'_>> {
        self.0.arm()
    }
}

impl Source for Receiver {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Recv => self.0.arm(),
            Interest::Send => Err(Error::unsupported("a `Receiver` cannot send; arm its `Sender`")),
        }
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        if interest == Interest::Recv { self.0.ready_hint() } else { Hint::Unknown }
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
