//! Listening and connecting over UDP.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::{self, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use ipc_core::{Deadline, Endpoint, Error, Info, Options, Result, ShutdownHandle};
use ipc_link::rendezvous::{Hello, Redial, inet};
use ipc_link::shutdown::StopSignal;
use ipc_sys::{self as sys, Socket};
use quinn_udp::{RecvMeta, UdpSocketState};

use crate::detour::{Detour, Port};
use crate::handshake::{self, Host, PendingClient};
use crate::listener::{ClientSource, QuicListener};
use crate::machine::Machine;
use crate::published_cert::PublishedCert;
use crate::stream::QuicStream;
use crate::tls;
use crate::tuning::{self, DATAGRAM_SIZE, Reach};
use crate::wire::Wire;

/// The most datagrams that are read in one go, so that a flood cannot outlast a deadline.
const MOST_DATAGRAMS: usize = 64;
/// QUIC's first packet is padded to this length.
const FIRST_PACKET: usize = 1200;

pub(crate) fn listen<T>(
    info: &Info,
    address: &OsStr,
    options: &Options,
    wrap: fn(QuicStream) -> T,
) -> Result<QuicListener<T>> {
    let hello = Hello::new(info, options)?;
    let local = inet::resolve_own(address)?;
    let (config, published) = match options.get_certificates() {
        Some(folder) => (tls::server_from(folder)?, None),
        None if Reach::of(local.ip()) == Reach::Local => {
            let (config, certificate) = tls::fresh_server()?;
            (config, Some(PublishedCert::publish(&certificate)?))
        }
        None => return Err(needs_certificates(address, "cert.pem and key.pem")),
    };
    let failed = |cause| inet::cannot_listen(address, cause);
    let socket = sys::above_standard_streams(|| UdpSocket::bind(local)).map_err(failed)?;
    let local = socket.local_addr().map_err(failed)?;
    let socket = Socket::adopt(socket)?;
    socket.make_revocable();
    socket.request_buffers(tuning::buffer(options));
    let state = UdpSocketState::new((&socket).into()).map_err(failed)?;
    let port = Arc::new(Port { socket, state, local });
    let buffer = vec![0; DATAGRAM_SIZE].into();
    let source = UdpPort { port, buffer, published, stop: StopSignal::default() };
    let host = Host { config, hello, options: options.clone() };
    Ok(QuicListener::new(Endpoint::new(info.name, local.to_string()), source, host, wrap))
}

pub(crate) fn connect(info: &Info, address: &OsStr, options: &Options) -> Result<QuicStream> {
    let deadline = Deadline::after(options.get_connect_timeout());
    let mut redial = Redial::new(options, deadline);
    loop {
        match connect_once(info, address, options, deadline) {
            Err(error) => redial.after(error)?,
            outcome => return outcome,
        }
        std::thread::sleep(redial.pause_left().unwrap_or_default());
    }
}

fn connect_once(
    info: &Info,
    address: &OsStr,
    options: &Options,
    deadline: Deadline,
) -> Result<QuicStream> {
    let (hello, text) = (Hello::new(info, options)?, address.to_string_lossy());
    let dial = |peer: SocketAddr| {
        let reach = Reach::of(peer.ip());
        let (config, name) = match options.get_certificates() {
            Some(folder) => (tls::client_from(folder)?, host_of(&text)),
            None if reach == Reach::Local => (tls::vouched_client()?, tls::LOCAL_NAME),
            None => return Err(needs_certificates(address, "ca.pem")),
        };
        let machine = Machine::connect(config, name, reach, options)?;
        let wire = Wire::udp(inet::any_local(peer), peer, options)?;
        handshake::greet(wire, machine, hello, options, deadline)
    };
    let mut failure = None;
    for peer in inet::resolve(address)? {
        match dial(peer) {
            Err(Error::Disconnected { .. }) => {}
            // Another of the name's addresses may have a route.
            Err(error @ Error::Io { .. }) => failure = Some(error),
            outcome => return outcome,
        }
    }
    Err(failure
        .unwrap_or_else(|| Error::at_address("connect to", text, io::ErrorKind::ConnectionRefused)))
}

/// The `HOST` of `HOST:PORT`, without the brackets and the zone of an IPv6 address.
fn host_of(address: &str) -> &str {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    host.split_once('%').map_or(host, |(host, _)| host)
}

fn needs_certificates(address: &OsStr, files: &str) -> Error {
    let reason = format!(
        "beyond loopback QUIC needs your certificates; \
         put {files} in a folder, and name it with `Options::certificates`"
    );
    Error::invalid_address(address.to_string_lossy(), reason)
}

struct UdpPort {
    port: Arc<Port>,
    buffer: Box<[u8]>,
    published: Option<PublishedCert>,
    stop: StopSignal,
}

impl ClientSource for UdpPort {
    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.stop.handle()
    }

    fn admit(
        &mut self,
        pending: &mut VecDeque<PendingClient>,
        host: &Host,
        deadline: Deadline,
    ) -> Result<()> {
        let Port { socket, state, local } = &*self.port;
        let wires = pending.iter().filter_map(|client| client.wire.as_ref());
        sys::wait_for_any(
            wires.map(Wire::input).chain([socket]).chain(self.stop.socket()),
            deadline,
        )?;
        self.stop.check()?;
        self.published.iter().for_each(PublishedCert::claim);
        for _ in 0..MOST_DATAGRAMS {
            let mut meta = [RecvMeta::default()];
            match state.recv(socket.into(), &mut [IoSliceMut::new(&mut self.buffer)], &mut meta) {
                Ok(_) => {}
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => break,
                Err(cause) => return Err(Error::io("accept a client", cause)),
            }
            let [RecvMeta { addr: peer, len, stride, dst_ip, .. }] = meta;
            for datagram in self.buffer[..len].chunks(stride.max(1)) {
                let is_theirs = |client: &PendingClient| {
                    client.detour.as_ref().is_some_and(|way| way.peer == peer)
                };
                let known = pending.iter().position(is_theirs);
                if known.is_some_and(|at| pending[at].receive(datagram, host))
                    || datagram.len() < FIRST_PACKET
                {
                    continue;
                }
                let (port, local) = (Arc::clone(&self.port), dst_ip.unwrap_or(local.ip()));
                let mut client = PendingClient::new(Some(Detour { port, peer, local }), None);
                if client.receive(datagram, host) {
                    // A client that gave up may have left its port to this one.
                    known.and_then(|at| pending.remove(at));
                    // The client looks for the file as soon as it is answered.
                    self.published.as_mut().map_or(Ok(()), PublishedCert::renew)?;
                    pending.push_back(client);
                } else {
                    let why = "a client's first datagram does not begin a QUIC connection";
                    host.options.report_refusal(&Error::protocol(why));
                }
            }
        }
        Ok(())
    }
}
