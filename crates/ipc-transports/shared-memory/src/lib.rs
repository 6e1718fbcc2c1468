//! Messages between processes through POSIX shared memory, with raw_sync's busy events as flags.
//!
//! This is the classic design: the sender writes a buffer and sets an event, and the reply
//! overwrites the request. It is at its best when the two sides take turns. Otherwise a direction
//! holds two messages, the one that `recv` has lent included, and then its sender waits.
//!
//! Messages up to 1 MiB are written and read in place, and longer ones are copied in pieces.
//! A connection reserves five buffers of 1 MiB (of `max_message`, if that is less) in `/dev/shm`,
//! and fails with the size that it needs if there is no room. The memory's name is removed at
//! once, so a crash leaves nothing behind.
//!
//! POSIX shared memory cannot be sealed: a peer that shrinks it ends this process with `SIGBUS`.
//! So another user is refused unless [`Options::trust_peer`] is set. `ipc-transport-shm-ring` needs
//! no such trust.
//!
//! ```
//! use ipc_transport_shared_memory::{Listener, Options, SharedMemory, Transport};
//!
//! let path = std::env::temp_dir().join(format!("doc-{}.sock", std::process::id()));
//! let mut listener = SharedMemory::listen(&path, &Options::default())?;
//! std::thread::spawn(move || SharedMemory::connect(&path, &Options::default())?.send(b"ping"));
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_shared_memory::Error>(())
//! ```
//!
//! # Limits
//!
//! - The five buffers, about 5 MiB, stay for as long as the connection. A receive frees the private
//!   buffers of messages over 256 KiB about a second after the last one.
//! - `ulimit -f` must allow the listener a file of about 5 MiB. With less, `accept` and `connect`
//!   fail, and there is no `SIGXFSZ`.
//! - A full `/dev/shm` is an error that names the size needed, never `SIGBUS`.
//! - A killed peer is noticed within 100 ms, as an abrupt end. Until then a send can still succeed:
//!   for 100 ms, or for up to 32 messages if a burst came just before.
//!
//! # Other systems
//!
//! macOS and Windows are experimental: the code has never been run on either system itself.
//!
//! On macOS, `accept` starts a thread that holds the client's sockets open until the client has
//! received them, for 30 s at most. Until that thread ends, a send to a client that has closed can
//! succeed. A waiting side cannot tell which CPU its peer is on.
//!
//! On Windows, the memory is a section of the paging file, which cannot shrink. The listener copies
//! handles into the client's process, so both must run as one user. A client trusts its listener to
//! name only handles that it was given, so keep the path in a folder that no other user can write
//! to. The path is a small file, which only its owner can read, that names a loopback TCP port and
//! a secret; `Options::group` gives `Unsupported`. A sleeping peer is woken by a byte over loopback
//! TCP. A send or two to a peer that has gone may succeed.

mod sys;

use ipc_classic::{self as classic, Classic};
pub use ipc_link::prelude::*;
use ipc_link::rendezvous::{Arrival, Detail, Session};
use ipc_link::{Connection, Rendezvous};

/// A connection through POSIX shared memory. Its address is a file path.
pub type SharedMemory = Connection<PosixMemory>;

/// The mechanism of [`SharedMemory`].
#[doc(hidden)]
#[derive(Debug)]
pub enum PosixMemory {}

impl Rendezvous for PosixMemory {
    const INFO: Info = Info::new("shared_memory", sys::MECHANISM, AddressKind::Path)
        .exceptions(&[classic::EXCEPTION])
        .in_place_up_to(classic::CAPACITY)
        .pollable();
    type Halves = Classic;

    fn detail(_: &Options) -> Detail {
        Classic::DETAIL
    }

    fn host(arrival: Arrival) -> Result<Classic> {
        Classic::host::<sys::Segment>(arrival)
    }

    fn join(session: Session) -> Result<Classic> {
        Classic::join::<sys::Segment>(session)
    }
}
