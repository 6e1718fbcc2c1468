//! The operating system, as the `ipc-transport-*` crates use it. What differs between platforms is
//! here. **Not a stable API**: it changes with them.
//!
//! The differences are in `unix/linux.rs`, `unix/portable.rs` and `windows/`. A crate that needs
//! more has a `sys` module of its own.

mod cache_padded;
mod clock;
mod coalesce;
pub mod futex;
pub mod heap;
pub mod linger;
mod mapping;
mod poll;
mod prefetch;
mod shared_bytes;
pub mod unfinished;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::path::{Path, PathBuf};

pub use ipc_core::Interest;
use ipc_core::{Error, Result};
use rustix::io::Errno;

pub use self::cache_padded::CachePadded;
pub use self::clock::coarse_now;
pub use self::coalesce::coalesce;
pub use self::poll::{
    check_now, fd, has_input, sleep_on, wait_for, wait_for_any, wait_for_either, which_have_input,
};
pub use self::prefetch::{Prefetcher, prefetch_to_read};
pub use self::shared_bytes::{SharedBytes, SharedBytesMut};
#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

/// The outcome of a call that may have to be repeated: `None` if it would block or met a signal.
#[inline]
pub fn retry<T>(action: &'static str, outcome: rustix::io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Errno::AGAIN | Errno::INTR) => Ok(None),
        Err(errno) => Err(Error::io(action, errno)),
    }
}

/// `path` with `.suffix` added.
pub fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".");
    name.push(suffix);
    name.into()
}
