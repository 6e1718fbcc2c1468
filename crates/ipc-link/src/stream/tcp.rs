//! Ending a TCP connection so that all that was sent arrives.
//!
//! A TCP socket that is closed, or shut down both ways, answers any input with a reset and throws
//! away what it has not yet delivered. So the socket stays open and its end is held back until the
//! output has left. `close` waits for that. A drop or a shutdown must not, and leaves it to a
//! thread for which the process's exit waits.

use std::io::IoSlice;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Error, Interest, Readiness, Result};
use ipc_sys::linger::{self, PATIENCE};
use ipc_sys::{self as sys, Socket};

/// The first pause between checks of the unsent output. The kernel does not signal when it has
/// left. The pause grows while nothing happens.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
/// The longest pause between those checks. It is also how soon a send that waits for room notices a
/// shutdown.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// With less input waiting than this, the peer cannot have been holding any back for want of room.
const SMALLEST_WINDOW: usize = 16 << 10;
/// After a shutdown, the peer is given room for this much. It covers what two sockets usually hold.
const MOST_AFTER_SHUTDOWN: usize = 16 << 20;

/// The state that a connection's halves, its shutdown handle and its thread share.
#[derive(Debug)]
pub(super) struct Tcp {
    socket: Arc<Socket>,
    is_writing: AtomicBool,
    /// Whether a read may be asleep, in a call or in an event loop.
    is_reading: AtomicBool,
    is_shut_down: AtomicBool,
    /// Set once a drop or a shutdown has asked to end the output.
    is_ending: AtomicBool,
    /// Set once nobody reads any more. Input is then discarded, or the peer might wait for room.
    is_unread: AtomicBool,
    /// Set once the process's exit discards input, of which a reader would get only parts.
    is_discarding_at_exit: AtomicBool,
    read_after_shutdown: AtomicUsize,
    /// Whether the peer may be waiting for room that it will not hear of: after a shutdown the
    /// kernel announces none.
    peer_may_wait: AtomicBool,
}

impl Tcp {
    pub(super) fn new(socket: &Arc<Socket>) -> Result<Arc<Self>> {
        socket.limit_sends_to(LONGEST_PAUSE)?;
        let [is_writing, is_reading, is_shut_down, is_ending] = Default::default();
        let [is_unread, is_discarding_at_exit, peer_may_wait] = Default::default();
        Ok(Arc::new(Self {
            socket: Arc::clone(socket),
            is_writing,
            is_reading,
            is_shut_down,
            is_ending,
            is_unread,
            is_discarding_at_exit,
            read_after_shutdown: AtomicUsize::new(0),
            peer_may_wait,
        }))
    }

