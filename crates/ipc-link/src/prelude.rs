//! What every transport's crate re-exports, so that a program needs only that one.

pub use ipc_core::*;
#[cfg(unix)]
pub use ipc_sys::{inherited_sockets, inherited_sockets_with_names};
#[cfg(all(feature = "tokio", unix))]
pub use ipc_tokio::*;
#[cfg(all(feature = "wait-set", unix))]
pub use ipc_wait::{Event, Key, WaitSet, Waker};
