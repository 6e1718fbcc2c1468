//! Naming a process so that the others can tell when it is gone.

use rustix::io::Errno;
use rustix::process::{Pid, getpid, test_kill_process};

/// A process id in the low 32 bits. The high bits hold the inode of its PID namespace, or 0 if that
/// is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process(pub(crate) u64);

impl Process {
    pub(crate) fn this() -> Self {
        let namespace = rustix::fs::stat("/proc/self/ns/pid").map_or(0, |status| status.st_ino);
        Self(namespace << 32).neighbour(getpid().as_raw_nonzero().get() as u32)
    }

    /// The process with this id in the same namespace.
    pub(crate) fn neighbour(self, pid: u32) -> Self {
        Self(self.0 >> 32 << 32 | u64::from(pid))
    }

    /// Whether `other` has surely ended, and been reaped. One in another namespace cannot be asked.
    pub(crate) fn has_outlived(self, other: Self) -> bool {
        let pid = Pid::from_raw(other.0 as i32 & i32::MAX);
        other != self
            && self.0 >> 32 != 0
            && self.0 >> 32 == other.0 >> 32
            && pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
    }
}
