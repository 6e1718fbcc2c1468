//! Sets the transports against bare loops: `cargo bench -p ipc-bench --bench bare -- --help`.
//!
//! A bare loop knows the size of its messages, and has no trait, framing, deadline or watch on its
//! peer. It writes and checks the same bytes as the transport's timed loop, on the same two cores.
//! Each loop is written in several ways, and the fastest counts. A ratio is the median over
//! alternating rounds with the same floor. The target is 1.10, and 1.15 for `shared_memory` from
//! 1 KB up.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
mod linux;

fn main() -> anyhow::Result<ExitCode> {
    #[cfg(target_os = "linux")]
    return ipc_bench::role::play().map_or_else(linux::main, Ok);
    #[cfg(not(target_os = "linux"))]
    anyhow::bail!("the bare loops are written for Linux");
}
