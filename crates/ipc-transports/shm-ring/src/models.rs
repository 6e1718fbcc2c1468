//! Model checks of the code that ships: the line, the ring and its overflow, the buffers, pieces
//! and the sleep flag.
//!
//! The protocol runs as it is. Only what is beneath it is replaced: the layout by a tiny one, the
//! memory by loom's, and the bell's socket by a counter. Loom fails a model on a data race in a
//! message's bytes, and on a sleeper that nobody wakes. To see it catch a fault, weaken a `Release`
//! in `outbox.rs`.

mod bell;
mod event_loop;
pub(crate) mod layout;
pub(crate) mod memory;
mod overflow;
mod protocol;
pub(crate) mod region;
mod run;

pub(crate) use self::bell::{Bell, Ringer};
