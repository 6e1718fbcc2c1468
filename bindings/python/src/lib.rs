//! The native part of the Python package. Comments on what Python sees are its docstrings.
//!
//! | Module | Job |
//! |---|---|
//! | `connection`, `opening`, `broadcast`, `topic`, `methods`, `select` | what Python calls |
//! | `queue`, `pipe`, `aside` | what `multiprocessing` and `futures` stand on |
//! | `pickling`, `plain`, `unpickling` | objects as messages |
//! | `polling`, `lookout` | what an event loop calls |
//! | `sending`, `receiving` | the calls of any end that sends or receives |
//! | `inbox` | keeping what an interrupted call had taken |
//! | `slot`, `slices` | one thread at a time, closing, and waits that Ctrl-C can end |
//! | `frame`, `fill`, `loan` | a loan that Python fills, and can keep |
//! | `buffers`, `data`, `descriptors`, `options`, `errors` | converting between Python's values and Rust's |
//! | `sleep` | `poll`, on what `arm` names |
//! | `interpreter`, `imports` | calls into Python that are safe while it exits |
//! | `fork`, `owned` | keeping a forked child away from its parent's connections and memory |
//! | `exit` | closing what is still open when the process ends |

#![cfg(unix)]
#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "`queue` and `pipe` use it"))]

#[cfg(target_os = "linux")]
mod aside;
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
mod loan;
mod lookout;
mod methods;
mod opening;
mod options;
mod owned;
mod pickling;
#[cfg(target_os = "linux")]
mod pipe;
mod plain;
mod polling;
#[cfg(target_os = "linux")]
mod queue;
mod receiving;
mod select;
mod sending;
mod sleep;
mod slices;
mod slot;
mod topic;
mod unpickling;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::broadcast::{Publisher, Subscriber, SubscriberInfo};
    #[pymodule_export]
    use crate::buffers::as_if_writable;
    #[pymodule_export]
    use crate::connection::Connection;
    #[pymodule_export]
    use crate::data::{in_order, join};
    #[pymodule_export]
    use crate::loan::Loan;
    #[pymodule_export]
    use crate::lookout::Lookout;
    #[pymodule_export]
    use crate::opening::{
        Connecting, Listener, connect, connect_parent, listen, listen_anywhere, transports,
    };
    #[pymodule_export]
    use crate::pickling::{Packer, pack};
    #[cfg(target_os = "linux")]
    #[pymodule_export]
    use crate::pipe::PipeEnd;
    #[pymodule_export]
    use crate::polling::{call_or_recover, fetch, take};
    #[cfg(target_os = "linux")]
    #[pymodule_export]
    use crate::queue::Queue;
    #[pymodule_export]
    use crate::select::wait;
    #[pymodule_export]
    use crate::topic::Topic;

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
