//! One QUIC connection and its one stream, with no I/O.

use std::io::IoSlice;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use ipc_core::{Error, Options, Result};
use ipc_link::rendezvous;
use quinn_proto::{ClientConfig, Connection, ConnectionError, ConnectionHandle, DatagramEvent};
use quinn_proto::{Dir, Endpoint, EndpointConfig, Event, ServerConfig, Side};
use quinn_proto::{StreamEvent, StreamId, WriteError};

use crate::flight::{Flight, LOCAL_MTU};
use crate::inbox::Inbox;
use crate::spares::Spares;
use crate::tuning::{self, DATAGRAM_SIZE, Reach};

/// The address that quinn is told. Each machine has one peer, and its owner knows where that is.
const PEER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1);
/// The codes of a close: a clean one, and a listener's refusal with its reason as text.
const CLOSED: u8 = 0;
const REFUSED: u8 = 1;

#[derive(Debug)]
pub(crate) struct Machine {
    endpoint: Endpoint,
    handle: ConnectionHandle,
    connection: Connection,
    pub(crate) reach: Reach,
    flight: Option<Flight>,
    inbox: Inbox,
    spares: Spares,
    /// Whether the stream exists yet.
    opened: bool,
    /// Whether the window was full, and the peer has said nothing since.
    blocked: bool,
    /// Whether the peer has acknowledged the stream up to its end.
    delivered: bool,
    lost: Option<ConnectionError>,
    /// Whether anything has happened since the last `transmit`.
    changed: bool,
    packet: Vec<u8>,
}

impl Machine {
    /// Starts a handshake with the listener called `name`.
    pub(crate) fn connect(
        mut config: ClientConfig,
        name: &str,
        reach: Reach,
        options: &Options,
    ) -> Result<Self> {
        let (transport, flight) = reach.configure(options);
        config.transport_config(transport);
        let mut endpoint = endpoint(None);
        let started = endpoint
            .connect(Instant::now(), config, PEER, name)
            .map_err(|cause| Error::invalid_address(name, format!("{cause}; check the host")))?;
        Ok(Self::new(endpoint, started, reach, flight, options))
    }

    /// Answers `datagram`, if it starts a handshake.
    pub(crate) fn accept(
        config: &ServerConfig,
        datagram: &[u8],
        reach: Reach,
        options: &Options,
    ) -> Option<Self> {
        let (transport, flight) = reach.configure(options);
        let mut config = config.clone();
        config.transport_config(transport);
        let (mut endpoint, now, reply) = (endpoint(Some(config)), Instant::now(), &mut Vec::new());
        let event = endpoint.handle(now, PEER, None, None, datagram.into(), reply)?;
        let DatagramEvent::NewConnection(incoming) = event else { return None };
        let started = endpoint.accept(incoming, now, reply, None).ok()?;
        let mut machine = Self::new(endpoint, started, reach, flight, options);
        machine.settle();
        Some(machine)
    }

    fn new(
        endpoint: Endpoint,
        (handle, connection): (ConnectionHandle, Connection),
        reach: Reach,
        flight: Option<Flight>,
        options: &Options,
    ) -> Self {
        Self {
            endpoint,
            handle,
            connection,
            reach,
            flight,
            inbox: Inbox::new(stream_id(), tuning::buffer(options) as u32),
            spares: Spares::default(),
            opened: false,
            blocked: false,
            delivered: false,
            lost: None,
            changed: true,
            packet: Vec::new(),
        }
    }

    /// Takes a datagram. Says whether it tries to start another connection instead.
    pub(crate) fn receive(&mut self, datagram: &[u8]) -> bool {
        self.packet.clear();
        let now = Instant::now();
        match self.endpoint.handle(now, PEER, None, None, datagram.into(), &mut self.packet) {
            Some(DatagramEvent::ConnectionEvent(_, event)) => {
                self.connection.handle_event(event);
                self.settle();
                if self.opened {
                    self.inbox.note_datagram(&mut self.connection);
                }
                false
            }
            Some(DatagramEvent::NewConnection(incoming)) => {
                self.endpoint.ignore(incoming);
                true
            }
            _ => false,
        }
    }

    /// Runs the timers that are due, and hands each datagram that is ready to `send`.
    pub(crate) fn transmit(&mut self, mut send: impl FnMut(&[u8])) {
        let now = Instant::now();
        self.spares.expire(now);
        if self.connection.poll_timeout().is_some_and(|due| due <= now) {
            self.connection.handle_timeout(now);
            self.settle();
        }
        while self.changed {
            self.packet.clear();
            match self.connection.poll_transmit(now, 1, &mut self.packet) {
                Some(transmit) => send(&self.packet[..transmit.size]),
                None => self.changed = false,
            }
        }
    }

    /// When [`transmit`](Self::transmit) has something to do even if no datagram comes.
    pub(crate) fn next_timer(&mut self) -> Option<Instant> {
        self.connection.poll_timeout().into_iter().chain(self.spares.expiry()).min()
    }

