//! Receiving in two steps, for an event loop.
//!
//! A task has work left after its wait, and a signal's handler can raise during that. So `fetch`
//! makes a message or client pending, and the task calls `take` as its very last step.

use ipc_transports::Deadline;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyStopAsyncIteration;
use pyo3::prelude::*;

use crate::broadcast::Subscriber;
use crate::connection::Connection;
use crate::errors::{Outcome, unless_timed_out};
use crate::inbox::Inbox;
use crate::interpreter::call;
use crate::opening::Listener;
use crate::receiving::{Form, Incoming, Reading, Taken};

/// Return whether the method named call can return now, and keep its result for take().
#[pyfunction]
pub(crate) fn fetch(source: &Bound<'_, PyAny>, call: &str) -> Outcome<bool> {
    inbox_of(source)?.fetch(source.py(), call)
}

/// Call the method named call, or return source if that would have to wait.
#[pyfunction]
pub(crate) fn take(
    source: &Bound<'_, PyAny>,
    call: &str,
    buffer: &Bound<'_, PyAny>,
) -> Outcome<Py<PyAny>> {
    let result = unless_timed_out(inbox_of(source)?.take(call, buffer))?;
    Ok(result.unwrap_or_else(|| source.clone().unbind()))
}

/// Call callback, and then recover if it raises.
///
/// This is native because a signal handler can raise before a Python function's first line.
#[pyfunction]
pub(crate) fn call_or_recover(
    callback: &Bound<'_, PyAny>,
    recover: &Bound<'_, PyAny>,
) -> PyResult<()> {
    call(callback, ()).map(drop).or_else(|error| call(recover, ()).and(Err(error)))
}

trait TwoSteps {
    fn fetch(&self, py: Python<'_>, call: &str) -> Outcome<bool>;
    /// It times out if there is nothing now.
    fn take(&self, call: &str, buffer: &Bound<'_, PyAny>) -> Outcome<Py<PyAny>>;
}

fn inbox_of<'a>(source: &'a Bound<'_, PyAny>) -> PyResult<&'a dyn TwoSteps> {
    if let Ok(connection) = source.cast::<Connection>() {
        Ok(connection.get())
    } else if let Ok(subscriber) = source.cast::<Subscriber>() {
        Ok(subscriber.get())
    } else {
        Ok(source.cast::<Listener>()?.get())
    }
}

fn form_of(call: &str, reading: Reading) -> Form {
    match call {
        "recv" | "next" => Form::Bytes,
        "recv_with_fds" => Form::WithFds,
        "poll" => reading.lossless,
        _ => Form::View,
    }
}

/// A class that receives messages.
trait Messages {
    fn inbox(&self) -> (&Inbox<impl Incoming + 'static, Taken>, Reading);
}

impl Messages for Connection {
    fn inbox(&self) -> (&Inbox<impl Incoming + 'static, Taken>, Reading) {
        (&self.inbox, self.reading)
    }
}

impl Messages for Subscriber {
    fn inbox(&self) -> (&Inbox<impl Incoming + 'static, Taken>, Reading) {
        (&self.inbox, self.reading)
    }
}

impl<T: Messages> TwoSteps for T {
    fn fetch(&self, py: Python<'_>, call: &str) -> Outcome<bool> {
        let (inbox, reading) = self.inbox();
        let form = form_of(call, reading);
        match call {
            "next" | "poll" => inbox.poll(py, form, Deadline::NOW),
            _ => Ok(unless_timed_out(inbox.fetch(py, form, Deadline::NOW))?.is_some()),
        }
    }

    fn take(&self, call: &str, buffer: &Bound<'_, PyAny>) -> Outcome<Py<PyAny>> {
        let (py, (inbox, reading)) = (buffer.py(), self.inbox());
        match call {
            "next" => inbox
                .next(py, Deadline::NOW)?
                .ok_or_else(|| PyStopAsyncIteration::new_err(()).into()),
            "recv_object" => inbox.recv_object(py, reading, Deadline::NOW),
            "recv_into" => Ok(inbox.recv_into(buffer, Deadline::NOW)?.into_py_any(py)?),
            _ => inbox.recv(py, form_of(call, reading), Deadline::NOW),
        }
    }
}

impl TwoSteps for Listener {
    fn fetch(&self, py: Python<'_>, _: &str) -> Outcome<bool> {
        let client = unless_timed_out(self.accept_by(py, Deadline::NOW))?;
        Ok(client.map(|client| self.inbox.put_back(py, client)).is_some())
    }

    fn take(&self, _: &str, buffer: &Bound<'_, PyAny>) -> Outcome<Py<PyAny>> {
        Ok(self.accept_by(buffer.py(), Deadline::NOW)?.into_any())
    }
}
