//! Whether a sender that is being dropped has failed to finish, so that its end is abrupt.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

static HAS_CRASHED: AtomicBool = AtomicBool::new(false);
thread_local!(static IS_ABORTING: Cell<bool> = const { Cell::new(false) });

/// True in a panic, inside [`abort_if`], and after [`note_crash`].
pub fn is_unfinished() -> bool {
    thread::panicking() || IS_ABORTING.get() || HAS_CRASHED.load(Relaxed)
}

/// Runs `end`. If `has_failed`, the senders that it drops end abruptly.
pub fn abort_if<T>(has_failed: bool, end: impl FnOnce() -> T) -> T {
    let outer = IS_ABORTING.replace(has_failed);
    let outcome = end();
    IS_ABORTING.set(outer);
    outcome
}

/// Makes every later end abrupt. It is for bindings to a language that drops its objects after an
/// uncaught exception.
pub fn note_crash() {
    HAS_CRASHED.store(true, Relaxed);
}
