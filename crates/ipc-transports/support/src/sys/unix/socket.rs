//! A socket that raises no signal and leaks into no child.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ipc_core::{Deadline, Error, Result};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketType, sockopt};

use super::{escort, flavour, sigpipe};
use crate::sys::{Interest, retry, wait_for};

/// The most handles that one handshake passes.
const MOST_HANDLES: usize = 8;
/// Room for as many as any kernel passes. What macOS cuts off stays open, and keeps its full length.
const CONTROL_SIZE: usize = rustix::cmsg_space!(ScmRights(512));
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
        let socket = socket.into();
        sigpipe::silence_socket(socket.as_fd());
        ioctl_fionbio(&socket, !flavour::BLOCKING_SOCKETS)
            .map_err(|errno| Error::io("set up a socket", errno))?;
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
            // Where Linux lowers a request, other systems refuse it.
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
        if flavour::BLOCKING_SOCKETS {
            match deadline.remaining() {
                None => self.set_naps(false)?,
                // The kernel's timer may run an eighth late.
                Some(left) if left >= 2 * NAP => {
                    self.set_naps(true)?;
                    if let Some(read) = self.recv(buffer, true)? {
                        return Ok(Some(read));
                    }
                }
                Some(_) => {}
            }
        }
        let block = self.prepare(Interest::Read, deadline)?;
        self.recv(buffer, block)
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
        let block = self.prepare(Interest::Write, deadline)?;
        self.send(parts, block)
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
        const ACTION: &str = "send the handshake";
        let receipt = escort::is_needed(handles).then(|| escort::start(handles));
        let receipt = receipt.transpose().map_err(|cause| Error::io(ACTION, cause))?;
        let handles = &[handles, receipt.as_ref().map(AsFd::as_fd).as_slice()].concat();
        let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let outcome =
            if handles.is_empty() || control.push(SendAncillaryMessage::ScmRights(handles)) {
                let flags = flavour::SEND_FLAGS | SendFlags::DONTWAIT;
                net::sendmsg(self, &[IoSlice::new(bytes)], &mut control, flags)
            } else {
                Err(Errno::TOOBIG)
            };
        match outcome {
            Ok(sent) if sent == bytes.len() => Ok(()),
            outcome => Err(Error::io(ACTION, outcome.err().unwrap_or(Errno::NOBUFS))),
        }
    }

    /// Reads without blocking, and adds any handles that came with the bytes to `handles`.
    pub(crate) fn recv_handles(
        &self,
        buffer: &mut [u8],
        handles: &mut Vec<OwnedFd>,
    ) -> Result<Option<usize>> {
        const ACTION: &str = "receive the handshake";
        let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = flavour::RECV_HANDLE_FLAGS | RecvFlags::DONTWAIT;
        let outcome = net::recvmsg(self, &mut [IoSliceMut::new(buffer)], &mut control, flags);
        let Some(received) = retry(ACTION, outcome)? else { return Ok(None) };
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(passed) = message {
                let mut passed = Vec::from_iter(passed);
                if escort::is_needed(&passed) {
                    passed.pop();
                }
                handles.extend(passed);
            }
        }
        for handle in &*handles {
            flavour::keep_from_children(handle.as_fd())
                .map_err(|errno| Error::io(ACTION, errno))?;
        }
        if handles.len() > MOST_HANDLES {
            return Err(Error::protocol("the listener sent too many handles"));
        }
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(Error::io(ACTION, Errno::MFILE));
        }
        Ok(Some(received.bytes))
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
