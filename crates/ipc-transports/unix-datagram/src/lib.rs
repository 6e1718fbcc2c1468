//! Messages between processes over Unix datagram sockets.
//!
//! ```
//! use ipc_transport_unix_datagram::{Listener, Options, Transport, UnixDatagram};
//!
//! let path = std::env::temp_dir().join(format!("doc-datagram-{}.sock", std::process::id()));
//! let mut listener = UnixDatagram::listen(&path, &Options::default())?;
//! std::thread::spawn(move || UnixDatagram::connect(&path, &Options::default())?.send(b"ping"));
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_unix_datagram::Error>(())
//! ```
//!
//! # Limits
//!
//! - A receive frees the private buffers of messages over 256 KiB about a second after the last
//!   one.
//! - A killed peer is noticed within 100 ms. Between messages a death looks like a close, so end
//!   with a message of your own if the difference matters.
//!
//! # Other systems
//!
//! The crate is empty on Windows, which has no Unix datagram sockets. macOS is experimental: the
//! code has never been run there.
//!
//! On macOS, `accept` starts a thread that holds the client's sockets open until the client has
//! received them, for 30 s at most. Until that thread ends, a send to a client that has closed can
//! succeed. If the listener's process exits before the client's `connect` has returned, what it
//! sent can be lost.
//!
//! # Sockets
//!
//! The two sides shake hands over a stream socket at the path. With its answer the listener passes
//! two datagram sockets: the client's sending end, then its receiving end. Each direction has a
//! pair of its own, because Linux empties a socket's receive queue when it sends to a dead peer.
//!
//! Datagram sockets have no end-of-file, so the stream socket stays open. This *lifeline* carries
//! no more bytes, and its end-of-file says that the peer sends no more.
//!
//! The buffers are sized by the listener's [`Options::socket_buffer`], 2 MiB by default. A client's
//! own setting applies to what it sends.
//!
//! # Datagrams
//!
//! | Bytes | Meaning |
//! |---|---|
//! | 0..4 | the length of the whole message, little-endian |
//! | 4..8 | where in the message this piece starts, little-endian |
//! | 8.. | the piece: at most 1 MiB, and less if the send buffer is small |
//!
//! A piece at offset 0 starts a message and voids an unfinished one. A datagram of no bytes at all
//! ends the direction, sooner than the lifeline would.
//!
//! If both hellos offer descriptors, a message's last piece may carry some. Before the first such
//! piece, a sender announces them with a datagram of the one byte 3.

#![cfg(unix)]

mod format;
mod receive;
mod send;

use ipc_link::packets::PacketSender;
pub use ipc_link::prelude::*;
use ipc_link::rendezvous::{Arrival, Detail, Session};
use ipc_link::{Connection, Duplex, Rendezvous, unix_socket_buffer};
use ipc_sys::{self as sys, Socket};

use self::receive::{DatagramReceiver, DatagramSource};
use self::send::DatagramSink;

/// A connection over Unix datagram sockets. Its address is a file path.
pub type UnixDatagram = Connection<DatagramSockets>;

/// The mechanism of [`UnixDatagram`].
#[doc(hidden)]
#[derive(Debug)]
pub enum DatagramSockets {}

type Halves = Duplex<PacketSender<DatagramSink>, DatagramReceiver>;

impl Rendezvous for DatagramSockets {
    const INFO: Info = Info::new("unix_datagram", "Unix datagram sockets", AddressKind::Path)
        .pollable()
        .passes_fds();
    type Halves = Halves;

    fn host(arrival: Arrival) -> Result<Halves> {
        let (sending, their_receiving) = sized_pair(arrival.options())?;
        let (their_sending, receiving) = sized_pair(arrival.options())?;
        let theirs = [&their_sending, &their_receiving].map(sys::borrow);
        open(&arrival.welcome(Detail::default(), &theirs)?, sending, receiving)
    }

    fn join(mut session: Session) -> Result<Halves> {
        let sending = Socket::adopt(session.take_handle()?)?;
        let receiving = Socket::adopt(session.take_handle()?)?;
        open(&session, sending, receiving)
    }
}

fn open(session: &Session, sending: Socket, receiving: Socket) -> Result<Halves> {
    let sender = DatagramSink::open(sending, session)?;
    Ok(sender.with(DatagramSource::open(receiving.ending_on_drop(), session)?))
}

/// Sizes both ends: Linux counts a queued datagram against its sender, macOS against its receiver.
fn sized_pair(options: &Options) -> Result<(Socket, Socket)> {
    let (one, other) = Socket::datagram_pair()?;
    for end in [&one, &other] {
        end.request_buffers(unix_socket_buffer(options).max(send::LEAST_BUFFER));
    }
    Ok((one, other))
}
