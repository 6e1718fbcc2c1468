//! A loan that Python can keep.
//!
//! Python can keep a view of lent bytes for any time, and a view cannot be taken back. So a frame
//! owns the end that its loan borrows from, and the loan ends only once no view is left.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use ipc_transports::{Deadline, Error, Result, half};

use crate::fork::PerProcess;
use crate::owned::CopiedAtForks;

/// A closure that holds the loan. It commits the given number of bytes, or nothing for `None`, and
/// returns the end.
type Finish<T> = Box<dyn FnOnce(Option<usize>) -> (Box<T>, Result<()>)>;

/// Lent bytes, and the end that lent them. Dropping it sends nothing, and drops the end.
pub(crate) struct Frame<T> {
    finish: PerProcess<Finish<T>>,
    bytes: NonNull<[u8]>,
}

// SAFETY: it holds the end and a loan of it, which are `Send` if the end is.
unsafe impl<T: Send> Send for Frame<T> {}
// SAFETY: a shared reference gives only the address of the bytes.
unsafe impl<T: Send> Sync for Frame<T> {}

impl<T> Frame<T> {
    /// Reserves `len` bytes and zeroes them. If that fails, it returns the end with the error.
    pub(crate) fn reserve(
        end: Box<T>,
        len: usize,
        deadline: Deadline,
    ) -> Result<Self, (Box<T>, Error)>
    where
        T: half::Sends + 'static,
    {
        let end = Box::into_raw(end);
        // SAFETY: it came from a box, which is made again only once this borrow has ended.
        let mut loan = match unsafe { &mut *end }.reserve_by(len, deadline) {
            Ok(loan) => loan,
            // SAFETY: there is no loan to borrow from it.
            Err(error) => return Err((unsafe { Box::from_raw(end) }, error)),
        };
        // Nothing tells which bytes Python writes, and the rest hold earlier messages.
        loan.fill(0);
        let bytes = NonNull::from(&mut *loan);
        // SAFETY: it is dropped before the loan, which keeps the bytes mapped.
        let copied = unsafe { CopiedAtForks::new(bytes) };
        let finish = move |used: Option<usize>| {
            drop(copied);
            let outcome = used.map_or(Ok(()), move |used| loan.commit_by(used, Deadline::NOW));
            // SAFETY: the loan has been committed or dropped.
            (unsafe { Box::from_raw(end) }, outcome)
        };
        Ok(Self { finish: PerProcess::new(Box::new(finish)), bytes })
    }

    /// The bytes, which are writable until it is finished or dropped.
    pub(crate) fn bytes(&self) -> NonNull<[u8]> {
        self.bytes
    }

    /// Sends `used` bytes or nothing, and returns the end. A forked child gets `None`.
    pub(crate) fn finish(&mut self, used: Option<usize>) -> Option<(Box<T>, Result<()>)> {
        self.finish.take().map(|finish| finish(used))
    }
}

impl<T> Drop for Frame<T> {
    fn drop(&mut self) {
        self.finish(None);
    }
}
