//! When to spin, yield and sleep, and waiting for many ends at once.
//!
//! Each transport's crate re-exports `WaitSet` under its feature `wait-set`. The rest is **not a
//! stable API**.

mod alarm;
mod forecast;
mod idle;

#[cfg(all(feature = "wait-set", unix))]
mod set;
mod stream_pause;
mod waiter;

pub use self::forecast::{Arrival, Forecast, Window};
pub use self::idle::{Backoff, CHECK_EVERY, Found, Idle, Peer, Policy, STALL, Step};
#[cfg(all(feature = "wait-set", unix))]
pub use self::set::{Event, Key, WaitSet, Waker};
pub use self::stream_pause::{StreamPause, pause};
pub use self::waiter::{Attempt, Waiter, now};
