//! The limit that `ulimit -n` sets.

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
