//! Records the compiler and the optimisation level, for the results.

use std::env;
use std::process::Command;

fn main() {
    let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into())).arg("-V").output();
    if let Ok(output) = output {
        let version = String::from_utf8_lossy(&output.stdout);
        println!("cargo::rustc-env=IPC_BENCH_COMPILER={}", version.trim());
    }
    let level = env::var("OPT_LEVEL").unwrap_or_default();
    println!("cargo::rustc-env=IPC_BENCH_OPT_LEVEL={level}");
    println!("cargo::rerun-if-changed=build.rs");
}
