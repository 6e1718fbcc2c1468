//! Messages between processes over TCP, with Nagle's algorithm off or on.
//!
//! **TCP authenticates nobody**: whoever can reach the port can connect, and nothing is encrypted.
//!
//! A closed TCP socket that receives anything throws away what it has not sent yet. So if the peer
//! is behind, `close` waits for it to catch up, and fails if it takes nothing for 30 s. A drop or a
//! shutdown never waits: a thread keeps the socket open, and the process's exit waits for that
//! thread as `close` would. On Windows nothing waits.
//!
//! [`Options::socket_buffer`] is raised to at least 64 KiB. Without it, TCP sizes its own buffers.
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

pub use ipc_link::prelude::*;
use ipc_link::rendezvous::Session;
use ipc_link::stream::{SocketStream, close_tcp, over_tcp};
use ipc_link::{Connection, Rendezvous};

const EXCEPTIONS: &[(u8, &str)] = &[(
    3,
    if cfg!(windows) {
        "A peer can lose its last messages to a reset if it is killed, exits without dropping the \
         connection, or is sent more after it has left."
    } else {
        "If we send to a peer that was killed, exited with its connection open, or gave up after we \
         took nothing for 30 s, its last messages can be lost to a reset; the end is then abrupt."
    },
)];

/// A connection over TCP with Nagle's algorithm off, so that each message leaves at once: the one
/// to use. Its address is `HOST:PORT`.
pub type TcpNoDelay = Connection<Tcp<true>>;

/// A connection over TCP with Nagle's algorithm on, so that small messages in a row may wait for an
/// acknowledgement. Its address is `HOST:PORT`.
pub type TcpYesDelay = Connection<Tcp<false>>;

/// [`TcpNoDelay`] for tokio.
#[cfg(all(feature = "tokio", unix))]
pub type AsyncTcpNoDelay = Async<TcpNoDelay>;

/// [`TcpYesDelay`] for tokio.
#[cfg(all(feature = "tokio", unix))]
pub type AsyncTcpYesDelay = Async<TcpYesDelay>;

/// The mechanism of [`TcpNoDelay`] and [`TcpYesDelay`].
#[doc(hidden)]
#[derive(Debug)]
pub enum Tcp<const NO_DELAY: bool> {}

impl<const NO_DELAY: bool> Rendezvous for Tcp<NO_DELAY> {
    const INFO: Info = match NO_DELAY {
        true => Info::new("tcp_nodelay", "TCP, Nagle's algorithm off", AddressKind::HostPort),
        false => Info::new("tcp_yesdelay", "TCP, Nagle's algorithm on", AddressKind::HostPort),
    }
    .exceptions(EXCEPTIONS)
    .pollable();
    type Halves = SocketStream;

    fn join(session: Session) -> Result<SocketStream> {
        session.socket.set_no_delay(NO_DELAY)?;
        over_tcp(session)
    }

    fn close(stream: SocketStream) -> Result<()> {
        close_tcp(stream)
    }
}
