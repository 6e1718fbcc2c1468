//! One trait for talking between processes, and the contract that its implementations keep.
//!
//! Depend on a transport crate such as `ipc-transport-shm-ring`, which re-exports what is here,
//! or on `ipc-transports` to choose one by name. This crate is for code that is generic over
//! [`Transport`], and for writing a transport of your own.
//!
//! ```
//! use ipc_core::{Error, Transport};
//!
//! /// Sends every message back until the peer leaves.
//! fn echo(mut peer: impl Transport) -> Result<(), Error> {
//!     let mut message = Vec::new();
//!     loop {
//!         match peer.recv_into(&mut message) {
//!             Ok(()) => peer.send(&message)?,
//!             Err(Error::Disconnected { .. }) => return Ok(()),
//!             Err(other) => return Err(other),
//!         }
//!     }
//! }
//! ```
//!
//! # The delivery contract
//!
//! A transport that cannot keep one of these points lists it in [`Info::exceptions`].
//!
//! 1. Messages of 0 bytes up to [`Options::max_message`] arrive whole, once and in order. A longer
//!    one gets [`Error::TooLarge`], and the connection still works.
//! 2. Either side may send at any time, several times in a row. A full channel makes the sender
//!    wait; nothing is dropped.
//! 3. After a peer closes, all that it sent arrives, then [`Error::Disconnected`]. After it is
//!    killed, whole messages or none arrive, then `Disconnected` within 100 ms (2 s for UDP and
//!    QUIC). The error's `abrupt` field is set wherever the transport can tell that the peer did
//!    not close cleanly. Sends soon fail too. A stopped or slow peer is not dead.
//! 4. A receive that times out, is cancelled, is interrupted by a signal, or runs out of memory or
//!    file descriptors loses nothing. A send that fails or is cancelled is never delivered.
//! 5. A second listener on a live address gets [`Error::AddrInUse`]; a dead listener's address is
//!    taken over. A connection outlives its listener. A clean exit leaves nothing behind.
//! 6. A path or an abstract name is accessible only to its owner, unless [`Options::group`] admits
//!    a group. TCP and UDP authenticate nobody.
//! 7. A malformed frame or control word gets [`Error::Protocol`]: never a panic, a read out of
//!    bounds or an allocation past the limit. Calls return references into shared memory only if
//!    the peer runs as the same user or as root, or [`Options::trust_peer`] is set.
//! 8. No signal handler is installed, nothing is printed, no descriptor leaks into programs that
//!    are started, and no thread runs beside a connection, except QUIC's and D-Bus's. A forked
//!    child does not harm a connection, and does not keep the peer from seeing it close.

mod asynchronous;
mod byte_stream;
mod calls;
mod child;
mod controls;
mod deadline;
mod end;
mod endpoint;
mod erased;
mod error;
pub mod half;
mod info;
mod loan;
mod message;
mod options;
pub mod payload;
mod plain;
mod primitives;
pub mod readiness;
mod room;
mod shared_sender;
mod split;
mod temporary;
mod transport;
#[cfg(any(feature = "json", feature = "postcard"))]
pub mod typed;
#[cfg(feature = "bytemuck")]
pub mod values;

#[doc(hidden)]
pub use asynchronous::driving;
pub use asynchronous::driving::AsyncLoan;
pub use asynchronous::{AsyncListener, AsyncReceiver, AsyncSender, AsyncTransport};
pub use byte_stream::ByteStream;
#[doc(hidden)]
pub use child::listen_anywhere;
pub use child::{Child, Invitation};
pub use controls::{Credentials, ShutdownHandle};
pub use deadline::Deadline;
pub use endpoint::Endpoint;
#[doc(hidden)]
pub use erased::DynEnd;
#[doc(hidden)]
pub use error::{ACCEPT, unless_timed_out};
pub use error::{Error, Result};
pub use info::{AddressKind, Info};
pub use loan::Loan;
#[doc(hidden)]
pub use loan::{gather, total_len};
pub use message::Message;
pub use options::{Options, Wait};
pub use readiness::{Interest, Readiness};
pub use shared_sender::{SharedSender, WhenFull};
#[doc(hidden)]
pub use split::Missing;
pub use split::{Receiver, Sender};
pub use temporary::temporary_folder;
pub use transport::{Listener, Transport};
#[doc(hidden)]
pub use transport::{connect_parent as default_connect_parent, spawn as default_spawn};

/// The alignment of the message buffers that every transport of this workspace lends, both for
/// sending and for receiving. An empty message may be unaligned.
pub const ALIGNMENT: usize = 8;

/// The maximum number of file descriptors in one message. This is Linux's limit.
pub const MAX_FDS: usize = 253;
