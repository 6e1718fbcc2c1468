//! A child that is reaped after it is dropped.

use std::ops::{Deref, DerefMut};
use std::{process, thread};

/// The stack of a thread that only waits for a process.
const REAPER_STACK: usize = 64 << 10;
const HELD: &str = "only the drop takes the process";

/// A child process from [`Transport::spawn`](crate::Transport::spawn). It dereferences to
/// [`std::process::Child`].
///
/// Dropping it never waits, and lets the process run to its end. A thread then reaps the process,
/// so it leaves no zombie. To end it sooner, call `kill` or [`kill_on_drop`](Self::kill_on_drop).
///
/// ```
/// use ipc_core::{Options, Transport};
/// use std::process::{Command, ExitStatus};
///
/// fn run<T: Transport>(job: &[u8]) -> std::io::Result<ExitStatus> {
///     let (mut child, mut worker) = T::spawn(&mut Command::new("worker"), &Options::default())?;
///     worker.send(job)?;
///     worker.close()?;
///     child.wait()
/// }
/// ```
#[derive(Debug)]
pub struct Child {
    process: Option<process::Child>,
    kill_on_drop: bool,
}

impl Child {
    /// Sets whether dropping this kills the process. By default it does not.
    pub fn kill_on_drop(&mut self, kill: bool) -> &mut Self {
        self.kill_on_drop = kill;
        self
    }
}

impl From<process::Child> for Child {
    fn from(child: process::Child) -> Self {
        Self { process: Some(child), kill_on_drop: false }
    }
}

impl Deref for Child {
    type Target = process::Child;

    fn deref(&self) -> &process::Child {
        self.process.as_ref().expect(HELD)
    }
}

impl DerefMut for Child {
    fn deref_mut(&mut self) -> &mut process::Child {
        self.process.as_mut().expect(HELD)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        // In a forked copy of the parent this fails, so such a copy leaves the process alone.
        if !matches!(process.try_wait(), Ok(None)) {
            return;
        }
        if self.kill_on_drop {
            // A process that may not be killed is reaped when it ends by itself.
            let _ = process.kill();
        }
        // The process may be waiting for these pipes to close.
        (process.stdin, process.stdout, process.stderr) = (None, None, None);
        let reaper = thread::Builder::new().name("ipc-reaper".into()).stack_size(REAPER_STACK);
        // If no thread can be started, the child is reaped when this process exits.
        let _ = reaper.spawn(move || process.wait());
    }
}
