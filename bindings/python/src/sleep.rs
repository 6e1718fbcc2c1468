//! Sleeping in `poll` on the descriptors that `arm` returns.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use ipc_transports::{Deadline, Error, Interest, Readiness, Result};
use libc::{POLLIN, POLLOUT, c_int, pollfd};

/// Descriptors to sleep on, and when to wake without them.
pub(crate) struct Sleep {
    pub(crate) entries: Vec<pollfd>,
    pub(crate) until: Deadline,
}

impl Sleep {
    pub(crate) fn until(until: Deadline) -> Self {
        Self { entries: Vec::new(), until }
    }

    pub(crate) fn watch(&mut self, fd: RawFd, interest: Interest) {
        let events = if interest == Interest::Recv { POLLIN } else { POLLOUT };
        self.entries.push(pollfd { fd, events, revents: 0 });
    }

    /// Adds what `readiness` says to sleep on. Something that is ready ends the sleep at once.
    pub(crate) fn add(&mut self, readiness: Readiness<'_>) {
        let Readiness::Wait { descriptors, recheck_at, .. } = readiness else {
            self.until = Deadline::NOW;
            return;
        };
        descriptors.into_iter().for_each(|(fd, interest)| self.watch(fd.as_raw_fd(), interest));
        if let Some(left) = recheck_at.remaining() {
            self.until = self.until.within(left);
        }
    }

    /// Sleeps, fills in the entries' `revents`, and says whether a signal ended it early.
    pub(crate) fn run(&mut self) -> Result<bool> {
        let (entries, count) = (self.entries.as_mut_ptr(), self.entries.len() as _);
        // SAFETY: the pointer and the length are the vector's. Another thread may have closed a
        // descriptor since it was named, which only ends the sleep early or late.
        if unsafe { poll(entries, count, self.until.remaining()) } >= 0 {
            return Ok(false);
        }
        match io::Error::last_os_error() {
            cause if cause.kind() == io::ErrorKind::Interrupted => Ok(true),
            cause => Err(Error::io("wait for descriptors", cause)),
        }
    }
}

/// `poll`, with a timeout as exact as the system allows.
///
/// # Safety
/// There are `count` entries.
unsafe fn poll(entries: *mut pollfd, count: libc::nfds_t, timeout: Option<Duration>) -> c_int {
    let timeout = timeout.unwrap_or(Duration::MAX).min(Duration::from_millis(c_int::MAX as u64));
    #[cfg(target_os = "linux")]
    let time =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos() as _ };
    // SAFETY: the caller's promise, and `time` outlives the call.
    #[cfg(target_os = "linux")]
    return unsafe { libc::ppoll(entries, count, &time, std::ptr::null()) };
    // SAFETY: the caller's promise.
    #[cfg(not(target_os = "linux"))]
    return unsafe { libc::poll(entries, count, timeout.as_nanos().div_ceil(1_000_000) as c_int) };
}

/// Sleeps once as `readiness` says, or times out if `until` has passed or a signal comes.
pub(crate) fn sleep_on(
    readiness: Readiness<'_>,
    until: Deadline,
    waiting_for: &'static str,
) -> Result<()> {
    if until.has_passed() {
        return Err(Error::timed_out(waiting_for));
    }
    let mut sleep = Sleep::until(until);
    sleep.add(readiness);
    if sleep.run()? { Err(Error::timed_out(waiting_for)) } else { Ok(()) }
}
