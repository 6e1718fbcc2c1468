//! What the `ipc-transport-*` crates share. **Not a stable API**: it changes with them.
//!
//! | Module | Job |
//! |---|---|
//! | [`rendezvous`] | claims an address, and shakes hands over a socket there |
//! | [`stream`] | carries messages over a byte stream |
//! | [`packets`] | carries messages in packets of bounded size |
//! | [`fragment`] | cuts messages into pieces, and puts them together |
//! | [`wait`] | decides when to spin, yield and sleep |
//! | [`bell`] | wakes a peer that waits on shared memory, and notices its death |
//! | `classic` (a feature) | hands buffers in shared memory back and forth with raw_sync events |
//! | [`sys`] | the operating system |

#[cfg(all(feature = "tokio", unix))]
pub mod asynchronous;
pub mod bell;
#[cfg(feature = "classic")]
pub mod classic;
mod duplex;
pub mod fragment;
mod joined;
mod overtime;
pub mod packets;
pub mod rendezvous;
mod scratch;
mod sent_prefix;
pub mod stream;
pub mod sys;
pub mod wait;

pub use duplex::Duplex;
pub use joined::with_joined;
pub use overtime::Overtime;
pub use scratch::Scratch;

/// What a sender waits for, in [`ipc_core::Error::TimedOut`].
pub const ROOM: &str = "room to send";
/// What a receiver waits for, in [`ipc_core::Error::TimedOut`].
pub const MESSAGE: &str = "a message";
/// The exception to the contract of a transport whose shared memory has no seal.
pub const UNSEALED: (u8, &str) =
    (7, "The memory cannot be sealed, so a peer that shrinks it ends this process with SIGBUS.");

/// The buffer to ask for on a Unix socket: by default, room for a 1 MB message without waiting.
/// The kernel's own default is a fifth of that.
pub fn unix_socket_buffer(options: &ipc_core::Options) -> usize {
    options.get_socket_buffer().unwrap_or(2 << 20)
}
