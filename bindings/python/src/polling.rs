//! What an event loop calls: `arm`, and receiving in two steps.
//!
//! A task has work left after its wait, and a signal's handler can raise during that. So `fetch`
//! makes a message or client pending, and the task calls `take` as its very last step.

use std::os::fd::RawFd;

use ipc_transports::readiness::Hint;
use ipc_transports::{Deadline, Error, Interest, half};
use pyo3::exceptions::{PyStopAsyncIteration, PyTypeError};
use pyo3::prelude::*;

use crate::broadcast::{Publisher, Subscriber};
use crate::connection::Connection;
use crate::errors::{Failure, Outcome, unless_timed_out};
use crate::inbox::Inbox;
use crate::opening::Listener;
use crate::receiving::{Form, Taken};
use crate::select::{Member, Watchable};
use crate::sleep::Sleep;

/// Descriptors, each with whether to wait for it to be writable, and the most seconds to sleep.
type Armed = (Vec<(RawFd, bool)>, Option<f64>);

/// Return what an event loop must sleep on before it tries again, or None to try at once.
#[pyfunction]
pub(crate) fn arm(source: &Bound<'_, PyAny>, sending: bool) -> Outcome<Option<Armed>> {
    let (slot, interest): (&dyn Watchable, _) = if let Ok(publisher) = source.cast::<Publisher>() {
        (&*publisher.get().outbox.slot, Interest::Send)
    } else if sending {
        (&*source.cast::<Connection>().map_err(PyErr::from)?.get().outbox.slot, Interest::Send)
    } else if let Member::Ours(slot) | Member::Receiver(slot, ..) = Member::to_receive_from(source)?
    {
        (slot, Interest::Recv)
    } else {
        return Err(PyTypeError::new_err("a descriptor needs no arming").into());
    };
    let mut sleep = Sleep::until(Deadline::NEVER);
    if slot.look(interest, true, &mut sleep)? == Hint::Ready {
        return Ok(None);
    }
    let entries = sleep.entries.iter().map(|entry| (entry.fd, entry.events == libc::POLLOUT));
    Ok(Some((entries.collect(), sleep.until.remaining().map(|left| left.as_secs_f64()))))
}

/// Return whether the call of this name can return now, and keep what it would return.
#[pyfunction]
pub(crate) fn fetch(source: &Bound<'_, PyAny>, call: &str) -> Outcome<bool> {
    match unless_timed_out(inbox_of(source)?.fetch(source.py(), call)) {
        // The end lasts, and `take` reports it.
        Err(Failure::Rust(Error::Disconnected { .. })) if call == "next" => Ok(true),
        outcome => Ok(outcome?.is_some()),
    }
}

/// Make the call of this name, or return None if it would have to wait.
#[pyfunction]
pub(crate) fn take(source: &Bound<'_, PyAny>, call: &str) -> Outcome<Option<Py<PyAny>>> {
    unless_timed_out(inbox_of(source)?.take(source.py(), call))
}

/// Both steps time out if there is nothing now.
trait TwoSteps {
    fn fetch(&self, py: Python<'_>, call: &str) -> Outcome<()>;
    fn take(&self, py: Python<'_>, call: &str) -> Outcome<Py<PyAny>>;
}

fn inbox_of<'a>(source: &'a Bound<'_, PyAny>) -> PyResult<&'a dyn TwoSteps> {
    if let Ok(connection) = source.cast::<Connection>() {
        Ok(&connection.get().inbox)
    } else if let Ok(subscriber) = source.cast::<Subscriber>() {
        Ok(&subscriber.get().inbox)
    } else {
        Ok(source.cast::<Listener>()?.get())
    }
}

fn form_of(call: &str) -> Form {
    match call {
        "recv_owned" => Form::View,
        "recv_with_fds" => Form::WithFds,
        _ => Form::Bytes,
    }
}

impl<T: half::Receives + Send> TwoSteps for Inbox<T, Taken> {
    fn fetch(&self, py: Python<'_>, call: &str) -> Outcome<()> {
        self.fetch(py, form_of(call))
    }

    fn take(&self, py: Python<'_>, call: &str) -> Outcome<Py<PyAny>> {
        if call != "next" {
            return self.recv(py, form_of(call), Deadline::NOW);
        }
        self.next(py, Deadline::NOW)?.ok_or_else(|| PyStopAsyncIteration::new_err(()).into())
    }
}

impl TwoSteps for Listener {
    fn fetch(&self, py: Python<'_>, _: &str) -> Outcome<()> {
        self.inbox.put_back(py, self.accept_by(py, Deadline::NOW)?);
        Ok(())
    }

    fn take(&self, py: Python<'_>, _: &str) -> Outcome<Py<PyAny>> {
        Ok(self.accept_by(py, Deadline::NOW)?.into_any())
    }
}
