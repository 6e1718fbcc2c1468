//! When to spin, yield and sleep, and waiting for many ends at once.
//!
//! Each transport's crate re-exports `WaitSet` under its feature `wait-set`. The rest is **not a
//! stable API**.

mod idle;

#[cfg(all(feature = "wait-set", unix))]
mod set;
mod stream_pause;
mod waiter;

pub use self::idle::{Backoff, CHECK_EVERY, Idle, Peer, Step};
#[cfg(all(feature = "wait-set", unix))]
pub use self::set::{Event, Key, WaitSet, Waker};
pub use self::stream_pause::{StreamPause, pause};
pub use self::waiter::{Attempt, Waiter, now};
