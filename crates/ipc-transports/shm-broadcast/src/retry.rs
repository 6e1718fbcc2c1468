//! Retrying what the system has refused, when no later call is sure to come and do so.

use std::thread;
use std::time::{Duration, Instant};

use ipc_core::{Error, Result};

use ipc_sys::linger;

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

/// Calls `is_done` for each of `waiting` until it returns true, on a thread that the process waits
/// for when it exits.
pub(crate) fn before_exit<T: Send + 'static>(
    mut waiting: Vec<T>,
    is_done: impl Fn(&T) -> bool + Send + 'static,
) {
    if waiting.is_empty() {
        return;
    }
    let repeat = move || {
        let mut moved_at = Instant::now();
        while !waiting.is_empty() && !linger::gives_up(moved_at) {
            thread::sleep(PAUSE);
            let before = waiting.len();
            waiting.retain(|it| !is_done(it));
            if waiting.len() < before {
                moved_at = Instant::now();
            }
        }
    };
    // With no thread, those subscribers find an abrupt end.
    let _ = linger::spawn("ipc-answers", repeat);
}
