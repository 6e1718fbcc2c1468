//! The sending direction. It needs no lifeline: the kernel refuses a send to a closed socket.

use std::io::IoSlice;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Deadline, Error, Interest, Readiness, Result};
use ipc_link::fds::FdSender;
use ipc_link::fragment::Piece;
use ipc_link::packets::{PacketSender, PacketSink};
use ipc_link::rendezvous::Session;
use ipc_link::{ROOM, errno};
use ipc_sys::unfinished::is_unfinished;
use ipc_sys::{self as sys, Socket};
use ipc_wait::{Attempt, Policy, Waiter};
use rustix::io::Errno;
use rustix::net::{Shutdown, shutdown, sockopt};

use crate::format::{ANNOUNCEMENT, LARGEST_PIECE};

/// The smallest buffer that is asked for.
pub(crate) const LEAST_BUFFER: usize = 2048;
/// The most that Linux holds in single pages. A larger piece needs contiguous memory, which a
/// machine may run out of.
const PAGED_PIECE: usize = 64 << 10;
/// How soon to try again after `ENOBUFS`, which is how macOS says "full". No event signals that
/// there is room again.
const FULL_RETRY: Duration = Duration::from_micros(200);

#[derive(Debug)]
pub struct DatagramSink {
    socket: Arc<Socket>,
    lifeline: Arc<Socket>,
    capacity: usize,
    waiter: Waiter,
    fds: FdSender,
}

impl DatagramSink {
    pub(crate) fn open(socket: Socket, session: &Session) -> Result<PacketSender<Self>> {
        // A piece must also suit the receiving end, which keeps the size that the listener chose.
        let mut capacity = piece_capacity(&socket)?;
        if let Some(bytes) = session.options.get_socket_buffer() {
            socket.request_buffers(bytes.max(LEAST_BUFFER));
            capacity = capacity.min(piece_capacity(&socket)?);
        }
        let waiter = Waiter::for_kernel(Policy::of(&session.options));
        let lifeline = Arc::clone(&session.socket);
        let (socket, fds) = (Arc::new(socket), FdSender::new(session));
        session.controls.shut_down(&socket);
        Ok(PacketSender::new(Self { socket, lifeline, capacity, waiter, fds }, session.max_message))
    }

    /// Sends one datagram of a header and `bytes`.
    #[inline(always)]
    fn write(
        &mut self,
        header: &[u8],
        bytes: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        let Self { socket, capacity, waiter, fds: sender, .. } = self;
        let parts = [header, bytes].map(IoSlice::new);
        let mut attempt = |attempt, until| {
            let sleep = attempt == Attempt::Sleep;
            match (fds, sleep) {
                ([], true) => socket.send_by(&parts, until),
                ([], false) => socket.send(&parts, false),
                _ => sender.send(socket, &parts, fds, until),
            }
            .or_else(|error| explain(error, bytes.len(), sleep, capacity))
        };
        if attempt(Attempt::Poll, Deadline::NOW)?.is_none() {
            waiter.wait(deadline, ROOM, attempt)?;
        }
        Ok(())
    }
}

/// Half of the buffer that the kernel granted, so that the two sides can work at once.
fn piece_capacity(socket: &Socket) -> Result<usize> {
    let granted = sockopt::socket_send_buffer_size(socket)
        .map_err(|errno| Error::io("read the size of a socket's buffer", errno))?;
    Ok((granted / 2).saturating_sub(Piece::SIZE).clamp(1, LARGEST_PIECE))
}

impl PacketSink for DatagramSink {
    #[inline]
    fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    fn put(&mut self, piece: Piece, bytes: &[u8], deadline: Deadline) -> Result<()> {
        self.write(&piece.to_bytes(), bytes, &[], deadline)
    }

    fn prepare_fds(&mut self, count: usize, deadline: Deadline) -> Result<()> {
        self.fds.check(count)?;
        if count > 0 && !self.fds.announced {
            self.write(&ANNOUNCEMENT, &[], &[], deadline)?;
            self.fds.announced = true;
        }
        Ok(())
    }

    fn put_with_fds(
        &mut self,
        piece: Piece,
        bytes: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        self.write(&piece.to_bytes(), bytes, fds, deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        let room = || sys::check_now(Readiness::wait_for(sys::fd(&*self.socket), Interest::Send));
        self.fds.pause().map_or_else(room, Ok)
    }
}

impl Drop for DatagramSink {
    fn drop(&mut self) {
        if !self.socket.is_owned() && !self.lifeline.is_owned() {
            return;
        }
        if is_unfinished() {
            // If there is room, the start of a message makes the end abrupt.
            let start = Piece { total: 2, offset: 0 }.to_bytes();
            let _ = self.socket.send(&[&start[..], &[0]].map(IoSlice::new), false);
        }
        // This fails only if the peer is gone.
        let _ = shutdown(&*self.lifeline, Shutdown::Write);
        // This only hastens the news: without it, the peer finds the lifeline's end a little later.
        let _ = self.socket.send(&[IoSlice::new(&[])], false);
    }
}

/// Sorts out the failures that only a datagram socket has. `ENOBUFS` stays an error only for a
/// piece of more than [`PAGED_PIECE`] bytes, and then lowers `capacity`.
#[cold]
fn explain(
    error: Error,
    len: usize,
    may_sleep: bool,
    capacity: &mut usize,
) -> Result<Option<usize>> {
    match errno(&error) {
        Some(Errno::CONNREFUSED | Errno::DESTADDRREQ) => Err(Error::disconnected()),
        Some(Errno::NOBUFS) if len <= PAGED_PIECE => {
            if may_sleep {
                std::thread::sleep(FULL_RETRY);
            }
            Ok(None)
        }
        Some(Errno::NOBUFS) => {
            *capacity = PAGED_PIECE;
            Err(error)
        }
        _ => Err(error),
    }
}
