//! Bytes that cross between Python and Rust without a copy.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;

use ipc_transports::Message;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

use crate::errors::Outcome;
use crate::fork::PerProcess;
use crate::interpreter::get_buffer;
use crate::loan::Loan;

/// Shows `read` the bytes of any contiguous buffer, in the order in which they lie in memory.
///
/// PyO3's own buffer type asks for a format and a shape, which NumPy's scalars and dates and
/// ctypes' arrays do not all have.
#[inline]
pub(crate) fn with_bytes<R>(
    object: &Bound<'_, PyAny>,
    read: impl FnOnce(&[u8]) -> Outcome<R>,
) -> Outcome<R> {
    struct Export<'a>(&'a mut ffi::Py_buffer);

    impl Drop for Export<'_> {
        fn drop(&mut self) {
            // SAFETY: the buffer was filled in, and this thread is attached as `object` shows.
            unsafe { ffi::PyBuffer_Release(self.0) }
        }
    }

    if let Ok(bytes) = object.cast_exact::<PyBytes>() {
        return read(bytes.as_bytes());
    }
    let mut place = MaybeUninit::uninit();
    get_buffer(object, &mut place, ffi::PyBUF_ANY_CONTIGUOUS)?;
    // SAFETY: success means that `place` is filled in.
    let export = Export(unsafe { place.assume_init_mut() });
    match export.0.len as usize {
        0 => read(&[]),
        // SAFETY: an exporter keeps its bytes in place until they are released. Another thread can
        // write to them, as during `socket.send`; transports only copy and compare them.
        len => read(unsafe { slice::from_raw_parts(export.0.buf.cast(), len) }),
    }
}

/// Bytes that a receive has lent, without the borrow that would keep them inside a loop.
pub(crate) struct Lent(NonNull<[u8]>);

// SAFETY: it stands for a `&[u8]`.
unsafe impl Send for Lent {}

impl Lent {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    /// Copies them. Unlike `PyBytes::new`, it reports a lack of memory as `MemoryError`.
    ///
    /// # Safety
    /// Nothing has been done with the receiver since it lent them.
    pub(crate) unsafe fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        // SAFETY: the caller promises that the bytes are there, and the result is a new reference.
        unsafe {
            let bytes = ffi::PyBytes_FromStringAndSize(self.0.as_ptr().cast(), self.0.len() as _);
            Bound::from_owned_ptr_or_err(py, bytes).map(Bound::unbind)
        }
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

/// A read-only view that owns `message`.
pub(crate) fn view_of_message(py: Python<'_>, message: Message) -> PyResult<Py<PyMemoryView>> {
    // Moving a message does not move its bytes.
    let bytes = NonNull::from(&*message);
    let memory = Memory { bytes, writable: false, _owner: Arc::new(PerProcess::new(message)) };
    memory.into_view(py).map(Bound::unbind)
}

/// A writable view that keeps `loan` from ending.
pub(crate) fn view_of_frame<T: Send>(
    py: Python<'_>,
    loan: Arc<Loan<T>>,
) -> PyResult<Bound<'_, PyMemoryView>> {
    Memory { bytes: loan.frame(), writable: true, _owner: loan }.into_view(py)
}
