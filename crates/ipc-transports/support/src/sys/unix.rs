//! Unix, in two flavours: Linux, and a portable one for macOS and the rest. `--cfg ipc_portable`
//! chooses the portable one on Linux too, so that it can be tested there.

mod escort;
#[cfg_attr(all(target_os = "linux", not(ipc_portable)), path = "unix/linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), ipc_portable), path = "unix/portable.rs")]
mod flavour;
mod mapping;
mod path;
mod pipe;
mod reserve;
mod shm;
mod sigpipe;
mod socket;
mod unsent;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::process::{Resource, getrlimit};

pub use self::flavour::SEALS;
pub(crate) use self::flavour::current_cpu;
pub(crate) use self::path::{PathClaim, dial};
pub(crate) use self::pipe::Pipe;
pub use self::pipe::{make_fifo, start_with_pipes, take_standard_streams};
pub use self::reserve::reserve;
pub use self::shm::unnamed_shared_memory;
pub use self::socket::Socket;
pub(crate) use self::unsent::has_unsent;
pub use super::mapping::Mapping;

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
