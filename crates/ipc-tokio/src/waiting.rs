//! One direction's wait in a task: carrying out the idle policy, and letting other tasks run.
//!
//! A task spins by polling a few times and then yielding to the runtime, so tasks that wait at the
//! same time share the thread, and their spins overlap instead of adding up. A task whose last spin
//! brought a message spins again. All the others on a thread share one [`Backoff`], so a thousand
//! slow clients cost no more spinning than one does.

use std::cell::Cell;
use std::hint::spin_loop;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{ptr, thread};

use ipc_core::driving::Waiting;
use ipc_core::readiness::{Hint, SendStep, Source};
use ipc_core::{Interest, Readiness, Result, Wait};
use ipc_wait::{Backoff, Forecast, Idle, Policy, Step, now};
use tokio::task::{coop, yield_now};

use crate::reactor::Registrations;

/// How many calls on shared memory count as one in tokio's budget, which is sized for system calls.
const CHEAP_CALLS: u8 = 4;
/// How many times a task polls shared memory before it yields, if no other task is spinning.
pub(crate) const LOOKS: u32 = 64;
/// About the most that those polls and a yield take. If a step takes longer, other tasks have run.
pub(crate) const LONGEST_STEP: Duration = Duration::from_micros(5);

thread_local! {
    static BACKOFF: Cell<Backoff> = const { Cell::new(Backoff::NONE) };
    /// The address of the [`TaskWait`] that spun last.
    static LAST_SPINNER: Cell<usize> = const { Cell::new(0) };
}

/// Waits for one interest of one [`Source`]. Always give it the same source, and drop it first.
#[derive(Debug)]
pub struct TaskWait {
    interest: Interest,
    idle: Idle,
    forecast: Forecast,
    /// Whether its last spin ended with what it was waiting for.
    paid: bool,
    /// Whether that spin found the peer on this CPU.
    shared_cpu: bool,
    registrations: Registrations,
    /// The bytes that have been moved since this task last yielded.
    work: usize,
    /// Whether its calls make no system call.
    in_memory: bool,
    /// How many more calls pass before the next one is charged to tokio's budget.
    free_left: u8,
}

/// Where a wait stands after a step, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Ready,
    /// Like `Awake`, after a long spin. Its task may have stopped waiting.
    Overdue,
    /// Like `Awake`, but the peer needs this CPU first.
    GivingWay,
    /// The wait must be polled again soon, and no wake-up is registered for it.
    Awake,
    /// The reactor will wake it.
    Asleep,
}

impl State {
    pub(crate) fn is_awake(self) -> bool {
        matches!(self, Self::Overdue | Self::GivingWay | Self::Awake)
    }
}

/// Wakes this task once the others, the timers and the I/O driver have run.
pub(crate) fn yield_to_runtime<T>(context: &mut Context<'_>) -> Poll<T> {
    // The first poll is always pending.
    let _ = pin!(yield_now()).poll(context);
    Poll::Pending
}

/// Polls up to `looks` more times while the `hint` is `NotYet`, and returns the last one.
#[inline(always)]
pub(crate) fn look_again(mut hint: Hint, looks: u32, mut look: impl FnMut() -> Hint) -> Hint {
    for _ in 0..looks {
        if hint != Hint::NotYet {
            break;
        }
        spin_loop();
        hint = look();
    }
    hint
}

impl TaskWait {
    /// A wait for `interest` on a source whose calls make no system call if it is `in_memory`.
    pub(crate) fn new(interest: Interest, policy: Policy, in_memory: bool) -> Self {
        Self {
            interest,
            idle: Idle::new(policy),
            forecast: Forecast::default(),
            paid: false,
            shared_cpu: false,
            registrations: Registrations::default(),
            work: 0,
            in_memory,
            free_left: 0,
        }
    }

    pub(crate) fn policy(&self) -> Policy {
        self.idle.policy()
    }

