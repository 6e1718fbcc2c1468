//! The atomics of the protocols that loom checks. `--cfg ipc_loom` makes them loom's, which work
//! only inside a model. The usual name, `loom`, would also turn off parts of tokio.

#[cfg(not(ipc_loom))]
pub use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

#[cfg(ipc_loom)]
pub use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
