//! Messages between processes over QUIC: [`Quic`] on UDP, and [`QuicUnix`] on Unix datagram
//! sockets. Both use `quinn-proto`, the protocol core of quinn, with rustls and ring (which has no
//! post-quantum key exchange).
//!
//! ```
//! use ipc_transport_quic::{Listener, Options, Quic, Transport};
//!
//! let mut listener = Quic::listen("127.0.0.1:0", &Options::default())?;
//! let address = listener.endpoint().address().to_owned();
//! std::thread::spawn(move || Quic::connect(address, &Options::default())?.send(b"ping"));
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_quic::Error>(())
//! ```
//!
//! # Certificates
//!
//! The client always verifies the listener's certificate. **The listener does not authenticate its
//! clients**: whoever can reach its port, or may open its path, can connect.
//!
//! On one machine there is nothing to set up: each listener makes a fresh key, which never leaves
//! its memory. [`QuicUnix`] passes the certificate through its path. [`Quic`] on a loopback address
//! keeps it in an owner-only file in the temporary folder while it listens, and a client trusts
//! such a file only if its own user wrote it. So the two must share a user and a temporary folder.
//! If the file is removed, the listener writes it again. Such a certificate holds at any date.
//!
//! In any other case, give both sides of [`Quic`] a folder with [`Options::certificates`]:
//!
//! | File | Side | Contents, in PEM |
//! |---|---|---|
//! | `cert.pem` | listener | its certificate for the `HOST` that clients use, then any intermediates |
//! | `key.pem` | listener | that certificate's private key |
//! | `ca.pem` | client | the authorities to trust, or a copy of a self-signed `cert.pem` |
//!
//! ```sh
//! openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
//!     -subj /CN=ipc -addext subjectAltName=IP:192.0.2.1 \
//!     -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out cert.pem
//! cp cert.pem ca.pem
//! ```
//!
//! # Ports
//!
//! After the handshake each connection of [`Quic`] moves to a port of its own on the listener's
//! host, which is how it outlives its listener. A firewall must admit those ephemeral ports, and
//! no address translation may lie between the two sides.
//!
//! # Threads, and the end of a connection
//!
//! A call encrypts, sends and receives on its own thread, and needs no async runtime. Each
//! connection also has a thread that acknowledges and retransmits while no call is being made.
//!
//! `close` waits up to 30 s for the peer to acknowledge all that was sent, and reports a timeout. A
//! drop waits for a quarter of a second, and leaves the rest to a thread, for which the process's
//! exit waits up to 30 s.
//!
//! A death is learnt from the peer's kernel, and is an abrupt end. On one machine nothing times
//! out. Between machines a peer that is silent for 60 s counts as dead. A process that exits
//! without dropping its connection has died, and its last messages are lost if they need sending
//! again.
//!
//! After a `fork`, the process that first sends a packet keeps the connection, and calls in the
//! other fail. The parent's thread sends none for 100 ms, so a daemon whose parent exits takes
//! over.
//!
//! # Limits
//!
//! - Neither transport has an async form, or can be used in a wait set or another event loop.
//! - `connect` and `accept` fail if the connection's thread cannot be started, as at `ulimit -u`.
//! - [`Options::socket_buffer`] is 2 MiB by default, and is raised to at least 128 KiB.
//! - On one machine, a killed peer is noticed within 2 s.
//! - With [`Quic`], a send or two to a peer that has closed or died may succeed. With [`QuicUnix`],
//!   the next send fails.
//! - A receive frees the private buffers of messages over 256 KiB about a second after the last
//!   one.
//!
//! # Other systems
//!
//! The crate is empty on Windows. macOS is experimental: the code has never been run there. On
//! macOS:
//!
//! - A packet to the same machine holds about 8 KB, where on Linux it holds about 64 KB.
//! - With [`QuicUnix`], `accept` starts a thread that holds the client's sockets open until the
//!   client has received them, for 30 s at most. Until that thread ends, a send to a client that
//!   has closed can succeed.

#![cfg(unix)]

mod baton;
mod detour;
mod flight;
mod handshake;
mod inbox;
mod keeper;
mod link;
mod listener;
mod machine;
mod published_cert;
mod spares;
mod stream;
mod tls;
mod tuning;
mod udp;
mod unix;
mod wire;

use std::ffi::OsStr;
use std::os::fd::OwnedFd;

pub use ipc_link::prelude::*;
use ipc_link::rendezvous::Place;
use ipc_link::{Connection, Mechanism};

use self::listener::QuicListener;
use self::stream::QuicStream;

const BETWEEN_MACHINES: (u8, &str) = (
    3,
    "Between machines, a peer that is stopped or cut off for 60 s counts as dead, and a process \
     that exits without dropping its connection can lose its last messages.",
);
const THREAD: (u8, &str) = (8, "Each connection has a thread, which acknowledges between calls.");

/// A QUIC connection over UDP. Its address is `HOST:PORT`.
pub type Quic = Connection<OverUdp>;

/// The mechanism of [`Quic`].
#[doc(hidden)]
#[derive(Debug)]
pub enum OverUdp {}

impl Mechanism for OverUdp {
    const INFO: Info = Info::new("quic", "QUIC with quinn-proto, over UDP", AddressKind::HostPort)
        .exceptions(&[BETWEEN_MACHINES, THREAD]);

    type Halves = QuicStream;
    type Listener = QuicListener<Connection<Self>>;

    fn listen(address: &OsStr, options: &Options) -> Result<Self::Listener> {
        udp::listen(&Self::INFO, address, options, connection)
    }

    fn connect(address: &OsStr, options: &Options) -> Result<Connection<Self>> {
        udp::connect(&Self::INFO, address, options).map(connection)
    }

    fn close(stream: QuicStream) -> Result<()> {
        stream::close(stream)
    }
}

/// A QUIC connection over Unix datagram sockets. Its address is a file path.
pub type QuicUnix = Connection<OverUnix>;

/// The mechanism of [`QuicUnix`].
#[doc(hidden)]
#[derive(Debug)]
pub enum OverUnix {}

impl Mechanism for OverUnix {
    const INFO: Info = Info::new(
        "quic_unix",
        "QUIC with quinn-proto, over Unix datagram sockets",
        AddressKind::Path,
    )
    .exceptions(&[THREAD]);

    type Halves = QuicStream;
    type Listener = QuicListener<Connection<Self>>;

    fn listen(address: &OsStr, options: &Options) -> Result<Self::Listener> {
        unix::listen(&Self::INFO, Place::Address(address), options, connection)
    }

    fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener> {
        unix::listen(&Self::INFO, Place::Socket(socket), options, connection)
    }

    fn connect(address: &OsStr, options: &Options) -> Result<Connection<Self>> {
        unix::connect(&Self::INFO, address, options).map(connection)
    }

    fn close(stream: QuicStream) -> Result<()> {
        stream::close(stream)
    }
}

fn connection<M: Mechanism<Halves = QuicStream>>(stream: QuicStream) -> Connection<M> {
    let controls = stream::controls(&stream);
    Connection::new(stream, controls)
}
