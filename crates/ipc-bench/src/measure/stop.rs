//! Ctrl-C, as a request to stop at the next chance.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static RULED_OUT: AtomicBool = AtomicBool::new(false);

/// From now on, Ctrl-C and a termination signal only request a stop.
pub fn on_signals() -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&REQUESTED))?;
    }
    Ok(())
}

/// Says that nothing will request a stop of this process, whose parent ends it.
pub(super) fn rule_out() {
    RULED_OUT.store(true, Ordering::Relaxed);
}

/// Whether a stop can be requested, so that a long sleep has to check for one.
pub(super) fn is_possible() -> bool {
    !RULED_OUT.load(Ordering::Relaxed)
}

/// Requests a stop, as Ctrl-C does.
pub(super) fn request() {
    REQUESTED.store(true, Ordering::Relaxed);
}

/// Whether the user wants the run to stop.
pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}
