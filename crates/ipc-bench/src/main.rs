//! `ipc-bench`: compares ways of talking between two processes on one machine.

use std::process::ExitCode;

fn main() -> ExitCode {
    ipc_bench::Bench::new().run()
}
