//! Messages between processes over UDP on loopback.
//!
//! ```
//! use ipc_transport_udp::{Listener, Options, Transport, Udp};
//!
//! let mut listener = Udp::listen("127.0.0.1:0", &Options::default())?;
//! let address = listener.endpoint().address().to_owned();
//! std::thread::spawn(move || Udp::connect(address, &Options::default())?.send(b"ping"));
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_udp::Error>(())
//! ```
//!
//! Loopback drops a datagram only when the receiver's buffer is full, and flow control keeps it
//! from filling. Nothing is sent twice, so on a network that loses or reorders a datagram the
//! receiver gets [`Error::Protocol`] when the next one arrives, and waits until then. UDP
//! authenticates nobody: whoever reaches the port can connect. A connection uses ports of its own,
//! so it does not pass a forwarded port or a NAT.
//!
//! # Limits
//!
//! - Nothing is encrypted. Anybody on the route can read the traffic, and on loopback every local
//!   user can connect.
//! - A killed peer is noticed within 2 s, as an abrupt end. It is
//!   noticed by its closed port, so not while a firewall drops the ICMP answer or another program
//!   has bound that port.
//! - A send or two to a peer that has closed or died may succeed, because only the network's answer
//!   to a send reveals the end.
//! - An idle connection wakes ten times a second to probe its peer, in an event loop as well as in
//!   a call that waits.
//! - A receive frees the private buffers of messages over 256 KiB about a second after the last
//!   one.
//! - A forked child that never uses a connection or listener does not keep its ports open after the
//!   parent's close. That holds for the first 128 pipes, UDP ports and listeners of a process, as
//!   long as an eighth of `ulimit -n` is free. The child holds any others open until it ends or
//!   executes a program. If it inherits more than eight, the parent runs a thread until then.
//!
//! # Other systems
//!
//! macOS and Windows are experimental: the code has never been run on either system itself.
//!
//! - On macOS, a datagram on loopback holds 7 KiB, where on Linux it holds 63 KiB. A forked child
//!   that holds a port always keeps it open.
//! - On Windows, a send that waits for room notices a killed peer only after this side has received
//!   all that the peer sent.
//!
//! # Sockets
//!
//! Each side has two connected sockets, so the kernel turns a stranger's datagram away. Its
//! *receiving* socket takes data and sends credits; its *sending* socket does the reverse.
//! [`Options::socket_buffer`] sizes the buffers for data: 4 MiB by default, and at least 16 KiB.
//!
//! # Handshake
//!
//! All numbers are little-endian. The client sends the 64-byte hello that all the transports use to
//! the listener from a third socket, and repeats it until it is answered. The listener answers
//! once, from its new sending socket to the client's receiving socket. The last 16 bytes of each
//! hello:
//!
//! | Bytes | Meaning |
//! |---|---|
//! | 0..8 | a random number of the client's, which the answer repeats |
//! | 8..12 | the window: how much charge this side's receiving socket holds |
//! | 12..14 | the port of its receiving socket |
//! | 14..16 | the port of its sending socket |
//!
//! A listener that turns a client away sends its hello back to the third socket, followed by the
//! reason as text unless the two hellos show it.
//!
//! # Datagrams
//!
//! | Bytes | Meaning |
//! |---|---|
//! | 0..8 | the kind: 1 data, 2 data that asks for a credit, 3 credit, 4 end, 5 end by a panic |
//! | 8..16 | position: the charge of all data that this side sent before (0 to a sending socket) |
//! | 16..24 | credit: the charge of all data that this side has read |
//! | 24..28 | the length of the whole message |
//! | 28..32 | where in the message this piece starts; 0 voids an unfinished message |
//! | 32.. | the piece, in data only |
//!
//! A datagram's *charge* bounds the kernel memory that it takes: its length plus 1,024, rounded up
//! to a power of two, plus 512. It is at most half the window, and the length at most 64,512. A
//! sender keeps its position within the window of the last credit. Data datagrams carry credits
//! too, so a sender asks for one only after it has sent a quarter of the window without getting
//! any.
//!
//! An end that reaches a receiving socket follows the last message. One that reaches a sending
//! socket says that nothing more will be read. A call that waits sends a credit every 100 ms as a
//! probe, and the "port unreachable" that comes back from a dead peer is reported after the
//! messages that it left, as an abrupt end. Probes go to the sending socket, and so take no room
//! from data.

mod flow;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod handshake;
mod link;
mod packet;
mod port;
mod receive;
mod send;
mod sys;
mod terms;

use std::ffi::OsStr;

pub use ipc_link::prelude::*;
use ipc_link::{Connection, Controls, Mechanism};

use self::handshake::listener::UdpListener;
use self::handshake::{Halves, client};

/// A connection over UDP. Its address is `HOST:PORT`.
pub type Udp = Connection<UdpSockets>;

/// The mechanism of [`Udp`].
#[doc(hidden)]
#[derive(Debug)]
pub enum UdpSockets {}

fn wrap(halves: Halves) -> Udp {
    Connection::new(halves, Controls::default())
}

impl Mechanism for UdpSockets {
    const INFO: Info = Info::new("udp", "UDP with flow control", AddressKind::HostPort).exceptions(&[
        (1, "Beyond loopback a datagram can be lost or reordered; none is sent twice, and the \
             receiver gets a protocol error when the next one arrives."),
        (3, "A killed peer is noticed by its closed port, so not while a firewall drops the ICMP \
             answer or another program has bound that port."),
    ]).pollable();

    type Halves = Halves;
    type Listener = UdpListener<Udp>;

    fn listen(address: &OsStr, options: &Options) -> Result<Self::Listener> {
        UdpListener::open(Self::INFO, address, options, wrap)
    }

    fn connect(address: &OsStr, options: &Options) -> Result<Udp> {
        client::connect(Self::INFO, address, options).map(wrap)
    }

    fn start_connect(address: &OsStr, options: &Options) -> Result<readiness::Connecting<Udp>> {
        Ok(client::start_connect(Self::INFO, address, options)?.map(wrap))
    }
}
