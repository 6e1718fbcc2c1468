//! When a call gives up.

use std::time::{Duration, Instant};

/// The moment at which a call gives up with [`Error::TimedOut`](crate::Error::TimedOut).
///
/// A call tries once even if its deadline has passed.
///
/// ```
/// use ipc_core::{Deadline, Error, Transport};
///
/// /// Allows one second for the request and the reply together.
/// fn ask(server: &mut impl Transport) -> Result<&[u8], Error> {
///     let deadline = Deadline::after(std::time::Duration::from_secs(1));
///     server.send_by(b"status", deadline)?;
///     server.recv_by(deadline)
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline(When);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum When {
    Never,
    Now,
    At(Instant),
}

impl Deadline {
    /// Waits for as long as it takes.
    pub const NEVER: Self = Self(When::Never);
    /// Does not wait. Checking this deadline does not read the clock.
    pub const NOW: Self = Self(When::Now);

    /// `timeout` from now. A timeout that overflows the clock gives [`Deadline::NEVER`].
    #[inline]
    pub fn after(timeout: Duration) -> Self {
        Instant::now().checked_add(timeout).map_or(Self::NEVER, Self::from)
    }

    /// The time that is left, or `None` for [`Deadline::NEVER`].
    #[inline]
    pub fn remaining(self) -> Option<Duration> {
        match self.0 {
            When::Never => None,
            When::Now => Some(Duration::ZERO),
            When::At(at) => Some(at.saturating_duration_since(Instant::now())),
        }
    }

    /// Whether no time is left.
    #[inline]
    pub fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }

    /// This deadline, or `timeout` from now if that comes first.
    pub fn within(self, timeout: Duration) -> Self {
        match self.remaining() {
            Some(left) if left <= timeout => self,
            _ => Self::after(timeout),
        }
    }
}

impl From<Instant> for Deadline {
    #[inline]
    fn from(at: Instant) -> Self {
        Self(When::At(at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_beyond_the_clock_never_ends() {
        assert_eq!(Deadline::after(Duration::MAX), Deadline::NEVER);
    }

    #[test]
    fn within_takes_the_earlier() {
        let hour = Duration::from_secs(3600);
        assert_eq!(Deadline::NOW.within(hour), Deadline::NOW);
        assert!(Deadline::NEVER.within(Duration::ZERO).has_passed());
        assert!(!Deadline::NEVER.within(hour).has_passed());
    }
}
