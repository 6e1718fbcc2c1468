//! Carrying out the idle policy in a call that blocks.

use std::hint::spin_loop;
use std::sync::LazyLock;
use std::thread::yield_now;
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Error, Result, Wait};
use ipc_sys::coarse_now;

use crate::forecast::{Arrival, Forecast, Window};
use crate::idle::{Backoff, CHECK_EVERY, Idle, Peer, Policy, Step};

/// The current monotonic time, in the form that [`Idle`] takes.
#[inline]
pub fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// What a [`Waiter`] asks the transport to do. It comes with a deadline, which is [`Deadline::NOW`]
/// except for `Sleep`. The transport returns `None` if the wait must continue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// Try without blocking.
    Poll,
    /// Try without blocking, and fail with `Disconnected` if the peer is gone and has left no
    /// message.
    Check,
    /// Block, at most until the deadline, and notice a death as `Check` does.
    Sleep,
}

/// What a long wait polls and sleeps on. By default it is a single source of messages, and uses the
/// waiter's `own` forecast.
pub(crate) trait Target<T> {
    fn attempt(&mut self, attempt: Attempt, until: Deadline) -> Result<Option<T>>;

    /// See [`Forecast::window`].
    fn window(&mut self, own: &mut Forecast, now: Duration, limit: Duration) -> Option<Window> {
        own.window(now, limit)
    }

    /// See [`Forecast::arrived`].
    #[inline]
    fn arrived(&mut self, own: &mut Forecast, _answer: &T, arrival: Arrival) {
        own.arrived(arrival);
    }
}

impl<T, F: FnMut(Attempt, Deadline) -> Result<Option<T>>> Target<T> for F {
    #[inline(always)]
    fn attempt(&mut self, attempt: Attempt, until: Deadline) -> Result<Option<T>> {
        self(attempt, until)
    }
}

/// Runs the blocking waits of one direction, and remembers whether spinning has been worthwhile.
#[derive(Debug)]
pub struct Waiter {
    /// Polls to start the next wait with: `burst`, or 0 if spinning is not called for.
    opening: u32,
    /// Polls between two readings of the clock.
    burst: u32,
    backoff: Backoff,
    /// Boxed, to keep what a fast path reads close together.
    learnt: Box<Learnt>,
}

#[derive(Debug)]
struct Learnt {
    idle: Idle,
    forecast: Forecast,
    /// When a call that ran out of time last checked on the peer, on the coarse clock.
    checked: Duration,
}

impl Waiter {
    /// For a mechanism whose poll is a system call.
    pub fn for_kernel(policy: Policy) -> Self {
        Self::new(policy, 8)
    }

    /// For a mechanism whose poll reads shared memory.
    pub fn for_memory(policy: Policy) -> Self {
        Self::new(policy, 128)
    }

    fn new(policy: Policy, burst: u32) -> Self {
        let opening = if policy.mode == Wait::Block { 0 } else { burst };
        let (idle, forecast) = (Idle::new(policy), Forecast::default());
        let learnt = Box::new(Learnt { idle, forecast, checked: coarse_now() });
        Self { opening, burst, backoff: Backoff::NONE, learnt }
    }

    /// Whether the mode is [`Wait::Spin`].
    pub fn never_sleeps(&self) -> bool {
        self.learnt.idle.policy().mode == Wait::Spin
    }

