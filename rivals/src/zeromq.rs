//! ZeroMQ over `ipc://`: a PAIR socket, which does the least routing, and one reused message.
//! It copies each message that it sends.

use std::io;

use ipc_core::{AddressKind, Error, Info, Result};

use crate::adapter::{CONNECTING, NAP, SOCKET_BUFFER, System};

pub struct ZeroMq {
    socket: zmq::Socket,
    message: zmq::Message,
}

impl ZeroMq {
    /// `attach` binds or connects the socket.
    fn new(path: &str, attach: fn(&zmq::Socket, &str) -> zmq::Result<()>) -> Result<Self> {
        let open = || {
            let socket = zmq::Context::new().socket(zmq::PAIR)?;
            let nap = NAP.as_millis() as i32;
            socket.set_rcvtimeo(nap)?;
            socket.set_sndtimeo(nap)?;
            socket.set_linger(nap)?;
            socket.set_sndbuf(SOCKET_BUFFER as i32)?;
            attach(&socket, &format!("ipc://{path}"))?;
            Ok(Self { socket, message: zmq::Message::new() })
        };
        open().map_err(failed)
    }
}

impl System for ZeroMq {
    const INFO: Info = Info::new("zeromq", "libzmq's PAIR socket over ipc://", AddressKind::Path);
    const MAX_MESSAGE: usize = usize::MAX;
    const HAS_THREAD: bool = true;

    fn host(path: &str, invite: impl FnOnce() -> Result<()>) -> Result<Self> {
        let mut host = Self::new(path, zmq::Socket::bind)?;
        invite()?;
        // ZeroMQ connects in the background, and only a message shows that it has.
        for _ in 0..CONNECTING.div_duration_f64(NAP) as u32 {
            if host.receive(true)? {
                return Ok(host);
            }
        }
        Err(Error::timed_out("ZeroMQ to connect"))
    }

    fn join(path: &str, joined: impl FnOnce() -> Result<()>) -> Result<Self> {
        let guest = Self::new(path, zmq::Socket::connect)?;
        guest.socket.send("connected", 0).map_err(failed)?;
        joined().map(|()| guest)
    }

    fn send(&mut self, message: &[u8], sleeps: bool) -> Result<bool> {
        got_through(self.socket.send(message, flags(sleeps)))
    }

    fn receive(&mut self, sleeps: bool) -> Result<bool> {
        got_through(self.socket.recv(&mut self.message, flags(sleeps)))
    }

    fn message(&self) -> &[u8] {
        &self.message
    }
}

fn flags(sleeps: bool) -> i32 {
    if sleeps { 0 } else { zmq::DONTWAIT }
}

fn got_through(outcome: zmq::Result<()>) -> Result<bool> {
    match outcome {
        Ok(()) => Ok(true),
        Err(zmq::Error::EAGAIN | zmq::Error::EINTR) => Ok(false),
        Err(cause) => Err(failed(cause)),
    }
}

fn failed(cause: zmq::Error) -> Error {
    Error::io("use ZeroMQ", io::Error::from(cause))
}
