//! Signals that interrupt system calls, and a look at which handlers are installed.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{mem, ptr, thread};

static CAUGHT: AtomicU64 = AtomicU64::new(0);

extern "C" fn count(_: libc::c_int) {
    CAUGHT.fetch_add(1, Ordering::Relaxed);
}

/// Sends the main thread, which must be the caller, a signal every millisecond from now on. The
/// handler does not ask for system calls to be restarted.
pub(crate) fn start_storm() {
    // SAFETY: zeroes are a valid `sigaction`, and the handler only adds to an atomic.
    let target = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = count as extern "C" fn(libc::c_int) as usize;
        assert_eq!(libc::sigaction(libc::SIGUSR1, &action, ptr::null_mut()), 0);
        libc::pthread_self() as usize
    };
    thread::spawn(move || {
        loop {
            // SAFETY: the main thread lives as long as the process.
            unsafe { libc::pthread_kill(target as libc::pthread_t, libc::SIGUSR1) };
            thread::sleep(Duration::from_millis(1));
        }
    });
}

/// Lets `SIGPIPE` kill this process, as it does a program that is not written in Rust.
pub(crate) fn restore_sigpipe() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

/// How many of the storm's signals have been handled.
pub(crate) fn caught() -> u64 {
    CAUGHT.load(Ordering::Relaxed)
}

/// Each standard signal's number, its handler, and whether the calling thread blocks it.
pub(crate) fn dispositions() -> Vec<(i32, usize, bool)> {
    // SAFETY: zeroes are valid for both types, and with nothing new given the calls only read.
    let look = |signal| unsafe {
        let (mut action, mut blocked): (libc::sigaction, libc::sigset_t) = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        (signal, action.sa_sigaction, libc::sigismember(&blocked, signal) == 1)
    };
    (1..32).map(look).collect()
}
