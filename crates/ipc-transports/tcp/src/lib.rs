//! Messages between processes over TCP, with Nagle's algorithm off or on.
//!
//! **TCP authenticates nobody**: whoever can reach the port can connect, and nothing is encrypted.
//!
//! A closed TCP socket that receives anything throws away what it has not sent yet. So if the peer
//! is behind, `close` waits for it to catch up, and fails if it takes nothing for 30 s. A drop or a
//! shutdown never waits: a thread keeps the socket open, and the process's exit waits as `close`
//! does. On Windows nothing waits.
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

pub use ipc_core::*;
use ipc_link::Controls;
use ipc_link::rendezvous::{Detail, Session};
use ipc_link::stream::{SocketStream, close_tcp, over_tcp, try_close_tcp};
#[cfg(unix)]
pub use ipc_sys::{inherited_sockets, inherited_sockets_with_names};
#[cfg(all(feature = "tokio", unix))]
pub use ipc_tokio::prelude::*;
#[cfg(all(feature = "wait-set", unix))]
pub use ipc_wait::{Event, Key, WaitSet, Waker};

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

/// Defines a blocking type and its async form, for one setting of Nagle's algorithm.
macro_rules! tcp_transport {
    ($(#[$doc:meta])* $blocking:ident, $async:ident, $name:literal, $nagle:literal, $no_delay:literal) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $blocking(SocketStream, Controls);

        impl $blocking {
            fn open(session: Session) -> Result<SocketStream> {
                session.socket.set_no_delay($no_delay)?;
                over_tcp(session)
            }
        }

        impl Transport for $blocking {
            const INFO: Info =
                Info::new($name, concat!("TCP, Nagle's algorithm ", $nagle), AddressKind::HostPort)
                    .exceptions(EXCEPTIONS)
                    .pollable();

            ipc_link::meet_at_address! {
                host: |arrival| Self::open(arrival.welcome(Detail::default(), &[])?),
                join: Self::open,
            }

            fn try_close(&mut self) -> Result<bool> {
                try_close_tcp(&mut self.0)
            }

            fn close(self) -> Result<()> {
                close_tcp(self.0)
            }

            ipc_link::forward_transport!();
        }

        #[cfg(all(feature = "tokio", unix))]
        ipc_tokio::named_async! {
            #[doc = concat!("[`", stringify!($blocking), "`] for tokio: [`Async`] under a name of its own.")]
            $async, $blocking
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
