//! Sets the transports against bare loops: `cargo bench -p ipc-bench --bench bare -- --help`.
//!
//! A bare loop knows the size of its messages, and has no trait, framing, deadline or watch on its
//! peer. It writes and checks the same bytes as the transport's timed loop, on the same two cores.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
mod linux;

fn main() -> anyhow::Result<ExitCode> {
    #[cfg(target_os = "linux")]
    return ipc_bench::role::play().map_or_else(linux::main, Ok);
    #[cfg(not(target_os = "linux"))]
    anyhow::bail!("the bare loops are written for Linux");
}
