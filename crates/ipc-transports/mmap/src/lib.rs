//! Messages between processes through a file mapped with memmap2, with raw_sync's busy events as
//! flags.
//!
//! The channel is that of `ipc-transport-shared-memory`: the sender writes a buffer and sets an
//! event, and the reply overwrites the request. When the sides do not take turns, a direction holds
//! two messages, the one that `recv` has lent included. Messages up to 1 MiB are written and read
//! in place, and longer ones are copied in pieces.
//!
//! For each client the listener makes a file beside its address, removes the name at once, and
//! reserves five buffers of 1 MiB (of `max_message`, if that is less). If there is no room, the
//! error has the size. On a disk, the kernel may write the messages in that file out to it; an
//! address on a memory file system avoids that.
//!
//! A file cannot be sealed: a peer that shrinks it ends this process with `SIGBUS`. So another user
//! is refused unless [`Options::trust_peer`] is set. `ipc-transport-shm-ring` needs no such trust.
//!
//! ```
//! use ipc_transport_mmap::{Listener, MemoryMappedFile, Options, Transport};
//!
//! let path = std::env::temp_dir().join(format!("doc-{}.sock", std::process::id()));
//! let options = Options::default();
//! let mut listener = MemoryMappedFile::listen(&path, &options)?;
//! std::thread::spawn(move || MemoryMappedFile::connect(&path, &options)?.send(b"ping"));
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_mmap::Error>(())
//! ```
//!
//! # Limits
//!
//! - The five buffers, about 5 MiB, stay for as long as the connection. A receive frees the private
//!   buffers of messages over 256 KiB about a second after the last one.
//! - `ulimit -f` must allow the listener a file of about 5 MiB. With less, `accept` and `connect`
//!   fail, and there is no `SIGXFSZ`.
//! - A full file system is an error that names the size needed, never `SIGBUS`.
//! - `accept` makes a file beside the path, so the listener must be able to write to that folder,
//!   and an abstract name gives `Unsupported`.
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
//! On Windows, the file keeps a name beside the path until both sides have closed it. The listener
//! copies handles into the client's process, so both must run as one user. A client trusts its
//! listener to name only handles that it was given, so keep the path in a folder that no other user
//! can write to. The path is a small file, which only its owner can read, that names a loopback TCP
//! port and a secret; `Options::group` gives `Unsupported`. A sleeping peer is woken by a byte over
//! loopback TCP. A send or two to a peer that has gone may succeed.

mod sys;

use ipc_classic::{self as classic, Classic};
pub use ipc_link::prelude::*;
use ipc_link::rendezvous::{Arrival, Detail, Session};
use ipc_link::{Connection, Rendezvous, WRITES_BESIDE_PATH};

/// A connection through a mapped file. Its address is a file path.
pub type MemoryMappedFile = Connection<FileMemory>;

/// The mechanism of [`MemoryMappedFile`].
#[doc(hidden)]
#[derive(Debug)]
pub enum FileMemory {}

impl Rendezvous for FileMemory {
    const INFO: Info = Info::new(
        "memory_mapped_file",
        "a file mapped with memmap2, raw_sync events",
        AddressKind::Path,
    )
    .exceptions(&[WRITES_BESIDE_PATH, classic::EXCEPTION])
    .in_place_up_to(classic::CAPACITY)
    .pollable();
    type Halves = Classic;

    fn detail(_: &Options) -> Detail {
        Classic::DETAIL
    }

    fn host(arrival: Arrival) -> Result<Classic> {
        Classic::host::<sys::MappedFile>(arrival)
    }

    fn join(session: Session) -> Result<Classic> {
        Classic::join::<sys::MappedFile>(session)
    }
}
