//! What concerns a connection as a whole: who its peer is, and ending it from another thread.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use crate::{Error, Result};

/// Who the peer was when it connected or began to listen, as the kernel reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Credentials {
    /// The effective user id.
    pub uid: u32,
    /// The effective group id.
    pub gid: u32,
    /// The process id: on Linux, if the peer is visible in this PID namespace. Ids are reused, so
    /// log it, and decide by `uid` and `gid`.
    pub pid: Option<u32>,
}

impl Credentials {
    /// For a transport that has asked the kernel.
    pub const fn new(uid: u32, gid: u32, pid: Option<u32>) -> Self {
        Self { uid, gid, pid }
    }
}

/// Ends a connection or a listener from any thread. It does not keep either open.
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
    /// For a transport: `shut_down` does the work. It may be called again, and after a drop.
    pub fn new(shut_down: impl Fn() + Send + Sync + 'static) -> Self {
        Self(AssertUnwindSafe(Arc::new(shut_down)))
    }

    /// Makes calls that wait, now or later, fail with [`Error::Disconnected`]. It does not block.
    ///
    /// A connection ends in both directions, and each side still receives what the other had sent.
    /// A send that is under way either fails or arrives. A TCP peer cannot tell a shutdown from the
    /// end of one direction, so its last sends may succeed and not arrive; if it was sending ahead of
    /// the reader, the end here is abrupt. Systems other than Linux may discard what this side has
    /// yet to read from a socket.
    ///
    /// A listener keeps its address until it is dropped, and its connections live on.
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

/// The answers to `peer_credentials` and `shutdown_handle`, which both halves of a connection
/// give. The default has neither.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Controls {
    /// Who the peer is.
    pub credentials: Option<Credentials>,
    /// What ends the connection.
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
