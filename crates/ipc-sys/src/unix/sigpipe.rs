//! Keeping `SIGPIPE` from a program that has not chosen to ignore it.

#![allow(unsafe_code)]

use std::os::fd::BorrowedFd;

use rustix::io::Result;

pub(super) fn is_ignored() -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Turns `SIGPIPE` off for a whole socket, on Apple's systems. Elsewhere each send has a flag.
pub(super) fn silence_socket(_socket: BorrowedFd<'_>) {
    // It fails only once the peer has gone, and then the flag on each send is left.
    #[cfg(target_vendor = "apple")]
    let _ = rustix::net::sockopt::set_socket_nosigpipe(_socket, true);
}

/// Runs `write` so that a broken pipe is an error and raises no signal.
#[cfg(target_vendor = "apple")]
#[cold]
pub(super) fn without(
    pipe: BorrowedFd<'_>,
    write: impl FnOnce() -> Result<usize>,
) -> Result<usize> {
    /// From `<sys/fcntl.h>`.
    const F_SETNOSIGPIPE: libc::c_int = 73;
    // SAFETY: the descriptor is open, and this command takes a number.
    unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&pipe), F_SETNOSIGPIPE, 1) };
    write()
}

/// Runs `write` so that a broken pipe is an error and raises no signal.
#[cfg(not(target_vendor = "apple"))]
#[cold]
pub(super) fn without(
    _pipe: BorrowedFd<'_>,
    write: impl FnOnce() -> Result<usize>,
) -> Result<usize> {
    // SAFETY: every pointer is to a local of the right type, for which zeros are valid. Only this
    // thread's mask changes, and it is put back.
    unsafe {
        let (mut pipe_only, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigemptyset(&raw mut pipe_only);
        libc::sigaddset(&raw mut pipe_only, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const pipe_only, &raw mut before);
        let outcome = write();
        // A write that is cut short raises the signal too, so check for it whatever the outcome.
        if libc::sigismember(&raw const before, libc::SIGPIPE) == 0 {
            libc::sigtimedwait(&raw const pipe_only, std::ptr::null_mut(), &std::mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        outcome
    }
}
