//! Keeping our descriptors off the numbers 0 to 2. A program that has closed its standard streams
//! would otherwise print into a connection.

use std::iter;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Result, fcntl_dupfd_cloexec};

const FIRST_FREE: i32 = 3;

/// `fd`, under another number if it has that of a standard stream.
pub fn move_above(fd: OwnedFd) -> Result<OwnedFd> {
    if fd.as_raw_fd() < FIRST_FREE { fcntl_dupfd_cloexec(&fd, FIRST_FREE) } else { Ok(fd) }
}

/// Calls `open` while the numbers of closed standard streams are taken, so that whatever it opens,
/// in another library too, gets higher ones. Reading and writing them fails as before.
pub fn above_standard_streams<T>(open: impl FnOnce() -> T) -> T {
    let plug = || fs::open("/", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok();
    let _plugs = Vec::from_iter(iter::from_fn(plug).take_while(|fd| fd.as_raw_fd() < FIRST_FREE));
    open()
}
