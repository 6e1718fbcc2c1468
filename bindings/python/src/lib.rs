//! The native part of the Python package. Comments on what Python sees are its docstrings.
//!
//! | Module | Job |
//! |---|---|
//! | `connection`, `opening`, `broadcast`, `select` | what Python calls |
//! | `sending`, `receiving` | the calls that connections and broadcast share |
//! | `slot` | one thread at a time, closing, and waits that Ctrl-C can end |
//! | `loan` | a send that is paused while Python fills its frame |
//! | `buffers`, `descriptors`, `options`, `errors` | converting between Python's values and Rust's |
//! | `sleep` | `poll`, on what `arm` names |
//! | `interpreter`, `imports` | calls into Python that are safe while it exits |
//! | `fork` | keeping a forked child away from its parent's connections |

#![cfg(unix)]

mod broadcast;
mod buffers;
mod connection;
mod descriptors;
mod errors;
mod fork;
mod imports;
mod interpreter;
mod loan;
mod opening;
mod options;
mod receiving;
mod select;
mod sending;
mod sleep;
mod slot;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::broadcast::{Publisher, Subscriber, SubscriberInfo};
    #[pymodule_export]
    use crate::connection::Connection;
    #[pymodule_export]
    use crate::opening::{Connecting, Listener, connect, connect_parent, listen, transports};
    #[pymodule_export]
    use crate::select::{arm, wait};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::fork::count_forks()?;
        crate::imports::load(module.py())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
