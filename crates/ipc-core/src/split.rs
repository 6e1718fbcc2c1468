//! The two halves of a split connection, which have the same types for every transport.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use crate::half::{Controls, Receives, RecvHalf, Room, SendHalf, Sends};
use crate::readiness::{Hint, Interest, Readiness, SendStep, Source};
use crate::{Credentials, Deadline, Error, Result, ShutdownHandle};

/// The methods that both halves answer from their [`Controls`].
macro_rules! controls {
    () => {
        /// For implementers of a transport: attaches the connection's credentials and shutdown
        /// handle to this half.
        #[must_use]
        pub fn with_controls(self, controls: Controls) -> Self {
            Self { controls, ..self }
        }

        /// Who the peer is, as the kernel reports it.
        pub fn peer_credentials(&self) -> Result<Credentials> {
            self.controls.peer_credentials()
        }

        /// Returns a handle with which another thread can shut down the whole connection, in both
        /// directions.
        pub fn shutdown_handle(&self) -> Result<ShutdownHandle> {
            self.controls.shutdown_handle()
        }
    };
}

/// The sending half of a connection, or a publisher.
///
/// Dropping it closes only the sending direction: the peer receives all that was sent, then
/// [`Error::Disconnected`], and can still send.
pub struct Sender {
    /// The mutex is never locked. It is there only to make the half `Sync`.
    half: Mutex<Box<dyn SendHalf + Send>>,
    limit: usize,
    pub(crate) controls: Controls,
}

impl Sender {
    /// Wraps a transport's own half.
    pub fn new(half: impl SendHalf + Send + 'static) -> Self {
        let limit = half.max_message();
        Self { half: Mutex::new(Box::new(half)), limit, controls: Controls::default() }
    }

    /// The longest message in bytes.
    #[inline]
    pub fn max_message(&self) -> usize {
        self.limit
    }

    crate::send_calls!(pub);
    controls!();

    /// Returns [`Readiness::Ready`] if there is room to send, and otherwise the file descriptors to
    /// sleep on. See [`readiness`](crate::readiness).
    pub fn arm(&mut self) -> Result<Readiness<'_>> {
        self.send_half().arm()
    }
}

impl Sends for Sender {
    #[inline(always)]
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        &mut **self.half.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn max_message(&self) -> usize {
        self.limit
    }
}

impl Source for Sender {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Send => self.send_half().arm(),
            Interest::Recv => {
                Err(Error::unsupported("a `Sender` cannot receive; arm its `Receiver`"))
            }
        }
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        if interest == Interest::Send { self.send_half().ready_hint() } else { Hint::Unknown }
    }

    fn receives(&self) -> bool {
        false
    }
}

/// The receiving half of a connection, or a subscriber.
///
/// Dropping it leaves the [`Sender`] working. What the peer sends after that is never read, and its
/// sends fail, or wait for room until the `Sender` is dropped too.
pub struct Receiver {
    /// The mutex is never locked. It is there only to make the half `Sync`.
    half: Mutex<Box<dyn RecvHalf + Send>>,
    pub(crate) controls: Controls,
}

impl Receiver {
    /// Wraps a transport's own half.
    pub fn new(half: impl RecvHalf + Send + 'static) -> Self {
        Self { half: Mutex::new(Box::new(half)), controls: Controls::default() }
    }

    crate::recv_calls!(pub);
    controls!();

    /// Returns [`Readiness::Ready`] if there is something to receive, and otherwise the file
    /// descriptors to sleep on. See [`readiness`](crate::readiness).
    pub fn arm(&mut self) -> Result<Readiness<'_>> {
        self.recv_half().arm()
    }
}

impl Receives for Receiver {
    #[inline(always)]
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        &mut **self.half.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Source for Receiver {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Recv => self.recv_half().arm(),
            Interest::Send => Err(Error::unsupported("a `Receiver` cannot send; arm its `Sender`")),
        }
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        if interest == Interest::Recv { self.recv_half().ready_hint() } else { Hint::Unknown }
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

/// Stands in for a half that does not exist. Every call fails with [`Error::Unsupported`], with the
/// string as the reason.
#[doc(hidden)]
#[derive(Debug)]
pub struct Missing(pub String);

impl SendHalf for Missing {
    /// The largest limit, so that a `TooLarge` error does not hide the real reason.
    fn max_message(&self) -> usize {
        crate::Options::MESSAGE_CEILING
    }

    fn send_by(&mut self, _: &[u8], _: Deadline) -> Result<()> {
        Err(Error::unsupported(&self.0))
    }

    fn reserve_by(&mut self, _: usize, _: Deadline) -> Result<Room<'_>> {
        Err(Error::unsupported(&self.0))
    }

    fn send_step(&mut self, _: &[&[u8]], _: SendStep) -> Result<usize> {
        Err(Error::unsupported(&self.0))
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(Error::unsupported(&self.0))
    }
}

impl RecvHalf for Missing {
    fn recv_by(&mut self, _: Deadline) -> Result<&[u8]> {
        Err(Error::unsupported(&self.0))
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(Error::unsupported(&self.0))
    }
}
