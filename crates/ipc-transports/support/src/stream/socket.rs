//! A stream socket as a byte stream.

use std::io::IoSlice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ipc_core::{Deadline, Error, Readiness, Result};

use super::{ByteSink, ByteSource, Framed, frame};
use crate::fds::{FdReceiver, FdSender};
use crate::rendezvous::Session;
use crate::sys::{self, BorrowedHandle, Interest, Socket};
use crate::wait::{Attempt, Waiter};
use crate::{MESSAGE, ROOM, not_ended};

/// How long a drop waits for a slow TCP peer to take what is unsent.
const DROP_LINGER: Duration = Duration::from_secs(1);
/// The same for `close`, which can report that time ran out.
const CLOSE_LINGER: Duration = Duration::from_secs(30);
/// How often a lingering socket looks at its queue, whose emptying the kernel does not signal.
const LINGER_STEP: Duration = Duration::from_millis(1);

/// Messages over a stream socket.
pub type SocketStream = Framed<SocketSink, SocketSource>;

/// Carries messages over the socket that the handshake used.
pub fn over_socket(session: Session) -> SocketStream {
    let waiter = || Waiter::for_kernel(session.options.get_wait());
    let (armed, close_by) = Default::default();
    let shared = Arc::new(Shared { socket: Arc::clone(&session.socket), armed, close_by });
    session.controls.shut_down(&session.socket);
    let sink = SocketSink { shared: Arc::clone(&shared), waiter: waiter(), fds: None };
    Framed::new(sink, SocketSource { shared, waiter: waiter(), fds: None }, session.max_message)
}

/// The same, with descriptors.
pub fn over_unix_socket(session: Session) -> SocketStream {
    let (sending, receiving) = (FdSender::new(&session), FdReceiver::new(&session));
    let mut stream = over_socket(session);
    if receiving.is_agreed() {
        stream.receiver.decoder.last_mark = frame::ANNOUNCEMENT;
    }
    (stream.sender.sink.fds, stream.receiver.source.fds) = (Some(sending), Some(receiving));
    stream
}

/// Closes a stream, and fails if the peer has not taken all that was sent in good time.
pub fn close_socket(stream: SocketStream) -> Result<()> {
    let shared = &stream.sender.sink.shared;
    linger(&shared.socket, shared.close_by())
}

/// Whether [`close_socket`] would return at once.
pub fn try_close_socket(stream: &mut SocketStream) -> Result<bool> {
    let shared = &stream.sender.sink.shared;
    match linger(&shared.socket, Deadline::NOW) {
        Err(Error::TimedOut { .. }) => Ok(shared.close_by().has_passed()),
        outcome => outcome.map(|()| true),
    }
}

/// The socket of both halves, which lingers when the second is dropped.
#[derive(Debug)]
struct Shared {
    socket: Arc<Socket>,
    /// Whether it is in an event loop, which a drop must not hold up.
    armed: AtomicBool,
    close_by: OnceLock<Deadline>,
}

impl Shared {
    /// When `close` gives up, counted from the first call.
    fn close_by(&self) -> Deadline {
        *self.close_by.get_or_init(|| Deadline::after(CLOSE_LINGER))
    }

    fn wait_for(&self, interest: Interest) -> Readiness<'_> {
        Readiness::wait_for(sys::fd(&*self.socket), interest)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let patience = if *self.armed.get_mut() { Duration::ZERO } else { DROP_LINGER };
        // Only `close` has a caller to tell that time ran out.
        let _ = linger(&self.socket, Deadline::after(patience));
    }
}

/// A closed TCP socket answers unread input with a reset, and throws away what it has not yet
/// sent. So this discards input until all output has left.
fn linger(socket: &Socket, deadline: Deadline) -> Result<()> {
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
            sys::wait_for(socket, Interest::Recv, deadline.within(LINGER_STEP))?;
        }
    }
    Ok(())
}

/// The sending direction of a socket. Dropping it ends that direction.
#[derive(Debug)]
pub struct SocketSink {
    shared: Arc<Shared>,
    waiter: Waiter,
    fds: Option<FdSender>,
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

    fn fds(&mut self) -> Option<&mut FdSender> {
        self.fds.as_mut()
    }

    fn write_fds(
        &mut self,
        byte: u8,
        fds: &[BorrowedHandle<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        let (socket, byte) = (&self.shared.socket, [byte]);
        let write = |attempt: Attempt| {
            socket.send_fds_by(&[IoSlice::new(&byte)], fds, attempt.until(deadline))
        };
        self.waiter.wait(deadline, ROOM, write).map(drop)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.shared.armed.store(true, Relaxed);
        sys::check_now(self.shared.wait_for(Interest::Send))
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
    fds: Option<FdReceiver>,
}

impl ByteSource for SocketSource {
    #[inline]
    fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<usize> {
        let socket = &self.shared.socket;
        not_ended(self.waiter.wait(deadline, MESSAGE, |attempt| {
            match (&mut self.fds, attempt) {
                (Some(fds), _) if fds.expects() => {
                    fds.read(socket, buffer, attempt.until(deadline))
                }
                (_, Attempt::Sleep) => socket.recv_by(buffer, deadline),
                _ => socket.recv(buffer, false),
            }
        })?)
    }

    #[inline]
    fn fds(&mut self) -> Option<&mut FdReceiver> {
        self.fds.as_mut()
    }

    #[inline]
    fn saw_size(&mut self, size: usize) {
        self.waiter.saw_size(size);
    }

    fn join_event_loop(&mut self) -> Result<()> {
        self.shared.armed.store(true, Relaxed);
        Ok(())
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        Ok(self.shared.wait_for(Interest::Recv))
    }
}
