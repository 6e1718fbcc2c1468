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

pub use ipc_core::*;
use ipc_link::rendezvous::{Detail, Session};
use ipc_link::stream::{SocketStream, over_unix_socket};
use ipc_link::{Controls, unix_socket_buffer};
pub use ipc_sys::{inherited_sockets, inherited_sockets_with_names};
#[cfg(feature = "tokio")]
pub use ipc_tokio::prelude::*;
#[cfg(feature = "wait-set")]
pub use ipc_wait::{Event, Key, WaitSet, Waker};

/// A connection over a Unix stream socket. Its address is a file path.
#[derive(Debug)]
pub struct UnixStream(SocketStream, Controls);

fn open(session: Session) -> Result<SocketStream> {
    session.socket.request_buffers(unix_socket_buffer(&session.options));
    Ok(over_unix_socket(session))
}

impl Transport for UnixStream {
    const INFO: Info =
        Info::new("unix_stream", "a Unix stream socket", AddressKind::Path).pollable().passes_fds();

    ipc_link::meet_at_address! {
        host: |arrival| open(arrival.welcome(Detail::default(), &[])?),
        join: open,
    }
    ipc_link::forward_transport!(with fds);
}

#[cfg(feature = "tokio")]
ipc_tokio::named_async! {
    /// [`UnixStream`] for tokio: [`Async<UnixStream>`] under a name of its own.
    AsyncUnixStream, UnixStream
}
