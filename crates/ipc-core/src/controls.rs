//! What concerns a connection as a whole: who its peer is, and ending it from another thread.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use crate::{Error, Result};

/// The peer's identity, as the kernel recorded it when the peer connected or began to listen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Credentials {
    /// The effective user id.
    pub uid: u32,
    /// The effective group id.
    pub gid: u32,
    /// The process id. It is known only on Linux, and only if the peer is visible in this PID
    /// namespace. Process ids are reused, so use it for logging, and base access decisions on `uid`
    /// and `gid`.
    pub pid: Option<u32>,
}

impl Credentials {
    /// For implementers of a transport: wraps the ids that the kernel reported.
    pub const fn new(uid: u32, gid: u32, pid: Option<u32>) -> Self {
        Self { uid, gid, pid }
    }
}

/// A cloneable handle that shuts down a connection or a listener from any thread. Holding it does
/// not keep the connection or listener open.
///
/// # Examples
/// ```
/// use ipc_core::{Error, Transport};
///
/// fn read_for_a_second(mut peer: impl Transport + Send + 'static) -> Result<(), Error> {
///     let handle = peer.shutdown_handle()?;
///     let reader = std::thread::spawn(move || while peer.recv().is_ok() {});
///     std::thread::sleep(std::time::Duration::from_secs(1));
///     handle.shutdown();
///     reader.join().unwrap();
///     Ok(())
/// }
/// ```
pub struct ShutdownHandle(AssertUnwindSafe<Arc<dyn Fn() + Send + Sync>>);

impl ShutdownHandle {
    /// For implementers of a transport: [`shutdown`](Self::shutdown) calls `shut_down`. That may
    /// happen more than once, and after the connection or listener has been dropped.
    pub fn new(shut_down: impl Fn() + Send + Sync + 'static) -> Self {
        Self(AssertUnwindSafe(Arc::new(shut_down)))
    }

    /// Makes a `recv`, `send` or `accept` that is waiting, or waits later, fail with
    /// [`Error::Disconnected`], in every wait mode. This call does not block.
    ///
    /// A connection is shut down in both directions, and each side still receives what the other
    /// had already sent. A send that is in progress either fails or arrives. On systems other than
    /// Linux, data that this side has not yet read from a socket may be discarded.
    ///
    /// A TCP peer cannot tell a shutdown from a half-close, and learns of it only from the
    /// network's answer to a send. So its last sends may succeed and not arrive. If it was sending
    /// faster than this side read, this side's `Disconnected` is `abrupt`. A TCP send that is
    /// waiting for room notices the shutdown within 40 ms.
    ///
    /// A listener keeps its address until it is dropped, and the connections that it accepted stay
    /// open. A `WaitSet` reports a shut-down listener once, as `Event::Failed`.
    pub fn shutdown(&self) {
        (self.0.0)();
    }
}

impl Clone for ShutdownHandle {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(Arc::clone(&self.0)))
    }
}

impl fmt::Debug for ShutdownHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShutdownHandle").finish_non_exhaustive()
    }
}

/// The values that `peer_credentials` and `shutdown_handle` return, shared by both halves of a
/// connection. In the default, both are `None`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Controls {
    /// Who the peer is.
    pub credentials: Option<Credentials>,
    /// The handle that shuts the connection down.
    pub shutdown: Option<ShutdownHandle>,
}

impl Controls {
    /// The credentials, or [`Error::Unsupported`].
    pub fn peer_credentials(&self) -> Result<Credentials> {
        self.credentials.ok_or_else(|| {
            Error::unsupported(
                "the peer's user is unknown; use a transport whose address is a path, such as \
                 shm_ring or unix_stream, on Unix, and in a user namespace, map the peer's user \
                 to another id than that of `nobody`",
            )
        })
    }

    /// The handle, or [`Error::Unsupported`].
    pub fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.shutdown.clone().ok_or_else(|| {
            Error::unsupported(
                "another thread cannot end this transport's waits; \
                 wait with a timeout, or use a transport such as shm_ring or unix_stream",
            )
        })
    }
}
