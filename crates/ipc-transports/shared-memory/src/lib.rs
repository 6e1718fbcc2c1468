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
//! For a peer that you do not trust, use `ipc-transport-shm-ring`.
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

mod sys;

use std::ffi::OsStr;

pub use ipc_core::*;
use ipc_transport_support::classic::{self, Classic};
use ipc_transport_support::rendezvous::{self, Acceptor};

/// A connection through POSIX shared memory. Its address is a file path.
#[derive(Debug)]
pub struct SharedMemory(Classic);

impl Transport for SharedMemory {
    const INFO: Info = Info::new("shared_memory", sys::MECHANISM, AddressKind::Path)
        .exceptions(classic::EXCEPTIONS)
        .in_place();

    type Listener = Acceptor<Self>;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        Acceptor::open(&Self::INFO, address, options, |arrival| {
            Classic::host::<sys::Segment>(arrival).map(Self)
        })
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        Classic::join::<sys::Segment>(rendezvous::connect(&Self::INFO, address, options)?).map(Self)
    }

    ipc_transport_support::forward_transport!();
}
