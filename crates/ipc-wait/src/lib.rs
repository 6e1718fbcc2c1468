//! When to spin, yield and sleep, and waiting for many ends at once.
//!
//! Each transport's crate re-exports `WaitSet` under its feature `wait-set`. The rest is **not a
//! stable API**.

#[cfg(all(feature = "wait-set", unix))]
mod set;
mod waiter;

#[cfg(all(feature = "wait-set", unix))]
pub use self::set::{Event, Key, WaitSet, Waker};
pub use self::waiter::{Attempt, Backoff, Waiter, YIELDS, spin_budget};
