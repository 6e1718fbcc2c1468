//! Threads that take none of the program's signals.

#![allow(unsafe_code)]

/// Calls `start` with all signals blocked, so that a thread which it starts never gets one. A
/// program that later blocks a signal, to wait for it, would otherwise be ended by it.
pub fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: the pointers are to locals of the right type, for which zeros are valid. Only this
    // thread's mask changes.
    let before = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, &raw mut before);
        before
    };
    let outcome = start();
    // SAFETY: it puts back the mask that was read above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut()) };
    outcome
}
