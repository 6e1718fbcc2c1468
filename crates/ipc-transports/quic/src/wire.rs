//! The sockets of one connection.

use std::io::{self, IoSlice};
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ipc_core::{Deadline, Error, Options, Result};
use ipc_link::shutdown::ControlsBuilder;
use ipc_sys::{self as sys, Interest, Socket};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown, sockopt};

use crate::baton::Baton;
use crate::tuning;

/// Carries datagrams, and learns of the peer's death from the kernel. Nothing here fails: any other
/// error is a lost packet, which QUIC sends again.
#[derive(Debug)]
pub(crate) struct Wire {
    input: Socket,
    kind: Kind,
    gone: AtomicBool,
    pub(crate) baton: Baton,
}

#[derive(Debug)]
enum Kind {
    Udp,
    /// Each direction has its own pair of sockets, because Linux throws away a socket's unread
    /// datagrams when a send on it finds the peer gone.
    Unix {
        outlet: Socket,
        lifeline: Arc<Socket>,
    },
}

impl Wire {
    /// A UDP socket at `local` that is connected to `peer`. `Disconnected` means that the kernel
    /// gave it the peer's own port, so nobody listens there.
    pub(crate) fn udp(local: SocketAddr, peer: SocketAddr, options: &Options) -> Result<Self> {
        let failed = |cause| Error::io(format_args!("open a socket to {peer}"), cause);
        let socket = sys::above_standard_streams(|| UdpSocket::bind(local)).map_err(failed)?;
        socket.connect(peer).map_err(failed)?;
        if socket.local_addr().map_err(failed)? == socket.peer_addr().map_err(failed)? {
            return Err(Error::disconnected());
        }
        let input = Socket::adopt(socket)?;
        input.request_buffers(tuning::buffer(options));
        input.make_revocable();
        Self::new(input, Kind::Udp)
    }

    pub(crate) fn unix(
        input: Socket,
        outlet: Socket,
        lifeline: Arc<Socket>,
        options: &Options,
    ) -> Result<Self> {
        input.request_buffers(tuning::buffer(options));
        outlet.request_buffers(tuning::buffer(options));
        Self::new(input, Kind::Unix { outlet, lifeline })
    }

    fn new(input: Socket, kind: Kind) -> Result<Self> {
        Ok(Self { input, kind, gone: AtomicBool::new(false), baton: Baton::new()? })
    }

    /// The connection's controls. Over Unix sockets they have the peer's credentials.
    pub(crate) fn controls(&self) -> ControlsBuilder {
        match &self.kind {
            Kind::Udp => ControlsBuilder::default(),
            Kind::Unix { lifeline, .. } => ControlsBuilder::new(lifeline),
        }
    }

    pub(crate) fn input(&self) -> &Socket {
        &self.input
    }

    /// This side's UDP port, or 0 for a Unix socket.
    pub(crate) fn port(&self) -> u16 {
        let local = net::getsockname(&self.input).ok();
        local.and_then(|local| SocketAddr::try_from(local).ok()).map_or(0, |local| local.port())
    }

    /// Turns to another port on the peer's host.
    pub(crate) fn redirect(&self, port: u16) -> Result<()> {
        let redirect = || -> io::Result<()> {
            let peer = net::getpeername(&self.input)?.ok_or(Errno::NOTCONN)?;
            let mut peer = SocketAddr::try_from(peer)?;
            peer.set_port(port);
            Ok(net::connect(&self.input, &peer)?)
        };
        match self.kind {
            Kind::Udp => {
                redirect().map_err(|cause| Error::io("reach the connection's port", cause))
            }
            Kind::Unix { .. } => Ok(()),
        }
    }

    /// The smaller of this side's two socket buffers, as the kernel granted them.
    pub(crate) fn capacity(&self) -> usize {
        let receiving = sockopt::socket_recv_buffer_size(&self.input);
        let sending = match &self.kind {
            Kind::Udp => receiving,
            Kind::Unix { outlet, .. } => sockopt::socket_send_buffer_size(outlet),
        };
        // An open socket always answers, and 0 would only allow fewer bytes in flight.
        receiving.unwrap_or(0).min(sending.unwrap_or(0))
    }

    /// Whether the peer's socket is known to be closed. What it sent may still be unread.
    pub(crate) fn is_gone(&self) -> bool {
        self.gone.load(Relaxed)
    }

    /// Sends a packet, unless a forked copy of the connection has sent one first.
    pub(crate) fn send(&self, packet: &[u8]) {
        if self.baton.take() {
            self.put(packet);
        }
    }

    fn put(&self, datagram: &[u8]) {
        match &self.kind {
            Kind::Udp => {
                if net::send(&self.input, datagram, SendFlags::DONTWAIT) == Err(Errno::CONNREFUSED)
                {
                    self.gone.store(true, Relaxed);
                }
            }
            Kind::Unix { outlet, .. } => {
                let is_closed = match outlet.send(&[IoSlice::new(datagram)], false) {
                    Err(Error::Io { cause, .. }) => {
                        cause.kind() == io::ErrorKind::ConnectionRefused
                    }
                    outcome => matches!(outcome, Err(Error::Disconnected { .. })),
                };
                self.gone.fetch_or(is_closed, Relaxed);
            }
        }
    }

    /// The next datagram, if there is one now.
    pub(crate) fn recv<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        loop {
            match net::recv(&self.input, &mut *buffer, RecvFlags::DONTWAIT) {
                Ok((len, _)) => return Some(&buffer[..len]),
                // This is reported ahead of the datagrams that came before it.
                Err(Errno::CONNREFUSED) => self.gone.store(true, Relaxed),
                Err(Errno::INTR) => {}
                Err(_) => return None,
            }
        }
    }

    /// Whether a death is only learnt by [`probe`](Self::probe), and never ends a sleep by itself.
    pub(crate) fn needs_probes(&self) -> bool {
        matches!(self.kind, Kind::Udp)
    }

    /// Asks whether the peer lives. Over UDP that is a byte which QUIC ignores, and which the
    /// kernel answers if the port is closed.
    pub(crate) fn probe(&self) {
        match &self.kind {
            Kind::Udp => self.put(&[0]),
            Kind::Unix { lifeline, .. } => {
                if !matches!(lifeline.recv(&mut [0], false), Ok(None)) {
                    self.gone.store(true, Relaxed);
                }
            }
        }
    }

    /// Sleeps until there may be news, or until `deadline`.
    pub(crate) fn sleep(&self, deadline: Deadline) -> Result<()> {
        match &self.kind {
            Kind::Udp => _ = sys::wait_for(&self.input, Interest::Recv, deadline)?,
            Kind::Unix { lifeline, .. } => {
                if sys::wait_for_either(&self.input, lifeline, deadline)?[1] {
                    self.gone.store(true, Relaxed);
                }
            }
        }
        Ok(())
    }

    /// Ends every sleep, now and from now on.
    pub(crate) fn interrupt(&self) {
        // Otherwise, or after a failure, a sleep ends at its deadline, which is never far off.
        if self.baton.is_ours() {
            let _ = net::shutdown(&self.input, Shutdown::Read);
        }
    }
}
