//! A receiver together with the rest of the message that it has lent.
#![allow(unsafe_code)]

use std::fmt;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use ipc_core::driving::{self, AsyncReceives};
use ipc_core::{Deadline, Result};

use crate::end::AsyncRecvHalf;

/// A reader takes a message in pieces of its own size, over several polls. Keeping the loan from one
/// poll to the next saves a copy.
pub(crate) struct Unread {
    /// From a `Box`. A pointer, since moving a `Box` would claim that nothing borrows from it.
    receiver: NonNull<AsyncRecvHalf>,
    /// Empty, or lent by the receiver, which is not used until this is empty again.
    bytes: NonNull<[u8]>,
}

// SAFETY: it stands for a `Box<AsyncRecvHalf>` and a `&[u8]`, which are both `Send`.
unsafe impl Send for Unread where AsyncRecvHalf: Send {}
// SAFETY: a shared reference leads only to the bytes.
unsafe impl Sync for Unread {}

impl Unread {
    pub(crate) fn new(receiver: AsyncRecvHalf) -> Self {
        Self { receiver: Box::leak(Box::new(receiver)).into(), bytes: NonNull::from(&[][..]) }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the loan lasts until the receiver is used, which takes `&mut self`.
        unsafe { self.bytes.as_ref() }
    }

    pub(crate) fn consume(&mut self, count: usize) {
        self.bytes = self.bytes().get(count..).unwrap_or_default().into();
    }

    /// Receives until there are [`bytes`](Self::bytes).
    pub(crate) fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        while self.bytes.is_empty() {
            self.bytes = NonNull::from(&[][..]);
            // SAFETY: this owns the receiver, and nothing borrows from it any more.
            let receiver = unsafe { self.receiver.as_mut() };
            self.bytes = std::task::ready!(driving::poll_take(receiver.receiving(), context, |end| {
                end.recv_by(Deadline::NOW).map(|message| (message.len(), message.into()))
            }))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        // SAFETY: it came from a `Box`, and the bytes are not used again.
        drop(unsafe { Box::from_raw(self.receiver.as_ptr()) });
    }
}

impl fmt::Debug for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Unread({} bytes)", self.bytes.len())
    }
}
