//! When a client that waits for its listener tries again.

use std::time::Duration;

use ipc_core::{Deadline, Error, Options, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(1);
/// The longest that a listener goes unnoticed. An attempt takes well under a hundredth of this.
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// The pauses of [`Options::wait_for_listener`], which double up to a limit.
#[derive(Debug)]
pub struct Redial {
    /// When to give up.
    deadline: Deadline,
    pause: Duration,
    next_attempt: Deadline,
    /// Whether the last attempt found no listener.
    was_absent: bool,
}

impl Redial {
    /// For a client that gives up at `deadline`.
    pub fn new(options: &Options, deadline: Deadline) -> Self {
        let deadline = if options.get_wait_for_listener() { deadline } else { Deadline::NOW };
        Self { deadline, pause: FIRST_PAUSE, next_attempt: Deadline::NOW, was_absent: false }
    }

    /// Plans another attempt after one that failed with `error`, or returns `error` if there is to
    /// be no other attempt.
    pub fn after(&mut self, error: Error) -> Result<()> {
        // A listener makes its path before it admits its group, and only then listens.
        let may_be_starting = self.was_absent && matches!(error, Error::PermissionDenied { .. });
        self.was_absent = matches!(error, Error::NoListener { .. });
        if !(self.was_absent || may_be_starting) || self.deadline.has_passed() {
            return Err(error);
        }
        let pause = if may_be_starting { LONGEST_PAUSE } else { self.pause };
        self.next_attempt = self.deadline.within(pause);
        self.pause = LONGEST_PAUSE.min(2 * self.pause);
        Ok(())
    }

    /// The time until the next attempt, unless that is due.
    pub fn pause_left(&self) -> Option<Duration> {
        self.next_attempt.remaining().filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::{self, NotFound, PermissionDenied};

    use super::*;

    fn waiting() -> Redial {
        Redial::new(&Options::default().wait_for_listener(true), Deadline::NEVER)
    }

    fn retries(redial: &mut Redial, cause: ErrorKind) -> bool {
        redial.after(Error::at_address("connect to", "app.sock", cause)).is_ok()
    }

    #[test]
    fn a_denial_is_tried_again_once_and_only_at_a_new_path() {
        assert!(!retries(&mut waiting(), PermissionDenied));
        let mut redial = waiting();
        let causes = [NotFound, PermissionDenied, PermissionDenied];
        assert_eq!(causes.map(|cause| retries(&mut redial, cause)), [true, true, false]);
    }

    #[test]
    fn pauses_grow_to_their_limit() {
        let mut redial = waiting();
        assert!((0..10).all(|_| retries(&mut redial, NotFound)));
        assert_eq!(redial.pause, LONGEST_PAUSE);
    }
}
