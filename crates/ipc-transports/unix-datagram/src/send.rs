//! The sending direction. It needs no lifeline: the kernel refuses a send to a closed socket.

use std::io::IoSlice;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Deadline, Error, Result};
use ipc_transport_support::ROOM;
use ipc_transport_support::fragment::Piece;
use ipc_transport_support::packets::{PacketSink, PacketWriter};
use ipc_transport_support::rendezvous::Session;
use ipc_transport_support::sys::Socket;
use ipc_transport_support::wait::{Attempt, Waiter};
use rustix::io::Errno;
use rustix::net::{Shutdown, shutdown, sockopt};

use crate::LARGEST_PIECE;

/// The smallest buffer that is asked for.
pub(crate) const LEAST_BUFFER: usize = 2048;
/// The most that Linux holds in single pages. A larger piece needs contiguous memory, which a
/// machine may run out of.
const PAGED_PIECE: usize = 64 << 10;
/// How soon to try again after `ENOBUFS`, which is how macOS says "full". No event tells its end.
const FULL_RETRY: Duration = Duration::from_micros(200);

#[derive(Debug)]
pub(crate) struct Outbound {
    socket: Socket,
    lifeline: Arc<Socket>,
    capacity: usize,
    waiter: Waiter,
}

impl Outbound {
    pub(crate) fn open(socket: Socket, session: &Session) -> Result<PacketWriter<Self>> {
        // A piece must also suit the receiving end, which keeps the size that the listener chose.
        let mut capacity = piece_capacity(&socket)?;
        if let Some(bytes) = session.options.get_socket_buffer() {
            socket.request_buffers(bytes.max(LEAST_BUFFER));
            capacity = capacity.min(piece_capacity(&socket)?);
        }
        let waiter = Waiter::for_kernel(session.options.get_wait());
        let lifeline = Arc::clone(&session.socket);
        Ok(PacketWriter::new(Self { socket, lifeline, capacity, waiter }, session.max_message))
    }
}

/// Half of the buffer that the kernel granted, so that the two sides can work at once.
fn piece_capacity(socket: &Socket) -> Result<usize> {
    let granted = sockopt::socket_send_buffer_size(socket)
        .map_err(|errno| Error::io("read the size of a socket's buffer", errno))?;
    Ok((granted / 2).saturating_sub(Piece::SIZE).clamp(1, LARGEST_PIECE))
}

impl PacketSink for Outbound {
    #[inline]
    fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    fn put(&mut self, piece: Piece, bytes: &[u8], deadline: Deadline) -> Result<()> {
        let Self { socket, capacity, waiter, .. } = self;
        let header = piece.to_bytes();
        let parts = [&header, bytes].map(IoSlice::new);
        let mut attempt = |attempt| {
            let sleep = attempt == Attempt::Sleep;
            if sleep { socket.send_by(&parts, deadline) } else { socket.send(&parts, false) }
                .or_else(|error| explain(error, bytes.len(), sleep, capacity))
        };
        if attempt(Attempt::Poll)?.is_none() {
            waiter.wait(deadline, ROOM, attempt)?;
        }
        Ok(())
    }
}

impl Drop for Outbound {
    fn drop(&mut self) {
        // Either fails only if the queue is full or the peer is gone, and then nobody sleeps.
        let _ = shutdown(&*self.lifeline, Shutdown::Write);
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

fn errno(error: &Error) -> Option<Errno> {
    if let Error::Io { cause, .. } = error { Errno::from_io_error(cause) } else { None }
}
