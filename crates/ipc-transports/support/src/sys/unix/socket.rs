//! A socket that raises no signal and leaks into no child.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ipc_core::{Credentials, Deadline, Error, Result};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags, SocketType, sockopt};

use super::passing::{self, Passed};
use super::{flavour, sigpipe};
use crate::sys::{Interest, retry, wait_for};

/// The most handles that one handshake passes.
const MOST_HANDLES: usize = 8;
/// The kernel lowers this to its own limit.
const BACKLOG: i32 = 4096;
/// With a distant deadline, a read first blocks for this long. That is one system call where
/// `poll` makes two, and it wakes sooner.
const NAP: Duration = Duration::from_millis(100);

/// A socket. Its calls return `None` where they would block or met a signal.
#[derive(Debug)]
pub struct Socket {
    handle: OwnedFd,
    /// Whether a blocking read gives up after a [`NAP`]. One thread at a time reads a socket.
    naps: AtomicBool,
}

impl Socket {
    /// Takes over a socket from the standard library or from the peer.
    pub fn adopt(socket: impl Into<OwnedFd>) -> Result<Self> {
        Self::adopt_as(socket.into(), flavour::BLOCKING_SOCKETS)
    }

    pub(super) fn adopt_as(socket: OwnedFd, blocks: bool) -> Result<Self> {
        sigpipe::silence_socket(socket.as_fd());
        ioctl_fionbio(&socket, !blocks).map_err(|errno| Error::io("set up a socket", errno))?;
        Ok(Self { handle: socket, naps: AtomicBool::new(false) })
    }

    /// Two connected Unix stream sockets.
    pub fn pair() -> Result<(Self, Self)> {
        Self::pair_of(SocketType::STREAM)
    }

    /// Two connected Unix datagram sockets.
    pub fn datagram_pair() -> Result<(Self, Self)> {
        Self::pair_of(SocketType::DGRAM)
    }

    fn pair_of(kind: SocketType) -> Result<(Self, Self)> {
        let (one, other) =
            flavour::socket_pair(kind).map_err(|errno| Error::io("create sockets", errno))?;
        Ok((Self::adopt(one)?, Self::adopt(other)?))
    }

    /// Starts to listen, so that [`accept`](Self::accept) never blocks.
    pub(crate) fn listen(&self) -> io::Result<()> {
        ioctl_fionbio(self, true)?;
        Ok(net::listen(self, BACKLOG)?)
    }

    pub(crate) fn accept(&self) -> Result<Option<Self>> {
        loop {
            match flavour::accept(self.as_fd()) {
                // The client left while it was queued.
                Err(Errno::CONNABORTED | Errno::PROTO | Errno::INTR) => {}
                outcome => return retry("accept a client", outcome)?.map(Self::adopt).transpose(),
            }
        }
    }

    /// Asks for buffers of `bytes` each way, which the kernel may lower in silence.
    pub fn request_buffers(&self, bytes: usize) {
        for set in [sockopt::set_socket_send_buffer_size, sockopt::set_socket_recv_buffer_size] {
            // Where Linux lowers a request, other systems refuse it. Any other failure leaves the
            // size as it was, which only costs speed.
            let mut bytes = bytes.min(1 << 30);
            while set(self, bytes) == Err(Errno::NOBUFS) && bytes > 1 {
                bytes /= 2;
            }
        }
    }

    /// Turns Nagle's algorithm off or on.
    pub fn set_no_delay(&self, no_delay: bool) -> Result<()> {
        sockopt::set_tcp_nodelay(self, no_delay).map_err(|errno| match errno {
            // How macOS answers once the connection has been reset.
            Errno::INVAL => Error::disconnected(),
            _ => Error::io("set TCP_NODELAY", errno),
        })
    }

    /// Tells the peer that nothing more will be sent.
    pub(crate) fn end_sending(&self) {
        // It fails only if the peer is gone already.
        let _ = net::shutdown(self, net::Shutdown::Write);
    }

    /// Ends both directions, which wakes every call that waits on the socket.
    pub(crate) fn shut_down(&self) {
        // It fails only if the peer is gone already.
        let _ = net::shutdown(self, net::Shutdown::Both);
    }

    /// Who the peer of a Unix socket is.
    pub(crate) fn peer_credentials(&self) -> Option<Credentials> {
        flavour::peer_credentials(self.as_fd())
    }

