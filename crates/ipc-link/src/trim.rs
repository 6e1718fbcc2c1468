//! Giving back the memory that large messages took.
//!
//! A buffer that a large message has used starts a [`Timer`]. While a timer runs, a receive divides
//! its [`wait`] into shorter waits, called stretches, and trims between them. With no timer
//! running, a wait is one stretch and reads no clock.

mod send_buffers;

use std::time::Duration;

use ipc_core::{Deadline, Error, Result};

pub use self::send_buffers::SendBuffers;

/// A message longer than this is large. The memory that shorter ones need is kept.
pub const LARGE: usize = 256 << 10;
/// How long a buffer keeps its memory after the last large message.
pub const KEEP_FOR: Duration = Duration::from_millis(700);
/// The shortest stretch. With this much time left, a socket still sleeps in the read itself.
const SHORTEST_STRETCH: Duration = Duration::from_millis(250);

/// Something whose memory grows with large messages.
pub trait Trim {
    /// Frees what has gone unused for long enough. Returns how soon to call again, or `None` if
    /// there is nothing more to free. No message may be on loan.
    fn trim(&mut self) -> Option<Duration>;
}

impl Trim for () {
    #[inline(always)]
    fn trim(&mut self) -> Option<Duration> {
        None
    }
}

impl<A: Trim, B: Trim> Trim for (&mut A, &mut B) {
    #[inline(always)]
    fn trim(&mut self) -> Option<Duration> {
        match (self.0.trim(), self.1.trim()) {
            (Some(one), Some(other)) => Some(one.min(other)),
            (one, other) => one.or(other),
        }
    }
}

/// Calls `step`, which waits until the deadline that it is given and loses nothing by a timeout,
/// and trims `holder` whenever that is due.
#[inline(always)]
pub fn wait<H: Trim, T>(
    holder: &mut H,
    deadline: Deadline,
    mut step: impl FnMut(&mut H, Deadline) -> Result<T>,
) -> Result<T> {
    if holder.trim().is_none() {
        step(holder, deadline)
    } else {
        in_stretches(holder, deadline, step)
    }
}

#[inline(never)]
fn in_stretches<H: Trim, T>(
    holder: &mut H,
    deadline: Deadline,
    mut step: impl FnMut(&mut H, Deadline) -> Result<T>,
) -> Result<T> {
    loop {
        let stretch = holder.trim().map(|left| left.max(SHORTEST_STRETCH));
        let until = stretch.map_or(deadline, |stretch| deadline.within(stretch));
        match step(holder, until) {
            Err(Error::TimedOut { .. }) if until != deadline && until.has_passed() => {}
            outcome => return outcome,
        }
    }
}

/// When one buffer is to be trimmed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timer(State);

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Stopped,
    /// The time counts from the next check, so that work on a message is not taken for idleness.
    Restarted,
    Until(Deadline),
}

impl Timer {
    /// Notes that a large message has used the buffer.
    #[inline(always)]
    pub fn restart(&mut self) {
        self.0 = State::Restarted;
    }

    /// Whether the timer has expired and freed its buffer, or has never run.
    #[inline(always)]
    pub fn is_stopped(&self) -> bool {
        matches!(self.0, State::Stopped)
    }

    /// Whether a [`check`](Self::check) has started the time since the last restart.
    pub fn is_counting(&self) -> bool {
        matches!(self.0, State::Until(_))
    }

    /// Calls `free` and stops if the time is up. Returns the time that is left, if it still runs.
    #[inline(always)]
    pub fn check(&mut self, free: impl FnOnce()) -> Option<Duration> {
        if self.is_stopped() { None } else { self.check_running(free) }
    }

    #[cold]
    fn check_running(&mut self, free: impl FnOnce()) -> Option<Duration> {
        let State::Until(due) = self.0 else {
            self.0 = State::Until(Deadline::after(KEEP_FOR));
            return Some(KEEP_FOR);
        };
        let left = due.remaining().filter(|left| !left.is_zero());
        if left.is_none() {
            self.0 = State::Stopped;
            free();
        }
        left
    }

    /// A timer whose time is up.
    #[cfg(test)]
    pub(crate) fn expired() -> Self {
        Self(State::Until(Deadline::NOW))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A timer, and how often it has freed.
    struct Holder(Timer, u32);

    impl Trim for Holder {
        fn trim(&mut self) -> Option<Duration> {
            self.0.check(|| self.1 += 1)
        }
    }

    /// The deadline that an endless wait gives its step.
    fn first_stretch(holder: &mut Holder) -> Deadline {
        wait(holder, Deadline::NEVER, |_, until| Ok(until)).unwrap()
    }

    #[test]
    fn a_wait_has_a_deadline_only_while_a_timer_runs() {
        let mut holder = Holder(Timer::default(), 0);
        assert_eq!(first_stretch(&mut holder), Deadline::NEVER);
        holder.0.restart();
        assert!(first_stretch(&mut holder).remaining().is_some_and(|left| left <= KEEP_FOR));
        assert_eq!(holder.1, 0);
        holder.0 = Timer::expired();
        assert_eq!((first_stretch(&mut holder), holder.1), (Deadline::NEVER, 1));
    }

    #[test]
    fn a_large_message_puts_the_trim_off() {
        let mut holder = Holder(Timer::expired(), 0);
        holder.0.restart();
        assert_eq!((holder.trim(), holder.1), (Some(KEEP_FOR), 0));
    }
}