    /// Writes once, sleeping at most until `deadline` or for a short while.
    #[inline]
    pub(super) fn write(&self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<Option<usize>> {
        // Either this finds the shutdown, or the shutdown finds this write.
        self.is_writing.store(true, SeqCst);
        let outcome = if self.is_shut_down.load(SeqCst) {
            Err(Error::disconnected())
        } else {
            self.socket.send(parts, deadline == Deadline::NEVER)
        };
        self.is_writing.store(false, SeqCst);
        if matches!(outcome, Ok(None)) && deadline != Deadline::NOW {
            sys::wait_for(&self.socket, Interest::Send, deadline.within(LONGEST_PAUSE))?;
        }
        outcome
    }

    /// Reads once, sleeping at most until `deadline`. The end is a count of 0.
    #[inline]
    pub(super) fn read(&self, buffer: &mut [u8], deadline: Deadline) -> Result<Option<usize>> {
        let outcome = if self.begin_reading() {
            self.socket.recv_by(buffer, deadline)
        } else {
            self.read_rest(buffer).map(Some)
        };
        self.is_reading.store(false, Relaxed);
        if matches!(outcome, Ok(Some(0)) | Err(Error::Disconnected { .. })) {
            self.is_unread.store(true, Relaxed);
        }
        if self.is_discarding_at_exit.load(SeqCst) { Err(Error::cut_off()) } else { outcome }
    }

    /// Says whether a read may sleep. Either this finds a shutdown, or the shutdown wakes the read.
    #[inline]
    pub(super) fn begin_reading(&self) -> bool {
        self.is_reading.store(true, SeqCst);
        !self.is_shut_down.load(SeqCst)
    }

    /// Reads what the peer had sent before a shutdown.
    #[cold]
    fn read_rest(&self, buffer: &mut [u8]) -> Result<usize> {
        let count = self.socket.recv(buffer, false)?.unwrap_or(0);
        let total = self.read_after_shutdown.fetch_add(count, Relaxed) + count;
        if total > MOST_AFTER_SHUTDOWN {
            self.socket.end_receiving();
        }
        if count > 0 {
            return Ok(count);
        }
        let left = sys::undelivered(&self.socket);
        if left == Some(0) {
            self.socket.end_receiving();
        }
        // A peer that has not closed may have had more to send.
        if left.is_some() && total >= SMALLEST_WINDOW { Err(Error::cut_off()) } else { Ok(0) }
    }

    /// Adds a shutdown to what ends a wait for `room`.
    pub(super) fn or_shutdown<'a>(&self, room: Readiness<'a>) -> Readiness<'a> {
        if self.is_shut_down.load(SeqCst) {
            Readiness::Ready
        } else {
            room.recheck_in(Some(LONGEST_PAUSE))
        }
    }

    pub(super) fn shut_down(self: &Arc<Self>) {
        self.is_shut_down.store(true, SeqCst);
        self.peer_may_wait.store(true, Relaxed);
        // This wakes a reader. Shutting down reading also stops the kernel's window updates, so it
        // is put off when possible.
        if self.is_reading.load(SeqCst) || sys::undelivered(&self.socket) == Some(0) {
            self.end_receiving_if_drained();
        }
        self.end_sending();
    }

    fn end_receiving_if_drained(&self) {
        if !sys::has_input(&self.socket) {
            self.socket.end_receiving();
        }
    }

    pub(super) fn stop_reading(&self) {
        self.is_unread.store(true, Relaxed);
        if self.socket.is_owned() {
            self.discard_input();
        }
    }

    /// Ends the output once it has left, and does not wait.
    pub(super) fn end_sending(self: &Arc<Self>) {
        if !self.socket.is_owned() || self.is_ending.swap(true, SeqCst) {
            return;
        }
        if self.advance().is_none_or(|left| left == 0) {
            return;
        }
        let tcp = Arc::clone(self);
        let finish = move || {
            let mut closing = Closing::new();
            // A reset or a peer that stalls leaves nobody to tell.
            while closing.step(&tcp).is_ok_and(|done| !done) && !linger::gives_up(closing.moved_at)
            {
                thread::sleep(closing.pause);
            }
        };
        if linger::spawn("ipc-tcp-close", finish).is_err() {
            // The kernel goes on alone, and a peer that loses messages learns of it by the reset.
            self.socket.end_sending();
        }
    }

    /// Ends the output if it has left. Returns how much has not, or `None` after a reset.
    fn advance(&self) -> Option<usize> {
        if self.is_writing.load(SeqCst) {
            return Some(usize::MAX);
        }
        let left = sys::undelivered(&self.socket)?;
        if left > 0 {
            return Some(left);
        }
        if self.is_shut_down.load(SeqCst) {
            self.end_receiving_if_drained();
        }
        self.socket.end_sending();
        // If the peer had ended its output too, the connection is now over.
        Some(sys::undelivered(&self.socket).unwrap_or(0))
    }

    /// Reads and discards pending input, and says whether there was any.
    fn discard_input(&self) -> bool {
        let buffer = &mut [0; 16 << 10];
        let reads =
            (0..256).take_while(|_| matches!(self.socket.recv(buffer, false), Ok(Some(1..))));
        let had_input = reads.count() > 0;
        self.peer_may_wait.fetch_or(had_input, Relaxed);
        had_input
    }
}

impl Drop for Tcp {
    /// A reset ends the peer's wait for room. Once all the output has left, it destroys nothing.
    fn drop(&mut self) {
        if self.socket.is_owned() {
            self.discard_input();
            if *self.peer_may_wait.get_mut() && sys::undelivered(&self.socket) == Some(0) {
                self.socket.reset();
            }
        }
    }
}

/// The progress of a close.
#[derive(Debug)]
pub(super) struct Closing {
    left: usize,
    moved_at: Instant,
    /// How long to wait before the next step.
    pub(super) pause: Duration,
}

impl Closing {
    pub(super) fn new() -> Self {
        Self { left: usize::MAX, moved_at: Instant::now(), pause: FIRST_PAUSE }
    }

    /// Says whether all has left. Fails if a reset has destroyed some of it.
    pub(super) fn step(&mut self, tcp: &Tcp) -> Result<bool> {
        if linger::is_exiting() && !tcp.is_unread.swap(true, Relaxed) {
            tcp.is_discarding_at_exit.store(true, SeqCst);
        }
        let had_input = tcp.is_unread.load(Relaxed) && tcp.discard_input();
        let Some(left) = tcp.advance() else {
            return if sys::has_lost_output(&tcp.socket) {
                Err(Error::cut_off())
            } else {
                Ok(true)
            };
        };
        let moved = std::mem::replace(&mut self.left, left) != left;
        if moved {
            self.moved_at = Instant::now();
        }
        self.pause =
            if moved || had_input { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * self.pause) };
        Ok(left == 0)
    }

    /// Whether the peer has taken nothing for a long time.
    pub(super) fn has_stalled(&self) -> bool {
        self.moved_at.elapsed() > PATIENCE
    }
}