    /// Reads once. A stream's end is a count of 0.
    #[inline]
    pub fn recv(&self, buffer: &mut [u8], block: bool) -> Result<Option<usize>> {
        let flags = if block { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
        retry("receive", net::recv(self, buffer, flags).map(|(read, _)| read))
    }

    /// Writes once.
    #[inline]
    pub fn send(&self, parts: &[IoSlice<'_>], block: bool) -> Result<Option<usize>> {
        let flags =
            flavour::SEND_FLAGS | if block { SendFlags::empty() } else { SendFlags::DONTWAIT };
        let outcome = crate::with_joined(parts, |whole| match whole {
            Some(whole) => net::send(self, whole, flags),
            None => net::sendmsg(self, parts, &mut SendAncillaryBuffer::default(), flags),
        });
        retry("send", outcome)
    }

    /// Reads once, sleeping at most until `deadline`.
    #[inline]
    pub fn recv_by(&self, buffer: &mut [u8], deadline: Deadline) -> Result<Option<usize>> {
        self.read_by(deadline, |block| self.recv(buffer, block))
    }

    /// The same, and takes any descriptors that were sent with the bytes.
    pub(crate) fn recv_fds_by(
        &self,
        buffer: &mut [u8],
        deadline: Deadline,
    ) -> Result<Option<(usize, Option<Passed>)>> {
        self.read_by(deadline, |block| {
            let flags = if block { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
            retry("receive", passing::recv_with_fds(self, buffer, flags))
        })
    }

    /// Calls `read`, which is told whether to block, so that it sleeps at most until `deadline`.
    #[inline]
    fn read_by<T>(
        &self,
        deadline: Deadline,
        mut read: impl FnMut(bool) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if flavour::BLOCKING_SOCKETS {
            match deadline.remaining() {
                None => self.set_naps(false)?,
                // The kernel's timer may run an eighth late.
                Some(left) if left >= 2 * NAP => {
                    self.set_naps(true)?;
                    if let Some(outcome) = read(true)? {
                        return Ok(Some(outcome));
                    }
                }
                Some(_) => {}
            }
        }
        read(self.prepare(Interest::Recv, deadline)?)
    }

    #[inline]
    fn set_naps(&self, naps: bool) -> Result<()> {
        if self.naps.load(Relaxed) != naps {
            sockopt::set_socket_timeout(self, sockopt::Timeout::Recv, naps.then_some(NAP))
                .map_err(|errno| Error::io("set a socket's timeout", errno))?;
            self.naps.store(naps, Relaxed);
        }
        Ok(())
    }

    /// Writes once, sleeping at most until `deadline`.
    #[inline]
    pub fn send_by(&self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<Option<usize>> {
        let block = self.prepare(Interest::Send, deadline)?;
        self.send(parts, block)
    }

    /// The same, with copies of `fds`. They go if any of the bytes do.
    pub fn send_fds_by(
        &self,
        parts: &[IoSlice<'_>],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<Option<usize>> {
        let block = self.prepare(Interest::Send, deadline)?;
        let flags = if block { SendFlags::empty() } else { SendFlags::DONTWAIT };
        retry("send descriptors", passing::send(self.as_fd(), parts, fds, flags))
    }

    /// Says that the next call may block, which saves a system call, or else sleeps before it.
    #[inline]
    fn prepare(&self, interest: Interest, deadline: Deadline) -> Result<bool> {
        let block = flavour::BLOCKING_SOCKETS && deadline == Deadline::NEVER;
        if !block && deadline != Deadline::NOW {
            wait_for(self, interest, deadline)?;
        }
        Ok(block)
    }

    /// Sends the first few bytes of a connection, which always fit, together with `handles`.
    pub(crate) fn send_handles(&self, bytes: &[u8], handles: &[BorrowedFd<'_>]) -> Result<()> {
        match passing::send(self.as_fd(), &[IoSlice::new(bytes)], handles, SendFlags::DONTWAIT) {
            Ok(sent) if sent == bytes.len() => Ok(()),
            outcome => Err(Error::io("send the handshake", outcome.err().unwrap_or(Errno::NOBUFS))),
        }
    }

    /// Reads without blocking, and adds any handles that came with the bytes to `handles`.
    pub(crate) fn recv_handles(
        &self,
        buffer: &mut [u8],
        handles: &mut Vec<OwnedFd>,
    ) -> Result<Option<usize>> {
        const ACTION: &str = "receive the handshake";
        let outcome = passing::recv_with_fds(self, buffer, RecvFlags::DONTWAIT);
        let Some((read, passed)) = retry(ACTION, outcome)? else { return Ok(None) };
        let is_whole = passed.as_ref().is_none_or(|passed| passed.is_whole);
        handles.extend(passed.into_iter().flat_map(|passed| passed.handles));
        if handles.len() > MOST_HANDLES {
            return Err(Error::protocol("the listener sent too many handles"));
        }
        if is_whole { Ok(Some(read)) } else { Err(passing::too_many_open(ACTION)) }
    }
}

impl AsFd for Socket {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

impl AsRawFd for Socket {
    fn as_raw_fd(&self) -> RawFd {
        self.handle.as_raw_fd()
    }
}