    /// Calls `attempt` until it has an answer or `deadline` passes.
    #[inline]
    pub fn wait<T>(
        &mut self,
        deadline: Deadline,
        waiting_for: &'static str,
        mut attempt: impl FnMut(Attempt, Deadline) -> Result<Option<T>>,
    ) -> Result<T> {
        for earlier in 0..self.opening(deadline) {
            if let Some(answer) = attempt(Attempt::Poll, Deadline::NOW)? {
                // Success on the first poll does not show that spinning helps: a peer on this CPU
                // may have run as soon as it was woken.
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

    /// Makes the [`opening`](Self::opening) polls of a wait, for a transport that polls shared
    /// memory.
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

    /// Continues a wait after its [`opening`](Self::opening) polls. `shares_cpu` says whether the
    /// peer runs on this CPU, if that is known.
    pub fn wait_on<T>(
        &mut self,
        deadline: Deadline,
        waiting_for: &'static str,
        shares_cpu: impl FnOnce() -> Option<bool>,
        mut attempt: impl FnMut(Attempt, Deadline) -> Result<Option<T>>,
    ) -> Result<T> {
        self.wait_for(deadline, shares_cpu, &mut attempt)?.ok_or(Error::timed_out(waiting_for))
    }

    /// Like [`wait_on`](Self::wait_on), for any [`Target`]. Returns `None` at the deadline.
    #[inline]
    pub(crate) fn wait_for<T>(
        &mut self,
        deadline: Deadline,
        shares_cpu: impl FnOnce() -> Option<bool>,
        target: &mut impl Target<T>,
    ) -> Result<Option<T>> {
        if self.learnt.idle.policy().mode == Wait::Block {
            while !deadline.has_passed() {
                if let Some(answer) = target.attempt(Attempt::Sleep, deadline)? {
                    return Ok(Some(answer));
                }
            }
        } else if !deadline.has_passed() {
            let peer = Peer::sharing_cpu(shares_cpu());
            let found = self.take_steps(deadline, peer, target);
            let spins = !self.backoff.is_skipping() && peer != Peer::SameCpu;
            self.opening = if spins { self.burst } else { 0 };
            if !matches!(found, Ok(None)) {
                return found;
            }
        }
        let last = if self.check_is_due() { Attempt::Check } else { Attempt::Poll };
        target.attempt(last, Deadline::NOW)
    }

    /// Takes the policy's steps until one finds an answer, or `deadline` passes.
    #[inline]
    fn take_steps<T>(
        &mut self,
        deadline: Deadline,
        peer: Peer,
        target: &mut impl Target<T>,
    ) -> Result<Option<T>> {
        let (Learnt { idle, forecast, .. }, backoff) = (&mut *self.learnt, &mut self.backoff);
        idle.begin(backoff);
        loop {
            let time = now();
            let step = idle.next(backoff, peer, time, |limit| target.window(forecast, time, limit));
            let (kind, until, tries) = match step {
                Step::Spin => (Attempt::Poll, Deadline::NOW, self.burst),
                Step::Yield => (Attempt::Poll, Deadline::NOW, 1),
                Step::Check => (Attempt::Check, Deadline::NOW, 1),
                Step::Nap(nap) => (Attempt::Sleep, deadline.within(nap), 1),
                Step::Sleep => (Attempt::Sleep, deadline, 1),
            };
            for _ in 0..tries {
                match step {
                    Step::Spin => spin_loop(),
                    Step::Yield | Step::Check => yield_now(),
                    Step::Nap(_) | Step::Sleep => {}
                }
                if let Some(answer) = target.attempt(kind, until)? {
                    if let Some(arrival) = idle.found(backoff, now).arrival {
                        target.arrived(forecast, &answer, arrival);
                    }
                    return Ok(Some(answer));
                }
            }
            if deadline.has_passed() {
                idle.give_up(backoff);
                if idle.policy().mode != Wait::Spin {
                    return Ok(None);
                }
                return target.attempt(Attempt::Check, Deadline::NOW);
            }
        }
    }

    /// Whether it is time to check that the peer is alive. Every `try_` call that fails asks this,
    /// so it uses the coarse clock: the precise one would be most of the call's cost.
    fn check_is_due(&mut self) -> bool {
        let now = coarse_now();
        let due = now.saturating_sub(self.learnt.checked) >= CHECK_EVERY;
        if due {
            self.learnt.checked = now;
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use ipc_core::Options;

    use super::*;

    fn policy(mode: Wait) -> Policy {
        Policy::of(&Options::default().wait(mode))
    }

    /// The attempts that one wait makes if only sleeping brings an answer.
    fn attempts(waiter: &mut Waiter, deadline: Deadline) -> Vec<Attempt> {
        let mut seen = Vec::new();
        let _ = waiter.wait(deadline, "a test", |attempt, _| {
            seen.push(attempt);
            Ok((attempt == Attempt::Sleep).then_some(()))
        });
        seen
    }

    #[test]
    fn block_sleeps_at_once() {
        let seen = attempts(&mut Waiter::for_kernel(policy(Wait::Block)), Deadline::NEVER);
        assert_eq!(seen, [Attempt::Sleep]);
    }

    #[test]
    fn spin_never_sleeps_and_checks_on_the_peer() {
        let deadline = Deadline::after(Duration::from_millis(20));
        let seen = attempts(&mut Waiter::for_kernel(policy(Wait::Spin)), deadline);
        assert!(!seen.contains(&Attempt::Sleep));
        assert!(seen.contains(&Attempt::Check));
    }

    #[test]
    fn answers_that_needed_no_spin_do_not_bring_spinning_back() {
        let mut waiter = Waiter::for_kernel(policy(Wait::Adaptive));
        let spins = |_: &i32| {
            waiter.wait(Deadline::NEVER, "a test", |_, _| Ok(Some(()))).unwrap();
            let spins = waiter.opening(Deadline::NEVER) > 0;
            attempts(&mut waiter, Deadline::NEVER);
            spins
        };
        let spun = (0..1000).filter(spins).count();
        assert!(spun < 30, "{spun} of 1000 waits spun");
    }

    #[test]
    fn a_try_makes_one_attempt() {
        for &mode in Wait::ALL {
            assert_eq!(attempts(&mut Waiter::for_memory(policy(mode)), Deadline::NOW).len(), 1);
        }
    }
}
