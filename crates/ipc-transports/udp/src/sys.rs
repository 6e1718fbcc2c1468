//! What differs between operating systems.

use std::io::{self, IoSlice};
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use ipc_core::{Deadline, Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(crate) use self::flavour::{CAN_BLOCK, never_blocks, peek_sender, pending_error, recv, send};

/// The longest datagram that loopback carries whole, on systems where that is the tighter limit.
pub(crate) const LOOPBACK_DATAGRAM: usize =
    if cfg!(any(target_os = "linux", windows)) { usize::MAX } else { 7 << 10 };
/// The longest single sleep, which every system's timeout type can hold.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Sleeps until one of `sockets` has a datagram or an error, a signal comes or `deadline` passes.
pub(crate) fn wait<const N: usize>(sockets: [&UdpSocket; N], deadline: Deadline) -> Result<()> {
    let left = deadline.remaining().map_or(LONGEST_SLEEP, |left| left.min(LONGEST_SLEEP));
    let mut set = sockets.map(|socket| PollFd::new(socket, PollFlags::IN));
    match poll(&mut set, Timespec::try_from(left).ok().as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(errno) => Err(Error::io("wait", errno)),
    }
}

/// Whether the call did nothing, and may do better when it is repeated.
pub(crate) fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
        || error.raw_os_error() == Some(rustix::io::Errno::NOBUFS.raw_os_error())
}

/// Whether an earlier datagram found its port closed. Windows calls that a reset.
pub(crate) fn is_unreachable(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::ConnectionReset)
}

#[cfg(unix)]
mod flavour {
    use rustix::fs::OFlags;
    use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags};

    use super::*;

    /// Whether a socket can stay in blocking mode, with a flag on each call that must not block.
    pub(crate) const CAN_BLOCK: bool = true;

    #[cold]
    pub(crate) fn never_blocks(socket: &UdpSocket) -> bool {
        rustix::fs::fcntl_getfl(socket).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK))
    }

    /// Sends one datagram without blocking.
    #[inline]
    pub(crate) fn send(socket: &UdpSocket, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let flags = SendFlags::DONTWAIT;
        Ok(ipc_sys::coalesce(parts, |whole| match whole {
            Some(whole) => net::send(socket, whole, flags),
            None => net::sendmsg(socket, parts, &mut SendAncillaryBuffer::default(), flags),
        })?)
    }

    /// Reads one datagram, cut off where `room` ends.
    #[inline]
    pub(crate) fn recv(socket: &UdpSocket, room: &mut [u8], block: bool) -> io::Result<usize> {
        let flags = if block { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
        Ok(net::recv(socket, room, flags)?.0)
    }

    /// Who sent the next datagram. This does not block.
    pub(crate) fn peek_sender(socket: &UdpSocket) -> io::Result<Option<SocketAddr>> {
        let (.., sender) =
            net::recvfrom(socket, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT)?;
        Ok(sender.and_then(|sender| sender.try_into().ok()))
    }

    /// The error that an earlier datagram has met, if any. This reads no datagram.
    pub(crate) fn pending_error(socket: &UdpSocket) -> io::Result<()> {
        socket.take_error()?.map_or(Ok(()), Err)
    }
}

#[cfg(not(unix))]
mod flavour {
    use std::io::Read;

    use rustix::io::Errno;
    use socket2::SockRef;

    use super::*;

    pub(crate) const CAN_BLOCK: bool = false;

    pub(crate) fn never_blocks(_: &UdpSocket) -> bool {
        true
    }

    pub(crate) fn send(socket: &UdpSocket, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        SockRef::from(socket).send_vectored(parts)
    }

    pub(crate) fn recv(socket: &UdpSocket, room: &mut [u8], _block: bool) -> io::Result<usize> {
        match (&*SockRef::from(socket)).read(room) {
            // The room is filled and the rest is gone, as on Unix, but Windows calls that a
            // failure.
            Err(cause) if Errno::from_io_error(&cause) == Some(Errno::MSGSIZE) => Ok(room.len()),
            outcome => outcome,
        }
    }

    pub(crate) fn peek_sender(socket: &UdpSocket) -> io::Result<Option<SocketAddr>> {
        match SockRef::from(socket).peek_sender() {
            // A peek may leave the error in place, for the next read to take.
            Err(cause) if is_unreachable(&cause) => Err(io::ErrorKind::WouldBlock.into()),
            outcome => Ok(outcome?.as_socket()),
        }
    }

    /// Windows reports a closed port only to a read, in its turn among the datagrams.
    pub(crate) fn pending_error(socket: &UdpSocket) -> io::Result<()> {
        SockRef::from(socket).peek_sender().map(drop)
    }
}
