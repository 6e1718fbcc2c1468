//! Running Python's code from Rust, in a way that survives the interpreter's exit.
//!
//! Before Python 3.14, a daemon thread that asks for the GIL during the exit is ended with
//! `pthread_exit`. That unwinds its stack, and the process aborts when it reaches Rust's frames. So
//! whatever can run a user's code goes through this module, which makes such a thread sleep until
//! the process ends, as Python 3.14 does.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::hint::black_box;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::{mem, thread};

use pyo3::ffi::{Py_IsInitialized, Py_buffer, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::imports::RangeError;

// PyO3 declares these as functions that never unwind.
unsafe extern "C-unwind" {
    fn PyErr_CheckSignals() -> c_int;
    fn PyFloat_AsDouble(object: *mut PyObject) -> f64;
    fn PyNumber_Index(object: *mut PyObject) -> *mut PyObject;
    fn PyOS_FSPath(object: *mut PyObject) -> *mut PyObject;
    fn PyObject_AsFileDescriptor(object: *mut PyObject) -> c_int;
    fn PyObject_CallObject(function: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
    fn PyObject_GetBuffer(object: *mut PyObject, view: *mut Py_buffer, flags: c_int) -> c_int;
    fn PyObject_IsTrue(object: *mut PyObject) -> c_int;
    fn PySequence_Tuple(object: *mut PyObject) -> *mut PyObject;
}

/// Calls `function` through `call`, and never returns if Python ends the thread in there.
#[inline]
fn guarded<F, R>(function: F, call: impl FnOnce(F) -> R) -> R {
    struct SleepForEver;

    impl Drop for SleepForEver {
        fn drop(&mut self) {
            loop {
                thread::park();
            }
        }
    }

    let guard = SleepForEver;
    // If the optimiser knew the function, it could go by PyO3's declaration and remove the guard.
    let result = call(black_box(function));
    mem::forget(guard);
    result
}

type OfObject<R> = unsafe extern "C-unwind" fn(*mut PyObject) -> R;

/// Calls one of the functions above that take one object.
fn apply<R>(function: OfObject<R>, object: &Bound<'_, PyAny>) -> R {
    // SAFETY: each of them takes any live object, on a thread that is attached as `object` shows.
    guarded(function, |function| unsafe { function(object.as_ptr()) })
}

fn convert<'py>(
    function: OfObject<*mut PyObject>,
    object: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: each of them returns a new reference, or null with an exception.
    unsafe { Bound::from_owned_ptr_or_err(object.py(), apply(function, object)) }
}

fn unless_failed(py: Python<'_>, result: c_int) -> PyResult<c_int> {
    if result < 0 { Err(PyErr::fetch(py)) } else { Ok(result) }
}

/// Whether the interpreter is exiting, so that no other thread will run again.
pub(crate) fn is_exiting() -> bool {
    // SAFETY: it may be called at any time.
    unsafe { Py_IsInitialized() == 0 }
}

/// Runs the handlers of the signals that have come. From Python 3.12 it may collect garbage too.
#[inline]
pub(crate) fn check_signals(py: Python<'_>) -> PyResult<()> {
    let pointer: unsafe extern "C-unwind" fn() -> _ = PyErr_CheckSignals;
    // SAFETY: this thread is attached, as `py` shows.
    unless_failed(py, guarded(pointer, |check| unsafe { check() })).map(drop)
}

/// `function(*arguments)`.
pub(crate) fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error: Into<PyErr>>,
) -> PyResult<Bound<'py, PyAny>> {
    let arguments = arguments.into_pyobject(function.py()).map_err(Into::into)?;
    let pointer: unsafe extern "C-unwind" fn(_, _) -> _ = PyObject_CallObject;
    // SAFETY: both objects are live, and the result is a new reference or null with an exception.
    unsafe {
        let result = guarded(pointer, |call| call(function.as_ptr(), arguments.as_ptr()));
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}

/// `tuple(objects)`.
pub(crate) fn items_of<'py>(objects: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
    Ok(convert(PySequence_Tuple, objects)?.cast_into()?)
}

/// `operator.index(object)`.
pub(crate) fn index_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    convert(PyNumber_Index, object)
}

/// `bool(object)`.
pub(crate) fn is_true(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(unless_failed(object.py(), apply(PyObject_IsTrue, object))? == 1)
}

/// The descriptor that `object` is, or that its `fileno()` returns.
pub(crate) fn descriptor_of(object: &Bound<'_, PyAny>) -> PyResult<RawFd> {
    unless_failed(object.py(), apply(PyObject_AsFileDescriptor, object))
}

/// Fills in `view` with the buffer of `object`, which the caller must release.
pub(crate) fn get_buffer(
    object: &Bound<'_, PyAny>,
    view: &mut mem::MaybeUninit<Py_buffer>,
    flags: c_int,
) -> PyResult<()> {
    let pointer: unsafe extern "C-unwind" fn(_, _, _) -> _ = PyObject_GetBuffer;
    // SAFETY: both pointers are valid, and this thread is attached as `object` shows.
    let result = guarded(pointer, |get| unsafe { get(object.as_ptr(), view.as_mut_ptr(), flags) });
    unless_failed(object.py(), result).map(drop)
}

/// An argument that is a `float`, or has `__float__`.
pub(crate) struct Float(pub(crate) f64);

impl FromPyObject<'_, '_> for Float {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let number = apply(PyFloat_AsDouble, &object);
        let error = if number == -1.0 { PyErr::take(object.py()) } else { None };
        error.map_or(Ok(Self(number)), Err)
    }
}

/// An argument that is an `int` or has `__index__`, and is not negative.
pub(crate) struct Int<T>(pub(crate) T);

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for Int<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let number = index_of(&object)?;
        let refuse = |_| RangeError::new_err(format!("{number} is negative or too large"));
        number.extract().map(Self).map_err(refuse)
    }
}

/// An argument that is a `str`, or has `__fspath__`.
pub(crate) struct Path(pub(crate) PathBuf);

impl FromPyObject<'_, '_> for Path {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        convert(PyOS_FSPath, &object)?.extract().map(Self)
    }
}
