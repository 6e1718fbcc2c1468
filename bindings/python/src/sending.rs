//! Sending, for a connection or a publisher.

use ipc_transports::broadcast::Publisher;
use ipc_transports::readiness::SendStep;
use ipc_transports::{Deadline, Error, Result, Sender};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

use crate::buffers::view_of_frame;
use crate::errors::Outcome;
use crate::imports::drop_dead_views;
use crate::interpreter::call;
use crate::loan::{Fill, Loan};
use crate::sleep::sleep_on;
use crate::slot::Slot;

/// Copying this much takes less time than getting the GIL back from a busy thread.
const SHORT: usize = 16 << 10;

pub(crate) trait Sends: Send + 'static {
    fn copy(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;
    fn write(&mut self, size: usize, deadline: Deadline, fill: Fill<'_>) -> Result<()>;
}

macro_rules! sends {
    ($($sender:ty),*) => {$(
        impl Sends for $sender {
            #[inline]
            fn copy(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
                self.send_by(message, deadline)
            }

            fn write(&mut self, size: usize, deadline: Deadline, fill: Fill<'_>) -> Result<()> {
                self.send_up_to_by(size, deadline, fill)
            }
        }
    )*};
}

sends!(Sender, Publisher);

#[inline]
pub(crate) fn send(
    py: Python<'_>,
    slot: &Slot<impl Sends>,
    message: &[u8],
    deadline: Deadline,
) -> Outcome<()> {
    let mut held = slot.hold(py, deadline)?;
    if message.len() <= SHORT {
        match held.get().copy(message, Deadline::NOW) {
            Err(Error::TimedOut { .. }) if deadline != Deadline::NOW => {}
            outcome => return Ok(outcome?),
        }
    }
    held.wait(py, deadline, |sender, until| sender.copy(message, until))
}

/// Sends a message that is longer than the channel. With [`send`], each slice of the wait would
/// copy and compare all that had gone before it.
pub(crate) fn send_in_steps(
    py: Python<'_>,
    slot: &Slot<Sender>,
    message: &[u8],
    deadline: Deadline,
) -> Outcome<()> {
    let (mut held, mut step) = (slot.hold(py, deadline)?, SendStep::Start);
    let outcome = held.wait(py, deadline, |sender, until| {
        while sender.send_step(&[message], step)? == 0 {
            step = SendStep::Continue;
            sleep_on(sender.arm()?, until, "room to send")?;
        }
        Ok(())
    });
    if outcome.is_err() && !slot.is_closed() {
        // It sends nothing. If it fails, a second try only has to start from the beginning.
        let _ = held.get().send_step(&[message], SendStep::Abandon);
    }
    outcome
}

/// One step of an event loop's send, which says whether the message has gone.
pub(crate) fn step(
    py: Python<'_>,
    slot: &Slot<Sender>,
    message: &[u8],
    step: SendStep,
) -> Outcome<bool> {
    let mut held = slot.hold(py, Deadline::NOW)?;
    let sender = held.get();
    let mut run = || sender.send_step(&[message], step);
    let sent = if message.len() <= SHORT { run() } else { py.detach(run) };
    Ok(sent? == 1)
}

/// Lets `fill` write `size` bytes where the peer reads them.
pub(crate) fn send_in_place<T: Sends>(
    slot: &Slot<T>,
    size: usize,
    fill: &Bound<'_, PyAny>,
    deadline: Deadline,
) -> Outcome<()> {
    let py = fill.py();
    let mut held = slot.hold(py, deadline)?;
    let loan = held.lend(py, deadline, |sender, until| {
        Loan::begin(sender, move |sender, fill| sender.write(size, until, fill))
    })?;
    let filled = view_of_frame(py, loan).and_then(|view| call_with(fill, view));
    if held.is_viewed() {
        // The views may be only the variables of a call that failed, or garbage.
        let traceback = filled.as_ref().err().and_then(|error| error.traceback(py));
        call(drop_dead_views(py)?, (traceback,))?;
    }
    let sent = held.end_loan(filled.is_ok());
    filled?;
    sent
}

/// Calls `fill` with `view`, and then releases that.
pub(crate) fn call_with(fill: &Bound<'_, PyAny>, view: Bound<'_, PyMemoryView>) -> PyResult<()> {
    let outcome = call(fill, (&view,)).and_then(|result| {
        if result.is_none() || result.get_type().name()? != "coroutine" {
            return Ok(());
        }
        // It has not run, so the frame still holds an earlier message.
        result.call_method0("close")?;
        Err(PyTypeError::new_err("`fill` cannot be async; await the data first, and then send"))
    });
    // This fails if something was made from the view, which then keeps the frame by itself.
    let _ = view.call_method0(intern!(fill.py(), "release"));
    outcome
}
