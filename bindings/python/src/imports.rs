//! What the Rust code takes from Python's modules.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{PyTypeInfo, import_exception};

import_exception!(ipc_transports._errors, ClosedError);
import_exception!(ipc_transports._errors, RangeError);
import_exception!(io, UnsupportedOperation);

/// Imports all of it. Importing fails while the interpreter exits, when `__del__` can still call.
pub(crate) fn load(py: Python<'_>) -> PyResult<()> {
    ClosedError::type_object(py);
    RangeError::type_object(py);
    UnsupportedOperation::type_object(py);
    close_when_worker_ends(py)?;
    credentials(py)?;
    holds_objects(py)?;
    drop_dead_views(py).map(drop)
}

pub(crate) fn close_when_worker_ends(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static FUNCTION: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    FUNCTION.import(py, "ipc_transports._workers", "close_when_worker_ends")
}

pub(crate) fn holds_objects(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static FUNCTION: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    FUNCTION.import(py, "ipc_transports._views", "holds_objects")
}

pub(crate) fn credentials(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    CLASS.import(py, "ipc_transports._types", "Credentials")
}

pub(crate) fn drop_dead_views(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static FUNCTION: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    FUNCTION.import(py, "ipc_transports._views", "drop_dead_views")
}
