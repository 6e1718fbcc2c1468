//! The client's side of the handshake.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{AddressKind, Deadline, Error, Info, Options, Result};

use super::{Detail, Hello, Role, Session, inet};
use crate::sys::{self, Handle, Interest, Socket};

/// What a client waits for, in `TimedOut`.
pub const ACCEPT: &str = "the listener to accept";
/// How soon to try again when a listener's backlog is full, which no event tells the end of.
pub(crate) const BACKLOG_RETRY: Duration = Duration::from_millis(2);
/// The most of a listener's reason for refusing that is read.
const REASON_SIZE: usize = 1024;

/// Connects to a path or to `HOST:PORT`, as `info` says, and shakes hands.
pub fn connect(info: &Info, address: impl AsRef<OsStr>, options: &Options) -> Result<Session> {
    connect_with(info, address, options, || Ok(Detail::default()))
}

/// Like [`connect`], for a client that has something to set up first. `prepare` runs once a
/// listener is known to be there, and its result becomes [`Arrival::detail`](super::Arrival::detail).
pub fn connect_with(
    info: &Info,
    address: impl AsRef<OsStr>,
    options: &Options,
    prepare: impl FnOnce() -> Result<Detail>,
) -> Result<Session> {
    let (address, mut ours) = (address.as_ref(), Hello::new(info, options)?);
    let deadline = Deadline::after(options.get_connect_timeout());
    let socket = if info.address == AddressKind::HostPort {
        inet::connect(address, options, deadline)?
    } else {
        dial(Path::new(address), deadline)?
    };
    ours.detail = prepare()?;
    let mut greeting = Greeting::send(socket, ours)?;
    loop {
        if let Some(session) = greeting.answer(options)? {
            return Ok(session);
        }
        if deadline.has_passed() {
            return Err(Error::timed_out(ACCEPT));
        }
        sys::wait_for(&*greeting.socket, Interest::Read, deadline)?;
    }
}

/// The cause to report when a listener gives `reason` for refusing.
pub fn refusal(reason: &[u8]) -> io::Error {
    let reason = String::from_utf8_lossy(&reason[..reason.len().min(REASON_SIZE)]);
    io::Error::other(format!("the listener reports: {}", reason.replace(char::is_control, " ")))
}

fn dial(path: &Path, deadline: Deadline) -> Result<Socket> {
    loop {
        if let Some(socket) = sys::dial(path)? {
            return Ok(socket);
        }
        if deadline.has_passed() {
            return Err(Error::timed_out(ACCEPT));
        }
        std::thread::sleep(BACKLOG_RETRY);
    }
}

/// A hello that was sent, and what has come of the answer. Nothing here blocks.
pub(crate) struct Greeting {
    pub(crate) socket: Arc<Socket>,
    ours: Hello,
    received: [u8; Hello::SIZE],
    filled: usize,
    handles: Vec<Handle>,
}

impl Greeting {
    pub(crate) fn send(socket: Socket, ours: Hello) -> Result<Self> {
        socket.send_handles(&ours.encode(), &[])?;
        let (socket, received) = (Arc::new(socket), [0; Hello::SIZE]);
        Ok(Self { socket, ours, received, filled: 0, handles: Vec::new() })
    }

    /// The session, or `None` once the socket has nothing more to read for now.
    pub(crate) fn answer(&mut self, options: &Options) -> Result<Option<Session>> {
        loop {
            let rest = &mut self.received[self.filled..];
            let Some(read) = self.socket.recv_handles(rest, &mut self.handles)? else {
                return Ok(None);
            };
            self.filled += crate::stream::not_ended(read)?;
            let Some(theirs) = self.ours.decode_peer(&self.received[..self.filled])? else {
                continue;
            };
            if theirs.refused {
                return Err(self.refusal());
            }
            let mut session = Session::new(Arc::clone(&self.socket), Role::Guest, options, &theirs);
            session.handles.extend(self.handles.drain(..));
            return Ok(Some(session));
        }
    }

    fn refusal(&self) -> Error {
        let mut reason = [0; REASON_SIZE];
        let read = self.socket.recv(&mut reason, false).ok().flatten().unwrap_or(0);
        Error::io("connect", refusal(&reason[..read]))
    }
}
