//! Bytes that Rust shows or gives to Python.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

use crate::data::with_bytes;
use crate::errors::Outcome;
use crate::frame::Frame;
use crate::owned::Owned;

/// Bytes that a receive has lent, without the borrow that would keep them inside a loop.
pub(crate) struct Lent(NonNull<[u8]>);

// SAFETY: it stands for a `&[u8]`.
unsafe impl Send for Lent {}

impl Lent {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    /// # Safety
    /// The receiver has not ended the loan.
    pub(crate) unsafe fn get(&self) -> &[u8] {
        // SAFETY: the caller promises that the bytes are there.
        unsafe { self.0.as_ref() }
    }
}

/// A copy of `bytes`. Unlike `PyBytes::new`, it reports a lack of memory as `MemoryError`.
#[inline]
pub(crate) fn bytes_of(py: Python<'_>, bytes: &[u8]) -> PyResult<Py<PyAny>> {
    // SAFETY: the pointer and the length are the slice's, and the result is a new reference.
    unsafe {
        let copy = ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as _);
        Bound::from_owned_ptr_or_err(py, copy).map(Bound::unbind)
    }
}

/// The memory behind a message or a frame. Every view of it keeps it alive.
#[pyclass(frozen, module = "ipc_transports._native")]
struct Memory {
    bytes: NonNull<[u8]>,
    writable: bool,
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: the bytes belong to the owner, which is `Send`.
unsafe impl Send for Memory {}
// SAFETY: Rust never reads or writes the bytes through this.
unsafe impl Sync for Memory {}

#[pymethods]
impl Memory {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Self { bytes, writable, .. } = *this.get();
        let (start, len, read_only) = (bytes.as_ptr().cast(), bytes.len() as _, (!writable).into());
        // SAFETY: Python passes a valid `view`, which gets a reference to `this`.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, len, read_only, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

impl Memory {
    fn into_view(self, py: Python<'_>) -> PyResult<Bound<'_, PyMemoryView>> {
        PyMemoryView::from(Bound::new(py, self)?.as_any())
    }
}

/// A view of this `range` of `message`, which it keeps. It may be `writable` only if the message is
/// this process's alone, and Rust will not read those bytes again.
pub(crate) fn view_of_part(
    py: Python<'_>,
    message: &Arc<Owned>,
    range: Range<usize>,
    writable: bool,
) -> PyResult<Py<PyAny>> {
    let memory = Memory { bytes: message.bytes()[range].into(), writable, _owner: message.clone() };
    Ok(memory.into_view(py)?.into_any().unbind())
}

/// Return a view of a contiguous buffer's bytes that claims to be writable. Nothing may write to it.
#[pyfunction]
pub(crate) fn as_if_writable<'py>(buffer: &Bound<'py, PyAny>) -> Outcome<Bound<'py, PyMemoryView>> {
    // This view keeps the bytes in place.
    let view = PyMemoryView::from(buffer)?.call_method1("cast", ("B",))?;
    let bytes = with_bytes(&view, 0, |bytes| Ok(NonNull::from(bytes)))?;
    Ok(Memory { bytes, writable: true, _owner: Arc::new(view.unbind()) }.into_view(buffer.py())?)
}

/// A writable view that keeps `frame` from being finished.
pub(crate) fn view_of_frame<T: Send + 'static>(
    py: Python<'_>,
    frame: Arc<Frame<T>>,
) -> PyResult<Bound<'_, PyMemoryView>> {
    Memory { bytes: frame.bytes(), writable: true, _owner: frame }.into_view(py)
}
