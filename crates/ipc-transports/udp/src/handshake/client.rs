//! The client's side of the handshake.

use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::time::Duration;
use std::{io, vec};

use ipc_core::readiness::{Connecting, Handshake};
use ipc_core::{Deadline, Error, Info, Interest, Options, Readiness, Result};
use ipc_link::rendezvous::inet::{self, Lookup};
use ipc_link::rendezvous::{self, ACCEPT, Hello, Redial};
use ipc_sys::{check_now, fd, sleep_on};

use super::{ANY_DATAGRAM, DATAGRAMS_PER_CALL, Halves, Offer, Sockets, at_port};
use crate::port::Port;
use crate::sys;

/// How often the hello is repeated, which makes up for a full queue and notices a dead listener.
const REPEAT_EVERY: Duration = Duration::from_millis(250);

pub(crate) fn connect(info: Info, address: &OsStr, options: &Options) -> Result<Halves> {
    let mut client = Client::new(info, address, options, Lookup::now)?;
    loop {
        if let Some(connection) = client.try_finish()? {
            return Ok(connection);
        }
        sleep_on(client.arm()?)?;
    }
}

pub(crate) fn start_connect(
    info: Info,
    address: &OsStr,
    options: &Options,
) -> Result<Connecting<Halves>> {
    Client::new(info, address, options, Lookup::start).map(Connecting::new)
}

/// Tries each of the host's addresses in turn.
struct Client {
    info: Info,
    address: OsString,
    options: Options,
    deadline: Deadline,
    lookup: Option<Lookup>,
    peers: Vec<SocketAddr>,
    untried: vec::IntoIter<SocketAddr>,
    redial: Redial,
    call: Option<Call>,
}

impl Client {
    fn new(
        info: Info,
        address: &OsStr,
        options: &Options,
        look_up: fn(&OsStr) -> Result<Lookup>,
    ) -> Result<Self> {
        let deadline = Deadline::after(options.get_connect_timeout());
        Ok(Self {
            info,
            address: address.to_owned(),
            options: options.clone(),
            deadline,
            redial: Redial::new(options, deadline),
            peers: Vec::new(),
            lookup: Some(look_up(address)?),
            untried: Vec::new().into_iter(),
            call: None,
        })
    }

    /// Goes on with the address that is being tried, or starts on the next.
    fn advance(&mut self) -> Result<Option<Halves>> {
        let failed = |cause: io::Error| {
            let refused = sys::is_unreachable(&cause);
            let cause = if refused { io::ErrorKind::ConnectionRefused.into() } else { cause };
            Error::at_address("connect to", self.address.to_string_lossy(), cause)
        };
        let mut call = match self.call.take() {
            Some(call) => call,
            None => {
                let listener = self.untried.next().ok_or(io::ErrorKind::NotFound.into());
                let line = listener.and_then(dial).map_err(failed)?;
                Call::start(&self.info, line, &self.options, failed)?
            }
        };
        let Some((theirs, peer)) = call.hear(failed)? else {
            self.call = Some(call);
            return Ok(None);
        };
        let offer = Offer::decode(theirs.detail).check()?;
        call.sockets.connect(peer, offer).map_err(failed)?;
        let screen = Some(at_port(peer, offer.sending_port));
        call.sockets.into_halves(&theirs, screen, &self.options).map(Some)
    }
}

impl Handshake<Halves> for Client {
    fn try_finish(&mut self) -> Result<Option<Halves>> {
        if let Some(found) = self.lookup.as_mut().map_or(Ok(None), Lookup::try_finish)? {
            (self.lookup, self.peers) = (None, found);
        }
        if self.redial.pause_left().is_some() {
            return Ok(None);
        }
        if self.call.is_none() {
            self.untried = self.peers.clone().into_iter();
        }
        while self.lookup.is_none() {
            match self.advance() {
                Err(Error::NoListener { .. } | Error::Io { .. }) if self.untried.len() > 0 => {}
                Err(error) => return self.redial.after(error).map(|()| None),
                Ok(None) => break,
                outcome => return outcome,
            }
        }
        if self.deadline.has_passed() { Err(Error::timed_out(ACCEPT)) } else { Ok(None) }
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        let until = Readiness::wait_until(self.deadline);
        let Some(call) = &self.call else {
            return Ok(until.recheck_in(self.redial.pause_left().or(Some(Lookup::RETRY))));
        };
        let sockets = until
            .or(fd(&*call.line), Interest::Recv)
            .or(fd(&*call.sockets.receiving), Interest::Recv);
        // One call reads only so many strangers' datagrams, so more may be queued.
        check_now(sockets.recheck_in(call.repeat.remaining()))
    }
}

