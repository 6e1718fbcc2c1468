//! Carrying out the idle policy in a call that blocks.

use std::hint::spin_loop;
use std::sync::LazyLock;
use std::thread::yield_now;
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Error, Result, Wait};
use ipc_sys::coarse_now;

use crate::idle::{Backoff, CHECK_EVERY, Idle, Peer, Step};

/// The time to give to an [`Idle`].
#[inline]
pub fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// What a [`Waiter`] asks of its mechanism. The answer is `None` if the wait must go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// Try without blocking.
    Poll,
    /// The same, and fail with `Disconnected` if the peer is gone and has left nothing.
    Check,
    /// Block, at most until the deadline, and notice a death as `Check` does.
    Sleep,
}

impl Attempt {
    /// Until when this attempt may block, in a wait that ends at `deadline`.
    #[inline]
    pub fn until(self, deadline: Deadline) -> Deadline {
        if self == Self::Sleep { deadline } else { Deadline::NOW }
    }
}

/// One direction's way of waiting, with what it has learnt about whether spinning pays.
#[derive(Debug)]
pub struct Waiter {
    idle: Idle,
    /// Polls between two looks at the clock.
    burst: u32,
    /// Polls to start the next wait with: `burst`, or 0 if spinning is not called for.
    opening: u32,
    backoff: Backoff,

    /// When a call that ran out of time last checked on the peer, on the coarse clock.
    checked: Duration,
}

impl Waiter {
    /// For a mechanism whose poll is a system call.
    pub fn for_kernel(mode: Wait) -> Self {
        Self::new(mode, 8)
    }

    /// For a mechanism whose poll reads shared memory.
    pub fn for_memory(mode: Wait) -> Self {
        Self::new(mode, 128)
    }

    fn new(mode: Wait, burst: u32) -> Self {
        let opening = if mode == Wait::Block { 0 } else { burst };
        Self {
            idle: Idle::new(mode),
            burst,
            opening,
            backoff: Backoff::NONE,
            checked: coarse_now(),
        }
    }

    /// Whether the mode is [`Wait::Spin`].
    pub fn never_sleeps(&self) -> bool {
        self.idle.mode() == Wait::Spin
    }

    /// See [`Idle::saw_size`].
    #[inline]
    pub fn saw_size(&mut self, size: usize) {
        self.idle.saw_size(size);
    }

    /// Calls `attempt` until it has an answer or `deadline` passes.
    #[inline]
    pub fn wait<T>(
        &mut self,
        deadline: Deadline,
        waiting_for: &'static str,
        mut attempt: impl FnMut(Attempt) -> Result<Option<T>>,
    ) -> Result<T> {
        for earlier in 0..self.opening(deadline) {
            if let Some(answer) = attempt(Attempt::Poll)? {
                // An answer that was there already says nothing: a peer on this CPU may have run
                // as soon as it was woken.
                if earlier > 0 {
                    self.paid();
                }
                return Ok(answer);
            }
        }
        self.wait_on(deadline, waiting_for, || None, attempt)
    }

    /// How many polls a wait starts with, before [`wait_on`](Self::wait_on).
    #[inline(always)]
    pub fn opening(&self, deadline: Deadline) -> u32 {
        if deadline == Deadline::NOW { 0 } else { self.opening }
    }

    /// Those polls, for a mechanism that reads shared memory.
    #[inline(always)]
    pub fn spin<T>(
        &mut self,
        deadline: Deadline,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        for _ in 0..self.opening(deadline) {
            spin_loop();
            if let Some(answer) = poll() {
                self.paid();
                return Some(answer);
            }
        }
        None
    }

    /// Notes that spinning brought an answer.
    #[inline(always)]
    pub fn paid(&mut self) {
        self.backoff.paid();
    }

