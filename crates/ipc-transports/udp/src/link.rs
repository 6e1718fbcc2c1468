//! What the two halves share. Both sockets stay open until both halves are dropped, so a closed
//! port always means that the peer is gone.

use std::io::{self, IoSlice};
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Error, Interest, Readiness, Result};
use ipc_sys::{check_now, fd};
use ipc_wait::Attempt;

use crate::packet::{Header, Kind};
use crate::port::Port;
use crate::sys;

/// How often a call that waits probes the peer, and so the longest that it sleeps at a time.
const PROBE_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Link {
    /// Takes data, and sends credits.
    pub(crate) receiving: Port,
    /// Sends data, and takes credits.
    pub(crate) sending: Port,
    /// The credit that the peer has earned, for the sender to pass on.
    pub(crate) earned: AtomicU64,
    /// The credit that came with the latest data, for the sender to use.
    pub(crate) granted: AtomicU64,
    /// The kernel reports a closed port once, to whichever half calls next.
    gone: AtomicBool,
}

impl Link {
    /// Takes over two connected sockets that do not block.
    pub(crate) fn new(receiving: Port, sending: Port) -> Result<Self> {
        for socket in [&receiving, &sending] {
            socket
                .set_nonblocking(!sys::CAN_BLOCK)
                .and_then(|()| socket.set_read_timeout(Some(PROBE_EVERY)))
                .map_err(|cause| Error::io("set up a socket", cause))?;
        }
        let (earned, granted, gone) = Default::default();
        Ok(Self { receiving, sending, earned, granted, gone })
    }

    /// False in a forked child that has used neither half. Its drop must tell the peer nothing.
    pub(crate) fn is_owned(&self) -> bool {
        self.receiving.is_owned() || self.sending.is_owned()
    }

    #[inline]
    pub(crate) fn is_gone(&self) -> bool {
        self.gone.load(Ordering::Acquire)
    }

    /// Sends one datagram, and says whether it went.
    #[inline]
    pub(crate) fn send(&self, socket: &UdpSocket, header: &Header, bytes: &[u8]) -> Result<bool> {
        let outcome = sys::send(socket, &[&header.encode(), bytes].map(IoSlice::new));
        Ok(self.settle("send", outcome)?.is_some())
    }

    /// Tells the peer's sender what has been read, in a credit or an end. One that is lost is made
    /// up for by the next probe.
    pub(crate) fn report(&self, kind: Kind) -> Result<()> {
        let header = Header::bare(kind, 0, self.earned.load(Ordering::Relaxed));
        self.send(&self.receiving, &header, &[]).map(drop)
    }

    /// Makes one attempt to read a datagram, and returns its header and its whole length. Fails
    /// with `Disconnected` only once the peer is gone and has left nothing on `socket`.
    #[inline]
    pub(crate) fn recv(
        &self,
        socket: &UdpSocket,
        room: &mut [u8],
        attempt: Attempt,
        deadline: Deadline,
    ) -> Result<Option<(Header, usize)>> {
        let gone = self.is_gone();
        let mut block = attempt == Attempt::Sleep && !gone;
        let far = || deadline.remaining().is_none_or(|left| left > 2 * PROBE_EVERY);
        if block && !(sys::CAN_BLOCK && far()) {
            sys::wait([socket], deadline.within(PROBE_EVERY))?;
            block = false;
        }
        loop {
            match sys::recv(socket, room, block) {
                Ok(len) => {
                    let start = room.first_chunk().unwrap_or(&[0; Header::SIZE]);
                    return Ok(Some((Header::decode(start, len)?, len)));
                }
                // The error comes ahead of what is queued.
                Err(cause) if sys::is_unreachable(&cause) => {
                    self.gone.store(true, Ordering::Release);
                    block = false;
                }
                Err(cause) if !sys::is_transient(&cause) => {
                    return Err(Error::io("receive", cause));
                }
                Err(_) if gone => return Err(Error::disconnected()),
                // The program's event loop has set `O_NONBLOCK`, so that call did not sleep.
                Err(_) if block && sys::never_blocks(socket) => {
                    sys::wait([socket], deadline.within(PROBE_EVERY))?;
                    block = false;
                }
                Err(_) => return Ok(None),
            }
        }
    }

    /// Discards strangers' datagrams from the front of the receiving socket, and says whether one
    /// of `peer`'s is there. Once the queue has been empty, the kernel has kept all others out.
    #[cold]
    pub(crate) fn skip_strangers(&self, peer: SocketAddr) -> Result<bool> {
        loop {
            match sys::peek_sender(&self.receiving) {
                Ok(sender) if sender == Some(peer) => return Ok(true),
                Ok(_) => {
                    let discarded = sys::recv(&self.receiving, &mut [0], false);
                    self.settle("receive", discarded)?;
                }
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(cause) => drop(self.settle::<()>("receive", Err(cause))?),
            }
        }
    }

    /// Probes the peer if the last probe, at `probed`, is long enough ago.
    pub(crate) fn probe(&self, probed: &mut Instant) -> Result<()> {
        if probed.elapsed() >= PROBE_EVERY {
            *probed = Instant::now();
            self.report(Kind::Credit)?;
            // Loopback has answered by now. A later answer fails the next probe.
            self.settle("probe the peer", sys::pending_error(&self.receiving))?;
        }
        Ok(())
    }

    /// What an event loop sleeps on for a datagram on `socket`. The loop is woken in time for the
    /// next probe.
    pub(crate) fn arm<'a>(
        &self,
        socket: &'a UdpSocket,
        probed: &mut Instant,
    ) -> Result<Readiness<'a>> {
        self.probe(probed)?;
        if self.is_gone() {
            return Ok(Readiness::Ready);
        }
        let next_probe = PROBE_EVERY.saturating_sub(probed.elapsed());
        check_now(Readiness::wait_for(fd(socket), Interest::Recv).recheck_in(Some(next_probe)))
    }

    #[inline]
    fn settle<T>(&self, action: &str, outcome: io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(cause) if sys::is_unreachable(&cause) => self.gone.store(true, Ordering::Release),
            Err(cause) if sys::is_transient(&cause) => {}
            Err(cause) => return Err(Error::io(action, cause)),
        }
        Ok(None)
    }
}
