//! Many descriptors behind one: epoll or kqueue, edge-triggered, through mio.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use ipc_core::{Error, Interest, Result};
use mio::unix::SourceFd;
use mio::{Events, Poll, Registry, Token};

use super::Socket;

/// The error for a failure of epoll or kqueue.
pub fn cannot_select(cause: io::Error) -> Error {
    Error::io("watch a descriptor", cause)
}

/// Has `registry` watch a descriptor.
pub fn register(
    registry: &Registry,
    fd: RawFd,
    interest: Interest,
    token: usize,
) -> io::Result<()> {
    let interest = match interest {
        Interest::Recv => mio::Interest::READABLE,
        Interest::Send => mio::Interest::WRITABLE,
    };
    registry.register(&mut SourceFd(&fd), Token(token), interest)
}

/// Undoes [`register`].
pub fn unregister(registry: &Registry, fd: RawFd) {
    // It fails only if the descriptor is no longer registered.
    let _ = registry.deregister(&mut SourceFd(&fd));
}

/// A descriptor that becomes readable whenever input comes to one of several sockets.
#[derive(Debug)]
pub struct InputSelector {
    poll: Poll,
    events: Events,
}

impl InputSelector {
    /// A selector whose first socket is `socket`.
    pub fn watching(socket: &Socket) -> Result<Self> {
        let poll = super::above_standard_streams(Poll::new).map_err(cannot_select)?;
        let selector = Self { poll, events: Events::with_capacity(64) };
        selector.add(socket).map(|()| selector)
    }

    /// Watches `socket` too. Closing the socket takes it out again, as `remove` does.
    pub fn add(&self, socket: &Socket) -> Result<()> {
        register(self.poll.registry(), socket.as_raw_fd(), Interest::Recv, 0).map_err(cannot_select)
    }

    /// Stops watching `socket`.
    pub fn remove(&self, socket: &Socket) {
        unregister(self.poll.registry(), socket.as_raw_fd());
    }

    /// Forgets the input that has come so far.
    pub fn clear(&mut self) -> Result<()> {
        loop {
            match self.poll.poll(&mut self.events, Some(Duration::ZERO)) {
                Ok(()) if self.events.iter().count() < self.events.capacity() => return Ok(()),
                Err(cause) if cause.kind() != io::ErrorKind::Interrupted => {
                    return Err(cannot_select(cause));
                }
                _ => {}
            }
        }
    }
}

impl AsFd for InputSelector {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poll.registry().as_fd()
    }
}
