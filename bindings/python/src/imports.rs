//! What the Rust code takes from Python's modules.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{PyTypeInfo, import_exception};

use crate::pickling::Packer;

import_exception!(ipc_transports._errors, ClosedError);
import_exception!(ipc_transports._errors, RangeError);
import_exception!(_pickle, UnpicklingError);
import_exception!(io, UnsupportedOperation);

/// Declares a getter for each, and `load_functions`.
macro_rules! functions {
    ($($getter:ident = $module:literal.$name:literal;)*) => {
        $(pub(crate) fn $getter(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
            static FUNCTION: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            FUNCTION.import(py, $module, $name)
        })*

        fn load_functions(py: Python<'_>) -> PyResult<()> {
            $($getter(py)?;)*
            Ok(())
        }
    };
}

functions! {
    close_when_worker_ends = "ipc_transports._workers"."close_when_worker_ends";
    credentials = "ipc_transports._types"."Credentials";
    drop_dead_views = "ipc_transports._views"."drop_dead_views";
    holds_objects = "ipc_transports._views"."holds_objects";
    loads = "_pickle"."loads";
    loads_with = "ipc_transports._objects"."loads_with";
    new_pickler = "ipc_transports._objects"."new_pickler";
    reduce_array = "ipc_transports._objects"."reduce_array";
    report_refusals = "ipc_transports._refusals"."report_refusals";
}

/// The packer for `send_object`, which has the same reducers as `pickle.dumps`.
pub(crate) fn packer(py: Python<'_>) -> PyResult<&Packer> {
    static PACKER: PyOnceLock<Packer> = PyOnceLock::new();
    PACKER.get_or_try_init(py, || {
        Packer::new(py, vec![py.import("copyreg")?.getattr("dispatch_table")?.extract()?])
    })
}

/// Imports everything in advance. Importing fails while the interpreter exits, but a `__del__`
/// method can still call us then.
pub(crate) fn load(py: Python<'_>) -> PyResult<()> {
    ClosedError::type_object(py);
    RangeError::type_object(py);
    UnpicklingError::type_object(py);
    UnsupportedOperation::type_object(py);
    packer(py)?;
    load_functions(py)
}
