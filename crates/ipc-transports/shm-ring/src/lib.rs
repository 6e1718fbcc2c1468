//! Messages between processes through shared memory, with a socket's way of reporting a death.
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
//! A connection takes two descriptors, and at most 256 KiB of memory when idle. On Linux it maps its
//! buffers only when messages need them. `docs/shm-ring.md` in the repository has the protocol.
//!
//! The features `json` and `postcard` add typed channels, `wait-set` adds `WaitSet`, and `tokio`
//! adds `AsyncShmRing`.

#![cfg(unix)]

mod channel;
mod handshake;
mod inbox;
mod kept;
mod layout;
mod memory;
#[cfg(all(test, ipc_loom))]
mod models;
mod outbox;
mod pace;
mod pieces;
mod pool;
mod receiver;
mod region;
mod sender;
#[cfg(all(test, not(ipc_loom)))]
mod tests;
mod word;

use ipc_link::bell::{Bell, Ringer};
pub use ipc_link::prelude::*;
use ipc_link::rendezvous::{Arrival, Detail, Session};
use ipc_link::{Connection, Rendezvous, UNSEALED};
use ipc_sys as sys;

/// A connection through shared memory. Its address is a file path.
pub type ShmRing = Connection<Ring>;

/// The mechanism of [`ShmRing`].
#[doc(hidden)]
#[derive(Debug)]
pub enum Ring {}

/// [`ShmRing`] for tokio.
///
/// ```
/// use ipc_transport_shm_ring::{AsyncShmRing, AsyncTransport, Error, Options};
///
/// async fn ping() -> Result<bool, Error> {
///     let mut server = AsyncShmRing::connect("app.sock", &Options::default()).await?;
///     server.send(b"ping").await?;
///     Ok(server.recv().await? == b"pong")
/// }
/// ```
#[cfg(feature = "tokio")]
pub type AsyncShmRing = Async<ShmRing>;

impl Rendezvous for Ring {
    const INFO: Info = Info::new(
        "shm_ring",
        "nameless shared memory: a shared cache line, rings, buffers that change hands",
        AddressKind::Path,
    )
    .exceptions(if sys::SEALS { &[] } else { &[UNSEALED] })
    .in_place()
    .pollable()
    .passes_fds();
    const DETAIL: Detail = handshake::DETAIL;
    type Halves = channel::Channel;

    fn host(arrival: Arrival) -> Result<Self::Halves> {
        handshake::host(arrival)
    }

    fn join(session: Session) -> Result<Self::Halves> {
        handshake::join(session)
    }
}
