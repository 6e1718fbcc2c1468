//! Children that are forked and execute nothing.

#![allow(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

/// Returns the child's id in the parent, and `None` in the child.
fn fork() -> Option<Pid> {
    // SAFETY: the children run only the transport's own code and the C library's allocator, and how
    // that behaves after a fork is what the cases check.
    let id = unsafe { libc::fork() };
    assert!(id >= 0, "cannot fork");
    Pid::from_raw(id)
}

fn exit(code: i32) -> ! {
    // SAFETY: the call takes a number.
    unsafe { libc::_exit(code) }
}

fn reap(child: Pid) -> Option<i32> {
    retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())).unwrap()?.1.exit_status()
}

/// A child that holds all that this process has open, and does nothing. Dropping this kills it.
pub(crate) struct Sleeper(Pid);

impl Sleeper {
    pub(crate) fn start() -> Self {
        let (mut started, told) = crate::passing::pipe();
        let child = fork();
        drop(told);
        let Some(child) = child else {
            loop {
                std::thread::park();
            }
        };
        // The end of the pipe shows that `fork` has returned in the child.
        std::io::copy(&mut started, &mut std::io::sink()).unwrap();
        Self(child)
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        kill_process(self.0, Signal::KILL).unwrap();
        reap(self.0);
    }
}

/// Has a child drop its copy of `value` and exit, and returns this process's.
pub(crate) fn drop_in_child<T>(value: T) -> T {
    let Some(child) = fork() else {
        exit(panic::catch_unwind(AssertUnwindSafe(|| drop(value))).is_err().into());
    };
    assert_eq!(reap(child), Some(0), "the child that dropped its copy failed");
    value
}

/// Goes on in a child, while this process exits and drops nothing.
pub(crate) fn become_daemon() {
    if fork().is_some() {
        exit(0);
    }
}
