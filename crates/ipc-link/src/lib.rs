//! What the `ipc-transport-*` crates share. **Not a stable API**: it changes with them.
//!
//! | Module | Job |
//! |---|---|
//! | [`Connection`] | makes a transport of a [`Mechanism`] and its [`Halves`] |
//! | [`rendezvous`] | claims an address, and shakes hands over a socket there |
//! | [`stream`] | carries messages over a byte stream |
//! | [`packets`] | carries messages in packets of bounded size |
//! | [`fragment`] | cuts messages into pieces, and puts them together |
//! | [`fds`] | passes descriptors with messages |
//! | [`shutdown`] | ends waits from another thread |
//! | [`trim`] | gives back the memory that large messages took |
//! | [`bell`] | wakes a peer that waits on shared memory, and notices its death |

pub mod atomic;
pub mod bell;
mod connection;
pub mod fds;
pub mod fragment;
pub mod packets;
pub mod prelude;
mod private_copy;
mod read_budget;
pub mod rendezvous;
mod scratch;
mod sent_prefix;
pub mod shutdown;
mod sticky_end;
pub mod stream;
pub mod trim;

pub use connection::{Connection, Duplex, Halves, Mechanism};
pub use ipc_core::ACCEPT;
pub use ipc_core::half::Controls;
pub use private_copy::PrivateCopy;
pub use read_budget::ReadBudget;
pub use rendezvous::Rendezvous;
pub use scratch::Scratch;
pub use sent_prefix::SentPrefix;
pub use sticky_end::StickyEnd;

/// What a sender waits for, in [`ipc_core::Error::TimedOut`].
pub const ROOM: &str = "room to send";
/// What a receiver waits for, in [`ipc_core::Error::TimedOut`].
pub const MESSAGE: &str = "a message";
/// The exception to the contract of a transport whose shared memory has no seal.
pub const UNSEALED: (u8, &str) =
    (7, "The memory cannot be sealed, so a peer that shrinks it ends this process with SIGBUS.");
/// The exception to the contract of a transport that uses [`rendezvous::Arrival::sibling_path`].
pub const WRITES_BESIDE_PATH: (u8, &str) = (
    5,
    "`accept` makes a file beside the path for a moment, so the listener must be able to write to \
     that folder, also after `setuid`.",
);

/// The buffer to ask for on a Unix socket: by default, room for a 1 MB message without waiting.
/// The kernel's own default is a fifth of that.
pub fn unix_socket_buffer(options: &ipc_core::Options) -> usize {
    options.get_socket_buffer().unwrap_or(2 << 20)
}

/// The error for a peer that announces a message past the agreed limit.
#[cold]
fn past_limit(size: usize, limit: usize) -> ipc_core::Error {
    ipc_core::Error::protocol(format_args!(
        "the peer announced a message of {size} bytes, past the agreed limit of {limit}"
    ))
}

/// The system's error behind `error`, if there is one.
pub fn errno(error: &ipc_core::Error) -> Option<rustix::io::Errno> {
    let ipc_core::Error::Io { cause, .. } = error else { return None };
    rustix::io::Errno::from_io_error(cause)
}

/// Whether `error` is a shortage of memory, mappings or descriptors, from which the program may
/// recover by closing or freeing something.
pub fn is_shortage(error: &ipc_core::Error) -> bool {
    use std::io::ErrorKind::{OutOfMemory, QuotaExceeded};

    use rustix::io::Errno;
    let ipc_core::Error::Io { cause, .. } = error else { return false };
    matches!(cause.kind(), OutOfMemory | QuotaExceeded)
        || matches!(errno(error), Some(Errno::MFILE | Errno::TOOMANYREFS))
        || cfg!(unix) && cause.raw_os_error() == Some(libc::ENFILE)
}

/// Turns a read's count of 0 into `Disconnected`.
#[inline]
fn not_ended(read: usize) -> ipc_core::Result<usize> {
    if read == 0 { Err(ipc_core::Error::disconnected()) } else { Ok(read) }
}

/// The error of a part that has no `arm`.
fn cannot_arm() -> ipc_core::Error {
    ipc_core::readiness::cannot_arm("this transport")
}
