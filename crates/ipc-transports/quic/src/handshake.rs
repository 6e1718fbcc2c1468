//! What the two sides say on the stream between QUIC's handshake and the first message.
//!
//! 1. The client sends its [`Hello`], and the listener answers with its own. Their details hold
//!    the size of the socket buffer (`u64`) and the connection's UDP port (`u16`), little-endian.
//! 2. The client turns to that port, and sends one byte from there.
//! 3. The listener sends one byte when `accept` returns the connection.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Error, Options, Result};
use ipc_link::is_shortage;
use ipc_link::rendezvous::{ACCEPT, Hello, make_room};
use ipc_sys as sys;
use ipc_wait::{Policy, Waiter};
use quinn_proto::ServerConfig;

use crate::detour::Detour;
use crate::link::Link;
use crate::machine::Machine;
use crate::stream::{self, QuicStream};
use crate::tuning::Reach;
use crate::wire::Wire;

const GO: [u8; 1] = [1];
/// How long a listener keeps a client that does not finish its handshake.
const PATIENCE: Duration = Duration::from_secs(30);
/// The most datagrams of one client that are read in one go.
const MOST_DATAGRAMS: usize = 32;

fn describe(mut hello: Hello, wire: &Wire) -> [u8; Hello::SIZE] {
    hello.detail[..8].copy_from_slice(&(wire.capacity() as u64).to_le_bytes());
    hello.detail[8..10].copy_from_slice(&wire.port().to_le_bytes());
    hello.encode()
}

/// The smaller of the two sides' socket buffers.
fn capacity(theirs: &Hello, wire: &Wire) -> usize {
    let announced = u64::from_le_bytes(std::array::from_fn(|index| theirs.detail[index]));
    announced.min(wire.capacity() as u64) as usize
}

/// The client's side, from its first packet on.
pub(crate) fn greet(
    wire: Wire,
    machine: Machine,
    ours: Hello,
    options: &Options,
    deadline: Deadline,
) -> Result<QuicStream> {
    let (link, waiter) = (Link::new(wire, machine), &mut Waiter::for_kernel(Policy::BLOCK));
    let wire = &link.wire;
    let say = |waiter: &mut Waiter, bytes: &[u8]| {
        link.wait(waiter, deadline, ACCEPT, |state| {
            state.check()?;
            Ok(state.machine.say(bytes)?.then_some(()))
        })
    };
    let hear = |waiter: &mut Waiter, buffer: &mut [u8]| {
        link.wait(waiter, deadline, ACCEPT, |state| state.read(wire, buffer))
    };
    let mut exchange = || {
        say(waiter, &describe(ours, wire))?;
        let (mut heard, mut filled) = ([0; Hello::SIZE], 0);
        let theirs = loop {
            filled += hear(waiter, &mut heard[filled..])?;
            if let Some(theirs) = ours.decode_peer(&heard[..filled])? {
                break theirs;
            }
        };
        wire.redirect(u16::from_le_bytes([theirs.detail[8], theirs.detail[9]]))?;
        say(waiter, &GO)?;
        hear(waiter, &mut [0]).map(|_| theirs)
    };
    match exchange() {
        Ok(theirs) => {
            link.lock().machine.set_capacity(capacity(&theirs, wire));
            stream::open(link, theirs.agreed_limit(options), options)
        }
        Err(error) => {
            link.lock().machine.close(None, |datagram| wire.send(datagram));
            Err(error)
        }
    }
}

/// The settings that a listener uses for every client.
#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) config: ServerConfig,
    pub(crate) hello: Hello,
    pub(crate) options: Options,
}

/// How far a [`PendingClient`] has come.
pub(crate) enum Stage {
    Pending,
    Ready,
    /// It has left, or is no client of ours.
    Gone,
}

/// A client in its handshake, on the listener's side. Nothing here blocks.
#[derive(Debug)]
pub(crate) struct PendingClient {
    /// The QUIC state, which exists from the client's first packet on.
    machine: Option<Machine>,
    /// The way through the listener's UDP socket, until the client is heard on `wire`.
    pub(crate) detour: Option<Detour>,
    pub(crate) wire: Option<Wire>,
    heard: Vec<u8>,
    theirs: Option<Hello>,
    /// When the client last said anything.
    since: Instant,
    expires: Instant,
    /// Whether the client waits for the listener to recover from a shortage of memory or
    /// descriptors.
    pub(crate) is_put_back: bool,
}

impl PendingClient {
    pub(crate) fn new(detour: Option<Detour>, wire: Option<Wire>) -> Self {
        let since = Instant::now();
        let expires = since + PATIENCE;
        let (heard, is_put_back) = (Vec::new(), false);
        Self { machine: None, detour, wire, heard, theirs: None, since, expires, is_put_back }
    }

