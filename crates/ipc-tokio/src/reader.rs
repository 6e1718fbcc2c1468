//! A receiver together with the rest of the message that it has lent.
#![allow(unsafe_code)]

use std::fmt;
use std::ptr::NonNull;
use std::task::{Context, Poll, ready};

use ipc_core::{Deadline, Receiver, Result};

use crate::end::AsyncRecvHalf;
use crate::watched::WatchedReceiver;

/// A user takes a message in pieces of its own size, over several polls. Keeping the loan from one
/// poll to the next saves a copy.
pub(crate) struct Reader {
    receiver: WatchedReceiver,
    /// Empty, or lent by the receiver, which is not called until this is empty again.
    unread: NonNull<[u8]>,
}

// SAFETY: the pointer stands for a `&[u8]`, and the receiver is `Send` and `Sync`.
unsafe impl Send for Reader {}
// SAFETY: as for `Send`.
unsafe impl Sync for Reader {}

/// A pointer to `bytes`, or if there are none, one that is always valid.
fn keep(bytes: &[u8]) -> NonNull<[u8]> {
    NonNull::from(if bytes.is_empty() { &[] } else { bytes })
}

fn lend(receiver: &mut Receiver) -> Result<(usize, NonNull<[u8]>)> {
    receiver.recv_by(Deadline::NOW).map(|message| (message.len(), keep(message)))
}

impl Reader {
    pub(crate) fn new(receiver: AsyncRecvHalf) -> Self {
        Self { receiver: WatchedReceiver::new(receiver), unread: keep(&[]) }
    }

    pub(crate) fn unread(&self) -> &[u8] {
        // SAFETY: a loan lasts until its receiver is used, moved or dropped. After a message, a
        // `WatchedReceiver` does none of those until it is called again.
        unsafe { self.unread.as_ref() }
    }

    pub(crate) fn consume(&mut self, count: usize) {
        self.unread = keep(self.unread().get(count..).unwrap_or_default());
    }

    /// Receives until something is [unread](Self::unread).
    pub(crate) fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        while self.unread.is_empty() {
            self.unread = ready!(self.receiver.poll_take(context, lend))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Says whether something is unread, after taking a message if one is known to be there.
    pub(crate) fn try_fill(&mut self) -> bool {
        if self.unread.is_empty() {
            self.unread = self.receiver.try_take(lend).unwrap_or(self.unread);
        }
        !self.unread.is_empty()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reader({} bytes unread)", self.unread.len())
    }
}
