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
mod outbox;
mod pace;
mod pieces;
mod pool;
mod prefetch;
mod receiver;
mod region;
mod sender;
#[cfg(test)]
mod tests;
mod word;

pub use ipc_core::*;
use ipc_link::bell::{Bell, Ringer};
use ipc_link::{Controls, UNSEALED};
use ipc_sys as sys;
pub use ipc_sys::{inherited_sockets, inherited_sockets_with_names};
#[cfg(feature = "tokio")]
pub use ipc_tokio::prelude::*;
#[cfg(feature = "wait-set")]
pub use ipc_wait::{Event, Key, WaitSet, Waker};

/// A connection through shared memory. Its address is a file path.
#[derive(Debug)]
pub struct ShmRing(channel::Channel, Controls);

impl Transport for ShmRing {
    const INFO: Info = Info::new(
        "shm_ring",
        "nameless shared memory: a shared cache line, rings, buffers that change hands",
        AddressKind::Path,
    )
    .exceptions(if sys::SEALS { &[] } else { &[UNSEALED] })
    .in_place()
    .pollable()
    .passes_fds();

    ipc_link::meet_at_address! {
        host: handshake::host,
        join: handshake::join,
        detail: handshake::CAPABILITIES,
    }
    ipc_link::forward_transport!(with fds);

    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        self.0.recv_owned_by(deadline)
    }

    #[inline]
    fn linger_for_answer(&mut self) {
        self.0.receiver.linger_for_answer();
    }
}

#[cfg(feature = "tokio")]
ipc_tokio::named_async! {
    /// [`ShmRing`] for tokio: [`Async<ShmRing>`] under a name of its own.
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
    AsyncShmRing, ShmRing
}
