//! The bytes of an object that Python sends.
//!
//! PyO3's own buffer type needs a format and a shape, which NumPy's scalars and dates and ctypes'
//! arrays do not all have.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::slice;

use ipc_transports::{Error, gather, total_len};
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::Outcome;
use crate::imports::holds_objects;
use crate::interpreter::{call, check_signals, get_buffer, is_true};

/// The order of `tobytes()`.
const C_ORDER: c_char = b'C' as c_char;

/// An exported `Py_buffer`. It stays in one place, since it may point into itself.
struct Export<'a, 'py>(&'a mut ffi::Py_buffer, Python<'py>);

impl<'a, 'py> Export<'a, 'py> {
    /// The buffer of `object` in any layout, unless it holds pointers.
    fn of(
        object: &Bound<'py, PyAny>,
        place: &'a mut MaybeUninit<ffi::Py_buffer>,
    ) -> PyResult<Self> {
        let py = object.py();
        if let Err(error) = get_buffer(object, place, ffi::PyBUF_FULL_RO) {
            if !error.is_instance_of::<PyValueError>(py)
                && !error.is_instance_of::<PyBufferError>(py)
            {
                return Err(error);
            }
            // No format describes NumPy's dates or strings, or a record that has one.
            if is_true(&call(holds_objects(py)?, (object,))?)? {
                return Err(pointers_error());
            }
            get_buffer(object, place, ffi::PyBUF_INDIRECT)?;
        }
        // SAFETY: success means that `place` is filled in.
        let export = Self(unsafe { place.assume_init_mut() }, py);
        let format = export.0.format;
        // SAFETY: a format is null or a C string.
        if !format.is_null() && names_pointers(unsafe { CStr::from_ptr(format) }.to_bytes()) {
            return Err(pointers_error());
        }
        Ok(export)
    }

    /// The bytes, if they are C-contiguous.
    fn in_order(&self) -> Option<&[u8]> {
        match self.0.len as usize {
            0 => Some(&[]),
            // SAFETY: the buffer is filled in.
            _ if unsafe { ffi::PyBuffer_IsContiguous(self.0, C_ORDER) } == 0 => None,
            // SAFETY: an exporter keeps its bytes in place until they are released. Another thread
            // can write to them, as during `socket.send`; transports only copy and compare them.
            len => Some(unsafe { slice::from_raw_parts(self.0.buf.cast(), len) }),
        }
    }

    /// A C-contiguous copy of the bytes, unless there are more than `limit`.
    fn gather(&mut self, limit: usize) -> Outcome<Bound<'py, PyBytes>> {
        let (py, len) = (self.1, self.0.len);
        Error::check_size(len as usize, limit)?;
        // SAFETY: nobody else has the new object, which has room for all of the buffer.
        let copy = unsafe {
            let copy = ffi::PyBytes_FromStringAndSize(ptr::null(), len);
            let copy = Bound::from_owned_ptr_or_err(py, copy)?;
            let target = ffi::PyBytes_AsString(copy.as_ptr()).cast();
            if ffi::PyBuffer_ToContiguous(target, self.0, len, C_ORDER) < 0 {
                return Err(PyErr::fetch(py).into());
            }
            copy.cast_into_unchecked()
        };
        // That may have taken long, and nothing has been sent yet.
        check_signals(py)?;
        Ok(copy)
    }
}

impl Drop for Export<'_, '_> {
    fn drop(&mut self) {
        // SAFETY: the buffer was filled in, and this thread is attached.
        unsafe { ffi::PyBuffer_Release(self.0) }
    }
}

/// Whether a format of PEP 3118 or ctypes has an object, a pointer or a function in it.
fn names_pointers(format: &[u8]) -> bool {
    // A field's name stands between colons.
    format.split(|&byte| byte == b':').step_by(2).any(|codes| {
        codes.iter().enumerate().any(|(index, code)| match code {
            // Before a float it means a complex number, and else a pointer to wide characters.
            b'Z' => !matches!(codes.get(index + 1), Some(b'e' | b'f' | b'd' | b'g')),
            _ => b"OP&Xz".contains(code),
        })
    })
}

