//! Passing descriptors with messages, at no cost to a connection that passes none.
//!
//! A plain read is quicker than `recvmsg`, but closes the descriptors that it meets. So a sender
//! first *announces* that descriptors will follow, and only then does the receiver use `recvmsg`.
//! On a stream the announcement carries a descriptor that nobody needs, because the kernel ends a
//! read after the byte that has one (unix(7)): the receiver cannot read past it unawares.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::thread;
use std::time::Duration;

use ipc_core::{Deadline, Error, MAX_FDS, Readiness, Result};
use ipc_sys::{self as sys, BorrowedHandle, Handle, Passed, Socket, Uncancellable};
use rustix::io::Errno;

use crate::errno;
use crate::rendezvous::Session;

/// The most sets of descriptors that can be ahead of their messages. A well-behaved peer causes at
/// most two.
const MOST_AHEAD: usize = 3;

/// The sending side's state for passing descriptors.
#[derive(Debug, Default)]
pub struct FdSender {
    agreed: bool,
    /// Whether the announcement has been sent.
    pub announced: bool,
    /// When to try again, if this user has too many descriptors in flight (sent and not yet
    /// received).
    retry_at: Option<Deadline>,
}

impl FdSender {
    /// How often a sender checks whether its user's descriptors have been received.
    pub(crate) const RETRY: Duration = Duration::from_millis(5);

    /// For the connection that `session` begins.
    pub fn new(session: &Session) -> Self {
        Self { agreed: session.passes_fds, announced: false, retry_at: None }
    }

    /// Writes once with `fds`, sleeping at most until `deadline`. While this user has too many
    /// descriptors in flight, to any receiver, it returns `None` as if the socket were full.
    pub fn send(
        &mut self,
        socket: &Socket,
        parts: &[IoSlice<'_>],
        fds: &[BorrowedHandle<'_>],
        deadline: Deadline,
    ) -> Result<Option<usize>> {
        if let Some(pause) = self.pause_left() {
            thread::sleep(deadline.remaining().map_or(pause, |left| left.min(pause)));
            return Ok(None);
        }
        match sys::has_room_in_flight(fds).then(|| socket.send_fds_by(parts, fds, deadline)) {
            Some(Err(error)) if errno(&error) == Some(Errno::TOOMANYREFS) => {}
            Some(outcome) => return outcome,
            None => {}
        }
        self.retry_at = Some(Deadline::after(Self::RETRY));
        Ok(None)
    }

    /// How long a [`send`](Self::send) is sure to find no room. No event signals the end of that
    /// pause.
    pub fn pause_left(&self) -> Option<Duration> {
        self.retry_at?.remaining().filter(|left| !left.is_zero())
    }

    /// What an event loop sleeps on until [`pause_left`](Self::pause_left) has run out.
    pub fn pause(&self) -> Option<Readiness<'static>> {
        self.pause_left().and(self.retry_at).map(Readiness::wait_until)
    }

    /// Fails unless `count` descriptors can go with one message.
    pub fn check(&self, count: usize) -> Result<()> {
        if count > 0 && !self.agreed {
            return Err(Error::unsupported(
                "the peer does not take descriptors; update it to a version that does",
            ));
        }
        if count > MAX_FDS {
            let advice = format!("a message carries at most {MAX_FDS}; spread them over several");
            let cause = io::Error::new(io::ErrorKind::InvalidInput, advice);
            return Err(Error::io(format_args!("send {count} descriptors"), cause));
        }
        Ok(())
    }
}

/// Reads a socket, and keeps the descriptors that come until their message is received.
///
/// Closing a descriptor is a cancellation point for `pthread_cancel`. This type disables
/// cancellation itself, so that the C library need not do so in every call on `shm_ring`.
#[derive(Debug, Default)]
pub struct FdReceiver {
    agreed: bool,
    expects: bool,
    ahead: VecDeque<Passed>,
}

impl FdReceiver {
    /// For the connection that `session` begins.
    pub fn new(session: &Session) -> Self {
        let agreed = session.passes_fds;
        Self { agreed, expects: agreed && !sys::PLAIN_READS_CLOSE_FDS, ahead: VecDeque::new() }
    }

    /// Whether both hellos offered descriptors.
    pub fn is_agreed(&self) -> bool {
        self.agreed
    }

    /// Whether reads must take descriptors.
    #[inline]
    pub fn expects(&self) -> bool {
        self.expects
    }

    /// Notes the peer's announcement, and closes the descriptor that came with it.
    pub fn announced(&mut self) {
        let _uncancellable = Uncancellable::begin();
        self.expects = self.agreed;
        self.ahead.clear();
    }

    /// Reads once, sleeping at most until `deadline`. If descriptors are next that cannot all be
    /// opened, it [fails](lacks_descriptors) and leaves them, unless they are not `wanted`.
    #[inline]
    pub fn read(
        &mut self,
        socket: &Socket,
        buffer: &mut [u8],
        wanted: bool,
        deadline: Deadline,
    ) -> Result<Option<usize>> {
        if self.expects {
            return self.read_with_fds(socket, buffer, wanted, deadline);
        }
        socket.recv_by(buffer, deadline)
    }

    #[inline(never)]
    fn read_with_fds(
        &mut self,
        socket: &Socket,
        buffer: &mut [u8],
        wanted: bool,
        deadline: Deadline,
    ) -> Result<Option<usize>> {
        let _uncancellable = Uncancellable::begin();
        let Some((read, passed)) = socket.recv_fds_by(buffer, wanted, deadline)? else {
            return Ok(None);
        };
        if passed.is_some() && self.ahead.len() == MOST_AHEAD {
            self.ahead.clear();
            return Err(Error::protocol("the peer sends descriptors that belong to no message"));
        }
        self.ahead.extend(passed);
        Ok(Some(read))
    }

    /// How many messages' descriptors have come ahead of those messages.
    pub fn sets_ahead(&self) -> usize {
        self.ahead.len()
    }

    /// For a message that has descriptors: moves them to `fds`, or closes them.
    pub fn take(&mut self, fds: Option<&mut Vec<Handle>>) -> Result<()> {
        let _uncancellable = Uncancellable::begin();
        let missing = || Error::protocol("a message's descriptors did not come with it");
        hand_over(self.ahead.pop_front().ok_or_else(missing)?, fds)
    }
}

/// Moves what was `passed` to `fds`, or closes it. Fails if some that are wanted were lost.
pub fn hand_over(passed: Passed, fds: Option<&mut Vec<Handle>>) -> Result<()> {
    match fds {
        Some(_) if !passed.is_whole => {
            Err(sys::too_many_open("receive a message's descriptors, so that message was dropped"))
        }
        Some(fds) => {
            fds.extend(passed.handles);
            Ok(())
        }
        None => Ok(()),
    }
}

/// Whether `error` says that this process cannot open more descriptors.
pub fn lacks_descriptors(error: &Error) -> bool {
    errno(error) == Some(Errno::MFILE)
}
