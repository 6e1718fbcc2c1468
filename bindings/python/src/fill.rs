//! Calling the `fill` function of `send_with`.

use pyo3::exceptions::{PyBlockingIOError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyCFunction, PyMemoryView};

use crate::interpreter::{call, check_signals, index_of};

/// Calls `fill` with `view`, releases that, and returns how many of its bytes to send.
pub(crate) fn call_with(fill: &Bound<'_, PyAny>, view: Bound<'_, PyMemoryView>) -> PyResult<usize> {
    let size = view.len()?;
    let count = call(fill, (&view,)).and_then(|result| count_from(fill, &result, size));
    // This fails if something was made from the view, which then keeps the frame by itself.
    let _ = view.call_method0(intern!(fill.py(), "release"));
    // A `fill` that is written in C runs no signal handlers, so run them before sending.
    count.and_then(|count| check_signals(fill.py()).map(|()| count))
}

/// An integer is a count of bytes. Any other result, a `bool` too, stands for all `size` of them.
fn count_from(fill: &Bound<'_, PyAny>, result: &Bound<'_, PyAny>, size: usize) -> PyResult<usize> {
    if result.is_none() {
        return if is_readinto(fill)? { Err(no_data_error()) } else { Ok(size) };
    }
    if result.is_instance_of::<PyBool>() {
        return Ok(size);
    }
    match index_of(result) {
        Ok(count) => count.extract().ok().filter(|&count| count <= size).ok_or_else(|| {
            PyValueError::new_err(format!(
                "`fill` returned {count}, so nothing was sent; \
                 return how many of the {size} bytes it wrote, or None for all"
            ))
        }),
        Err(error) if !error.is_instance_of::<PyTypeError>(fill.py()) => Err(error),
        Err(_) if result.get_type().name()? == "coroutine" => {
            // It has not run.
            result.call_method0("close")?;
            Err(PyTypeError::new_err("`fill` cannot be async; await the data first, and then send"))
        }
        Err(_) => Ok(size),
    }
}

/// Whether `fill` is a file's method, whose `None` means that it read nothing.
fn is_readinto(fill: &Bound<'_, PyAny>) -> PyResult<bool> {
    // With these two types, looking the name up runs none of the user's code.
    if !fill.is_instance_of::<PyCFunction>() && fill.get_type().name()? != "method" {
        return Ok(false);
    }
    let Some(name) = fill.getattr_opt(intern!(fill.py(), "__name__"))? else { return Ok(false) };
    Ok(name.extract::<&str>()?.starts_with("readinto"))
}

fn no_data_error() -> PyErr {
    let message = "the file has no data now, so nothing was sent; wait until it is readable";
    PyBlockingIOError::new_err((libc::EAGAIN, message))
}