    /// Drops silent clients if there are too many, or if descriptors are short.
    pub(crate) fn make_room(pending: &mut VecDeque<Self>, host: &Host) {
        let has_input = |client: &Self| {
            client.is_put_back || client.wire.iter().any(|wire| sys::has_input(wire.input()))
        };
        make_room(pending, &host.options, |client| client.since, has_input);
    }

    /// Takes a datagram. Says whether it belongs to this client, and not to a new one or to none.
    pub(crate) fn receive(&mut self, datagram: &[u8], host: &Host) -> bool {
        self.since = Instant::now();
        if let Some(machine) = &mut self.machine {
            return !machine.receive(datagram);
        }
        let reach = self.detour.as_ref().map_or(Reach::Local, |way| Reach::of(way.peer.ip()));
        self.machine = Machine::accept(&host.config, datagram, reach, &host.options);
        self.machine.is_some()
    }

    /// When [`advance`](Self::advance) has something to do even if no datagram comes.
    pub(crate) fn next_timer(&mut self) -> Instant {
        let timer = self.machine.as_mut().and_then(Machine::next_timer);
        timer.map_or(self.expires, |timer| timer.min(self.expires))
    }

    /// Goes on as far as it can. An error is the listener's own, and the client has been told
    /// unless it [is put back](Self::is_put_back).
    pub(crate) fn advance(&mut self, host: &Host, buffer: &mut [u8]) -> Result<Stage> {
        for _ in 0..MOST_DATAGRAMS {
            let Some(datagram) = self.wire.as_ref().and_then(|wire| wire.recv(buffer)) else {
                break;
            };
            self.detour = None;
            self.receive(datagram, host);
        }
        if let Some(wire) = self.wire.as_ref().filter(|wire| !wire.needs_probes()) {
            wire.probe();
        }
        if self.wire.as_ref().is_some_and(Wire::is_gone) || self.expires <= Instant::now() {
            return Ok(Stage::Gone);
        }
        let outcome = self.converse(host);
        self.is_put_back = outcome.as_ref().is_err_and(is_shortage);
        let send = |datagram: &[u8]| match (&self.detour, &self.wire) {
            (Some(detour), _) => detour.send(datagram),
            (None, wire) => wire.iter().for_each(|wire| wire.send(datagram)),
        };
        match (&mut self.machine, &outcome) {
            (Some(machine), Err(error)) if !self.is_put_back => machine.close(Some(error), send),
            // The acknowledgement can ride on the last byte.
            (None, _) | (_, Ok(Stage::Ready)) => {}
            (Some(machine), _) => machine.transmit(send),
        }
        outcome
    }

    fn converse(&mut self, host: &Host) -> Result<Stage> {
        let Some(machine) = &mut self.machine else { return Ok(Stage::Pending) };
        let mut buffer = [0; Hello::SIZE + GO.len()];
        let rest = &mut buffer[self.heard.len()..];
        let Ok(count) = machine.check().and_then(|()| machine.read(rest)) else {
            return Ok(Stage::Gone);
        };
        self.heard.extend(&rest[..count]);
        if self.theirs.is_none() {
            let theirs = host.hello.decode_peer(&self.heard);
            let Ok(theirs) = theirs.inspect_err(|why| host.options.report_refusal(why)) else {
                // Our hello lets the client name both sides in its error. If this send fails, the
                // client still gets an error.
                let _ = machine.say(&host.hello.encode());
                return Ok(Stage::Gone);
            };
            if theirs.is_none() {
                return Ok(Stage::Pending);
            }
            if let Some(detour) = &self.detour {
                self.wire = match detour.own_wire(&host.options) {
                    Err(Error::Disconnected { .. }) => return Ok(Stage::Gone),
                    outcome => Some(outcome?),
                };
            }
            let hello = self.wire.as_ref().map(|wire| describe(host.hello, wire));
            if !hello.is_some_and(|hello| matches!(machine.say(&hello), Ok(true))) {
                return Ok(Stage::Gone);
            }
            self.theirs = theirs;
        }
        Ok(if self.heard.len() == buffer.len() { Stage::Ready } else { Stage::Pending })
    }

    /// Accepts a client that is [`Stage::Ready`]. `Disconnected` means that it has left.
    pub(crate) fn accept(self, options: &Options) -> Result<QuicStream> {
        let (Some(mut machine), Some(wire), Some(theirs)) = (self.machine, self.wire, self.theirs)
        else {
            return Err(Error::disconnected());
        };
        if !machine.say(&GO)? {
            return Err(Error::disconnected());
        }
        machine.transmit(|datagram| wire.send(datagram));
        machine.set_capacity(capacity(&theirs, &wire));
        stream::open(Link::new(wire, machine), theirs.agreed_limit(options), options)
    }
}
