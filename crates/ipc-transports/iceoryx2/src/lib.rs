//! Messages between processes over [iceoryx2](https://docs.rs/iceoryx2)'s publish-subscribe
//! services.
//!
//! ```
//! use ipc_transport_iceoryx2::{Iceoryx2, Listener, LocalIceoryx2, Options, Transport};
//!
//! let path = std::env::temp_dir().join(format!("doc-{}.sock", std::process::id()));
//! let mut listener = Iceoryx2::listen(&path, &Options::default())?;
//! let client = std::thread::spawn(move || {
//!     let mut server = LocalIceoryx2::connect(&path, &Options::default())?;
//!     server.send_with(4, |bytes| bytes.copy_from_slice(b"ping"))
//! });
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! client.join().unwrap()?;
//! # Ok::<(), ipc_transport_iceoryx2::Error>(())
//! ```
//!
//! A message of any length is one sample: `send_with` lends the sample to write, and `recv` lends
//! it to read. Each direction has a service for messages of up to 1 MiB, and one for longer ones. A
//! sender waits once 256 messages, 4 MiB or two long messages are unread. Sleeping, and noticing a
//! dead peer, go through Unix sockets.
//!
//! # Limits
//!
//! - Both processes need the same `/dev/shm` (`/tmp` outside Linux). Names that start with `ipct_`
//!   exist there while they connect.
//! - A connection takes about 30 file descriptors on each side, and 3 MiB of shared memory.
//!   Messages of up to 1 MiB raise that to about 36 MiB, and longer ones add twice their length.
//!   The extra memory is freed about a second after the last large message, by a send or a receive.
//!   After `split`, only a send frees the `Sender`'s shared memory.
//! - `ulimit -f` counts sparse shared memory as a file. Both sides need 260 MiB, or a little over
//!   twice `max_message` if that is more. With less, `connect` and `accept` fail, and there is no
//!   `SIGXFSZ`.
//! - Each connection maps about 520 MiB plus four times `max_message`. If `ulimit -v` does not
//!   allow that, `connect` and `accept` fail. `mlockall` fills all of it with real memory.
//! - A full `/dev/shm` is an error that names the size needed, with two exceptions, because
//!   iceoryx2 writes to new shared memory without reserving it. `connect` and `accept` can only
//!   check the free space first, so the process gets `SIGBUS` if others fill `/dev/shm` before the
//!   call ends. And before Linux 5.14, sending a message over 1 KiB can raise `SIGBUS` too.
//! - The umask must let the owner read, or `connect` and `accept` fail.
//! - On Linux, `/proc` must be mounted, or they give `Unsupported`.
//! - A peer that overwrites the queues can crash this process. So another user is refused with
//!   `PermissionDenied` unless [`Options::trust_peer`] is set.
//! - A killed peer is noticed within 100 ms, as an abrupt end. Until then a send can still succeed:
//!   for 100 ms, or for up to 32 messages if a burst came just before.
//! - If an accepted connection is dropped before the client's `connect` has finished, the drop
//!   waits for 20 ms at most. A thread then keeps what was sent until the client has finished. The
//!   process's exit waits for that thread, and gives up after 30 s; `_exit` does not wait.
//!
//! iceoryx2 logs nothing unless your program gives it a logger.
//!
//! # Other systems
//!
//! The crate is empty on Windows. macOS is experimental: the code has never been run there. On
//! macOS:
//!
//! - Both sides must run as one user: `Options::group` does not reach iceoryx2's shared memory.
//! - Pages that a large message has touched stay until the connection is dropped. A shortage of
//!   memory shows when a page is touched, not as an error beforehand.
//! - `accept` starts a thread that holds the client's sockets open until the client has received
//!   them, for 30 s at most. Until that thread ends, a send to a client that has closed can
//!   succeed.
//! - A waiting side cannot tell which CPU its peer is on.

#![cfg(unix)]

mod chunks;
mod flavour;
mod halves;
mod handshake;
mod ledger;
mod linger;
mod names;
mod ports;
mod receiver;
mod sample;
mod sender;
mod sys;

use std::ffi::OsStr;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;

use iceoryx2::service::{ipc, ipc_threadsafe};
pub use ipc_link::prelude::*;
use ipc_link::rendezvous::{Acceptor, Arrival, Place};
use ipc_link::{Connection, Mechanism};

use self::flavour::Flavour;
use self::halves::SampleHalves;

const TRUSTS_THE_PEER: (u8, &str) = (
    7,
    "The library trusts its queues in shared memory, so a peer that overwrites them can crash it.",
);
const FORK_WHILE_CONNECTING: (u8, &str) =
    (8, "A child that is started during `connect` or `accept` may inherit iceoryx2's files.");
const OTHER_USERS: (u8, &str) = if cfg!(target_os = "linux") {
    (
        5,
        "A client shares its files only with the owner and the group of the path, so a listener \
         that calls `setuid` must stay in `Options::group`.",
    )
} else {
    (
        6,
        "Both sides must run as one user, also after `setuid`: `Options::group` does not reach \
         iceoryx2's shared memory.",
    )
};
const UNSPLIT: (u8, &str) =
    (2, "`LocalIceoryx2`, the faster form that is measured, cannot be split; `Iceoryx2` can.");

const INFO: Info =
    Info::new("iceoryx2", "iceoryx2's publish-subscribe services", AddressKind::Path)
        .in_place()
        .pollable();

/// A connection on iceoryx2's thread-safe ports, which take a mutex for each call. It is `Send`
/// and can be split. Its address is a file path.
pub type Iceoryx2 = Connection<Services<ipc_threadsafe::Service>>;

/// [`Iceoryx2`] on the faster single-threaded ports: it stays on the thread that made it, and
/// cannot be split. The two talk to each other.
pub type LocalIceoryx2 = Connection<Services<ipc::Service>>;

/// The mechanism of [`Iceoryx2`] and [`LocalIceoryx2`].
#[doc(hidden)]
#[derive(Debug)]
pub struct Services<S>(PhantomData<S>);

impl<S: Flavour> Services<S> {
    fn listen_at(place: Place<'_>, options: &Options) -> Result<Acceptor<Connection<Self>>> {
        names::sweep();
        let host = |arrival: Arrival| arrival.build(handshake::host, Connection::new);
        Acceptor::open(&Self::INFO, place, options, host)
    }
}

impl<S: Flavour> Mechanism for Services<S> {
    const INFO: Info = INFO.exceptions(match S::IS_SEND {
        true => &[OTHER_USERS, TRUSTS_THE_PEER, FORK_WHILE_CONNECTING],
        false => &[UNSPLIT, OTHER_USERS, TRUSTS_THE_PEER, FORK_WHILE_CONNECTING],
    });
    type Halves = SampleHalves<S>;
    type Listener = Acceptor<Connection<Self>>;

    fn listen(address: &OsStr, options: &Options) -> Result<Self::Listener> {
        Self::listen_at(Place::Address(address), options)
    }

    fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener> {
        Self::listen_at(Place::Socket(socket), options)
    }

    fn connect(address: &OsStr, options: &Options) -> Result<Connection<Self>> {
        handshake::join(&Self::INFO, address, options, Connection::new)
    }

    fn start_connect(
        address: &OsStr,
        options: &Options,
    ) -> Result<readiness::Connecting<Connection<Self>>> {
        S::start_join(&Self::INFO, address, options, Connection::new)
    }
}
