//! Reaching a listener's socket, without blocking.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;
use std::{io, vec};

use ipc_core::{AddressKind, Deadline, Error, Info, Interest, Options, Readiness, Result};
use ipc_sys::{self as sys, AbstractName, Socket};

use super::Redial;
use super::inet::{self, Lookup};
use crate::ACCEPT;

/// How soon to try again when a listener's backlog is full. No event signals that it has room
/// again.
const BACKLOG_RETRY: Duration = Duration::from_millis(2);

/// A stream socket that is being connected to a path or to `HOST:PORT`.
#[derive(Debug)]
pub struct Dialer {
    address: OsString,
    deadline: Deadline,
    /// `None` for a Unix socket.
    tcp: Option<Tcp>,
    name: Option<AbstractName>,
    redial: Redial,
}

#[derive(Debug)]
struct Tcp {
    lookup: Option<Lookup>,
    peers: Vec<SocketAddr>,
    untried: vec::IntoIter<SocketAddr>,
    trying: Option<Socket>,
    buffer: Option<usize>,
}

impl Dialer {
    /// `look_up` is [`Lookup::now`] for a caller that may block, and else [`Lookup::start`].
    pub fn new(
        info: &Info,
        address: &OsStr,
        options: &Options,
        deadline: Deadline,
        look_up: fn(&OsStr) -> Result<Lookup>,
    ) -> Result<Self> {
        let lookup = (info.address == AddressKind::HostPort).then(|| look_up(address));
        let tcp = lookup.transpose()?.map(|lookup| Tcp {
            lookup: Some(lookup),
            peers: Vec::new(),
            untried: Vec::new().into_iter(),
            trying: None,
            buffer: inet::tcp_buffer(options),
        });
        let (name, redial) = (AbstractName::of(address, options), Redial::new(options, deadline));
        Ok(Self { address: address.to_owned(), deadline, tcp, name, redial })
    }

    /// The socket, once it is connected.
    pub fn try_finish(&mut self) -> Result<Option<Socket>> {
        if self.redial.pause_left().is_some() {
            return Ok(None);
        }
        let outcome = match (&mut self.tcp, &self.name) {
            (Some(tcp), _) => tcp.try_finish(&self.address, self.deadline),
            (None, Some(name)) => name.dial(),
            (None, None) => sys::dial(Path::new(&self.address)),
        };
        match outcome {
            Ok(None) if self.deadline.has_passed() => {
                Err(Error::timed_out(if self.tcp.is_some() { inet::HOST } else { ACCEPT }))
            }
            Err(error) => self.redial.after(error).map(|()| None),
            outcome => outcome,
        }
    }

    /// What to sleep on after [`try_finish`](Self::try_finish) returned `None`.
    pub fn readiness(&self) -> Readiness<'_> {
        let until = Readiness::wait_until(self.deadline);
        if let Some(pause) = self.redial.pause_left() {
            return until.recheck_in(Some(pause));
        }
        match &self.tcp {
            Some(Tcp { trying: Some(socket), .. }) => until.or(sys::fd(socket), Interest::Send),
            Some(_) => until.recheck_in(Some(Lookup::RETRY)),
            None => until.recheck_in(Some(BACKLOG_RETRY)),
        }
    }
}

impl Tcp {
    fn try_finish(&mut self, address: &OsStr, deadline: Deadline) -> Result<Option<Socket>> {
        if let Some(lookup) = &mut self.lookup {
            let Some(peers) = lookup.try_finish()? else { return Ok(None) };
            (self.lookup, self.peers) = (None, peers);
        }
        if self.trying.is_none() {
            self.untried = self.peers.clone().into_iter();
        }
        loop {
            match self.try_peer(deadline) {
                Err(_) if self.untried.len() > 0 => {}
                outcome => return outcome.map_err(|cause| inet::cannot_connect(address, cause)),
            }
        }
    }

    /// Goes on with the address that is being tried, or starts on the next.
    fn try_peer(&mut self, deadline: Deadline) -> io::Result<Option<Socket>> {
        let socket = match self.trying.take() {
            Some(socket) => socket,
            None => {
                let peer = self.untried.next().ok_or(io::ErrorKind::NotFound)?;
                sys::start_tcp(peer, self.buffer, deadline)?
            }
        };
        if !sys::wait_for(&socket, Interest::Send, Deadline::NOW)? {
            self.trying = Some(socket);
            return Ok(None);
        }
        sys::finish_tcp(&socket).map(|()| Some(socket))
    }
}
