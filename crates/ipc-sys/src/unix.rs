//! Unix, in two flavours: Linux, and a portable one for macOS and the rest. `--cfg ipc_portable`
//! chooses the portable one on Linux too, so that it can be tested there.

mod abstract_name;
mod cancellation;
mod credentials;
mod doorbell;
mod fd_keepalive;
mod file_size;
pub mod fork;
mod in_flight;
mod inherited;
mod limits;
#[cfg(all(target_os = "linux", not(ipc_portable)))]
mod linux;
mod mapping;
mod passing;
mod path;
mod pipe;
#[cfg(any(not(target_os = "linux"), ipc_portable))]
mod portable;
mod reserve;
mod selector;
mod shm;
mod signals;
mod sigpipe;
mod socket;
mod standard_streams;
mod tcp;
pub mod timer;
mod unsent;
mod users;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub use self::abstract_name::AbstractName;
pub use self::cancellation::{BARE_SYSTEM_CALLS, Uncancellable};
pub use self::doorbell::Doorbell;
pub use self::file_size::check_file_size;
pub use self::flavour::PLAIN_READS_CLOSE_FDS;
pub use self::flavour::{SEALS, current_cpu};
pub(crate) use self::fork::generation;
pub use self::in_flight::has_room_in_flight;
pub use self::inherited::adopt_listener;
pub use self::inherited::{inherited_sockets, inherited_sockets_with_names};
pub use self::limits::{free_handles, handle_limit};
#[cfg(all(target_os = "linux", not(ipc_portable)))]
use self::linux as flavour;
pub use self::mapping::{check_sealed, create_memory};
pub use self::passing::too_many_open;
pub use self::passing::{Passed, recv as recv_once, recv_with_fds, send as send_once};
pub use self::path::{InheritedPath, PathClaim, dial, is_abandoned, remove_if_abandoned};
pub use self::pipe::Pipe;
pub use self::pipe::{make_fifo, start_with_pipes, take_standard_streams};
#[cfg(any(not(target_os = "linux"), ipc_portable))]
use self::portable as flavour;
pub use self::reserve::{extend, reserve};
pub use self::selector::InputSelector;
pub use self::selector::{cannot_select, register, unregister};
pub use self::shm::unnamed_shared_memory;
pub use self::signals::without_signals;
pub use self::socket::Socket;
pub use self::standard_streams::{above_standard_streams, move_above};
pub use self::tcp::{finish_tcp, listen_tcp, start_tcp};
pub(crate) use self::unsent::at_exit;
pub use self::unsent::{has_lost_output, undelivered};
pub use self::users::{is_in_group, trusts_maker, trusts_user};
pub use super::mapping::Mapping;

/// An open kernel object that can be passed to the peer.
pub type Handle = OwnedFd;
/// A borrowed [`Handle`].
pub type BorrowedHandle<'a> = BorrowedFd<'a>;

/// Borrows the handle of a file, socket or pipe.
pub fn borrow(object: &impl AsFd) -> BorrowedHandle<'_> {
    object.as_fd()
}
