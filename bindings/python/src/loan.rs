//! What `reserve` returns.

#![allow(unsafe_code)]

use std::ffi::c_int;

use parking_lot::Mutex;
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyMemoryView, PySlice, PyTuple};
use pyo3::{ffi, intern};

use crate::errors::Outcome;
use crate::interpreter::{Float, Int, call};
use crate::options::deadline;

/// Sends so many bytes of a frame, or none.
pub(crate) type Finish = Box<dyn FnOnce(Python<'_>, Option<usize>) -> Outcome<()> + Send>;

struct Open {
    /// Every other view of the bytes is exported by this one, so releasing it tells whether one is left.
    view: Py<PyMemoryView>,
    /// `None` if the bytes are private, and have to be sent.
    finish: Option<Finish>,
}

/// The bytes of a message that has yet to be sent, from reserve(). They start as zeros.
///
/// It is a writable buffer, for numpy.frombuffer(), readinto() or slice assignment. commit() sends
/// it. If it is closed or deleted first, or its `with` block ends, nothing is sent. While a loan of
/// shared memory is open, other sends on the same object raise BufferError.
#[pyclass(frozen, module = "ipc_transports")]
pub(crate) struct Loan {
    /// Locked only with the GIL.
    open: Mutex<Option<Open>>,
    sender: Py<PyAny>,
}

impl Loan {
    pub(crate) fn new(
        sender: Py<PyAny>,
        view: Bound<'_, PyMemoryView>,
        finish: Option<Finish>,
    ) -> Self {
        Self { open: Mutex::new(Some(Open { view: view.unbind(), finish })), sender }
    }

    fn view<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyMemoryView>> {
        let view = self.open.lock().as_ref().map(|open| open.view.bind(py).clone());
        view.ok_or_else(|| PyValueError::new_err("the loan has ended; call reserve() again"))
    }

    /// Calls a method of a view of its own.
    fn forward<'py>(
        this: &Bound<'py, Self>,
        method: &str,
        arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
    ) -> PyResult<Bound<'py, PyAny>> {
        call(&PyMemoryView::from(this)?.getattr(method)?, arguments)
    }
}

#[pymethods]
impl Loan {
    /// Send the first size bytes, or all of them.
    ///
    /// If an array or view of the loan is left, this raises BufferError; delete it, and commit again.
    /// Only a loan that is not in shared memory waits for room here.
    #[pyo3(signature = (size = None, timeout = None))]
    fn commit(
        &self,
        py: Python<'_>,
        size: Option<Int<usize>>,
        timeout: Option<Float>,
    ) -> Outcome<()> {
        let seconds = deadline(timeout)?.remaining().map(|left| left.as_secs_f64());
        let rest = self._commit_in_place(py, size)?;
        if let Some(data) = rest {
            call(&self.sender.bind(py).getattr(intern!(py, "send"))?, (data, seconds))?;
        }
        self.close();
        Ok(())
    }

    /// Commits a loan of shared memory. Of any other it returns the bytes to send, and leaves it open.
    fn _commit_in_place<'py>(
        &self,
        py: Python<'py>,
        size: Option<Int<usize>>,
    ) -> Outcome<Option<Bound<'py, PyAny>>> {
        let view = self.view(py)?;
        let (len, is_private) =
            (view.len()?, self.open.lock().as_ref().is_some_and(|it| it.finish.is_none()));
        let used = size.map_or(len, |size| size.0);
        if used > len {
            let message = format!("cannot commit {used} bytes of a loan of {len}; reserve more");
            return Err(PyValueError::new_err(message).into());
        }
        let bytes =
            is_private.then(|| view.get_item(PySlice::new(py, 0, used as _, 1))).transpose()?;
        // A private loan is as strict, so that a program works alike on every transport.
        view.call_method0(intern!(py, "release")).map_err(|_| {
            PyBufferError::new_err(
                "an array or view of the loan is left, so nothing was sent; delete it, and commit again",
            )
        })?;
        let Some(mut open) = self.open.lock().take() else { return Ok(None) };
        if let Some(finish) = open.finish.take() {
            return finish(py, Some(used)).map(|()| None);
        }
        if let Some(bytes) = &bytes {
            open.view = PyMemoryView::from(&bytes.getattr(intern!(py, "obj"))?)?.unbind();
            *self.open.lock() = Some(open);
        }
        Ok(bytes)
    }

    /// Give the loan up, unless it was committed.
    fn close(&self) {
        let open = self.open.lock().take();
        if let Some(Open { view, finish: Some(finish) }) = open {
            Python::attach(|py| {
                view.drop_ref(py);
                // If a view is left, the next send ends the loan.
                let _ = finish(py, None);
            });
        }
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.view(py)?.len()
    }

    fn __getitem__<'py>(this: &Bound<'py, Self>, key: Py<PyAny>) -> PyResult<Bound<'py, PyAny>> {
        Self::forward(this, "__getitem__", (key,))
    }

    fn __setitem__(this: &Bound<'_, Self>, key: Py<PyAny>, value: Py<PyAny>) -> PyResult<()> {
        Self::forward(this, "__setitem__", (key, value)).map(drop)
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        // SAFETY: Python passes a valid `view`, which then refers to the memoryview and not to `this`.
        match unsafe { ffi::PyObject_GetBuffer(this.get().view(this.py())?.as_ptr(), view, flags) }
        {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.close();
    }
}
