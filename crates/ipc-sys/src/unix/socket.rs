//! A socket that raises no signal and leaks into no child.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ipc_core::{Credentials, Deadline, Error, Result};
use rustix::event::{PollFd, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags, SocketType, sockopt};

use super::fork::Descriptor;
use super::passing::{self, Passed};
use super::{flavour, sigpipe, users};
use crate::{Interest, retry, wait_for};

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
    handle: Descriptor,
    ends_on_drop: bool,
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
        let (handle, naps) = (Descriptor::new(socket)?, AtomicBool::new(false));
        Ok(Self { handle, ends_on_drop: false, naps })
    }

    /// Makes a drop end the connection even if a forked child has a copy. Use it only for a socket
    /// that is never passed to the peer.
    #[must_use]
    pub fn ending_on_drop(mut self) -> Self {
        self.ends_on_drop = true;
        self
    }

    /// See [`Descriptor::make_revocable`]. It is for a socket that holds an address.
    pub fn make_revocable(&self) {
        self.handle.make_revocable();
    }

    /// See [`Descriptor::is_owned`].
    #[inline]
    pub fn is_owned(&self) -> bool {
        self.handle.is_owned()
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
    pub(super) fn listen(&self) -> io::Result<()> {
        ioctl_fionbio(self, true)?;
        Ok(net::listen(self, BACKLOG)?)
    }

    /// The next client, if one is waiting.
    pub fn accept(&self) -> Result<Option<Self>> {
        loop {
            match flavour::accept(self.as_fd()) {
                // The client left while it was queued.
                Err(Errno::CONNABORTED | Errno::PROTO | Errno::INTR) => {}
                outcome => {
                    let accepted = retry("accept a client", outcome)?.map(Self::adopt);
                    return Ok(accepted.transpose()?.map(Self::ending_on_drop));
                }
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
        sockopt::set_tcp_nodelay(self, no_delay).map_err(set_up_failed)
    }

    /// Tells the peer that nothing more will be sent, unless this is a forked child's unused copy.
    pub fn end_sending(&self) {
        if self.is_owned() {
            // It fails only if the peer is gone already.
            let _ = net::shutdown(self, net::Shutdown::Write);
        }
    }

    /// Wakes a call that waits to read, and keeps later ones from waiting.
    pub fn end_receiving(&self) {
        // It fails only if the peer is gone already.
        let _ = net::shutdown(self, net::Shutdown::Read);
    }

    /// Ends a TCP connection with a reset, even if a forked child has a copy of the socket.
    pub fn reset(&self) {
        // It fails only if the peer is gone already.
        #[cfg(target_os = "linux")]
        let _ = net::connect_unspec(self);
    }

    /// Whether the peer sends no more, though input may be left to read.
    pub fn has_hung_up(&self) -> bool {
        let set = &mut [PollFd::new(self, flavour::HUNG_UP)];
        poll(set, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    /// [`has_hung_up`](Self::has_hung_up) for each of `sockets`, in one system call.
    pub fn which_have_hung_up<'a>(sockets: impl Iterator<Item = &'a Self>) -> Vec<bool> {
        let mut set = Vec::from_iter(sockets.map(|socket| PollFd::new(socket, flavour::HUNG_UP)));
        // If the call fails, no socket counts as hung up.
        let _ = poll(&mut set, Some(&Timespec::default()));
        set.iter().map(|polled| !polled.revents().is_empty()).collect()
    }

    /// Ends both directions, which wakes every call that waits on the socket.
    pub fn shut_down(&self) {
        // It fails only if the peer is gone already.
        let _ = net::shutdown(self, net::Shutdown::Both);
    }

    /// Who the peer of a Unix socket is.
    pub fn peer_credentials(&self) -> Option<Credentials> {
        users::peer(self.as_fd())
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
        let outcome = crate::coalesce(parts, |whole| match whole {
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

    /// Like [`recv_by`](Self::recv_by), and also takes any descriptors that were sent with the
    /// bytes. It fails and reads nothing if they are next, are `wanted`, and cannot all be opened.
    pub fn recv_fds_by(
        &self,
        buffer: &mut [u8],
        wanted: bool,
        deadline: Deadline,
    ) -> Result<Option<(usize, Option<Passed>)>> {
        self.read_by(deadline, |block| {
            let flags = if block { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
            let outcome = passing::read_with_fds(self.as_fd(), buffer, flags, wanted);
            retry("receive a message's descriptors", outcome)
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
        self.call_by(Interest::Recv, deadline, read)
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
        self.call_by(Interest::Send, deadline, |block| self.send(parts, block))
    }

    /// Like [`send_by`](Self::send_by), and also passes copies of `fds`. They are sent if any of
    /// the bytes are.
    pub fn send_fds_by(
        &self,
        parts: &[IoSlice<'_>],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<Option<usize>> {
        self.call_by(Interest::Send, deadline, |block| {
            let flags = if block { SendFlags::empty() } else { SendFlags::DONTWAIT };
            retry("send descriptors", passing::send(self.as_fd(), parts, fds, flags))
        })
    }

    /// Lets `call` block if there is no deadline, which saves a system call. Otherwise it waits
    /// with `poll` first, as it also does if the program's event loop has set `O_NONBLOCK`.
    #[inline]
    fn call_by<T>(
        &self,
        interest: Interest,
        deadline: Deadline,
        mut call: impl FnMut(bool) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if flavour::BLOCKING_SOCKETS && deadline == Deadline::NEVER {
            if let Some(outcome) = call(true)? {
                return Ok(Some(outcome));
            }
        }
        if deadline != Deadline::NOW {
            wait_for(self, interest, deadline)?;
        }
        call(false)
    }

    /// Makes a send that blocks give up after `time`.
    pub fn limit_sends_to(&self, time: Duration) -> Result<()> {
        sockopt::set_socket_timeout(self, sockopt::Timeout::Send, Some(time)).map_err(set_up_failed)
    }

    /// Sends the first few bytes of a connection, which always fit, together with `handles`.
    pub fn send_handles(&self, bytes: &[u8], handles: &[BorrowedFd<'_>]) -> Result<()> {
        match passing::send(self.as_fd(), &[IoSlice::new(bytes)], handles, SendFlags::DONTWAIT) {
            Ok(sent) if sent == bytes.len() => Ok(()),
            outcome => Err(Error::io("send the handshake", outcome.err().unwrap_or(Errno::NOBUFS))),
        }
    }

    /// Reads without blocking, and adds any handles that came with the bytes to `handles`. If this
    /// process cannot open them all, it fails, and on Linux leaves everything for the next call.
    pub fn recv_handles(
        &self,
        buffer: &mut [u8],
        handles: &mut Vec<OwnedFd>,
    ) -> Result<Option<usize>> {
        const ACTION: &str = "receive the handshake";
        let peek = if flavour::PEEKS_FDS { RecvFlags::PEEK } else { RecvFlags::empty() };
        let outcome = passing::recv(self.as_fd(), buffer, RecvFlags::DONTWAIT | peek);
        let Some((read, passed)) = retry(ACTION, outcome)? else { return Ok(None) };
        if passed.as_ref().is_some_and(|passed| !passed.is_whole) {
            if !flavour::PEEKS_FDS {
                // They are lost, so neither side must wait for more.
                self.shut_down();
            }
            return Err(passing::too_many_open(ACTION));
        }
        if flavour::PEEKS_FDS && read > 0 {
            // A plain read closes the queued descriptors, of which the peek has made copies.
            self.recv(&mut buffer[..read], false)?;
        }
        handles.extend(passed.into_iter().flat_map(|passed| passed.handles));
        if handles.len() > MOST_HANDLES {
            return Err(Error::protocol("the listener sent too many handles"));
        }
        Ok(Some(read))
    }
}

fn set_up_failed(errno: Errno) -> Error {
    // This is how macOS answers once the connection has been reset.
    if errno == Errno::INVAL { Error::disconnected() } else { Error::io("set up TCP", errno) }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.ends_on_drop && self.is_owned() {
            self.shut_down();
            // This wakes a peer that waits for room, and spares it a reset, which would tell of a
            // death. No more input can come.
            while matches!(self.recv(&mut [0; 4096], false), Ok(Some(1..))) {}
        }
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
        self.as_fd().as_raw_fd()
    }
}
