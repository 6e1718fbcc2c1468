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

mod sys;

use ipc_classic::{self as classic, Classic};
pub use ipc_core::*;
use ipc_link::Controls;
#[cfg(unix)]
pub use ipc_sys::{inherited_sockets, inherited_sockets_with_names};
#[cfg(all(feature = "tokio", unix))]
pub use ipc_tokio::prelude::*;
#[cfg(all(feature = "wait-set", unix))]
pub use ipc_wait::{Event, Key, WaitSet, Waker};

/// A connection through POSIX shared memory. Its address is a file path.
#[derive(Debug)]
pub struct SharedMemory(Classic, Controls);

impl Transport for SharedMemory {
    const INFO: Info = Info::new("shared_memory", sys::MECHANISM, AddressKind::Path)
        .exceptions(&[classic::EXCEPTION])
        .in_place_up_to(classic::CAPACITY)
        .pollable();

    ipc_link::meet_at_address! {
        host: Classic::host::<sys::Segment>,
        join: Classic::join::<sys::Segment>,
    }
    ipc_link::forward_transport!();
}
