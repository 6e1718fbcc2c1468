//! The consumer process of `ipc-bench`, and the traffic code that both sides share. Not a stable
//! API.
//!
//! A producer sends an [`Order`](control::Order), both sides run their half of the
//! [`Traffic`](traffic::Traffic) over a [`Wire`](wire::Wire), and the consumer reports what that
//! cost it. Orders travel on the connection that is being measured.

mod asynchronous;
mod batch;
pub mod channel;
pub mod control;
pub mod cpu;
pub mod draws;
mod exchange;
pub mod executor;
mod fault;
mod json;
pub mod listen;
pub mod open;
mod pieces;
pub mod record;
pub mod series;
mod serve;
pub mod server;
pub mod shape;
pub mod stamps;
mod sys;
mod think;
pub mod timed;
pub mod traffic;
pub mod way;
pub mod window;
pub mod wire;

pub use fault::Fault;
pub use serve::serve;
