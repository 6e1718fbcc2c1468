//! A stream socket as a byte stream.

use std::io::IoSlice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_sys::unfinished::is_unfinished;
use ipc_sys::{self as sys, BorrowedHandle, Interest, Socket};
use ipc_wait::{Policy, Waiter};

use super::tcp::{Closing, Tcp};
use super::{ByteSink, ByteSource, Expected, Framed, frame};
use crate::fds::{FdReceiver, FdSender};
use crate::rendezvous::Session;
use crate::{MESSAGE, ROOM, not_ended};

/// Messages over a stream socket.
pub type SocketStream = Framed<SocketSink, SocketSource>;

/// Carries messages over the socket that the handshake used.
fn over_socket(session: &Session, tcp: Option<Arc<Tcp>>) -> SocketStream {
    let waiter = || Waiter::for_kernel(Policy::of(&session.options));
    let shared = Shared { socket: Arc::clone(&session.socket), was_reset: Arc::default(), tcp };
    let sink = SocketSink { shared: shared.clone(), waiter: waiter(), fds: None, closing: None };
    Framed::new(sink, SocketSource { shared, waiter: waiter(), fds: None }, session.max_message)
}

/// Carries messages over the TCP socket that the handshake used.
pub fn over_tcp(session: Session) -> Result<SocketStream> {
    let tcp = Tcp::new(&session.socket)?;
    let weak = Arc::downgrade(&tcp);
    session.controls.on_shutdown(move || weak.upgrade().iter().for_each(Tcp::shut_down));
    Ok(over_socket(&session, Some(tcp)))
}

/// Carries messages and descriptors over the Unix socket that the handshake used.
pub fn over_unix_socket(session: Session) -> SocketStream {
    let (sending, receiving) = (FdSender::new(&session), FdReceiver::new(&session));
    session.controls.shut_down(&session.socket);
    let mut stream = over_socket(&session, None);
    if receiving.is_agreed() {
        stream.receiver.decoder.last_mark = frame::ANNOUNCEMENT;
    }
    (stream.sender.sink.fds, stream.receiver.source.fds) = (Some(sending), Some(receiving));
    stream
}

/// Closes a TCP stream once its output has left. If the peer takes nothing for 30 s this fails, and
/// a thread goes on delivering the output, as after a drop.
pub fn close_tcp(mut stream: SocketStream) -> Result<()> {
    while !stream.sender.sink.try_close()? {
        stream.sender.sink.closing.iter().for_each(|closing| thread::sleep(closing.pause));
    }
    Ok(())
}

/// The state that both halves share.
#[derive(Clone, Debug)]
struct Shared {
    socket: Arc<Socket>,
    /// The kernel reports a reset only once, to whichever call comes first.
    was_reset: Arc<AtomicBool>,
    tcp: Option<Arc<Tcp>>,
}

impl Shared {
    fn wait_for(&self, interest: Interest) -> Readiness<'_> {
        Readiness::wait_for(sys::fd(&*self.socket), interest)
    }

    #[inline]
    fn write(&self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<Option<usize>> {
        match &self.tcp {
            Some(tcp) => tcp.write(parts, deadline),
            None => self.socket.send_by(parts, deadline),
        }
        .map_err(|error| self.noted(error))
    }

    #[cold]
    fn noted(&self, error: Error) -> Error {
        let Error::Disconnected { abrupt, .. } = error else { return error };
        if self.was_reset.fetch_or(abrupt, Relaxed) { Error::cut_off() } else { error }
    }
}

/// The sending direction of a socket. Dropping it ends that direction.
#[derive(Debug)]
pub struct SocketSink {
    shared: Shared,
    waiter: Waiter,
    fds: Option<FdSender>,
    closing: Option<Closing>,
}

impl ByteSink for SocketSink {
    #[inline]
    fn write(&mut self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<usize> {
        if let Some(written) = self.shared.write(parts, Deadline::NOW)? {
            return Ok(written);
        }
        self.waiter.wait(deadline, ROOM, |_, until| self.shared.write(parts, until))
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
        let (sender, byte) = (self.fds.as_mut().ok_or_else(Error::cannot_pass_fds)?, [byte]);
        let write = |_, until| sender.send(&self.shared.socket, &[IoSlice::new(&byte)], fds, until);
        self.waiter.wait(deadline, ROOM, write).map(drop).map_err(|error| self.shared.noted(error))
    }

    fn try_close(&mut self) -> Result<bool> {
        let Self { shared, closing, .. } = self;
        let Some(tcp) = shared.tcp.as_ref().filter(|_| shared.socket.is_owned()) else {
            return Ok(true);
        };
        tcp.stop_reading();
        let closing = closing.get_or_insert_with(Closing::new);
        match closing.step(tcp)? {
            false if closing.has_stalled() => {
                Err(Error::timed_out("the peer to take the last messages"))
            }
            is_done => Ok(is_done),
        }
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        if let Some(pause) = self.fds.as_ref().and_then(FdSender::pause) {
            return Ok(pause);
        }
        let room = sys::check_now(self.shared.wait_for(Interest::Send))?;
        Ok(self.shared.tcp.as_ref().map_or(room, |tcp| tcp.or_shutdown(room)))
    }
}

impl Drop for SocketSink {
    fn drop(&mut self) {
        if is_unfinished() && self.shared.socket.is_owned() {
            let _ = self.shared.write(&[IoSlice::new(frame::UNFINISHED)], Deadline::NOW);
        }
        match &self.shared.tcp {
            Some(tcp) => tcp.end_sending(),
            None => self.shared.socket.end_sending(),
        }
    }
}

/// The receiving direction of a socket.
#[derive(Debug)]
pub struct SocketSource {
    shared: Shared,
    waiter: Waiter,
    fds: Option<FdReceiver>,
}

impl ByteSource for SocketSource {
    #[inline]
    fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<usize> {
        self.read_part(buffer, Expected::Payload, deadline)
    }

    #[inline]
    fn read_part(
        &mut self,
        buffer: &mut [u8],
        expected: Expected,
        deadline: Deadline,
    ) -> Result<usize> {
        let socket = &self.shared.socket;
        let read = |_, until| match (&mut self.fds, expected) {
            (Some(fds), Expected::Anything { wants_fds }) => {
                fds.read(socket, buffer, wants_fds, until)
            }
            _ => match &self.shared.tcp {
                Some(tcp) => tcp.read(buffer, until),
                None => socket.recv_by(buffer, until),
            },
        };
        let outcome = self.waiter.wait(deadline, MESSAGE, read).and_then(not_ended);
        outcome.map_err(|error| self.shared.noted(error))
    }

    #[inline]
    fn fds(&mut self) -> Option<&mut FdReceiver> {
        self.fds.as_mut()
    }

    fn can_arm(&self) -> bool {
        true
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        let may_sleep = self.shared.tcp.as_deref().is_none_or(Tcp::begin_reading);
        Ok(if may_sleep { self.shared.wait_for(Interest::Recv) } else { Readiness::Ready })
    }
}

impl Drop for SocketSource {
    fn drop(&mut self) {
        match &self.shared.tcp {
            Some(tcp) => tcp.stop_reading(),
            // The peer's sends then fail, where they would succeed and never be read.
            None if cfg!(target_os = "linux") && self.shared.socket.is_owned() => {
                self.shared.socket.end_receiving();
            }
            None => {}
        }
    }
}
