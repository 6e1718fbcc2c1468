//! A child that is reaped when it is dropped.

use std::ops::{Deref, DerefMut};
use std::time::Duration;
use std::{process, thread};

use super::EXIT_CHECK;
use crate::Deadline;

/// How long a dropped child has to end by itself.
const GRACE: Duration = Duration::from_secs(1);

/// A child process from [`Transport::spawn`](crate::Transport::spawn). It dereferences to [`std::process::Child`].
///
/// Dropping it reaps the child: it has a second to end by itself, and is then killed.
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
pub struct Child(process::Child);

impl From<process::Child> for Child {
    fn from(child: process::Child) -> Self {
        Self(child)
    }
}

impl Deref for Child {
    type Target = process::Child;

    fn deref(&self) -> &process::Child {
        &self.0
    }
}

impl DerefMut for Child {
    fn deref_mut(&mut self) -> &mut process::Child {
        &mut self.0
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let grace = Deadline::after(GRACE);
        let mut pause = Duration::from_micros(100);
        // The standard library has no wait with a timeout.
        while matches!(self.0.try_wait(), Ok(None)) {
            if grace.has_passed() {
                // A child that may not be killed would never end the wait, so it is left.
                let _ = self.0.kill().and_then(|()| self.0.wait());
                return;
            }
            thread::sleep(pause);
            pause = (pause * 2).min(EXIT_CHECK);
        }
    }
}
