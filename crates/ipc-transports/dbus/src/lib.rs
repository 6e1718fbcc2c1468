//! Messages between processes over D-Bus, peer to peer, with [zbus](https://docs.rs/zbus).
//!
//! No daemon is involved. Through a bus daemon each message would cross two sockets in place of
//! one, which adds two hops to a round trip.
//!
//! ```
//! use ipc_transport_dbus::{Dbus, Listener, Options, Transport};
//!
//! let path = std::env::temp_dir().join(format!("doc-dbus-{}.sock", std::process::id()));
//! let mut listener = Dbus::listen(&path, &Options::default())?;
//! std::thread::spawn(move || Dbus::connect(&path, &Options::default())?.send(b"ping"));
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_dbus::Error>(())
//! ```
//!
//! # On the wire
//!
//! The two sides do the same handshake as every transport with a path, and the path's permissions
//! take the place of D-Bus's own authentication. So other D-Bus programs cannot connect. From then
//! on the socket belongs to a `zbus::Connection`, and carries the signal `ipc.Transport.Piece` from
//! the path `/`, with the signature `uuayy`:
//!
//! | Argument | Meaning |
//! |---|---|
//! | `u` | the length of the whole message |
//! | `u` | where in the message these bytes belong |
//! | `ay` | at most 256 KiB of the message |
//! | `y` | 1, or 0 to discard a piece whose send timed out |
//!
//! A message with any other header gets [`Error::Protocol`].
//!
//! # Threads
//!
//! zbus runs on the calling thread, only during a call. The exception is a receive or a connect
//! made inside a tokio runtime: tokio does not let runtimes nest, so there zbus gets a short-lived
//! thread each time bytes arrive, which costs some tens of microseconds.
//!
//! This crate turns on zbus's `tokio` feature, which applies to every use of zbus in the program.
//!
//! # Limits
//!
//! - It has no async form, and cannot be used in a wait set or another event loop.
//! - A receive or a connect inside a tokio runtime fails if its thread cannot be started, as at
//!   `ulimit -u`.
//! - A receive frees the private buffers of messages over 256 KiB about a second after the last
//!   one.
//! - A killed peer is noticed within 100 ms. Between messages a death looks like a close, so end
//!   with a message of your own if the difference matters.
//! - The crate is empty on Windows. macOS is experimental: the code has never been run there.

#![cfg(unix)]

mod executor;
mod reader;
mod receiver;
mod sender;
mod signal;

use std::io;
use std::sync::Arc;

use ipc_link::packets::PacketSender;
pub use ipc_link::prelude::*;
use ipc_link::rendezvous::Session;
use ipc_link::stream::over_unix_socket;
use ipc_link::{Connection, Duplex, Rendezvous, unix_socket_buffer};
use zbus::Guid;
use zbus::connection::Builder;
use zbus::connection::socket::{BoxedSplit, Split};

use self::executor::Executor;
use self::reader::SocketReader;
use self::receiver::SignalReceiver;
use self::sender::{SignalSender, SocketWriter};
use self::signal::Screen;

/// A peer-to-peer D-Bus connection. Its address is a file path.
pub type Dbus = Connection<Signals>;

/// The mechanism of [`Dbus`].
#[doc(hidden)]
#[derive(Debug)]
pub enum Signals {}

type Halves = Duplex<PacketSender<SignalSender>, SignalReceiver>;

impl Rendezvous for Signals {
    const INFO: Info =
        Info::new("dbus", "D-Bus signals with zbus, peer to peer", AddressKind::Path);
    type Halves = Halves;

    fn join(session: Session) -> Result<Halves> {
        let (socket, limit) = (Arc::clone(&session.socket), session.max_message);
        socket.request_buffers(unix_socket_buffer(&session.options));
        let reader = SocketReader::new(Arc::clone(&socket), Screen::new(limit)?);
        let writer = SocketWriter::new(socket);
        let halves: BoxedSplit = Split::new(Box::new(reader.clone()), Box::new(writer.clone()));
        let executor = Executor::new()?;
        let connection = executor
            .run(async {
                Builder::authenticated_socket(halves, Guid::generate())?.p2p().build().await
            })?
            .map_err(|cause| Error::io("set up D-Bus", io::Error::other(cause)))?;
        let signals = zbus::MessageStream::from(&connection);
        let stream = over_unix_socket(session);
        let sender =
            PacketSender::new(SignalSender::new(connection, writer, stream.sender.sink), limit);
        let (source, buffers) = (stream.receiver.source, sender.buffers());
        let receiver = SignalReceiver::new(signals, executor, reader, source, buffers, limit);
        Ok(Duplex { sender, receiver })
    }
}
