//! Messages between processes through shared memory. A peer's death is reported as on a socket.
//!
//! While both sides are awake, a message costs no system call, no allocation and, with
//! [`send_with`](Transport::send_with), no copy. The memory has no name, so a crash leaves nothing
//! behind, and a Unix socket beside it wakes a sleeping peer and reports its death.
//!
//! ```
//! use ipc_transport_shm_ring::{Listener, Options, ShmRing, Transport};
//!
//! let path = std::env::temp_dir().join(format!("doc-{}.sock", std::process::id()));
//! let mut listener = ShmRing::listen(&path, &Options::default())?;
//! // Usually another process.
//! std::thread::spawn(move || {
//!     let mut server = ShmRing::connect(&path, &Options::default())?;
//!     server.send_with(4, |bytes| bytes.copy_from_slice(b"ping"))
//! });
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_shm_ring::Error>(())
//! ```
//!
//! A connection takes two file descriptors, and at most 256 KiB of memory when idle. On Linux it
//! maps more only when long messages or a burst need it, up to [`Options::capacity`]. The
//! [`protocol`] module describes the shared memory byte by byte.
//!
//! The features `json` and `postcard` add typed channels, `wait-set` adds `WaitSet`, and `tokio`
//! adds `AsyncShmRing`.

#![cfg(unix)]
#![cfg_attr(ipc_loom, allow(dead_code, reason = "the models leave the handshake out"))]

mod channel;
#[cfg(all(any(fuzzing, test), not(ipc_loom)))]
pub mod fuzzing;
#[cfg(not(ipc_loom))]
mod handshake;
mod inbox;
mod kept;
#[cfg(not(ipc_loom))]
mod layout;
#[cfg(not(ipc_loom))]
mod memory;
#[cfg(ipc_loom)]
mod models;
mod outbox;
mod overflow;
mod pace;
mod pieces;
mod pool;
#[cfg(doc)]
pub mod protocol;
mod receiver;
#[cfg(not(ipc_loom))]
mod region;
mod sender;
mod space;
mod split;
#[cfg(all(test, not(ipc_loom)))]
mod tests;
mod word;

#[cfg(not(ipc_loom))]
use ipc_link::bell::{Bell, Ringer};
pub use ipc_link::prelude::*;

#[cfg(not(ipc_loom))]
pub use self::handshake::*;
#[cfg(ipc_loom)]
use self::models::{Bell, Ringer, layout, memory, region};