/// A socket that is connected to `listener`, and the address that the route gave it.
fn dial(listener: SocketAddr) -> io::Result<(Port, SocketAddr)> {
    let line = Port::open(inet::any_local(listener))?;
    line.connect(listener)?;
    let local = line.local_addr()?;
    Ok((line, local))
}

struct Call {
    /// The socket that the hello goes from. Only a refusal or an error comes back to it.
    line: Port,
    ours: Hello,
    sockets: Sockets,
    buffer: Vec<u8>,
    /// When to send the hello again.
    repeat: Deadline,
}

impl Call {
    fn start(
        info: &Info,
        (line, local): (Port, SocketAddr),
        options: &Options,
        failed: impl Fn(io::Error) -> Error,
    ) -> Result<Self> {
        let ours = Hello::new(info, options)?;
        // The standard library keys its hashers from the system's random source.
        let sockets = Sockets::bind(local, RandomState::new().hash_one(local), options)?;
        // The kernel may have picked the very port that is called, which shows that it was free.
        let called = line.peer_addr().map_err(&failed)?;
        let ports = [local.port(), sockets.offer.receiving_port, sockets.offer.sending_port];
        if called.ip() == local.ip() && ports.contains(&called.port()) {
            return Err(failed(io::ErrorKind::ConnectionRefused.into()));
        }
        Ok(Self { line, ours, sockets, buffer: vec![0; ANY_DATAGRAM], repeat: Deadline::NOW })
    }

    /// Sends the hello if that is due, and returns the answer if it has come.
    fn hear(&mut self, failed: impl Fn(io::Error) -> Error) -> Result<Option<(Hello, SocketAddr)>> {
        let mut news = Ok(0);
        if self.repeat.has_passed() {
            news = self.line.send(&self.sockets.hello(self.ours));
            self.repeat = Deadline::after(REPEAT_EVERY);
        }
        let cause = match news.and_then(|_| self.line.recv(&mut self.buffer)) {
            Ok(len) => return Err(self.refusal(len, failed)),
            Err(cause) => cause,
        };
        // A listener may accept and close at once, so its answer takes precedence over an error.
        match self.answer().map_err(&failed)? {
            None if !sys::is_transient(&cause) => Err(failed(cause)),
            answer => Ok(answer),
        }
    }

    /// The listener's answer and where it came from, passing over strangers' datagrams.
    fn answer(&mut self) -> io::Result<Option<(Hello, SocketAddr)>> {
        for _ in 0..DATAGRAMS_PER_CALL {
            let (len, sender) = match self.sockets.receiving.recv_from(&mut self.buffer) {
                Err(cause) if sys::is_transient(&cause) => break,
                outcome => outcome?,
            };
            let theirs = self.ours.decode_peer(&self.buffer[..len]).ok().flatten();
            let token = self.sockets.offer.token;
            if let Some(theirs) = theirs.filter(|hello| Offer::decode(hello.detail).token == token)
            {
                return Ok(Some((theirs, sender)));
            }
        }
        Ok(None)
    }

    /// The error for `len` bytes that came back from the listener's own port.
    fn refusal(&self, len: usize, failed: impl Fn(io::Error) -> Error) -> Error {
        let received = &self.buffer[..len];
        match self.ours.decode_peer(received) {
            Err(mismatch) => mismatch,
            Ok(None) => Error::protocol("this side speaks udp and the peer's hello is cut short"),
            Ok(Some(_)) => failed(rendezvous::refusal(&received[Hello::SIZE..])),
        }
    }
}
