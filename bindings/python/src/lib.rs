//! The native part of the Python package. Comments on what Python sees are its docstrings.
//!
//! | Module | Job |
//! |---|---|
//! | `connection`, `opening`, `broadcast`, `methods`, `select` | what Python calls |
//! | `polling` | what an event loop calls |
//! | `sending`, `receiving` | the calls of any end that sends or receives |
//! | `inbox` | keeping what an interrupted call had taken |
//! | `slot`, `slices` | one thread at a time, closing, and waits that Ctrl-C can end |
//! | `frame`, `fill` | a loan that Python fills, and can keep |
//! | `buffers`, `data`, `descriptors`, `options`, `errors` | converting between Python's values and Rust's |
//! | `sleep` | `poll`, on what `arm` names |
//! | `interpreter`, `imports` | calls into Python that are safe while it exits |
//! | `fork`, `owned` | keeping a forked child away from its parent's connections and memory |
//! | `exit` | closing what is still open when the process ends |

#![cfg(unix)]

mod broadcast;
mod buffers;
mod connection;
mod data;
mod descriptors;
mod errors;
mod exit;
mod fill;
mod fork;
mod frame;
mod imports;
mod inbox;
mod interpreter;
mod methods;
mod opening;
mod options;
mod owned;
mod polling;
mod receiving;
mod select;
mod sending;
mod sleep;
mod slices;
mod slot;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::broadcast::{Publisher, Subscriber, SubscriberInfo};
    #[pymodule_export]
    use crate::connection::Connection;
    #[pymodule_export]
    use crate::data::in_order;
    #[pymodule_export]
    use crate::opening::{Connecting, Listener, connect, connect_parent, listen, transports};
    #[pymodule_export]
    use crate::polling::{arm, fetch, take};
    #[pymodule_export]
    use crate::select::wait;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        ipc_transports::fork::let_go_in_children();
        crate::owned::copy_at_forks()?;
        crate::exit::close_all_at_exit();
        crate::exit::watch_for_crash(module.py())?;
        crate::imports::load(module.py())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
