//! The listener's side of the handshake. It never waits for one client.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fmt;
use std::net::SocketAddr;

use ipc_core::{
    Deadline, Endpoint, Error, Info, Interest, Listener, Options, Readiness, Result,
    ShutdownHandle, Transport,
};
use ipc_link::is_shortage;
use ipc_link::rendezvous::{Hello, inet};
use ipc_link::shutdown::StopSignal;
use ipc_sys::{check_now, fd, sleep_on};
use socket2::SockRef;

use super::{ANY_DATAGRAM, BUFFER, DATAGRAMS_PER_CALL, Halves, Offer, Sockets, discard_queued};
use crate::port::Port;
use crate::sys;

/// How many accepted clients are remembered, so that a repeated hello is not accepted again. An
/// older client has long connected its sockets, which then turn a second answer away.
const REMEMBERED: usize = 1024;

/// A claimed port that accepts UDP connections. See [`Listener`] for its methods.
pub struct UdpListener<T> {
    wrap: fn(Halves) -> T,
    socket: Port,
    local: SocketAddr,
    endpoint: Endpoint,
    ours: Hello,
    options: Options,
    accepted: VecDeque<(SocketAddr, u64)>,
    /// A client that could not be served for lack of memory or descriptors, with its hello and that
    /// error's text.
    put_back: Option<(SocketAddr, Hello, String)>,
    buffer: Vec<u8>,
    stop: StopSignal,
}

impl<T> UdpListener<T> {
    pub(crate) fn open(
        info: Info,
        address: &OsStr,
        options: &Options,
        wrap: fn(Halves) -> T,
    ) -> Result<Self> {
        let ours = Hello::new(&info, options)?;
        let failed = |cause| inet::cannot_listen(address, cause);
        let socket = Port::open(inet::resolve_own(address)?).map_err(failed)?;
        // The buffer is the backlog. With a smaller one, clients get in by repeating their hello.
        let _ = SockRef::from(&*socket).set_recv_buffer_size(BUFFER);
        let local = socket.local_addr().map_err(failed)?;
        Ok(Self {
            wrap,
            socket,
            local,
            endpoint: Endpoint::new(info.name, local.to_string()),
            ours,
            options: options.clone(),
            accepted: VecDeque::new(),
            put_back: None,
            buffer: vec![0; ANY_DATAGRAM],
            stop: StopSignal::default(),
        })
    }

    /// A wait for a client or a shutdown.
    fn input_by(&self, deadline: Deadline) -> Readiness<'_> {
        let client = Readiness::wait_until(deadline).or(fd(&*self.socket), Interest::Recv);
        self.stop.socket().map_or(client, |stop| client.or(fd(stop), Interest::Recv))
    }

    /// The next connection, if a client is waiting now.
    fn next_client(&mut self) -> Result<Option<Halves>> {
        self.stop.check()?;
        // In a forked child, that client is still the parent's.
        if let Some((client, theirs, _)) = self.put_back.take().filter(|_| self.socket.is_owned()) {
            if let Some(connection) = self.serve(client, theirs)? {
                return Ok(Some(connection));
            }
        }
        for _ in 0..DATAGRAMS_PER_CALL {
            let (len, client) = match self.socket.recv_from(&mut self.buffer) {
                Ok(received) => received,
                Err(cause) if sys::is_transient(&cause) => break,
                Err(cause) if sys::is_unreachable(&cause) => continue,
                Err(cause) => return Err(Error::io("accept a client", cause)),
            };
            let received = &self.buffer[..len];
            match self.ours.decode_peer(received) {
                Ok(Some(theirs)) => match self.serve(client, theirs)? {
                    None => {}
                    connection => return Ok(connection),
                },
                Ok(None) => {}
                Err(why) => {
                    self.options.report_refusal(&why);
                    if len >= Hello::SIZE && received.starts_with(&Hello::MAGIC) {
                        // Our hello lets the client name both sides in its error.
                        self.refuse(client, "");
                    }
                }
            }
        }
        Ok(None)
    }

    /// Welcomes a client. After a shortage the client is kept for the next call. Any other error is
    /// sent to the client as well.
    fn serve(&mut self, client: SocketAddr, theirs: Hello) -> Result<Option<Halves>> {
        self.welcome(client, &theirs).inspect_err(|error| {
            if is_shortage(error) {
                self.put_back = Some((client, theirs, error.to_string()));
            } else {
                self.refuse(client, &error.to_string());
            }
        })
    }

    /// Answers a client, unless its hello is a repeat or unusable, or it has given up.
    fn welcome(&mut self, client: SocketAddr, theirs: &Hello) -> Result<Option<Halves>> {
        let Ok(offer) = Offer::decode(theirs.detail).check() else { return Ok(None) };
        if self.accepted.contains(&(client, offer.token)) {
            return Ok(None);
        }
        let sockets = Sockets::bind(self.local, offer.token, &self.options)?;
        let answered = sockets.connect(client, offer).and_then(|()| {
            discard_queued(&sockets.receiving);
            sockets.sending.send(&sockets.hello(self.ours))?;
            sockets.sending.take_error()
        });
        // A client that gave up may have left its port to one of these sockets.
        let ports = [sockets.offer.receiving_port, sockets.offer.sending_port];
        let to_itself = ports.contains(&offer.receiving_port)
            && sockets.sending.local_addr().is_ok_and(|local| local.ip() == client.ip());
        // A client that was not answered has gone, or repeats its hello.
        if to_itself || !matches!(answered, Ok(None)) {
            return Ok(None);
        }
        if self.accepted.len() == REMEMBERED {
            self.accepted.pop_front();
        }
        self.accepted.push_back((client, offer.token));
        sockets.into_halves(theirs, None, &self.options).map(Some)
    }

    fn refuse(&self, client: SocketAddr, reason: &str) {
        // If this is lost, the client repeats its hello.
        let _ = self.socket.send_to(&[&self.ours.encode(), reason.as_bytes()].concat(), client);
    }
}

impl<T: Transport> Listener for UdpListener<T> {
    type Transport = T;

    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<T> {
        loop {
            if let Some(halves) = self.next_client()? {
                return Ok((self.wrap)(halves));
            }
            if deadline.has_passed() {
                return Err(Error::timed_out("a client"));
            }
            sleep_on(self.input_by(deadline))?;
        }
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.stop.handle()
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        if self.put_back.is_some() {
            return Ok(Readiness::Ready);
        }
        check_now(self.input_by(Deadline::NEVER))
    }
}

impl<T> Drop for UdpListener<T> {
    fn drop(&mut self) {
        if let Some((client, _, why)) = self.put_back.as_ref().filter(|_| self.socket.is_owned()) {
            self.refuse(*client, why);
        }
    }
}

impl<T> fmt::Debug for UdpListener<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("UdpListener").field(&self.endpoint).finish()
    }
}
