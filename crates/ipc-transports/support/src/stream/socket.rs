//! A stream socket as a byte stream.

use std::io::IoSlice;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Deadline, Error, Result};

use super::{ByteSink, ByteSource, Framed, not_ended};
use crate::rendezvous::Session;
use crate::sys::{self, Interest, Socket};
use crate::wait::{Attempt, Waiter};
use crate::{MESSAGE, ROOM};

/// How long a drop waits for a slow TCP peer to take what is unsent.
const DROP_LINGER: Duration = Duration::from_secs(1);
/// The same for `close`, which can report that time ran out.
pub(crate) const CLOSE_LINGER: Duration = Duration::from_secs(30);
/// How often a lingering socket looks at its queue, whose emptying the kernel does not signal.
pub(crate) const LINGER_STEP: Duration = Duration::from_millis(1);

/// Messages over a stream socket.
pub type SocketStream = Framed<SocketSink, SocketSource>;

/// Carries messages over the socket that the handshake used.
pub fn over_socket(session: Session) -> SocketStream {
    over_socket_lingering(session, DROP_LINGER)
}

pub(crate) fn over_socket_lingering(session: Session, linger: Duration) -> SocketStream {
    let waiter = || Waiter::for_kernel(session.options.get_wait());
    let shared = Arc::new(Shared { socket: Arc::clone(&session.socket), linger });
    let sink = SocketSink { shared: Arc::clone(&shared), waiter: waiter() };
    Framed::new(sink, SocketSource { shared, waiter: waiter() }, session.max_message)
}

/// Closes a stream, and fails if the peer has not taken all that was sent in good time.
pub fn close_socket(stream: SocketStream) -> Result<()> {
    linger(stream.sender.sink.socket(), Deadline::after(CLOSE_LINGER))
}

/// The socket of both halves, which lingers when the second is dropped.
#[derive(Debug)]
struct Shared {
    socket: Arc<Socket>,
    linger: Duration,
}

impl Drop for Shared {
    fn drop(&mut self) {
        let _ = linger(&self.socket, Deadline::after(self.linger));
    }
}

/// A closed TCP socket answers unread input with a reset, and throws away what it has not yet
/// sent. So this discards input until all output has left.
pub(crate) fn linger(socket: &Socket, deadline: Deadline) -> Result<()> {
    socket.end_sending();
    while sys::has_unsent(socket) {
        let read = socket.recv(&mut [0; 16 << 10], false)?;
        if read == Some(0) {
            // The peer sends no more, so nothing can provoke a reset.
            break;
        }
        if deadline.has_passed() {
            return Err(Error::timed_out("the peer to take the last messages"));
        }
        if read.is_none() {
            sys::wait_for(socket, Interest::Read, deadline.within(LINGER_STEP))?;
        }
    }
    Ok(())
}

/// The sending direction of a socket. Dropping it ends that direction.
#[derive(Debug)]
pub struct SocketSink {
    shared: Arc<Shared>,
    waiter: Waiter,
}

impl SocketSink {
    pub(crate) fn socket(&self) -> &Arc<Socket> {
        &self.shared.socket
    }
}

impl ByteSink for SocketSink {
    #[inline]
    fn write(&mut self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<usize> {
        let socket = &self.shared.socket;
        if let Some(written) = socket.send(parts, false)? {
            return Ok(written);
        }
        self.waiter.wait(deadline, ROOM, |attempt| match attempt {
            Attempt::Sleep => socket.send_by(parts, deadline),
            _ => socket.send(parts, false),
        })
    }
}

impl Drop for SocketSink {
    fn drop(&mut self) {
        self.shared.socket.end_sending();
    }
}

/// The receiving direction of a socket.
#[derive(Debug)]
pub struct SocketSource {
    shared: Arc<Shared>,
    waiter: Waiter,
}

impl ByteSource for SocketSource {
    #[inline]
    fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<usize> {
        let socket = &self.shared.socket;
        not_ended(self.waiter.wait(deadline, MESSAGE, |attempt| match attempt {
            Attempt::Sleep => socket.recv_by(buffer, deadline),
            _ => socket.recv(buffer, false),
        })?)
    }

    #[inline]
    fn saw_size(&mut self, size: usize) {
        self.waiter.saw_size(size);
    }
}