    #[inline]
    fn with_backoff<T>(&mut self, call: impl FnOnce(&mut Self, &mut Backoff) -> T) -> T {
        // A task that never sleeps has nothing to learn from the others, or to teach them.
        let shares = !self.paid && self.policy().mode != Wait::Spin;
        let mut backoff = if shares { BACKOFF.get() } else { Backoff::NONE };
        let outcome = call(self, &mut backoff);
        if shares {
            BACKOFF.set(backoff);
        }
        outcome
    }

    #[inline]
    fn found(&mut self) {
        if self.idle.is_waiting() {
            let now = if self.idle.has_stepped() { self.now() } else { Duration::ZERO };
            let found = self.with_backoff(|this, backoff| this.idle.found(backoff, || now));
            self.paid = found.paid;
            match found.arrival {
                Some(_) if found.paid => self.forecast.cancel(),
                Some(arrival) => self.forecast.arrived(arrival),
                None => {}
            }
        }
    }

    /// Spins briefly if the policy says so, after a poll that returned `hint`. Returns the last
    /// hint and the policy's next step. The step has no meaning if that hint is `Ready`.
    #[inline]
    fn spin(&mut self, mut hint: Hint, mut look: impl FnMut() -> Hint) -> (Hint, Step) {
        let begins = !self.idle.is_waiting();
        if begins {
            self.with_backoff(|this, backoff| this.idle.begin(backoff));
        }
        if self.policy().mode == Wait::Block {
            return (hint, Step::Sleep);
        }
        if !self.idle.is_awake() {
            return (hint, self.next_step(hint));
        }
        let address = ptr::from_ref(self).addr();
        let alone = LAST_SPINNER.replace(address) == address;
        hint = look_again(hint, if alone { LOOKS } else { 0 }, &mut look);
        self.shared_cpu = hint == Hint::PeerSharesCpu;
        // The other tasks have their turn before the thread gives its CPU away.
        if hint == Hint::Ready || self.shared_cpu && begins && !alone {
            return (hint, Step::Spin);
        }
        let step = self.next_step(hint);
        if matches!(step, Step::Yield | Step::Check) {
            thread::yield_now();
            hint = look();
        }
        (hint, step)
    }

    /// Returns the current time. On shared memory, time that other tasks took is not charged to
    /// this wait. It is charged if polls are system calls, which cost more than a sleep does on a
    /// busy thread.
    fn now(&mut self) -> Duration {
        let now = now();
        if self.in_memory {
            self.idle.discount(now, LONGEST_STEP);
        }
        now
    }

    fn next_step(&mut self, hint: Hint) -> Step {
        let now = self.now();
        self.with_backoff(|Self { idle, forecast, .. }, backoff| {
            idle.next(backoff, hint.into(), now, |limit| forecast.window(now, limit))
        })
    }

    /// Carries out `step`: calls `arm` unless the hint is enough, and registers with the reactor if
    /// the step is a sleep.
    fn carry_out(
        &mut self,
        context: &mut Context<'_>,
        source: &mut impl Source,
        (hint, step): (Hint, Step),
    ) -> Result<State> {
        let (sleeps, nap) = match step {
            Step::Spin | Step::Yield if hint != Hint::Unknown => return Ok(State::Awake),
            Step::Nap(nap) => (true, Some(nap)),
            step => (step == Step::Sleep, None),
        };
        if sleeps {
            self.registrations.clear(context)?;
        }
        let Readiness::Wait { descriptors, recheck_at, .. } = source.arm(self.interest)? else {
            return Ok(State::Ready);
        };
        if sleeps
            && !recheck_at.has_passed()
            && self.registrations.poll(context, descriptors, recheck_at)?.is_pending()
        {
            self.registrations.wake_after(context, nap);
            return Ok(State::Asleep);
        }
        Ok(State::Awake)
    }

