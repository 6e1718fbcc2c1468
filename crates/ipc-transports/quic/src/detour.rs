//! Reaching a UDP client through the listener's socket, until it has a socket of its own.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ipc_core::{Options, Result};
use ipc_sys::Socket;
use quinn_udp::{Transmit, UdpSocketState};

use crate::wire::Wire;

/// A listener's socket. It tells which of this host's addresses each client used.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) socket: Socket,
    pub(crate) state: UdpSocketState,
    pub(crate) local: SocketAddr,
}

/// The way to a client through the listener's socket.
#[derive(Debug)]
pub(crate) struct Detour {
    pub(crate) port: Arc<Port>,
    pub(crate) peer: SocketAddr,
    pub(crate) local: IpAddr,
}

impl Detour {
    pub(crate) fn send(&self, contents: &[u8]) {
        let (destination, src_ip) = (self.peer, Some(self.local));
        let transmit = Transmit { destination, ecn: None, contents, segment_size: None, src_ip };
        // QUIC sends a lost packet again.
        let _ = self.port.state.try_send((&self.port.socket).into(), &transmit);
    }

    /// A socket for this client alone.
    pub(crate) fn own_wire(&self, options: &Options) -> Result<Wire> {
        // The peer's address supplies the scope of a link-local one.
        let (mut local, mut peer) = (self.peer, self.peer);
        local.set_ip(self.local.to_canonical());
        local.set_port(0);
        peer.set_ip(peer.ip().to_canonical());
        Wire::udp(local, peer, options)
    }
}
