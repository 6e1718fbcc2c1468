//! Threads that finish sending what a dropped connection had accepted. The process's exit waits for
//! them.

use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{io, thread};

/// How long a close and the process's exit wait for a peer that takes nothing.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// With more threads than this, each gives up after [`PATIENCE`] even before the exit, so that
/// clients who never read cannot pile up. This many or fewer wait for as long as the peer lives.
const FEW: u32 = 64;
/// How often the exit checks whether the threads have ended.
const EXIT_PAUSE: Duration = Duration::from_millis(1);

/// The count of threads in the low half, and in the high half the fork generation of the process
/// that they run in.
static THREADS: AtomicU64 = AtomicU64::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

/// Starts a thread that runs `finish`, which must return once [`gives_up`] says so.
pub fn spawn(name: &str, finish: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let count = Count::new();
    let counted = move || {
        let _count = count;
        finish();
    };
    thread::Builder::new().name(name.into()).spawn(counted).map(drop)
}

/// Whether a thread from [`spawn`] should stop, if its peer last took something at `moved_at`.
pub fn gives_up(moved_at: Instant) -> bool {
    moved_at.elapsed() > PATIENCE && (is_exiting() || threads() > FEW)
}

/// Whether the process's exit is waiting for the threads from [`spawn`].
pub fn is_exiting() -> bool {
    EXITING.load(Relaxed)
}

/// Counts a thread for as long as it lives.
struct Count;

impl Count {
    fn new() -> Self {
        static AT_EXIT: Once = Once::new();
        AT_EXIT.call_once(|| crate::at_exit(finish_closes));
        // A forked child has none of its parent's threads.
        THREADS.fetch_max(u64::from(crate::generation()) << 32, SeqCst);
        THREADS.fetch_add(1, SeqCst);
        Self
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, SeqCst);
    }
}

fn threads() -> u32 {
    THREADS.load(SeqCst).saturating_sub(u64::from(crate::generation()) << 32) as u32
}

/// Waits for the output of every dropped connection, as `exit` does. Call it before `_exit`.
pub extern "C" fn finish_closes() {
    let _uncancellable = crate::Uncancellable::begin();
    EXITING.store(true, Relaxed);
    while threads() > 0 {
        thread::sleep(EXIT_PAUSE);
    }
}
