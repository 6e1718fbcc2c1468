//! Starts the timed exchanges of several pairs together.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use ipc_core::Deadline;

/// How long the pairs wait for one that may have failed.
const PATIENCE: Duration = Duration::from_millis(500);

/// Counts the pairs that have yet to arrive.
#[derive(Debug)]
pub(super) struct StartBarrier(AtomicUsize);

impl StartBarrier {
    pub(super) fn new(pairs: usize) -> Self {
        Self(AtomicUsize::new(pairs))
    }

    /// Waits for the other pairs. It does not sleep, because sleepers would wake one by one.
    pub(super) fn pass(&self) {
        self.pass_by(Deadline::after(PATIENCE));
    }

    fn pass_by(&self, deadline: Deadline) {
        self.0.fetch_sub(1, Ordering::AcqRel);
        while self.0.load(Ordering::Acquire) > 0 && !deadline.has_passed() {
            thread::yield_now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_pair_passes_before_all_have_come() {
        let (barrier, come) = (StartBarrier::new(4), AtomicUsize::new(0));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    come.fetch_add(1, Ordering::Relaxed);
                    barrier.pass_by(Deadline::NEVER);
                    assert_eq!(come.load(Ordering::Relaxed), 4);
                });
            }
        });
    }
}
