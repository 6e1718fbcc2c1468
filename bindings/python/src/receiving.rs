//! Receiving, for a connection or a subscriber.

#![allow(unsafe_code)]

use ipc_transports::broadcast::Subscriber;
use ipc_transports::readiness::{Hint, Source};
use ipc_transports::{Deadline, Error, Interest, Message, Receiver, Result};
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

use crate::buffers::{Lent, view_of_message};
use crate::errors::{Failure, Outcome};
use crate::slot::{Held, Slot};

pub(crate) trait Receives: Source + Send + 'static {
    fn lend(&mut self, deadline: Deadline) -> Result<&[u8]>;
    fn give(&mut self, deadline: Deadline) -> Result<Message>;
}

macro_rules! receives {
    ($($receiver:ty),*) => {$(
        impl Receives for $receiver {
            #[inline]
            fn lend(&mut self, deadline: Deadline) -> Result<&[u8]> {
                self.recv_by(deadline)
            }

            fn give(&mut self, deadline: Deadline) -> Result<Message> {
                self.recv_owned_by(deadline)
            }
        }
    )*};
}

receives!(Receiver, Subscriber);

/// Waits for `take` to have a message, and keeps the GIL if one is there already.
#[inline]
fn receive<T: Receives, R: Send>(
    py: Python<'_>,
    held: &mut Held<'_, T>,
    deadline: Deadline,
    mut take: impl FnMut(&mut T, Deadline) -> Result<R> + Send,
) -> Outcome<R> {
    if held.get().ready_hint(Interest::Recv) == Hint::Ready {
        match take(held.get(), Deadline::NOW) {
            Err(Error::TimedOut { .. }) => {}
            outcome => return Ok(outcome?),
        }
    }
    held.wait(py, deadline, take)
}

/// The bytes that `lend` gets, as a `bytes` object.
#[inline]
pub(crate) fn copy_of<T: Receives>(
    py: Python<'_>,
    slot: &Slot<T>,
    deadline: Deadline,
    mut lend: impl FnMut(&mut T, Deadline) -> Result<&[u8]> + Send,
) -> Outcome<Py<PyAny>> {
    let mut held = slot.hold(py, deadline)?;
    let lent = receive(py, &mut held, deadline, |from, until| lend(from, until).map(Lent::new))?;
    // SAFETY: this turn has kept everybody from the receiver since it lent the bytes.
    Ok(unsafe { lent.to_python(py) }?)
}

#[inline]
pub(crate) fn recv<T: Receives>(
    py: Python<'_>,
    slot: &Slot<T>,
    deadline: Deadline,
) -> Outcome<Py<PyAny>> {
    copy_of(py, slot, deadline, T::lend)
}

pub(crate) fn recv_owned<T: Receives>(
    py: Python<'_>,
    slot: &Slot<T>,
    deadline: Deadline,
) -> Outcome<Py<PyMemoryView>> {
    let message = receive(py, &mut slot.hold(py, deadline)?, deadline, T::give)?;
    Ok(view_of_message(py, message)?)
}

/// The next message, or `None` after the last.
pub(crate) fn next(py: Python<'_>, slot: &Slot<impl Receives>) -> Outcome<Option<Py<PyAny>>> {
    // A loop in C, such as `list`, never looks for Ctrl-C, and steady traffic ends no slice.
    py.check_signals()?;
    match recv(py, slot, Deadline::NEVER) {
        Err(Failure::Rust(Error::Disconnected { .. })) => Ok(None),
        outcome => outcome.map(Some),
    }
}
