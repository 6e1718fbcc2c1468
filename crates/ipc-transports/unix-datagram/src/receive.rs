//! The receiving direction.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::fds::{FdReceiver, hand_over};
use ipc_link::fragment::Piece;
use ipc_link::packets::{PacketReceiver, PacketSource};
use ipc_link::rendezvous::Session;
use ipc_sys::{self as sys, Interest, Passed, Socket};
use ipc_wait::{Attempt, Policy};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{RecvFlags, recv};

use crate::format::{ANNOUNCEMENT, LARGEST_PIECE};

/// How long a receive blocks in `recv` itself, which does not watch the lifeline. After that the
/// connection is idle, and can afford to `poll` both sockets first.
const BLIND_SLEEP: Duration = Duration::from_millis(20);

pub(crate) type DatagramReceiver = PacketReceiver<DatagramSource, { Piece::SIZE }>;

#[derive(Debug)]
pub struct DatagramSource {
    socket: Arc<Socket>,
    lifeline: Arc<Socket>,
    /// A blocking `recv` has timed out since the last datagram.
    idle: bool,
    /// The peer sends no more: what is queued is all there is.
    ended: bool,
    fds: FdReceiver,
    announced: bool,
    wants_fds: bool,
    /// What came with the last datagram.
    passed: Option<Passed>,
}

impl DatagramSource {
    pub(crate) fn open(socket: Socket, session: &Session) -> Result<DatagramReceiver> {
        sockopt::set_socket_timeout(&socket, Timeout::Recv, Some(BLIND_SLEEP))
            .map_err(|errno| Error::io("set up a socket", errno))?;
        let lifeline = Arc::clone(&session.socket);
        let (socket, fds) = (Arc::new(socket), FdReceiver::new(session));
        session.controls.shut_down(&socket);
        session.controls.shut_down(&lifeline);
        let source = Self {
            socket,
            lifeline,
            idle: false,
            ended: false,
            fds,
            announced: false,
            wants_fds: false,
            passed: None,
        };
        Ok(DatagramReceiver::new(
            source,
            LARGEST_PIECE,
            session.max_message,
            Policy::of(&session.options),
        ))
    }

    /// Says whether there is a datagram, or the lifeline has ended.
    fn sleep(&mut self, deadline: Deadline) -> Result<bool> {
        let [datagram, lifeline] = sys::wait_for_either(&self.socket, &self.lifeline, deadline)?;
        if lifeline {
            self.check_lifeline()?;
        }
        Ok(datagram || lifeline)
    }

    fn check_lifeline(&mut self) -> Result<()> {
        match self.lifeline.recv(&mut [0], false) {
            Ok(None) => {}
            Ok(Some(0)) | Err(Error::Disconnected { .. }) => {
                // After a shutdown the peer may still be in a send, which must not succeed behind
                // our last read. Other systems would drop what is queued.
                #[cfg(target_os = "linux")]
                let _ = rustix::net::shutdown(&*self.socket, rustix::net::Shutdown::Read);
                self.ended = true;
            }
            Ok(Some(_)) => return Err(Error::protocol("the peer wrote to the lifeline")),
            Err(other) => return Err(other),
        }
        Ok(())
    }

    #[inline]
    fn read(&mut self, room: &mut [u8], flags: RecvFlags) -> Result<Option<(Piece, usize)>> {
        let outcome = if self.fds.expects() {
            sys::recv_with_fds(&self.socket, room, flags, self.wants_fds)
        } else {
            recv(&self.socket, &mut *room, flags).map(|(len, _)| (len, None))
        };
        // macOS reports a closed peer once, ahead of what is queued.
        if matches!(outcome, Err(rustix::io::Errno::CONNRESET)) && !self.ended {
            self.ended = true;
            return self.read(room, RecvFlags::DONTWAIT);
        }
        let Some((len, passed)) = sys::retry("receive", outcome)? else { return Ok(None) };
        (self.idle, self.passed) = (false, passed);
        match room[..len].split_first_chunk() {
            Some((_, bytes)) if len == room.len() => Err(Error::protocol(format_args!(
                "the peer sent a piece of more than {} bytes",
                bytes.len() - 1
            ))),
            Some((header, bytes)) => Ok(Some((Piece::from_bytes(*header), bytes.len()))),
            // A shutdown also reads as no bytes, and a datagram can slip in just before it.
            None if len == 0 && !std::mem::replace(&mut self.ended, true) => {
                self.read(room, RecvFlags::DONTWAIT)
            }
            None if len == 0 => Err(Error::disconnected()),
            None if room[..len] == ANNOUNCEMENT && self.fds.is_agreed() && !self.announced => {
                self.fds.announced();
                self.announced = true;
                self.read(room, RecvFlags::DONTWAIT)
            }
            None => Err(Error::protocol(format_args!(
                "the peer sent a datagram of {len} bytes, too short for a header"
            ))),
        }
    }
}

impl PacketSource<{ Piece::SIZE }> for DatagramSource {
    const TAKES_FDS: bool = true;

    #[inline]
    fn want_fds(&mut self, wanted: bool) {
        self.wants_fds = wanted;
    }

    #[inline]
    fn take_fds(&mut self, fds: Option<&mut Vec<OwnedFd>>) -> Result<()> {
        self.passed.take().map_or(Ok(()), |passed| hand_over(passed, fds))
    }

    #[inline]
    fn attempt(
        &mut self,
        attempt: Attempt,
        room: &mut [u8],
        deadline: Deadline,
    ) -> Result<Option<(Piece, usize)>> {
        // In a forked child this takes over the sending direction too.
        sys::fd(&*self.lifeline);
        let mut flags = RecvFlags::DONTWAIT;
        match attempt {
            _ if self.ended => {}
            Attempt::Poll => {}
            Attempt::Check => self.check_lifeline()?,
            Attempt::Sleep => {
                if !self.idle && deadline.remaining().is_none_or(|left| left > 2 * BLIND_SLEEP) {
                    (flags, self.idle) = (RecvFlags::empty(), true);
                } else {
                    self.sleep(deadline)?;
                }
            }
        }
        match self.read(room, flags) {
            Ok(None) if self.ended => Err(Error::disconnected()),
            outcome => outcome,
        }
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        // A receive that does not wait checks the lifeline only now and then.
        if self.ended || self.sleep(Deadline::NOW)? {
            return Ok(Readiness::Ready);
        }
        let datagram = Readiness::wait_for(sys::fd(&*self.socket), Interest::Recv);
        Ok(datagram.or(sys::fd(&*self.lifeline), Interest::Recv))
    }
}
