//! Messages between processes over a Unix stream socket.
//!
//! The plain choice: no shared memory, one descriptor for each connection, and a
//! wire format that any language can speak (`docs/wire-format.md` in the repository).
//!
//! ```
//! use ipc_transport_unix_stream::{Listener, Options, Transport, UnixStream};
//!
//! let path = std::env::temp_dir().join(format!("doc-{}.sock", std::process::id()));
//! let mut listener = UnixStream::listen(&path, &Options::default())?;
//! std::thread::spawn(move || UnixStream::connect(&path, &Options::default())?.send(b"ping"));
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_unix_stream::Error>(())
//! ```

#![cfg(unix)]

pub use ipc_link::prelude::*;
use ipc_link::rendezvous::Session;
use ipc_link::stream::{SocketStream, over_unix_socket};
use ipc_link::{Connection, Rendezvous, unix_socket_buffer};

/// A connection over a Unix stream socket. Its address is a file path.
pub type UnixStream = Connection<StreamSocket>;

/// The mechanism of [`UnixStream`].
#[doc(hidden)]
#[derive(Debug)]
pub enum StreamSocket {}

/// [`UnixStream`] for tokio.
#[cfg(feature = "tokio")]
pub type AsyncUnixStream = Async<UnixStream>;

impl Rendezvous for StreamSocket {
    const INFO: Info =
        Info::new("unix_stream", "a Unix stream socket", AddressKind::Path).pollable().passes_fds();
    type Halves = SocketStream;

    fn join(session: Session) -> Result<SocketStream> {
        session.socket.request_buffers(unix_socket_buffer(&session.options));
        Ok(over_unix_socket(session))
    }
}
