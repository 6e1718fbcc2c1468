//! Unix.

mod linux;
mod mapping;
mod path;
mod pipe;
mod poll;
mod reserve;
mod socket;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use ipc_core::{Error, Result};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

pub(crate) use self::flavour::{current_cpu, has_unsent};
use self::linux as flavour;
pub use self::mapping::Mapping;
pub(crate) use self::path::{PathClaim, dial};
pub(crate) use self::pipe::Pipe;
pub use self::pipe::{make_fifo, take_standard_streams};
pub use self::poll::{wait_for, wait_for_any, wait_for_either};
pub use self::reserve::reserve;
pub use self::socket::Socket;

/// An open kernel object that can be passed to the peer.
pub type Handle = OwnedFd;
/// A borrowed [`Handle`].
pub type BorrowedHandle<'a> = BorrowedFd<'a>;

/// Borrows the handle of a file, socket or pipe.
pub fn borrow(object: &impl AsFd) -> BorrowedHandle<'_> {
    object.as_fd()
}

/// How many handles this process may have open.
pub(crate) fn handle_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// The outcome of a call that may have to be repeated: `None` if it would block or met a signal.
#[inline]
pub fn retry<T>(action: &'static str, outcome: rustix::io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Errno::AGAIN | Errno::INTR) => Ok(None),
        Err(errno) => Err(Error::io(action, errno)),
    }
}
