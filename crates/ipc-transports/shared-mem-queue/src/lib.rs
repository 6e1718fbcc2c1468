//! Messages between processes over the byte queue of the `shared-mem-queue` crate.
//!
//! Each direction is one `ByteQueue` of 1 MiB in sealed shared memory, which carries the same
//! frames as a stream socket. A longer message flows through it while the peer reads.
//!
//! ```
//! use ipc_transport_shared_mem_queue::{Listener, Options, SharedMemQueue, Transport};
//!
//! let path = std::env::temp_dir().join(format!("doc-{}.sock", std::process::id()));
//! let mut listener = SharedMemQueue::listen(&path, &Options::default())?;
//! std::thread::spawn(move || SharedMemQueue::connect(&path, &Options::default())?.send(b"ping"));
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_shared_mem_queue::Error>(())
//! ```
//!
//! # What the library does
//!
//! It is made for two processors of an embedded chip. It copies in and out one byte at a time,
//! with a volatile access and a division for each, so short messages are quick and long ones are
//! slower than on a socket. Its fences order the bytes against the indices, on ARM too. It can
//! only wait by spinning for ever, so this crate uses the `_at_most` calls and waits by itself.
//!
//! A public benchmark got 4,700 round trips a second from the library. Most likely that measured
//! building new handles for each message: a `MsgQueue` holds its receive buffer by value, and those
//! were huge. Here the queues last as long as the connection, and `MsgQueue`, with its two
//! checksums for each message, is not used.
//!
//! # Limits
//!
//! - The two queues, 2 MiB in all, stay for as long as the connection. A receive frees the private
//!   buffers of messages over 256 KiB about a second after the last one.
//! - `ulimit -f` counts shared memory as a file, and must allow the listener about 2 MiB. With
//!   less, `accept` and `connect` fail, and there is no `SIGXFSZ`.
//! - In a build with overflow checks, a peer that rewrites a queue's index can make the library
//!   panic. So in every build, another user is refused with `PermissionDenied` unless
//!   [`Options::trust_peer`] is set.
//! - A killed peer is noticed within 100 ms, as an abrupt end. Until then a send can still succeed:
//!   for 100 ms, or for up to 32 messages if a burst came just before.
//!
//! # Other systems
//!
//! The crate is empty on Windows. macOS is experimental: the code has never been run there. On
//! macOS:
//!
//! - The memory is an unlinked POSIX shared memory object in place of a memfd. It has no seals, so
//!   the peer must be trusted not to shrink it. A shortage of memory shows when a page is touched,
//!   not as an error beforehand.
//! - `accept` starts a thread that holds the client's sockets open until the client has received
//!   them, for 30 s at most. Until that thread ends, a send to a client that has closed can
//!   succeed.
//! - A waiting side cannot tell which CPU its peer is on.
//!
//! # Licence
//!
//! `shared-mem-queue` is copyright Open Logistics Foundation, under the Open Logistics Foundation
//! License 1.3 (OLFL-1.3). If you distribute a program that contains it, pass on the files `NOTICE`
//! and `LICENSE-OLFL-1.3` of this package.

#![cfg(unix)]

mod ends;
mod queue;

use ipc_link::bell::Bells;
pub use ipc_link::prelude::*;
use ipc_link::rendezvous::{Arrival, Detail, Role, Session};
use ipc_link::stream::Framed;
use ipc_link::{Connection, Rendezvous, UNSEALED};
use ipc_sys::{self as sys, Mapping};

use self::ends::{Sink, Source};
use self::queue::Queue;

const OVERFLOW: (u8, &str) = (
    7,
    "In a build with overflow checks, a peer that rewrites a queue's index just after it was \
     checked can make the library panic.",
);

/// A connection over two of shared-mem-queue's byte queues. Its address is a file path.
pub type SharedMemQueue = Connection<ByteQueues>;

/// The mechanism of [`SharedMemQueue`].
#[doc(hidden)]
#[derive(Debug)]
pub enum ByteQueues {}

type Halves = Framed<Sink, Source>;

impl Rendezvous for ByteQueues {
    const INFO: Info =
        Info::new("shared_mem_queue", "shared-mem-queue's byte queue", AddressKind::Path)
            .exceptions(if sys::SEALS { &[OVERFLOW] } else { &[OVERFLOW, UNSEALED] })
            .pollable();
    type Halves = Halves;

    fn detail(_: &Options) -> Detail {
        Bells::DETAIL
    }

    fn host(arrival: Arrival) -> Result<Halves> {
        let limit = arrival.max_message();
        let (mapping, handle) = Mapping::create(queue::MEMORY)?;
        let queues = Queue::pair(mapping, Role::Host)?;
        let bells = Bells::host(arrival, Bells::DETAIL, &[sys::borrow(&handle)])?;
        Ok(open(queues, bells, limit))
    }

    fn join(mut session: Session) -> Result<Halves> {
        let limit = session.max_message;
        let mapping = Mapping::open(&session.take_handle()?, queue::MEMORY)?;
        Ok(open(Queue::pair(mapping, Role::Guest)?, Bells::join(session)?, limit))
    }
}

fn open([outward, inward]: [Queue; 2], bells: Bells, limit: usize) -> Halves {
    Framed::new(Sink::new(outward, bells.send), Source::new(inward, bells.recv), limit)
}