    /// Polls once and takes one step, for a caller that does the spinning itself. Unless it
    /// `may_spin`, an adaptive wait goes to sleep.
    pub(crate) fn step(
        &mut self,
        context: &mut Context<'_>,
        source: &mut impl Source,
        may_spin: bool,
    ) -> Result<State> {
        let hint = source.ready_hint(self.interest);
        let mut state = Ok(State::Ready);
        if hint != Hint::Ready {
            if !self.idle.is_waiting() {
                self.with_backoff(|this, backoff| this.idle.begin(backoff));
            }
            if !may_spin {
                self.idle.stop_spinning();
            }
            let step = self.next_step(hint);
            state = self.carry_out(context, source, (hint, step)).map(|state| match step {
                Step::Yield if state == State::Awake => State::GivingWay,
                Step::Check if state == State::Awake => State::Overdue,
                _ => state,
            });
        }
        match state {
            Ok(State::Ready) | Err(_) => self.found(),
            _ => self.work = 0,
        }
        state
    }
}

impl Waiting for TaskWait {
    /// tokio's budget counts calls, so bytes are counted here.
    #[inline]
    fn poll_turn(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.work >= SendStep::BYTES {
            self.work = 0;
            return yield_to_runtime(context);
        }
        if self.free_left == 0 {
            ready!(coop::poll_proceed(context)).made_progress();
            self.free_left = if self.in_memory { CHEAP_CALLS - 1 } else { 0 };
        } else {
            self.free_left -= 1;
        }
        Poll::Ready(())
    }

    #[inline]
    fn poll_ready<S: Source>(
        &mut self,
        context: &mut Context<'_>,
        source: &mut S,
        linger: impl FnOnce(&mut S),
    ) -> Poll<Result<()>> {
        let (begins, interest) = (!self.idle.is_waiting(), self.interest);
        if begins {
            ready!(self.poll_turn(context));
            if self.paid && !self.shared_cpu && LAST_SPINNER.get() == ptr::from_ref(self).addr() {
                linger(source);
            }
        }
        let (hint, step) = match source.ready_hint(interest) {
            Hint::Ready => (Hint::Ready, Step::Spin),
            hint => self.spin(hint, || source.ready_hint(interest)),
        };
        if hint == Hint::Ready {
            self.found();
            return Poll::Ready(Ok(()));
        }
        let outcome = match self.carry_out(context, source, (hint, step)) {
            Ok(State::Asleep) => Poll::Pending,
            Ok(state) if state.is_awake() => yield_to_runtime(context),
            outcome => Poll::Ready(outcome.map(drop)),
        };
        match outcome {
            Poll::Pending => self.work = 0,
            // Readiness at the very start of a wait does not show that spinning helps: a peer on
            // this CPU may have run as soon as it was woken.
            Poll::Ready(_) if begins => {
                self.idle.cancel();
                self.forecast.cancel();
            }
            Poll::Ready(_) => self.found(),
        }
        outcome
    }

    #[inline]
    fn is_waiting(&self) -> bool {
        self.idle.is_waiting()
    }

    #[inline]
    fn moved(&mut self, len: usize) {
        self.work = self.work.saturating_add(len);

        self.idle.cancel();
    }

    #[inline]
    fn unfinished(&mut self) {
        self.work = SendStep::BYTES;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adaptive() -> TaskWait {
        TaskWait::new(Interest::Recv, Policy::of(&Default::default()), true)
    }

    /// Whether a task looked at all, in a wait that only sleeping ends.
    fn spins_in_vain(task: &mut TaskWait) -> bool {
        LAST_SPINNER.set(0);
        while task.spin(Hint::NotYet, || Hint::NotYet).1 != Step::Sleep {}
        task.found();
        LAST_SPINNER.get() != 0
    }

    #[test]
    fn slow_tasks_share_one_budget() {
        let spun = (0..1000).filter(|_| spins_in_vain(&mut adaptive())).count();
        assert!((2..20).contains(&spun), "{spun} of 1000 tasks spun");
    }

    #[test]
    fn a_task_whose_spin_paid_spins_beside_slow_ones() {
        let mut busy = adaptive();
        LAST_SPINNER.set(ptr::from_ref(&busy).addr());
        assert_eq!(busy.spin(Hint::NotYet, || Hint::Ready).0, Hint::Ready);
        busy.found();
        assert!((0..100).filter(|_| spins_in_vain(&mut adaptive())).count() < 10);
        assert!(spins_in_vain(&mut busy) && !spins_in_vain(&mut adaptive()));
    }
}
