//! Closing what is still open when the process ends, so that no peer takes that for a death.
//!
//! Python does not free an object that a daemon thread refers to, and a child of `multiprocessing`
//! frees nothing.

#![allow(unsafe_code)]

use std::mem;
use std::sync::Weak;

use ipc_transports::{Deadline, unfinished};
use parking_lot::Mutex;
use pyo3::exceptions::{PyException, PyKeyboardInterrupt};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::fork::PerProcess;
use crate::imports::close_when_worker_ends;
use crate::interpreter::{call, is_exiting};
use crate::slices::SLICE;

pub(crate) trait Open: Send + Sync {
    /// Makes calls on other threads end when their present slice of waiting does.
    fn mark_closed(&self);
    /// Closes it. A thread that still uses it at `deadline` has been stopped by Python.
    fn close_by(&self, deadline: Deadline);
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

/// Has a child of `multiprocessing` close everything when it ends. It acts once in each process.
/// Call it before opening anything.
pub(crate) fn prepare(py: Python<'_>) -> PyResult<()> {
    static PREPARED: Mutex<Option<PerProcess<()>>> = Mutex::new(None);
    if !is_exiting() && PREPARED.lock().as_ref().and_then(PerProcess::get).is_none() {
        call(
            close_when_worker_ends(py)?,
            (wrap_pyfunction!(close_all, py)?, wrap_pyfunction!(note_crash, py)?),
        )?;
        *PREPARED.lock() = Some(PerProcess::new(()));
    }
    Ok(())
}

/// Has an uncaught exception make every end abrupt.
pub(crate) fn watch_for_crash(py: Python<'_>) -> PyResult<()> {
    let watch = py.import("ipc_transports._workers")?.getattr("watch_for_crash")?;
    call(&watch, (wrap_pyfunction!(note_crash, py)?,)).map(drop)
}

#[pyfunction]
fn note_crash() {
    unfinished::note_crash();
}

/// Whether the arguments of `__exit__` show a failure. A cancellation or `sys.exit` is not one.
pub(crate) fn has_failed(exception: &Bound<'_, PyTuple>) -> bool {
    exception.get_item(1).is_ok_and(|error| {
        error.is_instance_of::<PyException>() || error.is_instance_of::<PyKeyboardInterrupt>()
    })
}

#[pyfunction]
fn close_all(py: Python<'_>) {
    let open = mem::take(&mut *OPEN.lock());
    py.detach(|| close_each(&open));
}

fn close_each(open: &[Weak<dyn Open>]) {
    let open = Vec::from_iter(open.iter().filter_map(Weak::upgrade));
    open.iter().for_each(|object| object.mark_closed());
    let deadline = Deadline::after(3 * SLICE);
    open.iter().for_each(|object| object.close_by(deadline));
    // After Ctrl-C and in a worker, Python ends the process in a way that runs no exit handlers.
    ipc_transports::finish_closes();
}
