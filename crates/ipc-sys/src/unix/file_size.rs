//! The limit that `ulimit -f` sets.

use rustix::io::{Errno, Result};
use rustix::process::{Resource, getrlimit};

/// Fails with `EFBIG` if this process may not make a file of `size` bytes. Call it before a file
/// or shared memory grows: the kernel would end the process with `SIGXFSZ`.
pub fn check_file_size(size: u64) -> Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if size > limit => Err(Errno::FBIG),
        _ => Ok(()),
    }
}
