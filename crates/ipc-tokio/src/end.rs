//! A wrapper that lets a task drive a blocking connection or half.

use ipc_core::driving::{AsyncReceives, AsyncSends};
use ipc_core::half::{End, Receives, Sends};
use ipc_core::readiness::{Hint, Source};
use ipc_core::{AsyncReceiver, AsyncSender, Credentials, DynEnd, Interest, Readiness, Receiver};
use ipc_core::{Result, Sender, ShutdownHandle};
use ipc_wait::Policy;

use crate::waiting::TaskWait;

/// The transport `T` for tokio, or one of its halves. See
/// [`AsyncTransport`](ipc_core::AsyncTransport) for its methods.
///
/// A call waits as [`Options::wait`](ipc_core::Options::wait) says. It spins by yielding to the
/// runtime, so other tasks and timers keep running, and the tasks of a thread share one budget for
/// that. A task also yields after each 512 KiB that it sends or receives. There are no calls with a
/// deadline: use `tokio::time::timeout`.
///
/// When `Wait::Adaptive` forecasts the next message, the wait takes one file descriptor for a
/// precise timer. A process has at most 32 such timers at once. A task that gets none sleeps until
/// its message wakes it.
///
/// If `T` cannot be split, its halves give [`Error::Unsupported`](ipc_core::Error::Unsupported).
/// `stdin_stdout` has no listener, so its `spawn` blocks the thread until the child has connected.
///
/// # Cancel safety
/// A cancelled receive loses nothing, and a cancelled send is never delivered.
///
/// # Examples
/// ```
/// use ipc_core::{AsyncTransport, Error, Options, Transport};
/// use ipc_tokio::Async;
///
/// async fn ping<T>(address: &str) -> Result<bool, Error>
/// where
///     T: Transport<Listener: Send> + Send + 'static,
/// {
///     let mut server = Async::<T>::connect(address, &Options::default()).await?;
///     server.send(b"ping").await?;
///     Ok(server.recv().await? == b"pong")
/// }
/// ```
#[derive(Debug)]
pub struct Async<T> {
    // The waits come first, so that they leave the reactor before the descriptors close.
    sending: TaskWait,
    receiving: TaskWait,
    inner: T,
}

/// The sending half of an [`Async`]. See [`AsyncSender`] for its methods.
pub type AsyncSendHalf = Async<Sender>;

/// The receiving half of an [`Async`]. See [`AsyncReceiver`] for its methods.
pub type AsyncRecvHalf = Async<Receiver>;

impl<T> Async<T> {
    /// Wraps `inner`, to wait as `policy` says. Set `in_memory` if its sends and receives make no
    /// system calls.
    #[doc(hidden)]
    pub fn wrap(inner: T, policy: Policy, in_memory: bool) -> Self {
        let wait = |interest| TaskWait::new(interest, policy, in_memory);
        Self { sending: wait(Interest::Send), receiving: wait(Interest::Recv), inner }
    }

    pub(crate) fn policy(&self) -> Policy {
        self.sending.policy()
    }

    /// Returns a reference to the underlying blocking connection or half.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// Returns the underlying blocking connection or half.
    pub fn into_inner(self) -> T {
        drop((self.sending, self.receiving));
        self.inner
    }
}

impl<T: Sends + Source + Send> AsyncSends for Async<T> {
    type SendEnd = T;
    type SendWait = TaskWait;

    #[inline(always)]
    fn sending(&mut self) -> (&mut TaskWait, &mut T) {
        (&mut self.sending, &mut self.inner)
    }
}

impl<T: Receives + Source + Send> AsyncReceives for Async<T> {
    type RecvEnd = T;
    type RecvWait = TaskWait;

    #[inline(always)]
    fn receiving(&mut self) -> (&mut TaskWait, &mut T) {
        (&mut self.receiving, &mut self.inner)
    }
}

impl AsyncSender for AsyncSendHalf {
    fn max_message(&self) -> usize {
        self.inner.max_message()
    }

    fn peer_credentials(&self) -> Result<Credentials> {
        self.inner.peer_credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.inner.shutdown_handle()
    }
}

impl AsyncReceiver for AsyncRecvHalf {
    fn peer_credentials(&self) -> Result<Credentials> {
        self.inner.peer_credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.inner.shutdown_handle()
    }
}

/// In a wait set, use its `try_` calls.
#[deny(clippy::missing_trait_methods)]
impl<T: Source> Source for Async<T> {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        self.inner.arm(interest)
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        self.inner.ready_hint(interest)
    }

    fn receives(&self) -> bool {
        self.inner.receives()
    }
}

impl<T: End> End for Async<T> {
    fn erase(self) -> Box<dyn DynEnd> {
        self.into_inner().erase()
    }
}
