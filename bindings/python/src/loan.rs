//! What `reserve` returns.
//!
//! A loan does not export a buffer itself, because NumPy would then keep the loan alive and not the
//! memory.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyMemoryView, PySlice, PyTuple};

use crate::errors::Outcome;
use crate::imports::drop_dead_views;
use crate::interpreter::{Float, Int, call};
use crate::options::deadline;

/// Bytes in shared memory that an end has lent.
pub(crate) trait Lending: Send + Sync {
    fn view<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyMemoryView>>;
    /// Whether Python still has a view.
    fn is_viewed(&self) -> bool;
    /// Sends `used` bytes, or nothing for `None`.
    fn finish(self: Arc<Self>, py: Python<'_>, used: Option<usize>) -> Outcome<()>;
}

#[derive(Clone)]
pub(crate) enum Bytes {
    Shared(Arc<dyn Lending>),
    /// A `bytearray`, which has to be sent.
    Private(Arc<Py<PyAny>>),
}

/// A message that has yet to be sent, from reserve(). Write to its view, and then commit().
///
/// If it is closed or deleted first, or its `with` block ends, nothing is sent. While a loan of
/// shared memory is open, other sends on the same object raise BufferError.
#[pyclass(frozen, module = "ipc_transports")]
pub(crate) struct Loan {
    /// `None` once it has ended. Both are locked only with the GIL.
    bytes: Mutex<Option<Bytes>>,
    view: Mutex<Option<Py<PyMemoryView>>>,
    len: usize,
    sender: Py<PyAny>,
}

impl Loan {
    pub(crate) fn new(sender: Py<PyAny>, bytes: Bytes, len: usize) -> Self {
        Self { bytes: Mutex::new(Some(bytes)), view: Mutex::default(), len, sender }
    }

    fn bytes(&self) -> PyResult<Bytes> {
        let bytes = self.bytes.lock().clone();
        bytes.ok_or_else(|| PyValueError::new_err("the loan has ended; call reserve() again"))
    }

    fn release_view(&self, py: Python<'_>) {
        let view = self.view.lock().take();
        // This fails if something was made from the view, which then keeps the bytes by itself.
        let _ = view.map(|view| view.call_method0(py, intern!(py, "release")));
    }
}

#[pymethods]
impl Loan {
    /// The bytes as a writable memoryview, for numpy.frombuffer() or readinto(). They start as zeros.
    #[getter]
    fn view<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyMemoryView>> {
        let known = self.view.lock().as_ref().map(|view| view.bind(py).clone());
        // One that a `with` block has released has no length.
        if let Some(view) = known.filter(|view| view.len().is_ok()) {
            return Ok(view);
        }
        let view = match self.bytes()? {
            Bytes::Shared(lending) => lending.view(py)?,
            Bytes::Private(array) => PyMemoryView::from(array.bind(py))?,
        };
        let _old = self.view.lock().replace(view.clone().unbind());
        Ok(view)
    }

    /// Send the first size bytes, or all of them.
    ///
    /// While an array or view over a loan of shared memory is still referenced, this raises
    /// BufferError, and so do other sends. Delete the array, and commit again. Only a loan that is
    /// not in shared memory waits for room here.
    #[pyo3(signature = (size = None, timeout = None))]
    fn commit(
        &self,
        py: Python<'_>,
        size: Option<Int<usize>>,
        timeout: Option<Float>,
    ) -> Outcome<()> {
        let seconds = deadline(timeout)?.remaining().map(|left| left.as_secs_f64());
        if let Some(data) = self._commit_in_place(py, size)? {
            call(&self.sender.bind(py).getattr(intern!(py, "send"))?, (data, seconds))?;
        }
        self.close(py);
        Ok(())
    }

    /// Commits a loan of shared memory. For any other loan, it returns the bytes to send and leaves
    /// the loan open.
    fn _commit_in_place<'py>(
        &self,
        py: Python<'py>,
        size: Option<Int<usize>>,
    ) -> Outcome<Option<Bound<'py, PyAny>>> {
        let (len, used) = (self.len, size.map_or(self.len, |size| size.0));
        if used > len {
            let message = format!("cannot commit {used} bytes of a loan of {len}; reserve more");
            return Err(PyValueError::new_err(message).into());
        }
        let Bytes::Shared(lending) = self.bytes()? else {
            return Ok(Some(self.view(py)?.get_item(PySlice::new(py, 0, used as _, 1))?));
        };
        self.release_view(py);
        if lending.is_viewed() {
            call(drop_dead_views(py)?, (py.None(),))?;
        }
        if lending.is_viewed() {
            let message = "an array or view of the loan is left, so nothing was sent; delete it, and commit again";
            return Err(PyBufferError::new_err(message).into());
        }
        self.bytes.lock().take();
        lending.finish(py, Some(used)).map(|()| None)
    }

    /// Discard the loan and send nothing, unless it was committed.
    fn close(&self, py: Python<'_>) {
        self.release_view(py);
        let bytes = self.bytes.lock().take();
        if let Some(Bytes::Shared(lending)) = bytes {
            // If a view is left, the first send after it is gone ends the loan.
            let _ = lending.finish(py, None);
        }
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.close(_exception.py());
    }
}
