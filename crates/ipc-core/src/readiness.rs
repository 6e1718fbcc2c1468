//! Waiting for a connection in an event loop, and not inside a blocking call.
//!
//! One call, `arm`, says whether a connection, half or listener is ready, and what to sleep on if
//! it is not. The wait set and the tokio form are built on it, and your own event loop can use it
//! too:
//!
//! ```
//! use ipc_core::readiness::Descriptors;
//! use ipc_core::{Deadline, Error, Interest, Readiness, Transport};
//!
//! /// `sleep` stands for `poll`, `epoll_wait` or a GUI's main loop.
//! fn next(
//!     peer: &mut impl Transport,
//!     sleep: impl Fn(Descriptors<'_>, Deadline),
//! ) -> Result<Vec<u8>, Error> {
//!     loop {
//!         if let Some(message) = peer.try_recv()? {
//!             return Ok(message.to_vec());
//!         }
//!         if let Readiness::Wait { descriptors, recheck_at, .. } = peer.arm(Interest::Recv)? {
//!             sleep(descriptors, recheck_at);
//!         }
//!     }
//! }
//! ```
//!
//! # The rules
//!
//! - **Call `arm` before every sleep**, and after any other call on the connection. A descriptor
//!   alone is not enough: a peer on shared memory writes to it only after `arm` has asked it to,
//!   and a stream may have read a message ahead.
//! - [`Readiness::Wait`] means that nothing was ready at that moment, and that any later change
//!   raises a new event on one of the descriptors. So edge-triggered and level-triggered loops both
//!   work.
//! - For one [`Interest`], the descriptors are the same for as long as the connection or half
//!   lives, so register them once. Never read, write or close them.
//! - [`Readiness::Ready`] can be spurious, so follow it with a call that does not wait. The end of
//!   the connection counts as ready, and that call reports it.

mod connecting;
mod send_step;

#[cfg(unix)]
use std::os::fd::BorrowedFd;
#[cfg(windows)]
use std::os::windows::io::BorrowedSocket as BorrowedFd;
use std::time::Duration;

pub use self::connecting::{Connecting, Handshake};
pub use self::send_step::SendStep;
use crate::{Deadline, Error, Listener, Result};

/// What to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Interest {
    /// A message to receive. For a file descriptor, this means readable.
    Recv,
    /// Room to send: enough for the last send that found the channel full, or otherwise for a small
    /// message. For a file descriptor, this means writable.
    Send,
}

/// What `arm` returns: either try the call, or sleep first.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub enum Readiness<'a> {
    /// Try the call now.
    Ready,
    /// Sleep until one of the descriptors is ready or `recheck_at` passes, then call `arm` again.
    #[non_exhaustive]
    Wait {
        /// What to sleep on.
        descriptors: Descriptors<'a>,
        /// When to call `arm` again even without an event, because the connection has housekeeping
        /// to do, such as releasing memory. It is [`Deadline::NOW`] for shared memory under
        /// [`Wait::Spin`](crate::Wait::Spin), because the peer sends no wake-ups to a side in that
        /// mode.
        recheck_at: Deadline,
    },
}

impl<'a> Readiness<'a> {
    /// [`Readiness::Wait`] with no descriptor yet.
    pub fn wait_until(recheck_at: Deadline) -> Self {
        Self::Wait { descriptors: Descriptors([None; 2]), recheck_at }
    }

    /// [`Readiness::Wait`] for one descriptor.
    pub fn wait_for(fd: BorrowedFd<'a>, interest: Interest) -> Self {
        Self::wait_until(Deadline::NEVER).or(fd, interest)
    }

    /// Adds a descriptor to a wait.
    ///
    /// # Panics
    /// If the wait has two already.
    pub fn or(mut self, fd: BorrowedFd<'a>, interest: Interest) -> Self {
        if let Self::Wait { descriptors, .. } = &mut self {
            let free = descriptors.0.iter_mut().find(|place| place.is_none());
            *free.expect("a wait has at most two descriptors") = Some((fd, interest));
        }
        self
    }

    /// Ends a wait after `timeout` at the latest, if there is one.
    pub fn recheck_in(mut self, timeout: Option<Duration>) -> Self {
        if let (Self::Wait { recheck_at, .. }, Some(timeout)) = (&mut self, timeout) {
            *recheck_at = recheck_at.within(timeout);
        }
        self
    }

    /// Whether this is [`Readiness::Ready`].
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready)
    }
}

/// Yields up to two descriptors (sockets, on Windows), each with what to wait for on it.
#[derive(Clone, Copy, Debug)]
pub struct Descriptors<'a>([Option<(BorrowedFd<'a>, Interest)>; 2]);

impl<'a> IntoIterator for Descriptors<'a> {
    type Item = (BorrowedFd<'a>, Interest);
    type IntoIter = std::iter::Flatten<std::array::IntoIter<Option<Self::Item>, 2>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter().flatten()
    }
}

/// What `ready_hint` returns. That call makes no system call and is meant for loops that spin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    /// Try the call now.
    Ready,
    /// Not ready. Only `arm` notices that the peer has died, so call it now and then.
    NotYet,
    /// Not ready, and the peer runs on this CPU. Yield, because spinning would keep the peer from
    /// running.
    PeerSharesCpu,
    /// Readiness cannot be checked without a system call. Call `arm`.
    Unknown,
}

/// Anything that can be waited for: a connection, a half, a publisher or a subscriber, and the
/// typed or async form of one.
///
/// Import it only for code that is generic over them, because its method names clash with
/// [`Transport`](crate::Transport)'s.
pub trait Source {
    /// See [`Transport::arm`](crate::Transport::arm).
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>>;

    /// See [`Transport::ready_hint`](crate::Transport::ready_hint).
    fn ready_hint(&mut self, _interest: Interest) -> Hint {
        Hint::Unknown
    }

    /// Whether this source can receive. It is `false` for one that only sends.
    fn receives(&self) -> bool {
        true
    }
}

/// Gives a listener the `arm` of a [`Source`].
#[doc(hidden)]
#[derive(Debug)]
pub struct Accepting<L>(pub L);

impl<L: Listener> Source for Accepting<L> {
    fn arm(&mut self, _: Interest) -> Result<Readiness<'_>> {
        self.0.arm()
    }
}

/// The error of the default `arm`.
#[doc(hidden)]
#[cold]
pub fn cannot_arm(name: &str) -> Error {
    Error::unsupported(format_args!(
        "{name} has nothing that an event loop could sleep on; \
         give it a thread of its own, or use a transport such as shm_ring or unix_stream"
    ))
}
