//! Messages between processes through shared memory that fails as cleanly as a socket.
//!
//! While both sides are awake, a message costs no system call, no allocation and, with
//! [`send_with`](Transport::send_with), no copy. The memory has no name, so a crash leaves nothing
//! behind, and a Unix socket beside it wakes a sleeper and tells of the peer's death.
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
//! A connection takes two descriptors, at most 256 KiB of memory when idle, and address space for
//! six times [`Options::max_message`]. `docs/shm-ring.md` in the repository has the protocol.
//!
//! The features `json` and `postcard` add typed channels, and `tokio` adds `AsyncShmRing`.

#![cfg(unix)]

#[cfg(feature = "tokio")]
mod asynchronous;
mod channel;
mod handshake;
mod inbox;
mod layout;
mod outbox;
mod pace;
mod pool;
mod prefetch;
mod receiver;
mod region;
mod sender;
#[cfg(test)]
mod tests;
mod word;

use std::ffi::OsStr;

#[cfg(feature = "tokio")]
pub use asynchronous::AsyncShmRing;
pub use ipc_core::*;
use ipc_transport_support::bell::Bell;
use ipc_transport_support::rendezvous::{self, Acceptor};
use ipc_transport_support::{UNSEALED, sys};

/// A connection through shared memory. Its address is a file path.
#[derive(Debug)]
pub struct ShmRing(channel::Channel);

impl Transport for ShmRing {
    const INFO: Info = Info::new(
        "shm_ring",
        "nameless shared memory: a shared cache line, rings, buffers that change hands",
        AddressKind::Path,
    )
    .exceptions(if sys::SEALS { &[] } else { &[UNSEALED] })
    .in_place();

    type Listener = Acceptor<Self>;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        Acceptor::open(&Self::INFO, address, options, |arrival| handshake::host(arrival).map(Self))
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        handshake::join(rendezvous::connect(&Self::INFO, address, options)?).map(Self)
    }

    ipc_transport_support::forward_transport!();
}