#[cold]
fn pointers_error() -> PyErr {
    PyTypeError::new_err(
        "the buffer holds objects or pointers, which mean nothing in another process; \
         convert it to numbers, or serialize it with pickle or json",
    )
}

/// Passes `read` the bytes of any buffer, as `tobytes()` gives them. It copies them only if they
/// are not C-contiguous, and then refuses more than `limit`.
#[inline]
pub(crate) fn with_bytes<R>(
    object: &Bound<'_, PyAny>,
    limit: usize,
    read: impl FnOnce(&[u8]) -> Outcome<R>,
) -> Outcome<R> {
    if let Ok(bytes) = object.cast_exact::<PyBytes>() {
        return read(bytes.as_bytes());
    }
    let mut place = MaybeUninit::uninit();
    let mut export = Export::of(object, &mut place)?;
    match export.in_order() {
        Some(bytes) => read(bytes),
        None => read(export.gather(limit)?.as_bytes()),
    }
}

/// [`with_bytes`] for each of `parts` at once.
#[inline]
pub(crate) fn with_parts<R>(
    parts: &[Bound<'_, PyAny>],
    limit: usize,
    read: impl FnOnce(&[&[u8]]) -> Outcome<R>,
) -> Outcome<R> {
    if let [part] = parts {
        return with_bytes(part, limit, |bytes| read(&[bytes]));
    }
    let mut places = Vec::from_iter(parts.iter().map(|_| MaybeUninit::uninit()));
    let mut exports = Vec::with_capacity(parts.len());
    for (part, place) in parts.iter().zip(&mut places) {
        let mut export = Export::of(part, place)?;
        let copy = export.in_order().is_none().then(|| export.gather(limit)).transpose()?;
        exports.push((export, copy));
    }
    read(&Vec::from_iter(exports.iter().map(|(export, copy)| match copy {
        Some(copy) => copy.as_bytes(),
        None => export.in_order().unwrap_or_default(),
    })))
}

/// Lends `write` the bytes of a writable, C-contiguous buffer that holds no pointers.
pub(crate) fn with_room<R>(
    object: &Bound<'_, PyAny>,
    write: impl FnOnce(NonNull<[u8]>) -> Outcome<R>,
) -> Outcome<R> {
    let mut place = MaybeUninit::uninit();
    let export = Export::of(object, &mut place)?;
    if export.0.readonly != 0 || export.in_order().is_none() {
        let message = "the buffer is read-only or has gaps; pass a bytearray or a contiguous array";
        return Err(PyTypeError::new_err(message).into());
    }
    let start = NonNull::new(export.0.buf.cast()).unwrap_or(NonNull::dangling());
    write(NonNull::slice_from_raw_parts(start, export.0.len as usize))
}

/// Return the bytes of all parts in one piece, unless there are more than limit.
#[pyfunction]
pub(crate) fn join<'py>(
    py: Python<'py>,
    parts: Vec<Bound<'py, PyAny>>,
    limit: usize,
) -> Outcome<Bound<'py, PyBytes>> {
    with_parts(&parts, limit, |parts| joined(py, parts, limit))
}

pub(crate) fn joined<'py>(
    py: Python<'py>,
    parts: &[&[u8]],
    limit: usize,
) -> Outcome<Bound<'py, PyBytes>> {
    Error::check_size(total_len(parts), limit)?;
    let fill = |bytes: &mut [u8]| {
        gather(parts, bytes);
        Ok(())
    };
    Ok(PyBytes::new_with(py, total_len(parts), fill)?)
}

/// Return data if it is C-contiguous, or else a copy, so that repeated tries copy it once.
#[pyfunction]
pub(crate) fn in_order<'py>(data: Bound<'py, PyAny>, limit: usize) -> Outcome<Bound<'py, PyAny>> {
    let mut place = MaybeUninit::uninit();
    let mut export = Export::of(&data, &mut place)?;
    Ok(if export.in_order().is_some() { data } else { export.gather(limit)?.into_any() })
}
