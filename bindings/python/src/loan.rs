//! A send that is paused while Python fills its frame.
//!
//! A transport lends a frame only for the length of a closure, and may unmap it afterwards. Python
//! can keep a view of it for any time, and a view cannot be taken back. So the send runs on a stack
//! of its own and pauses inside that closure. It goes on only once no view is left.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use ipc_transports::{Error, Result};

use crate::fork::PerProcess;
use crate::owned::while_lent;

const STACK_SIZE: usize = 1 << 20;

thread_local! {
    /// Mapping a stack takes longer than a send.
    static SPARE_STACK: Cell<Option<DefaultStack>> = const { Cell::new(None) };
}

/// The closure that a send lends its frame to.
pub(crate) type Fill<'a> = &'a mut dyn FnMut(&mut [u8]) -> Option<usize>;

/// It yields the frame, is resumed with how many of its bytes to send, and returns the sender.
type PausedSend<T> = Coroutine<Option<usize>, NonNull<[u8]>, (Box<T>, Result<()>)>;

/// A frame, and the sender that lent it. Dropping it gives the send up, and drops the sender.
pub(crate) struct Loan<T: 'static> {
    send: PerProcess<PausedSend<T>>,
    frame: NonNull<[u8]>,
}

// SAFETY: the paused stack holds the sender, which is `Send`, and a transport's call, which keeps
// nothing of its thread while it is in the closure.
unsafe impl<T: Send> Send for Loan<T> {}
// SAFETY: a shared reference gives only the frame's address.
unsafe impl<T: Send> Sync for Loan<T> {}

impl<T> Loan<T> {
    /// Runs `send` until it calls its closure. If it ends before that, the sender comes back with
    /// the reason.
    pub(crate) fn begin(
        mut sender: Box<T>,
        send: impl FnOnce(&mut T, Fill<'_>) -> Result<()> + Send + 'static,
    ) -> Result<Self, (Box<T>, Error)> {
        let stack = match SPARE_STACK.take().map_or_else(|| DefaultStack::new(STACK_SIZE), Ok) {
            Ok(stack) => stack,
            Err(cause) => return Err((sender, Error::io("map a stack", cause))),
        };
        let mut paused = PausedSend::with_stack(stack, move |yielder, _| {
            let outcome = send(&mut sender, &mut |frame| {
                // Nothing tells which bytes Python writes, and the rest hold earlier messages.
                frame.fill(0);
                let frame = NonNull::from(frame);
                while_lent(frame, || yielder.suspend(frame))
            });
            (sender, outcome)
        });
        match paused.resume(None) {
            CoroutineResult::Yield(frame) => Ok(Self { send: PerProcess::new(paused), frame }),
            CoroutineResult::Return((sender, outcome)) => {
                SPARE_STACK.set(Some(paused.into_stack()));
                Err((sender, outcome.expect_err("a send that succeeds has called its closure")))
            }
        }
    }

    /// The bytes, which are writable for as long as this lives.
    pub(crate) fn frame(&self) -> NonNull<[u8]> {
        self.frame
    }

    /// Sends `len` bytes or gives the frame up, and returns the sender. A forked child gets `None`.
    pub(crate) fn finish(&mut self, len: Option<usize>) -> Option<(Box<T>, Result<()>)> {
        let mut paused = self.send.take()?;
        let finished = paused.resume(len).as_return()?;
        // A thread that is ending has no use for the stack.
        let _ = SPARE_STACK.try_with(|spare| spare.set(Some(paused.into_stack())));
        Some(finished)
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        self.finish(None);
    }
}
