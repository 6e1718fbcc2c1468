//! The operating system. Everything that differs between platforms is below this module.

mod mapping;
mod poll;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use ipc_core::{Error, Result};
use rustix::io::Errno;

pub use self::poll::{wait_for, wait_for_any, wait_for_either};
#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

/// What to wait for on a socket or pipe. Its end or failure also ends the wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Something to read.
    Read,
    /// Room to write.
    Write,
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