    fn settle(&mut self) {
        (self.changed, self.blocked) = (true, false);
        while let Some(event) = self.connection.poll_endpoint_events() {
            if let Some(answer) = self.endpoint.handle_event(self.handle, event) {
                self.connection.handle_event(answer);
            }
        }
        while let Some(event) = self.connection.poll() {
            match event {
                Event::ConnectionLost { reason } => self.lost = Some(reason),
                Event::Stream(StreamEvent::Finished { .. }) => self.delivered = true,
                _ => {}
            }
        }
        if !self.opened && !self.connection.is_handshaking() {
            self.opened = match self.connection.side() {
                Side::Client => self.connection.streams().open(Dir::Bi).is_some(),
                Side::Server => self.connection.streams().accept(Dir::Bi).is_some(),
            };
        }
    }

    /// Fails once the connection has ended.
    pub(crate) fn check(&self) -> Result<()> {
        let Some(lost) = &self.lost else { return Ok(()) };
        Err(match lost {
            ConnectionError::ApplicationClosed(close) if close.error_code == REFUSED.into() => {
                Error::io("connect", rendezvous::refusal(&close.reason))
            }
            // QUIC's codes from 0x100 are TLS's alerts.
            ConnectionError::TransportError(error) if u64::from(error.code) >> 8 == 1 => {
                crate::tls::rejected(&error.reason)
            }
            ConnectionError::TransportError(_) | ConnectionError::VersionMismatch => {
                Error::protocol(format_args!("QUIC failed ({lost})"))
            }
            ConnectionError::ConnectionClosed(close) if u64::from(close.error_code) >> 8 == 1 => {
                Error::protocol(format_args!("the peer refused the TLS handshake ({close})"))
            }
            _ => Error::disconnected(),
        })
    }

    /// Moves what has arrived into `buffer`, and says how much. The stream's end is an error.
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if !self.opened {
            return Ok(0);
        }
        let outcome = self.inbox.read(&mut self.connection, buffer);
        self.changed |= self.inbox.take_news();
        outcome
    }

    /// Writes a few bytes of the handshake, for which there is always room, once the stream exists.
    pub(crate) fn say(&mut self, bytes: &[u8]) -> Result<bool> {
        Ok(self.opened && self.queue(Bytes::copy_from_slice(bytes))? == bytes.len())
    }

    /// Notes how much the peer's socket holds. Call it before [`write`](Self::write).
    pub(crate) fn set_capacity(&mut self, bytes: usize) {
        if let Some(flight) = &mut self.flight {
            flight.set_capacity(bytes);
        }
    }

    /// Sends as much of `parts` as there is room for, and says how much.
    pub(crate) fn write(
        &mut self,
        parts: &[IoSlice<'_>],
        send: impl FnMut(&[u8]),
    ) -> Result<usize> {
        self.check()?;
        let room = self.flight.as_mut().map_or(DATAGRAM_SIZE, Flight::room);
        if room == 0 || self.blocked {
            return Ok(0);
        }
        // Packets of equal length let the peer decrypt one while the next is encrypted.
        let total: usize = parts.iter().map(|part| part.len()).sum();
        let bytes = self.spares.join(parts, total.div_ceil(total.div_ceil(room).max(1)));
        let written = self.queue(bytes)?;
        if written > 0 {
            self.transmit(send);
            if let Some(flight) = &mut self.flight {
                flight.sent(written);
            }
        }
        Ok(written)
    }

    fn queue(&mut self, bytes: Bytes) -> Result<usize> {
        let len = bytes.len();
        let count = match self.connection.send_stream(stream_id()).write_chunks(&mut [bytes]) {
            Ok(written) => written.bytes,
            Err(WriteError::Blocked) => 0,
            Err(_) => return Err(Error::disconnected()),
        };
        (self.changed, self.blocked) = (true, count < len);
        Ok(count)
    }

    /// Ends the stream in this direction, if that has not been done.
    pub(crate) fn finish(&mut self, mut send: impl FnMut(&[u8])) {
        if self.connection.send_stream(stream_id()).finish().is_ok() {
            self.changed = true;
            self.transmit(&mut send);
            // A second packet makes the peer acknowledge at once.
            self.connection.ping();
            self.changed = true;
            self.transmit(send);
        }
    }

    pub(crate) fn is_delivered(&self) -> bool {
        self.delivered
    }

    /// Ends the connection. The peer can still read what has reached it.
    pub(crate) fn close(&mut self, refusal: Option<&Error>, send: impl FnMut(&[u8])) {
        let (code, reason) = match refusal {
            Some(error) => (REFUSED, error.to_string().into()),
            None => (CLOSED, Bytes::new()),
        };
        self.connection.close(Instant::now(), code.into(), reason);
        self.changed = true;
        self.transmit(send);
    }
}

fn stream_id() -> StreamId {
    StreamId::new(Side::Client, Dir::Bi, 0)
}

fn endpoint(server: Option<ServerConfig>) -> Endpoint {
    let mut config = EndpointConfig::default();
    config.max_udp_payload_size(LOCAL_MTU).expect("a size that QUIC allows");
    Endpoint::new(Arc::new(config), server.map(Arc::new), true, None)
}
