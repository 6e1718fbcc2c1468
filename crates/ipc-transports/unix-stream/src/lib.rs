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

use std::ffi::OsStr;

pub use ipc_core::*;
#[cfg(feature = "tokio")]
use ipc_transport_support::asynchronous::{self, AsyncAcceptor, AsyncStream};
use ipc_transport_support::rendezvous::{self, Acceptor, Detail, Session};
use ipc_transport_support::stream::{SocketStream, over_socket};
use ipc_transport_support::unix_socket_buffer;

/// A connection over a Unix stream socket. Its address is a file path.
#[derive(Debug)]
pub struct UnixStream(SocketStream);

impl Transport for UnixStream {
    const INFO: Info = Info::new("unix_stream", "a Unix stream socket", AddressKind::Path);

    type Listener = Acceptor<Self>;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        Acceptor::open(&Self::INFO, address, options, |arrival| {
            Ok(Self(over_socket(tuned(arrival.welcome(Detail::default(), &[])?))))
        })
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        Ok(Self(over_socket(tuned(rendezvous::connect(&Self::INFO, address, options)?))))
    }

    ipc_transport_support::forward_transport!();
}

/// [`UnixStream`] for tokio.
#[cfg(feature = "tokio")]
#[derive(Debug)]
pub struct AsyncUnixStream(AsyncStream);

#[cfg(feature = "tokio")]
impl AsyncTransport for AsyncUnixStream {
    const INFO: Info = UnixStream::INFO;

    type Listener = AsyncAcceptor<Self>;
    type Sender = asynchronous::AsyncFrameWriter;
    type Receiver = asynchronous::AsyncFrameReader;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        AsyncAcceptor::open(&Self::INFO, address, options, |arrival| {
            AsyncStream::new(tuned(arrival.welcome(Detail::default(), &[])?)).map(Self)
        })
    }

    async fn connect(address: impl AsRef<OsStr> + Send, options: &Options) -> Result<Self> {
        let session = asynchronous::connect(&Self::INFO, address, options).await?;
        AsyncStream::new(tuned(session)).map(Self)
    }

    ipc_transport_support::forward_async_transport!();
}

fn tuned(session: Session) -> Session {
    session.socket.request_buffers(unix_socket_buffer(&session.options));
    session
}
