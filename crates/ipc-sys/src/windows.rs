//! Windows. Its sockets pass no handles, so [`path`] and [`handle_transfer`] do that over loopback
//! TCP.

#![allow(unsafe_code)]

mod file;
mod handle;
mod handle_transfer;
mod mapping;
mod pass;
mod path;
mod pipe;
mod socket;
mod tcp;
mod unix_only;

use std::io;

use windows_sys::Win32::System::Threading::GetCurrentProcessorNumber;
use windows_sys::core::BOOL;

pub use self::file::{private_file, reserve};
pub use self::handle::{BorrowedHandle, Handle, borrow};
pub use self::path::{PathClaim, dial};
pub use self::pipe::Pipe;
pub use self::pipe::{start_with_pipes, take_standard_streams};
pub use self::socket::Socket;
pub use self::tcp::{finish_tcp, listen_tcp, start_tcp};
pub use self::unix_only::Passed;
pub use self::unix_only::{
    AbstractName, PLAIN_READS_CLOSE_FDS, Uncancellable, has_lost_output, has_room_in_flight,
    too_many_open, trusts_maker, trusts_user, undelivered,
};
pub use self::unix_only::{above_standard_streams, fork};
pub(crate) use self::unix_only::{at_exit, generation};
pub use super::mapping::Mapping;

/// How many handles this process may have open. Windows allows about this many.
pub fn handle_limit() -> usize {
    1 << 24
}

/// How many more handles this process can open now, counting up to `most`.
pub fn free_handles(most: usize) -> usize {
    most
}

/// The CPU's number within its group of 64.
pub fn current_cpu() -> Option<u32> {
    // SAFETY: the call has no preconditions.
    Some(unsafe { GetCurrentProcessorNumber() })
}

/// The outcome of a call that returns 0 when it fails.
fn check(outcome: BOOL) -> io::Result<()> {
    if outcome == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
