//! Trying again what the system has refused, where no later call is sure to come.

use std::thread;
use std::time::Duration;

use ipc_core::{Error, Result};

/// How long to wait between two tries. No event tells that a shortage is over.
pub(crate) const PAUSE: Duration = Duration::from_millis(20);

/// Starts a thread that calls `is_done` until it returns true.
#[cold]
pub(crate) fn in_background(mut is_done: impl FnMut() -> bool + Send + 'static) -> Result<()> {
    let repeat = move || {
        while !is_done() {
            thread::sleep(PAUSE);
        }
    };
    let started = thread::Builder::new().name("ipc-retry".into()).spawn(repeat);
    started.map(drop).map_err(|cause| Error::io("start a thread", cause))
}
