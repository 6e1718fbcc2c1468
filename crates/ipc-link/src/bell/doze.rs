//! When to sleep on the flag itself, and not on the socket.
//!
//! Waking through a futex takes about a quarter less time than through a socket, but the peer's
//! death does not end a futex wait. So a blocking call first *dozes*, that is, waits on its flag's
//! futex for a short while, and then sleeps on the socket.

use std::time::Duration;

use ipc_core::Deadline;
use ipc_sys::futex;

use super::flags_page::FlagPair;

/// The longest doze, and so the longest that a doze can delay noticing the peer's death.
const LONGEST: Duration = Duration::from_millis(10);
/// A doze that times out costs a useless wake-up, so this many sleeps after it go straight to the
/// socket.
const SKIPPED: u8 = 16;

#[derive(Debug, Default)]
pub(super) struct Doze {
    /// How many sleeps are still to go straight to the socket.
    skip: u8,
}

impl Doze {
    /// Whether the next sleep is to be a doze.
    pub(super) fn is_next(&mut self, flags: &FlagPair) -> bool {
        let skips = self.skip > 0;
        self.skip = self.skip.saturating_sub(1);
        futex::EXISTS && !skips && !flags.peer().is_closed() && !flags.own().is_closed()
    }

    /// Dozes until `poll` has an answer, the peer rings or `deadline` passes.
    pub(super) fn sleep<T>(
        &mut self,
        flags: &FlagPair,
        poll: impl FnMut() -> Option<T>,
        deadline: Deadline,
    ) -> Option<T> {
        let time = deadline.remaining().map_or(LONGEST, |left| left.min(LONGEST));
        let (found, was_woken) = flags.doze(poll, time);
        self.skip = match found {
            // Perhaps the peer has closed.
            None if was_woken => 1,
            None if !deadline.has_passed() => SKIPPED,
            _ => 0,
        };
        found
    }
}
