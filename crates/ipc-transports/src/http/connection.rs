//! One connection, with the traits that each HTTP library wants of it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::rt::{self, ReadBufCursor};
use hyper_util::client::legacy::connect;
use hyper_util::rt::TokioIo;
use ipc_core::half::Controls;
use ipc_core::{AsyncTransport, Credentials, Result};
use ipc_tokio::{Async, AsyncByteStream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::AnyTransport;

/// Who is at the other end of a [`Connection`].
///
/// A tonic handler finds it with `request.extensions().get::<Peer>()`. An axum handler extracts
/// `ConnectInfo<Peer>`, if the router is served with
/// `into_make_service_with_connect_info::<Peer>()`.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub(super) Option<Credentials>);

impl Peer {
    /// Returns the peer's user, group and process ids, as the kernel reports them.
    ///
    /// # Errors
    /// As for [`Transport::peer_credentials`](crate::Transport::peer_credentials). In particular,
    /// TCP has no credentials.
    pub fn credentials(&self) -> Result<Credentials> {
        let mut controls = Controls::default();
        controls.credentials = self.0;
        controls.peer_credentials()
    }
}

/// An [`AsyncByteStream`] that also has hyper's `Read` and `Write`, and knows its [`Peer`].
#[derive(Debug)]
pub struct Connection {
    stream: AsyncByteStream,
    peer: Peer,
}

impl Connection {
    /// Who is at the other end.
    pub fn peer(&self) -> Peer {
        self.peer
    }

    fn stream(self: Pin<&mut Self>) -> Pin<&mut AsyncByteStream> {
        Pin::new(&mut self.get_mut().stream)
    }
}

/// Wraps a connection that was opened in another way, such as one to a child.
impl From<Async<AnyTransport>> for Connection {
    fn from(connection: Async<AnyTransport>) -> Self {
        let peer = Peer(connection.peer_credentials().ok());
        Self { stream: AsyncByteStream::new(connection), peer }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream().poll_read(context, buffer)
    }
}

impl rt::Read for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        rt::Read::poll_read(Pin::new(&mut TokioIo::new(self.stream())), context, buffer)
    }
}

/// tokio's and hyper's traits for writing have the same methods.
macro_rules! write_through {
    ($($write:path),*) => {$(
        impl $write for Connection {
            fn poll_write(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                bytes: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.stream().poll_write(context, bytes)
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                parts: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                self.stream().poll_write_vectored(context, parts)
            }

            fn is_write_vectored(&self) -> bool {
                self.stream.is_write_vectored()
            }

            fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.stream().poll_flush(context)
            }

            fn poll_shutdown(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
            ) -> Poll<io::Result<()>> {
                self.stream().poll_shutdown(context)
            }
        }
    )*};
}

write_through!(AsyncWrite, rt::Write);

/// A response of hyper's client has the server's [`Peer`] among its extensions.
impl connect::Connection for Connection {
    fn connected(&self) -> connect::Connected {
        connect::Connected::new().extra(self.peer)
    }
}

#[cfg(feature = "tonic")]
impl tonic::transport::server::Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer
    }
}
