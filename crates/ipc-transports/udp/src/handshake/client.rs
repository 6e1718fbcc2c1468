//! The client's side of the handshake.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use ipc_core::{Deadline, Error, Options, Result, Transport};
use ipc_transport_support::rendezvous::{self, ACCEPT, Hello, inet};

use super::{ANY_DATAGRAM, DATAGRAMS_PER_CALL, Offer, Sockets, at_port, open};
use crate::{Udp, sys};

/// How often the hello is repeated, which makes up for a full queue and notices a dead listener.
const REPEAT_EVERY: Duration = Duration::from_millis(250);

pub(crate) fn connect(address: &OsStr, options: &Options) -> Result<Udp> {
    let deadline = Deadline::after(options.get_connect_timeout());
    let failed = |cause: io::Error| {
        let refused = sys::is_unreachable(&cause);
        let cause = if refused { io::ErrorKind::ConnectionRefused.into() } else { cause };
        Error::at_address("connect to", address.to_string_lossy(), cause)
    };
    let mut outcome = Err(failed(io::ErrorKind::NotFound.into()));
    for listener in inet::resolve(address)? {
        outcome = dial(listener).map_err(failed).and_then(|(line, local)| {
            let ours = Hello::new(&Udp::INFO, options)?;
            // The standard library keys its hashers from the system's random source.
            let sockets = Sockets::bind(local, RandomState::new().hash_one(local), options)?;
            // The kernel may have picked the very port that is called, which shows that it was free.
            let called = line.peer_addr().map_err(failed)?;
            let ports = [local.port(), sockets.offer.receiving_port, sockets.offer.sending_port];
            if called.ip() == local.ip() && ports.contains(&called.port()) {
                return Err(failed(io::ErrorKind::ConnectionRefused.into()));
            }
            Call { line, ours, sockets, buffer: vec![0; ANY_DATAGRAM] }
                .run(options, deadline, failed)
        });
        if !matches!(outcome, Err(Error::NoListener { .. } | Error::Io { .. })) {
            break;
        }
    }
    outcome
}

/// A socket that is connected to `listener`, and the address that the route gave it.
fn dial(listener: SocketAddr) -> io::Result<(UdpSocket, SocketAddr)> {
    let line = open(inet::any_local(listener))?;
    line.connect(listener)?;
    let local = line.local_addr()?;
    Ok((line, local))
}

struct Call {
    /// The socket that the hello goes from. Only bad news comes back to it.
    line: UdpSocket,
    ours: Hello,
    sockets: Sockets,
    buffer: Vec<u8>,
}

impl Call {
    fn run(
        mut self,
        options: &Options,
        deadline: Deadline,
        failed: impl Fn(io::Error) -> Error,
    ) -> Result<Udp> {
        let mut repeat = Deadline::NOW;
        loop {
            let mut news = Ok(0);
            if repeat.has_passed() {
                news = self.line.send(&self.sockets.hello(self.ours));
                repeat = Deadline::after(REPEAT_EVERY);
            }
            match news.and_then(|_| self.line.recv(&mut self.buffer)) {
                Ok(len) => return Err(self.refusal(len, failed)),
                Err(cause) => {
                    // A listener may accept and close at once, so its answer counts for more.
                    if let Some((theirs, peer)) = self.answer().map_err(&failed)? {
                        let offer = Offer::decode(theirs.detail).check()?;
                        self.sockets.connect(peer, offer).map_err(&failed)?;
                        let screen = Some(at_port(peer, offer.sending_port));
                        return self.sockets.into_connection(&theirs, screen, options);
                    }
                    if !sys::is_transient(&cause) {
                        return Err(failed(cause));
                    }
                }
            }
            if deadline.has_passed() {
                return Err(Error::timed_out(ACCEPT));
            }
            let pause = repeat.remaining().unwrap_or(REPEAT_EVERY);
            sys::wait([&self.line, &self.sockets.receiving], deadline.within(pause))?;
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
