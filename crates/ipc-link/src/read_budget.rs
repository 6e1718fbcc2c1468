//! Keeping a deadline while input keeps coming.

use ipc_core::{Deadline, Error, Result};

/// Enforces the deadline of a receive that never has to wait, because its peer keeps sending
/// without finishing a message.
#[derive(Debug)]
pub struct ReadBudget {
    untimed: u32,
    deadline: Deadline,
}

impl ReadBudget {
    /// Allows `untimed` reads whatever the time, so that a `try_` call takes what is already here.
    #[inline]
    pub fn new(untimed: u32, deadline: Deadline) -> Self {
        Self { untimed, deadline }
    }

    /// Call it before each read. Fails with `TimedOut` if there is no time for one.
    #[inline]
    pub fn check(&mut self) -> Result<()> {
        if self.untimed > 0 {
            self.untimed -= 1;
        } else if self.deadline.has_passed() {
            return Err(Error::timed_out(crate::MESSAGE));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_untimed_reads_follow_the_deadline() {
        let reads = |deadline| {
            let mut budget = ReadBudget::new(3, deadline);
            (0..10).take_while(|_| budget.check().is_ok()).count()
        };
        assert_eq!((reads(Deadline::NOW), reads(Deadline::NEVER)), (3, 10));
    }
}
