//! When to spin, yield and sleep.

use std::hint::spin_loop;
use std::thread::yield_now;
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Error, Result, Wait};
use ipc_sys::coarse_now;

/// How long a wait spins. It outlasts a wake-up, so that two sleepers find back to spinning.
const SPIN: Duration = Duration::from_micros(50);
/// A large message takes the peer longer to answer, so each 4 bytes add a nanosecond, up to this.
const SPIN_FOR_SIZE: Duration = Duration::from_millis(1);
/// How often a call that does not sleep checks that the peer lives.
const CHECK_EVERY: Duration = Duration::from_millis(2);
/// The most waits in a row that [`Backoff`] keeps from spinning is `1 << BACKOFF`.
const BACKOFF: u32 = 8;
/// How often an adaptive wait yields to a peer on the same CPU before it sleeps.
pub const YIELDS: u32 = 4;
/// A yield this long went to some other busy process, and sleeping would have done better.
const SLOW_YIELD: Duration = Duration::from_millis(1);

/// How long an adaptive wait spins after a message of `size` bytes.
#[inline]
pub fn spin_budget(size: usize) -> Duration {
    SPIN + Duration::from_nanos(size as u64 / 4).min(SPIN_FOR_SIZE)
}

/// If spinning keeps ending without a message, the next waits (up to 255) sleep at once.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// Spins in a row that ran out.
    misses: u32,
    /// Waits that are still to sleep at once.
    skip: u32,
}

impl Backoff {
    /// No spin has run out yet.
    pub const NONE: Self = Self { misses: 0, skip: 0 };

    /// Counts a wait, and says whether it should spin.
    pub fn may_spin(&mut self) -> bool {
        let skips = self.skip > 0;
        self.skip -= u32::from(skips);
        !skips
    }

    /// Notes that spinning brought an answer.
    #[inline(always)]
    pub fn paid(&mut self) {
        self.misses = 0;
    }

    /// Notes that it did not. Once is a pause in the traffic, and more is a slow peer or one on this
    /// CPU.
    pub fn missed(&mut self) {
        self.skip = (1 << self.misses) - 1;
        self.misses = (self.misses + 1).min(BACKOFF);
    }

    /// Notes how long yielding to the peer took, and says whether that was too long.
    pub fn yielded_for(&mut self, time: Duration) -> bool {
        if time > SLOW_YIELD {
            self.skip = 1 << BACKOFF;
        }
        time > SLOW_YIELD
    }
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
    mode: Wait,
    /// Polls between two looks at the clock.
    burst: u32,
    /// Polls to start the next wait with: `burst`, or 0 if spinning is not called for.
    opening: u32,
    backoff: Backoff,
    /// The size of the last message.
    size: usize,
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
        Self { mode, burst, opening, backoff: Backoff::NONE, size: 0, checked: coarse_now() }
    }

    /// Whether the mode is [`Wait::Spin`].
    pub fn never_sleeps(&self) -> bool {
        self.mode == Wait::Spin
    }

    /// Notes the size of a message, which the time to the next one is likely to grow with.
    #[inline]
    pub fn saw_size(&mut self, size: usize) {
        self.size = size;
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
        if self.mode != Wait::Block && !deadline.has_passed() {
            let shared = shares_cpu();
            let answer = self.stay_awake(deadline, shared, &mut attempt);
            self.opening =
                if self.backoff.skip > 0 || shared == Some(true) { 0 } else { self.burst };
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

    /// Spins or yields for as long as the mode allows: for `Spin`, until the deadline.
    fn stay_awake<T>(
        &mut self,
        deadline: Deadline,
        shared: Option<bool>,
        attempt: &mut impl FnMut(Attempt) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let answer = match (self.mode, shared) {
            (Wait::Spin, Some(_)) => None,
            _ if !self.backoff.may_spin() => None,
            (_, Some(true)) => self.give_way(attempt)?,
            _ => self.spin_briefly(deadline, attempt)?,
        };
        if answer.is_some() || self.mode != Wait::Spin {
            return Ok(answer);
        }
        let mut next_check = Deadline::after(CHECK_EVERY);
        while !deadline.has_passed() {
            let answer = if next_check.has_passed() {
                next_check = Deadline::after(CHECK_EVERY);
                // The peer may have moved to this CPU since the wait began.
                yield_now();
                attempt(Attempt::Check)?
            } else if shared == Some(false) {
                self.poll_burst(attempt)?
            } else {
                yield_now();
                attempt(Attempt::Poll)?
            };
            if answer.is_some() {
                return Ok(answer);
            }
        }
        attempt(Attempt::Check)
    }

    fn spin_briefly<T>(
        &mut self,
        deadline: Deadline,
        attempt: &mut impl FnMut(Attempt) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let end = deadline.within(spin_budget(self.size));
        while !end.has_passed() {
            if let Some(answer) = self.poll_burst(attempt)? {
                self.paid();
                return Ok(Some(answer));
            }
        }
        self.backoff.missed();
        self.size = 0;
        Ok(None)
    }

    fn poll_burst<T>(
        &self,
        attempt: &mut impl FnMut(Attempt) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        for _ in 0..self.burst {
            if let Some(answer) = attempt(Attempt::Poll)? {
                return Ok(Some(answer));
            }
            spin_loop();
        }
        Ok(None)
    }

    /// Hands the CPU straight to a peer that shares it, which is cheaper than sleeping.
    fn give_way<T>(
        &mut self,
        attempt: &mut impl FnMut(Attempt) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let start = Instant::now();
        let mut answer = None;
        for _ in 0..YIELDS {
            yield_now();
            answer = attempt(Attempt::Poll)?;
            if answer.is_some() {
                break;
            }
        }
        self.backoff.yielded_for(start.elapsed());
        Ok(answer)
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
    fn adaptive_stops_spinning_when_it_does_not_pay() {
        let mut waiter = Waiter::for_kernel(Wait::Adaptive);
        let spun = (0..1000).filter(|_| attempts(&mut waiter, Deadline::NEVER).len() > 1).count();
        assert!((2..20).contains(&spun), "{spun} of 1000 waits spun");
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
