//! The handshake: what the client and the listener both do. The crate's docs have the exchange.

pub(crate) mod client;
pub(crate) mod listener;

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use ipc_core::{Error, Options, Result};
use ipc_link::Duplex;
use ipc_link::packets::PacketSender;
use ipc_link::rendezvous::{Detail, Hello};
use ipc_wait::Policy;
use socket2::SockRef;

use crate::flow::{self, LEAST_WINDOW};
use crate::link::Link;
use crate::port::Port;
use crate::receive::{DatagramReceiver, DatagramSource};
use crate::send::DatagramSink;
use crate::sys;
use crate::terms::Terms;

/// Room for a few 1 MB messages, so that an exchange of them needs no credit of its own.
const BUFFER: usize = 4 << 20;
/// The smallest buffer that gives a window on every system.
const LEAST_BUFFER: usize = 16 << 10;
/// The largest that is asked for, which every system's option can hold.
const MOST_BUFFER: usize = 1 << 29;
/// The buffer for credits, and so the most memory that unread probes take.
const CREDIT_BUFFER: usize = 32 << 10;
/// The longest datagram that every network carries whole. Fragments would exceed their charge.
const NETWORK_DATAGRAM: usize = 1232;
/// Room for any datagram: Windows fails a read that cuts one off.
const ANY_DATAGRAM: usize = 64 << 10;
/// The most datagrams that are passed over in one go, so that a flood cannot outlast a deadline.
const DATAGRAMS_PER_CALL: usize = 256;

/// Both directions of an open connection.
pub(crate) type Halves = Duplex<PacketSender<DatagramSink>, DatagramReceiver>;

/// The transport's own part of a hello.
#[derive(Clone, Copy, Debug)]
struct Offer {
    token: u64,
    window: u32,
    receiving_port: u16,
    sending_port: u16,
}

impl Offer {
    fn encode(self) -> Detail {
        let ports = u128::from(self.receiving_port) | u128::from(self.sending_port) << 16;
        (u128::from(self.token) | u128::from(self.window) << 64 | ports << 96).to_le_bytes()
    }

    fn decode(detail: Detail) -> Self {
        let bits = u128::from_le_bytes(detail);
        Self {
            token: bits as u64,
            window: (bits >> 64) as u32,
            receiving_port: (bits >> 96) as u16,
            sending_port: (bits >> 112) as u16,
        }
    }

    fn check(self) -> Result<Self> {
        if self.window < LEAST_WINDOW || self.receiving_port == 0 || self.sending_port == 0 {
            return Err(Error::protocol("the peer's hello lacks a window or a port"));
        }
        Ok(self)
    }
}

/// One side's sockets during the handshake. They do not block.
struct Sockets {
    receiving: Port,
    sending: Port,
    offer: Offer,
    send_buffer: usize,
}

impl Sockets {
    /// Binds free ports on the host of `local`.
    fn bind(local: SocketAddr, token: u64, options: &Options) -> Result<Self> {
        let wanted = options.get_socket_buffer().unwrap_or(BUFFER).clamp(LEAST_BUFFER, MOST_BUFFER);
        let any_port = at_port(local, 0);
        let bind = || -> io::Result<Self> {
            let (receiving, sending) = (Port::open(any_port)?, Port::open(any_port)?);
            let (data_in, data_out) = (SockRef::from(&*receiving), SockRef::from(&*sending));
            request(wanted, |bytes| data_in.set_recv_buffer_size(bytes))?;
            request(wanted, |bytes| data_out.set_send_buffer_size(bytes))?;
            data_out.set_recv_buffer_size(CREDIT_BUFFER)?;
            let offer = Offer {
                token,
                window: flow::window_of(data_in.recv_buffer_size()?),
                receiving_port: receiving.local_addr()?.port(),
                sending_port: sending.local_addr()?.port(),
            };
            let send_buffer = data_out.send_buffer_size()?;
            Ok(Self { receiving, sending, offer, send_buffer })
        };
        let sockets = bind().map_err(|cause| Error::io("create UDP sockets", cause))?;
        if sockets.offer.window < LEAST_WINDOW || sockets.send_buffer < 2 * NETWORK_DATAGRAM {
            return Err(Error::unsupported(format_args!(
                "the system grants too small a socket buffer; allow {LEAST_BUFFER} bytes"
            )));
        }
        Ok(sockets)
    }

    /// `ours` with this side's offer.
    fn hello(&self, mut ours: Hello) -> [u8; Hello::SIZE] {
        ours.detail = self.offer.encode();
        ours.encode()
    }

    /// Connects to the ports in `theirs` on the host of `peer`. No credit is due yet, so whatever
    /// the sending socket holds is discarded.
    fn connect(&self, peer: SocketAddr, theirs: Offer) -> io::Result<()> {
        self.receiving.connect(at_port(peer, theirs.sending_port))?;
        self.sending.connect(at_port(peer, theirs.receiving_port))?;
        discard_queued(&self.sending);
        Ok(())
    }

    fn into_halves(
        self,
        theirs: &Hello,
        screen: Option<SocketAddr>,
        options: &Options,
    ) -> Result<Halves> {
        let on_this_host = match (self.sending.local_addr(), self.sending.peer_addr()) {
            (Ok(local), Ok(peer)) => {
                peer.ip().to_canonical().is_loopback() || peer.ip() == local.ip()
            }
            _ => false,
        };
        let path = if on_this_host { sys::LOOPBACK_DATAGRAM } else { NETWORK_DATAGRAM };
        let their_window = Offer::decode(theirs.detail).window;
        let terms = Terms {
            max_message: theirs.agreed_limit(options),
            our_window: self.offer.window,
            their_window,
            largest_datagram: flow::largest_datagram(their_window)
                .min(path)
                .min(self.send_buffer / 2),
            screen,
        };
        let link = Arc::new(Link::new(self.receiving, self.sending)?);
        let sender = DatagramSink::open(Arc::clone(&link), &terms, Policy::of(options));
        Ok(sender.with(DatagramSource::open(link, &terms, Policy::of(options))))
    }
}

/// Asks for a buffer of `bytes`. Linux grants less in silence; macOS refuses, and is asked for
/// less.
fn request(mut bytes: usize, set: impl Fn(usize) -> io::Result<()>) -> io::Result<()> {
    loop {
        match set(bytes) {
            Err(_) if bytes > LEAST_BUFFER => bytes /= 2,
            outcome => return outcome,
        }
    }
}

/// Empties a socket that was just connected. Until then anybody could send to it. An error that
/// ends this early comes again in the next call on the socket.
fn discard_queued(socket: &UdpSocket) {
    while sys::recv(socket, &mut [0], false).is_ok() {}
}

/// `address` with another port. This keeps the scope of an IPv6 address.
fn at_port(mut address: SocketAddr, port: u16) -> SocketAddr {
    address.set_port(port);
    address
}
