//! The reading half of the socket, as zbus sees it.
//!
//! zbus's task never waits on the socket. When it has used up what there is, it *starves*, and the
//! receiving call waits for more in its own wait mode. That read goes to a small buffer, so that a
//! small message takes one system call; the rest of a long one goes straight to zbus.

use std::future::poll_fn;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::{fmt, io};

use ipc_core::{Deadline, Result};
use ipc_link::stream::ByteSource;
use ipc_sys::Socket;
use zbus::connection::socket::ReadHalf;

use crate::signal::Screen;

const READ_AHEAD: usize = 16 << 10;

/// Shared between zbus's task and the receiver, which never run at the same time.
#[derive(Clone)]
pub(crate) struct SocketReader(Arc<Mutex<State>>);

struct State {
    socket: Arc<Socket>,
    screen: Screen,
    buffer: Box<[u8]>,
    unread: Range<usize>,
    /// How much of the current D-Bus message zbus has yet to take.
    left: usize,
    /// zbus's task, while it starves.
    starved: Option<Waker>,
    /// The receiving call that waits for zbus's task to starve.
    watcher: Option<Waker>,
}

impl SocketReader {
    pub(crate) fn new(socket: Arc<Socket>, screen: Screen) -> Self {
        let buffer = vec![0; READ_AHEAD].into();
        let state =
            State { socket, screen, buffer, unread: 0..0, left: 0, starved: None, watcher: None };
        Self(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until there is something for zbus to take.
    pub(crate) fn refill(&self, source: &mut impl ByteSource, deadline: Deadline) -> Result<()> {
        let state = &mut *self.state();
        while !state.in_message()? || state.unread.is_empty() {
            state.buffer.copy_within(state.unread.clone(), 0);
            state.unread = 0..state.unread.len();
            state.unread.end += source.read(&mut state.buffer[state.unread.end..], deadline)?;
        }
        Ok(())
    }

    /// Whether part of a D-Bus message has come, and not all.
    pub(crate) fn is_within_signal(&self) -> bool {
        let state = self.state();
        state.left > 0 || !state.unread.is_empty()
    }

    /// Lets zbus's task go on after a [`refill`](Self::refill).
    pub(crate) fn resume(&self) {
        if let Some(task) = self.state().starved.take() {
            task.wake();
        }
    }

    /// Ready once zbus's task has taken all that there is.
    pub(crate) fn poll_starved(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = self.state();
        if state.starved.is_some() {
            return Poll::Ready(());
        }
        state.watcher = Some(context.waker().clone());
        Poll::Pending
    }
}

impl State {
    /// Whether a D-Bus message has begun, with a header that is allowed.
    fn in_message(&mut self) -> Result<bool> {
        if self.left == 0 {
            self.left = self.screen.length(&self.buffer[self.unread.clone()])?.unwrap_or(0);
        }
        Ok(self.left > 0)
    }

    /// Fills the start of `target`. An error or the socket's end is left for `refill` to report.
    fn take(&mut self, target: &mut [u8]) -> Option<usize> {
        if !self.in_message().ok()? {
            return None;
        }
        let most = target.len().min(self.left);
        let count = if self.unread.is_empty() {
            self.socket.recv(&mut target[..most], false).ok()?.filter(|&count| count > 0)?
        } else {
            let count = most.min(self.unread.len());
            target[..count].copy_from_slice(&self.buffer[self.unread.start..][..count]);
            self.unread.start += count;
            count
        };
        self.left -= count;
        Some(count)
    }
}

#[async_trait::async_trait]
impl ReadHalf for SocketReader {
    async fn recvmsg(&mut self, target: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
        poll_fn(|context| {
            let mut state = self.state();
            if let Some(count) = state.take(target) {
                return Poll::Ready(Ok((count, Vec::new())));
            }
            state.starved = Some(context.waker().clone());
            if let Some(watcher) = state.watcher.take() {
                watcher.wake();
            }
            Poll::Pending
        })
        .await
    }
}

impl fmt::Debug for SocketReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SocketReader").finish_non_exhaustive()
    }
}
