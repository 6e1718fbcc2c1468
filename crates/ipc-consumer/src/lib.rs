//! The far side of `ipc-bench`, and the traffic that both sides share. Not a stable API.
//!
//! A producer sends an [`Order`](control::Order), both sides run their half of the
//! [`Traffic`](traffic::Traffic) over a [`Wire`](wire::Wire), and the consumer reports what that
//! cost it. Orders travel on the connection that is being measured.

mod asynchronous;
pub mod control;
pub mod cpu;
mod fault;
pub mod json;
pub mod listen;
pub mod open;
pub mod pattern;
mod serve;
mod sys;
pub mod traffic;
pub mod wire;

pub use fault::Fault;
pub use serve::serve;
