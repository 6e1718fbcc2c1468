//! The receiving direction.

use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Deadline, Error, Result};
use ipc_transport_support::fragment::Piece;
use ipc_transport_support::packets::{PacketReader, PacketSource};
use ipc_transport_support::rendezvous::Session;
use ipc_transport_support::sys::{self, Interest, Socket};
use ipc_transport_support::wait::Attempt;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{RecvFlags, recv};

use crate::LARGEST_PIECE;

/// How long a receive sleeps in the one call that also reads, blind to the lifeline. After that
/// the connection is idle, and can afford a second call.
const BLIND_SLEEP: Duration = Duration::from_millis(20);

pub(crate) type Reader = PacketReader<Inbound, { Piece::SIZE }>;

#[derive(Debug)]
pub(crate) struct Inbound {
    socket: Socket,
    lifeline: Arc<Socket>,
    /// A blind sleep has brought nothing since the last datagram.
    idle: bool,
    /// The peer sends no more: what is queued is all there is.
    ended: bool,
}

impl Inbound {
    pub(crate) fn open(socket: Socket, session: &Session) -> Result<Reader> {
        sockopt::set_socket_timeout(&socket, Timeout::Recv, Some(BLIND_SLEEP))
            .map_err(|errno| Error::io("set up a socket", errno))?;
        let lifeline = Arc::clone(&session.socket);
        let inbound = Self { socket, lifeline, idle: false, ended: false };
        Ok(Reader::new(inbound, LARGEST_PIECE, session.max_message, session.options.get_wait()))
    }

    fn sleep(&mut self, deadline: Deadline) -> Result<()> {
        if sys::wait_for_either(&self.socket, Interest::Read, &*self.lifeline, deadline)? {
            self.check_lifeline()?;
        }
        Ok(())
    }

    fn check_lifeline(&mut self) -> Result<()> {
        match self.lifeline.recv(&mut [0], false) {
            Ok(None) => {}
            Ok(Some(0)) | Err(Error::Disconnected { .. }) => self.ended = true,
            Ok(Some(_)) => return Err(Error::protocol("the peer wrote to the lifeline")),
            Err(other) => return Err(other),
        }
        Ok(())
    }

    #[inline]
    fn read(&mut self, room: &mut [u8], flags: RecvFlags) -> Result<Option<(Piece, usize)>> {
        let outcome = recv(&self.socket, &mut *room, flags);
        // macOS reports a closed peer once, ahead of what is queued.
        if matches!(outcome, Err(rustix::io::Errno::CONNRESET)) && !self.ended {
            self.ended = true;
            return self.read(room, RecvFlags::DONTWAIT);
        }
        let Some((len, _)) = sys::retry("receive", outcome)? else { return Ok(None) };
        self.idle = false;
        match room[..len].split_first_chunk() {
            Some((_, bytes)) if len == room.len() => Err(Error::protocol(format_args!(
                "the peer sent a piece of more than {} bytes",
                bytes.len() - 1
            ))),
            Some((header, bytes)) => Ok(Some((Piece::from_bytes(*header), bytes.len()))),
            None if len == 0 => {
                self.ended = true;
                Err(Error::disconnected())
            }
            None => Err(Error::protocol(format_args!(
                "the peer sent a datagram of {len} bytes, too short for a header"
            ))),
        }
    }
}

impl PacketSource<{ Piece::SIZE }> for Inbound {
    #[inline]
    fn attempt(
        &mut self,
        attempt: Attempt,
        room: &mut [u8],
        deadline: Deadline,
    ) -> Result<Option<(Piece, usize)>> {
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
}
