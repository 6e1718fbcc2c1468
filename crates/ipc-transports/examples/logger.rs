//! Eight threads log with `tracing`, and the parent process collects their lines.
//!
//! `cargo run -p ipc-transports --example logger`

use std::error::Error;
use std::process::Command;
use std::sync::Arc;
use std::{env, thread};

use ipc_transports::{Options, SharedSender, Transport};

fn work() -> Result<(), Box<dyn Error>> {
    // `.when_full(WhenFull::Drop)` would lose lines rather than wait for a collector that is stuck.
    let log = SharedSender::new(ipc_transports::connect_parent(&Options::default())?);
    tracing_subscriber::fmt().with_writer(Arc::new(log)).init();
    thread::scope(|scope| {
        for worker in 0..8 {
            scope.spawn(move || (0..1000).for_each(|job| tracing::info!(worker, job, "done")));
        }
    });
    Ok(())
}

/// The program starts a copy of itself to do the work.
fn main() -> Result<(), Box<dyn Error>> {
    if env::args().len() > 1 {
        return work();
    }
    let mut command = Command::new(env::current_exe()?);
    let (mut child, mut log) =
        ipc_transports::spawn("shm_ring", command.arg("work"), &Options::default())?;
    let (mut count, mut line) = (0, Vec::new());
    // The worker never drops its global logger, so the disconnect is abrupt. No line is lost.
    while log.recv_into(&mut line).is_ok() {
        count += 1;
    }
    child.wait()?;
    print!("{count} lines, and the last is: {}", String::from_utf8_lossy(&line));
    Ok(())
}