    /// The rest of a wait. `shares_cpu` says whether the peer runs on this CPU, if that is known.
    pub fn wait_on<T>(
        &mut self,
        deadline: Deadline,
        waiting_for: &'static str,
        shares_cpu: impl FnOnce() -> Option<bool>,
        mut attempt: impl FnMut(Attempt) -> Result<Option<T>>,
    ) -> Result<T> {
        if self.idle.mode() != Wait::Block && !deadline.has_passed() {
            let peer = Peer::sharing_cpu(shares_cpu());
            let answer = self.stay_awake(deadline, peer, &mut attempt);
            let spins = !self.backoff.is_skipping() && peer != Peer::SameCpu;
            self.opening = if spins { self.burst } else { 0 };
            if let Some(answer) = answer? {
                return Ok(answer);
            }
        }
        while !deadline.has_passed() {
            if let Some(answer) = attempt(Attempt::Sleep)? {
                return Ok(answer);
            }
        }
        let last = if self.check_is_due() { Attempt::Check } else { Attempt::Poll };
        attempt(last)?.ok_or(Error::timed_out(waiting_for))
    }

    /// Takes the policy's steps until one finds an answer, or it is time to sleep or to give up.
    fn stay_awake<T>(
        &mut self,
        deadline: Deadline,
        peer: Peer,
        attempt: &mut impl FnMut(Attempt) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let Self { idle, backoff, burst, .. } = self;
        idle.begin(backoff);
        while !idle.is_asleep() {
            let step = idle.next(backoff, peer, now());
            let (kind, polls) = match step {
                Step::Spin => (Attempt::Poll, *burst),
                Step::Yield => (Attempt::Poll, 1),
                Step::Check => (Attempt::Check, 1),
                Step::Sleep => break,
            };
            for _ in 0..polls {
                if step == Step::Spin {
                    spin_loop()
                } else {
                    yield_now()
                }
                if let Some(answer) = attempt(kind)? {
                    idle.found(backoff, now);
                    return Ok(Some(answer));
                }
            }
            if deadline.has_passed() {
                idle.give_up(backoff);
                return if self.never_sleeps() { attempt(Attempt::Check) } else { Ok(None) };
            }
        }
        Ok(None)
    }

    /// Every `try_` call that fails asks this, and the precise clock would be most of its cost.
    fn check_is_due(&mut self) -> bool {
        let now = coarse_now();
        let due = now.saturating_sub(self.checked) >= CHECK_EVERY;
        if due {
            self.checked = now;
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The attempts that one wait makes if only sleeping brings an answer.
    fn attempts(waiter: &mut Waiter, deadline: Deadline) -> Vec<Attempt> {
        let mut seen = Vec::new();
        let _ = waiter.wait(deadline, "a test", |attempt| {
            seen.push(attempt);
            Ok((attempt == Attempt::Sleep).then_some(()))
        });
        seen
    }

    #[test]
    fn block_sleeps_at_once() {
        let seen = attempts(&mut Waiter::for_kernel(Wait::Block), Deadline::NEVER);
        assert_eq!(seen, [Attempt::Sleep]);
    }

    #[test]
    fn spin_never_sleeps_and_checks_on_the_peer() {
        let deadline = Deadline::after(Duration::from_millis(20));
        let seen = attempts(&mut Waiter::for_kernel(Wait::Spin), deadline);
        assert!(!seen.contains(&Attempt::Sleep));
        assert!(seen.contains(&Attempt::Check));
    }

    #[test]
    fn answers_that_needed_no_spin_do_not_bring_spinning_back() {
        let mut waiter = Waiter::for_kernel(Wait::Adaptive);
        let spins = |_: &i32| {
            waiter.wait(Deadline::NEVER, "a test", |_| Ok(Some(()))).unwrap();
            attempts(&mut waiter, Deadline::NEVER).len() > 1
        };
        let spun = (0..1000).filter(spins).count();
        assert!(spun < 30, "{spun} of 1000 waits spun");
    }

    #[test]
    fn a_try_makes_one_attempt() {
        for &mode in Wait::ALL {
            assert_eq!(attempts(&mut Waiter::for_memory(mode), Deadline::NOW).len(), 1);
        }
    }
}
