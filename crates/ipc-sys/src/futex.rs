//! Sleeping on a word of shared memory. Only Linux has it.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

#[cfg(all(target_os = "linux", not(ipc_portable)))]
use rustix::{io::Errno, thread::futex};

/// Whether the calls here do anything.
pub const EXISTS: bool = cfg!(all(target_os = "linux", not(ipc_portable)));

/// Sleeps for at most `time` if `word` holds `value`. False if that time ran out, or the system
/// refused.
#[cfg(all(target_os = "linux", not(ipc_portable)))]
pub fn wait(word: &AtomicU32, value: u32, time: Duration) -> bool {
    let outcome = futex::wait(word, futex::Flags::empty(), value, time.try_into().ok().as_ref());
    matches!(outcome, Ok(()) | Err(Errno::AGAIN | Errno::INTR))
}

/// Wakes a thread of any process that sleeps on `word`, and says whether there was one.
#[cfg(all(target_os = "linux", not(ipc_portable)))]
pub fn wake(word: &AtomicU32) -> bool {
    futex::wake(word, futex::Flags::empty(), 1) == Ok(1)
}

/// Returns false at once.
#[cfg(any(not(target_os = "linux"), ipc_portable))]
pub fn wait(_word: &AtomicU32, _value: u32, _time: Duration) -> bool {
    false
}

/// Returns false.
#[cfg(any(not(target_os = "linux"), ipc_portable))]
pub fn wake(_word: &AtomicU32) -> bool {
    false
}
