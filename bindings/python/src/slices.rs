//! Waits that Ctrl-C can end. A wait is cut into short *slices*, with signal handlers run between
//! them.

use std::time::Duration;

use ipc_transports::{Deadline, Error, Result};
use pyo3::prelude::*;

use crate::errors::Outcome;
use crate::interpreter::check_signals;

/// The longest that a wait goes without checking for Ctrl-C, or for a `close` on another thread.
pub(crate) const SLICE: Duration = Duration::from_millis(40);

/// Copying this much takes less time than getting the GIL back from a busy thread.
pub(crate) const SHORT: usize = 16 << 10;

/// Repeats `attempt` without the GIL, a slice at a time, for as long as it times out before
/// `deadline`. Signal handlers and then `check` run in between.
#[inline]
pub(crate) fn in_slices<R: Send>(
    py: Python<'_>,
    deadline: Deadline,
    check: impl Fn() -> Outcome<()>,
    mut attempt: impl FnMut(Deadline) -> Result<R> + Send,
) -> Outcome<R> {
    loop {
        match py.detach(|| attempt(deadline.within(SLICE))) {
            Err(Error::TimedOut { .. }) if !deadline.has_passed() => check_signals(py)?,
            outcome => return Ok(outcome?),
        }
        check()?;
    }
}
