//! Trying again what the system has refused, where no later call is sure to come.

use std::sync::Weak;
use std::thread;
use std::time::{Duration, Instant};

use ipc_core::{Error, Result};
use ipc_link::rendezvous::Arrival;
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

/// Has the process's exit wait for the threads that still hold one of the `unanswered`.
pub(crate) fn delay_exit<'a>(unanswered: impl Iterator<Item = &'a Weak<Arrival>>) {
    let mut waiting = Vec::from_iter(unanswered.filter(|it| it.strong_count() > 0).cloned());
    if waiting.is_empty() {
        return;
    }
    let wait = move || {
        let mut moved_at = Instant::now();
        while !waiting.is_empty() && !linger::gives_up(moved_at) {
            thread::sleep(PAUSE);
            let before = waiting.len();
            waiting.retain(|arrival| arrival.strong_count() > 0);
            if waiting.len() < before {
                moved_at = Instant::now();
            }
        }
    };
    // With no thread, an early exit shows those newcomers an abrupt end.
    let _ = linger::spawn("ipc-answers", wait);
}
