//! Compares ways of talking between processes on one machine.
//!
//! [`Bench`] is the `ipc-bench` program as a library, so that your own transport is measured beside
//! the others from your own crate. The modules are not a stable API.

// Data flows one way: `cli` makes a `plan`, `measure` runs it, and `report` and `compare` see only
// the `results`.

mod bench;
pub mod cli;
pub mod cores;
mod machine;
pub mod measure;
pub mod plan;
mod rival;
pub mod role;
mod scratch;
pub mod subject;
mod sys;

pub use bench::Bench;
pub use ipc_bench_report::results;
use ipc_bench_report::{compare, report};
