//! The sending direction.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::ROOM;
use ipc_link::fragment::Piece;
use ipc_link::packets::{PacketSender, PacketSink};
use ipc_sys::unfinished::is_unfinished;
use ipc_wait::{Attempt, Policy, Waiter};

use crate::flow::Window;
use crate::link::Link;
use crate::packet::{Header, Kind};
use crate::terms::Terms;

/// More credits than a sending socket holds, so that a flood of them cannot outlast a deadline.
const CREDITS_PER_CALL: usize = 512;
/// How soon to try again when a network device's queue is full. Loopback has no such queue.
const DEVICE_RETRY: Duration = Duration::from_micros(200);

#[derive(Debug)]
pub struct DatagramSink {
    throttle: Throttle,
    capacity: usize,
    /// The length of the datagram that last found no room.
    refused: usize,
    waiter: Waiter,
}

#[derive(Debug)]
struct Throttle {
    link: Arc<Link>,
    window: Window,
    probed: Instant,
    /// The peer reads no more.
    ended: bool,
}

impl DatagramSink {
    pub(crate) fn open(link: Arc<Link>, terms: &Terms, policy: Policy) -> PacketSender<Self> {
        let window = Window::new(terms.their_window, 0);
        let sink = Self {
            throttle: Throttle { link, window, probed: Instant::now(), ended: false },
            capacity: terms.largest_datagram - Header::SIZE,
            refused: Header::SIZE,
            waiter: Waiter::for_kernel(policy),
        };
        PacketSender::new(sink, terms.max_message)
    }
}

impl PacketSink for DatagramSink {
    #[inline]
    fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    fn put(&mut self, piece: Piece, bytes: &[u8], deadline: Deadline) -> Result<()> {
        let mut attempt = |attempt, until| self.throttle.attempt(attempt, piece, bytes, until);
        if attempt(Attempt::Poll, Deadline::NOW)?.is_none() {
            self.refused = Header::SIZE + bytes.len();
            self.waiter.wait(deadline, ROOM, attempt)?;
        }
        self.refused = Header::SIZE;
        Ok(())
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        let throttle = &mut self.throttle;
        throttle.window.credit(throttle.link.granted.load(Ordering::Relaxed))?;
        match throttle.take_credits(Attempt::Poll, Deadline::NOW) {
            Err(Error::Disconnected { .. }) => return Ok(Readiness::Ready),
            outcome => outcome?,
        }
        if throttle.ended || throttle.window.has_room(self.refused) {
            return Ok(Readiness::Ready);
        }
        throttle.link.arm(&throttle.link.sending, &mut throttle.probed)
    }
}

impl Throttle {
    #[inline]
    fn attempt(
        &mut self,
        attempt: Attempt,
        piece: Piece,
        bytes: &[u8],
        deadline: Deadline,
    ) -> Result<Option<()>> {
        let len = Header::SIZE + bytes.len();
        self.window.credit(self.link.granted.load(Ordering::Relaxed))?;
        if !self.window.has_room(len) {
            self.take_credits(attempt, deadline)?;
        } else if self.window.kind(len) == Kind::Asking {
            // Old probes may have filled the socket that the answer must get into.
            self.take_credits(Attempt::Poll, deadline)?;
        }
        self.check_peer()?;
        if self.window.has_room(len) {
            let (kind, position) = (self.window.kind(len), self.window.position());
            let credit = self.link.earned.load(Ordering::Relaxed);
            if self.link.send(
                &self.link.sending,
                &Header { kind, position, credit, piece },
                bytes,
            )? {
                self.window.sent(len);
                return Ok(Some(()));
            }
            self.check_peer()?;
            if attempt == Attempt::Sleep {
                std::thread::sleep(DEVICE_RETRY);
            }
        }
        if attempt != Attempt::Poll {
            self.link.probe(&mut self.probed)?;
        }
        self.check_peer().map(|()| None)
    }

    #[inline]
    fn check_peer(&self) -> Result<()> {
        if self.ended || self.link.is_gone() { Err(Error::disconnected()) } else { Ok(()) }
    }

    /// Reads the credits that have come, waiting for the first as `attempt` says.
    fn take_credits(&mut self, mut attempt: Attempt, deadline: Deadline) -> Result<()> {
        for _ in 0..CREDITS_PER_CALL {
            // The spare byte shows a datagram that is longer than it should be.
            let room = &mut [0; Header::SIZE + 1];
            let read = self.link.recv(&self.link.sending, room, attempt, deadline)?;
            let Some((header, _)) = read else { break };
            match header.kind {
                Kind::Credit => self.window.credit(header.credit)?,
                Kind::End => self.ended = true,
                _ => return Err(Error::protocol("the peer sent data where a credit was due")),
            }
            attempt = Attempt::Poll;
        }
        Ok(())
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        if !self.link.is_owned() {
            return;
        }
        let credit = self.link.earned.load(Ordering::Relaxed);
        let kind = if is_unfinished() { Kind::Abort } else { Kind::End };
        // The window leaves room for it. A peer that does not get it learns from its first probe
        // after both halves are dropped.
        let end = Header::bare(kind, self.window.position(), credit);
        let _ = self.link.send(&self.link.sending, &end, &[]);
    }
}
