//! The limits that `ulimit` sets.

use rustix::io::{Errno, Result};
use rustix::net::AddressFamily;
use rustix::process::{Resource, getrlimit};

/// How many handles this process may have open.
pub fn handle_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// How many more handles this process can open now, counting up to `most`.
pub fn free_handles(most: usize) -> usize {
    let Ok(first) = super::flavour::stream_socket(AddressFamily::UNIX) else { return 0 };
    let copies = Vec::from_iter((1..most).map_while(|_| first.try_clone().ok()));
    1 + copies.len()
}

/// Fails with `EFBIG` if this process may not make a file of `size` bytes. Call it before a file
/// or shared memory grows: the kernel would end the process with `SIGXFSZ`.
pub fn check_file_size(size: u64) -> Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if size > limit => Err(Errno::FBIG),
        _ => Ok(()),
    }
}
