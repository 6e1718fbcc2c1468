//! Waking a peer that waits on shared memory, and noticing its death.
//!
//! A connection has two sockets. A byte on one says "there is a message", and a byte on the other
//! "there is room". It is written only when the other end has announced that it sleeps. End-of-file
//! tells that the other end was dropped or its process died, with no process ids and no heartbeats.
//!
//! Both directions' messages share a socket, as they would on a plain one, because that is faster:
//! reading a byte stirs its writer's CPU, which is then half awake when the answer comes.

mod board;
mod flag;

use std::hint::spin_loop;
use std::io::IoSlice;
use std::sync::{Arc, atomic};

use ipc_core::{Deadline, Error, Result};

use self::board::Post;
use self::flag::settle;
use crate::rendezvous::{Arrival, Detail, Role, Session};
use crate::sys::{self, BorrowedHandle, Mapping, Socket};
use crate::wait::{Attempt, Waiter};

/// One side's two bells.
#[derive(Debug)]
pub struct Bells {
    /// Ring it after publishing a message; wait on it for room.
    pub send: Bell,
    /// Ring it after making room; wait on it for a message.
    pub recv: Bell,
}

impl Bells {
    /// Finishes the listener's handshake as [`Arrival::welcome`] does, adding what bells need.
    pub fn host(arrival: Arrival, detail: Detail, handles: &[BorrowedHandle<'_>]) -> Result<Self> {
        let (board, board_handle) = Mapping::create(board::SIZE)?;
        let (ours, theirs) = Socket::pair()?;
        let all = [handles, &[sys::borrow(&board_handle), sys::borrow(&theirs)]].concat();
        Ok(Self::new(&arrival.welcome(detail, &all)?, board, ours))
    }

    /// The client's side of [`Bells::host`]. Take the transport's own handles first.
    pub fn join(mut session: Session) -> Result<Self> {
        let board = Mapping::open(&session.take_handle()?, board::SIZE)?;
        let second = Socket::adopt(session.take_handle()?)?;
        Ok(Self::new(&session, board, second))
    }

    fn new(session: &Session, board: Mapping, second: Socket) -> Self {
        let board = Arc::new(board);
        let (messages, room) = (&session.socket, &Arc::new(second));
        let bell = |sender: Role, input: &Arc<Socket>, output: &Arc<Socket>| Bell {
            peer_sleeps: session.peer_sleeps,
            post: Post::new(Arc::clone(&board), session.role, sender),
            waiter: Waiter::for_memory(session.options.get_wait()),
            input: Arc::clone(input),
            output: Arc::clone(output),
            gone: false,
        };
        Self {
            send: bell(session.role, room, messages),
            recv: bell(session.role.other(), messages, room),
        }
    }
}

/// One end of one direction's wake-up. Dropping it disconnects that direction.
#[derive(Debug)]
pub struct Bell {
    /// False if the peer promised to spin, which saves a fence for each message.
    peer_sleeps: bool,
    post: Post,
    waiter: Waiter,
    /// The socket that only this bell reads, and the one that only it writes.
    input: Arc<Socket>,
    output: Arc<Socket>,
    /// Once the other end is known to be gone, even a `try_` call says so at once.
    gone: bool,
}

impl Bell {
    /// Wakes the other end if it sleeps. Call it after each change that it may be waiting for.
    #[inline(always)]
    pub fn ring(&self) {
        if self.peer_sleeps {
            self.fence_and_ring();
        }
    }

    /// [`ring`](Self::ring), with its fence even if the other end never sleeps.
    #[inline(always)]
    pub fn fence_and_ring(&self) {
        if self.post.peer().take() {
            self.write_byte();
        }
    }

    #[cold]
    fn write_byte(&self) {
        // A full socket will wake the peer anyway, and a dead peer is for `wait` to report.
        let _ = self.output.send(&[IoSlice::new(&[1])], false);
    }

    /// See [`Waiter::saw_size`].
    #[inline(always)]
    pub fn saw_size(&mut self, size: usize) {
        self.waiter.saw_size(size);
    }

    /// Waits until `poll` has an answer. If the other end is gone, `poll` is asked once more before
    /// this fails with `Disconnected`, so what the peer left behind is not lost.
    #[inline(always)]
    pub fn wait<T>(
        &mut self,
        deadline: Deadline,
        waiting_for: &'static str,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        match poll().or_else(|| self.spin(deadline, &mut poll)) {
            Some(answer) => Ok(answer),
            None => self.wait_long(deadline, waiting_for, poll),
        }
    }

    /// Whether a wait would begin by spinning.
    #[inline(always)]
    pub fn will_spin(&self, deadline: Deadline) -> bool {
        self.waiter.opening(deadline) > 0
    }

    /// The first few microseconds of [`wait`](Self::wait), if the wait mode calls for spinning.
    #[inline(always)]
    pub fn spin<T>(
        &mut self,
        deadline: Deadline,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        for _ in 0..self.waiter.opening(deadline) {
            spin_loop();
            if let Some(answer) = poll() {
                self.waiter.paid();
                return Some(answer);
            }
        }
        None
    }

    /// The rest of [`wait`](Self::wait).
    #[inline(never)]
    pub fn wait_long<T>(
        &mut self,
        deadline: Deadline,
        waiting_for: &'static str,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        let Self { post, waiter, input, gone, .. } = self;
        if *gone {
            return poll().ok_or(Error::disconnected());
        }
        let attempt = |attempt| match attempt {
            Attempt::Poll => Ok(poll()),
            Attempt::Check => settle(listen(input, Deadline::NOW), poll()),
            Attempt::Sleep => post.own().sleep(&mut poll, || listen(input, deadline)),
        };
        let outcome = waiter.wait_on(deadline, waiting_for, || post.shares_cpu(), attempt);
        *gone = matches!(outcome, Err(Error::Disconnected { .. }));
        outcome
    }

    /// The socket, for a reactor to watch.
    #[cfg(all(feature = "tokio", unix))]
    pub(crate) fn input(&self) -> &Arc<Socket> {
        &self.input
    }

    /// Raises the flag that makes the other end ring, or lowers it.
    #[cfg(all(feature = "tokio", unix))]
    pub(crate) fn announce(&self, sleeping: bool) {
        if sleeping { self.post.own().raise() } else { self.post.own().lower() }
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.output.end_sending();
    }
}

/// Takes the bytes that have come, waiting for one until `deadline`.
fn listen(input: &Socket, deadline: Deadline) -> Result<()> {
    match input.recv_by(&mut [0; 64], deadline)? {
        Some(0) => Err(Error::disconnected()),
        _ => Ok(()),
    }
}
