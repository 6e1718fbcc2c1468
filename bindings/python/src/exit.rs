//! Closing what is still open when the process ends, so that no peer takes that for a death.
//!
//! Python does not free an object that a daemon thread refers to, and a child of `multiprocessing`
//! frees nothing.

#![allow(unsafe_code)]

use std::mem;
use std::sync::{Arc, Weak};

use ipc_transports::{Deadline, Receiver, Sender, ShutdownHandle};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::fork::PerProcess;
use crate::imports::close_when_worker_ends;
use crate::interpreter::{call, is_exiting};
use crate::slot::{SLICE, Slot};

pub(crate) trait Open: Send + Sync {
    /// Makes calls on other threads end with their present slice.
    fn mark_closed(&self);
    /// Closes it. A thread that still uses it at `deadline` has been stopped by Python.
    fn close_by(&self, deadline: Deadline);
}

/// A connection, which ends cleanly even if a thread has stopped inside a call on it.
pub(crate) struct Halves {
    pub(crate) sender: Arc<Slot<Sender>>,
    pub(crate) receiver: Arc<Slot<Receiver>>,
    pub(crate) shutdown: PerProcess<Option<ShutdownHandle>>,
}

impl Open for Halves {
    fn mark_closed(&self) {
        self.receiver.mark_closed();
    }

    fn close_by(&self, deadline: Deadline) {
        self.receiver.close_by(deadline);
        if let Some(mut held) = self.sender.hold_if_open() {
            // TCP now discards its input, or a peer that answers would stall and stop reading.
            let _ = held.get().try_close();
        }
        self.sender.close_by(deadline);
        self.shutdown.get().into_iter().flatten().for_each(ShutdownHandle::shutdown);
    }
}

/// Locked only with the GIL or after Python has ended, so never at a fork.
static OPEN: Mutex<Vec<Weak<dyn Open>>> = Mutex::new(Vec::new());

pub(crate) fn register(_attached: Python<'_>, object: Weak<dyn Open>) {
    let mut open = OPEN.lock();
    if open.len() == open.capacity() {
        open.retain(|object| object.strong_count() > 0);
        let live = open.len();
        open.reserve(live);
    }
    open.push(object);
}

/// Has the interpreter close everything as its last step, after all `__del__` methods.
pub(crate) fn close_all_at_exit() {
    extern "C" fn at_exit() {
        close_each(&mem::take(&mut *OPEN.lock()));
    }
    // SAFETY: the function does not use Python. If the table of 32 is full, peers see a death.
    unsafe { pyo3::ffi::Py_AtExit(Some(at_exit)) };
}

/// Does the same for a child of `multiprocessing`, once. Call it before opening anything.
pub(crate) fn prepare(py: Python<'_>) -> PyResult<()> {
    static PREPARED: Mutex<Option<PerProcess<()>>> = Mutex::new(None);
    if !is_exiting() && PREPARED.lock().as_ref().and_then(PerProcess::get).is_none() {
        call(close_when_worker_ends(py)?, (wrap_pyfunction!(close_all, py)?,))?;
        *PREPARED.lock() = Some(PerProcess::new(()));
    }
    Ok(())
}

#[pyfunction]
fn close_all(py: Python<'_>) {
    let open = mem::take(&mut *OPEN.lock());
    py.detach(|| {
        close_each(&open);
        ipc_transports::finish_closes();
    });
}

fn close_each(open: &[Weak<dyn Open>]) {
    let open = Vec::from_iter(open.iter().filter_map(Weak::upgrade));
    open.iter().for_each(|object| object.mark_closed());
    let deadline = Deadline::after(3 * SLICE);
    open.iter().for_each(|object| object.close_by(deadline));
}
