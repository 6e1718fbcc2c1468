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
        "A peer can lose its last messages to a reset if it is killed, exits without dropping the \
         connection, or is sent more after it has left."
    } else {
        "A peer that leaves while we are behind and still sending can lose its last messages to a \
         reset; its drop waits 1 s for us and its close 30 s."
    },
)];

/// Defines a blocking type and its async form, for one setting of Nagle's algorithm.
macro_rules! tcp_transport {
    ($(#[$doc:meta])* $blocking:ident, $async:ident, $name:literal, $nagle:literal, $no_delay:literal) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $blocking(SocketStream);

        impl Transport for $blocking {
            const INFO: Info =
                Info::new($name, concat!("TCP, Nagle's algorithm ", $nagle), AddressKind::HostPort)
                    .exceptions(EXCEPTIONS);

            type Listener = Acceptor<Self>;

            fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
                Acceptor::open(&Self::INFO, address, options, |arrival| {
                    let session = arrival.welcome(Detail::default(), &[])?;
                    Ok(Self(over_socket(tuned(session, $no_delay)?)))
                })
            }

            fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
                let session = rendezvous::connect(&Self::INFO, address, options)?;
                Ok(Self(over_socket(tuned(session, $no_delay)?)))
            }

            fn close(self) -> Result<()> {
                close_socket(self.0)
            }

            ipc_transport_support::forward_transport!();
        }

        #[doc = concat!("[`", stringify!($blocking), "`] for tokio.")]
        #[cfg(all(feature = "tokio", unix))]
        #[derive(Debug)]
        pub struct $async(AsyncStream);

        #[cfg(all(feature = "tokio", unix))]
        impl AsyncTransport for $async {
            const INFO: Info = $blocking::INFO;

            type Listener = AsyncAcceptor<Self>;
            type Sender = asynchronous::AsyncFrameWriter;
            type Receiver = asynchronous::AsyncFrameReader;

            fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
                AsyncAcceptor::open(&Self::INFO, address, options, |arrival| {
                    let session = arrival.welcome(Detail::default(), &[])?;
                    AsyncStream::new(tuned(session, $no_delay)?).map(Self)
                })
            }

            async fn connect(address: impl AsRef<OsStr> + Send, options: &Options) -> Result<Self> {
                let session = asynchronous::connect(&Self::INFO, address, options).await?;
                AsyncStream::new(tuned(session, $no_delay)?).map(Self)
            }

            async fn close(self) -> Result<()> {
                self.0.close().await
            }

            ipc_transport_support::forward_async_transport!();
        }
    };
}

tcp_transport! {
    /// A connection over TCP with Nagle's algorithm off, so that each message leaves at once: the
    /// one to use. Its address is `HOST:PORT`.
    TcpNoDelay, AsyncTcpNoDelay, "tcp_nodelay", "off", true
}

tcp_transport! {
    /// A connection over TCP with Nagle's algorithm on, so that small messages in a row may wait
    /// for an acknowledgement. Its address is `HOST:PORT`.
    TcpYesDelay, AsyncTcpYesDelay, "tcp_yesdelay", "on", false
}

fn tuned(session: Session, no_delay: bool) -> Result<Session> {
    session.socket.set_no_delay(no_delay)?;
    Ok(session)
}
