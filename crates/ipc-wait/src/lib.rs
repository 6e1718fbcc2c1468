//! The policy for when to spin, yield and sleep, and a wait set for many connections.
//!
//! Each transport's crate re-exports `WaitSet` under its feature `wait-set`. The rest is **not a
//! stable API**.
//!
//! # Wait modes
//! One state machine, [`Idle`], decides when a wait spins, yields and sleeps. It makes no system
//! call and reads no clock. Blocking calls, the wait set, tokio and the Python bindings only carry
//! out its steps.
//!
//! - `Block` sleeps at once. Without a deadline, a socket or pipe blocks in the read itself, which
//!   saves a system call.
//! - `Spin` busy-polls, and checks every 2 ms that the peer is alive.
//! - `Adaptive` first spins for 50 µs. If those spins keep finding nothing, up to 255 of the next
//!   waits skip them. It then sleeps, except during the [`Window`] in which a [`Forecast`] expects
//!   the next message. Each message adds `Options::spin_limit` to a budget, and a wait spins only
//!   while that budget lasts.
//!
//! # Forecasts
//! A forecast measures each message's arrival from three reference points: the previous message,
//! the start of the wait, and the sender's estimated schedule. It uses whichever would have caught
//! the most messages for the least spinning.
//!
//! Timers fire late, and later still after a long sleep. The `alarm` module learns by how much. It
//! ends a long sleep early and follows it with a short, more precise one.
//!
//! # A peer on the same CPU
//! A side yields instead of spinning when its peer runs on the same CPU. Shared-memory transports
//! learn this from a word that each side writes when it begins a long wait. Transports that go
//! through the kernel infer it from spins that find nothing.
//!
//! # The wait set
//! Every wait outside a blocking call is built on two methods. `ready_hint` checks for readiness
//! without a system call. `arm` asks the peer for a wake-up, checks once more, and returns the file
//! descriptor to sleep on.
//!
//! A `WaitSet` polls the members that were ready in the last 100 µs in turn. It arms the others,
//! and leaves them to an edge-triggered epoll or kqueue. It collects the kernel's events every
//! 25 µs even when it is busy, so a flood on one connection delays no other by more than that. Each
//! member has its own forecast.
//!
//! The documentation of `ipc-tokio` describes how a tokio task waits.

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
