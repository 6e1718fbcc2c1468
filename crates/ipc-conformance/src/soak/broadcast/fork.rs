//! Children that are forked and run no other program.

#![allow(unsafe_code)]

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::process::{Pid, WaitOptions, waitpid};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Gives the child's copy of `value` to `body`, and returns the parent's.
fn fork<T>(value: T, body: impl FnOnce(T) -> Outcome) -> io::Result<(T, Pid)> {
    // SAFETY: no other thread of these programs holds a lock that the child needs.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        let status = catch_unwind(AssertUnwindSafe(|| body(value).unwrap())).map_or(1, |()| 0);
        // SAFETY: the call has no preconditions.
        unsafe { libc::_exit(status) }
    }
    Ok((value, Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?))
}

/// Runs `body` on a child's copy of `value`, waits for it, and returns the parent's copy.
pub fn in_child<T>(value: T, body: impl FnOnce(T) -> Outcome) -> Outcome<T> {
    let (value, child) = fork(value, body)?;
    let status = waitpid(Some(child), WaitOptions::empty())?.and_then(|it| it.1.exit_status());
    if status == Some(0) { Ok(value) } else { Err("a forked child has failed".into()) }
}

/// Has a child drop its copy of `value`.
pub fn dropped_in_child<T>(value: T) -> Outcome<T> {
    in_child(value, |_copy| Ok(()))
}

/// A child that holds copies of everything, and sleeps until this is dropped or its parent dies.
#[derive(Debug)]
pub struct Sleeper {
    lifeline: Option<UnixStream>,
    child: Pid,
}

impl Sleeper {
    /// Forks the child.
    pub fn fork() -> Outcome<Self> {
        let ((lifeline, _), child) = fork(UnixStream::pair()?, |(lifeline, mut watched)| {
            drop(lifeline);
            Ok(watched.read(&mut [0]).map(drop)?)
        })?;
        Ok(Self { lifeline: Some(lifeline), child })
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        drop(self.lifeline.take());
        // A failure leaves nothing to reap.
        let _ = waitpid(Some(self.child), WaitOptions::empty());
    }
}
