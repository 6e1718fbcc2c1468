//! Messages between processes over TCP, with Nagle's algorithm off or on.
//!
//! **TCP authenticates nobody**: whoever can reach the port can connect, and nothing is encrypted.
//!
//! A closed TCP socket that receives anything throws away what it has not sent yet. So if the peer
//! is behind, dropping a connection waits up to a second for it to catch up, and `close` waits up
//! to 30 s and reports a timeout. An async connection waits only in `close`. On Windows
//! nothing waits.
//!
//! ```
//! use ipc_transport_tcp::{Listener, Options, TcpNoDelay, Transport};
//!
//! let mut listener = TcpNoDelay::listen("127.0.0.1:0", &Options::default())?;
//! let address = listener.endpoint().address().to_owned();
//! std::thread::spawn(move || TcpNoDelay::connect(address, &Options::default())?.send(b"ping"));
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_tcp::Error>(())
//! ```

use std::ffi::OsStr;

pub use ipc_core::*;
#[cfg(all(feature = "tokio", unix))]
use ipc_transport_support::asynchronous::{self, AsyncAcceptor, AsyncStream};
use ipc_transport_support::rendezvous::{self, Acceptor, Detail, Session};
use ipc_transport_support::stream::{SocketStream, close_socket, over_socket};

const EXCEPTIONS: &[(u8, &str)] = &[(
    3,
    if cfg!(windows) {
        "A peer that is killed, or leaves without reading all that we send, can lose its last \
         messages to a reset."
    } else {
        "A peer that leaves while we are behind and still sending can lose its last messages to a \
         reset; its drop waits 1 s for us and its close 30 s."
    },
)];

/// TCP with Nagle's algorithm off: each message leaves at once. The one to use.
pub type TcpNoDelay = Tcp<true>;
/// TCP with Nagle's algorithm on: small messages in a row may wait for an acknowledgement.
pub type TcpYesDelay = Tcp<false>;

/// A connection over TCP: [`TcpNoDelay`] or [`TcpYesDelay`]. Its address is `HOST:PORT`.
#[derive(Debug)]
pub struct Tcp<const NO_DELAY: bool>(SocketStream);

impl<const NO_DELAY: bool> Tcp<NO_DELAY> {
    fn tuned(session: Session) -> Result<Session> {
        session.socket.set_no_delay(NO_DELAY)?;
        Ok(session)
    }
}

impl<const NO_DELAY: bool> Transport for Tcp<NO_DELAY> {
    const INFO: Info = if NO_DELAY {
        Info::new("tcp_nodelay", "TCP, Nagle's algorithm off", AddressKind::HostPort)
    } else {
        Info::new("tcp_yesdelay", "TCP, Nagle's algorithm on", AddressKind::HostPort)
    }
    .exceptions(EXCEPTIONS);

    type Listener = Acceptor<Self>;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        Acceptor::open(&Self::INFO, address, options, |arrival| {
            Ok(Self(over_socket(Self::tuned(arrival.welcome(Detail::default(), &[])?)?)))
        })
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        Ok(Self(over_socket(Self::tuned(rendezvous::connect(&Self::INFO, address, options)?)?)))
    }

    fn close(self) -> Result<()> {
        close_socket(self.0)
    }

    ipc_transport_support::forward_transport!();
}

/// [`TcpNoDelay`] for tokio.
#[cfg(all(feature = "tokio", unix))]
pub type AsyncTcpNoDelay = AsyncTcp<true>;
/// [`TcpYesDelay`] for tokio.
#[cfg(all(feature = "tokio", unix))]
pub type AsyncTcpYesDelay = AsyncTcp<false>;

/// [`Tcp`] for tokio.
#[cfg(all(feature = "tokio", unix))]
#[derive(Debug)]
pub struct AsyncTcp<const NO_DELAY: bool>(AsyncStream);

#[cfg(all(feature = "tokio", unix))]
impl<const NO_DELAY: bool> AsyncTransport for AsyncTcp<NO_DELAY> {
    const INFO: Info = Tcp::<NO_DELAY>::INFO;

    type Listener = AsyncAcceptor<Self>;
    type Sender = asynchronous::AsyncFrameWriter;
    type Receiver = asynchronous::AsyncFrameReader;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        AsyncAcceptor::open(&Self::INFO, address, options, |arrival| {
            let session = arrival.welcome(Detail::default(), &[])?;
            AsyncStream::new(Tcp::<NO_DELAY>::tuned(session)?).map(Self)
        })
    }

    async fn connect(address: impl AsRef<OsStr> + Send, options: &Options) -> Result<Self> {
        let session = asynchronous::connect(&Self::INFO, address, options).await?;
        AsyncStream::new(Tcp::<NO_DELAY>::tuned(session)?).map(Self)
    }

    async fn close(self) -> Result<()> {
        self.0.close().await
    }

    ipc_transport_support::forward_async_transport!();
}
