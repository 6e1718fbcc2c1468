//! One direction's wait in a task: carrying out the idle policy, and letting other tasks run.
//!
//! A task spins by looking a few times and then yielding to the runtime, so tasks that wait at the
//! same time share the thread, and their spins overlap instead of adding up. A task whose last spin
//! brought a message spins again. All the others on a thread share one [`Backoff`], so a thousand
//! slow clients cost no more spinning than one does.

use std::cell::Cell;
use std::hint::spin_loop;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::{ptr, thread};

use ipc_core::driving::Waiting;
use ipc_core::readiness::{Hint, SendStep, Source};
use ipc_core::{Interest, Readiness, Result, Wait};
use ipc_wait::{Backoff, Forecast, Idle, Policy, Step, now};
use tokio::task::{coop, yield_now};

use crate::reactor::Registrations;

/// How many calls on shared memory count as one in tokio's budget, which is sized for system calls.
const CHEAP_CALLS: u8 = 4;
/// How often a task looks at shared memory before it yields, if no other task is spinning.
const LOOKS: u32 = 64;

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
    /// How many calls follow each that is charged to tokio's budget, and how many of those are left.
    free_calls: u8,
    free_left: u8,
}

/// Wakes this task once the others, the timers and the I/O driver have run.
fn yield_to_runtime<T>(context: &mut Context<'_>) -> Poll<T> {
    // The first poll is always pending.
    let _ = pin!(yield_now()).poll(context);
    Poll::Pending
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
            free_calls: if in_memory { CHEAP_CALLS - 1 } else { 0 },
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
            let found = self.with_backoff(|this, backoff| this.idle.found(backoff, now));
            self.paid = found.paid;
            if let Some(arrival) = found.arrival {
                self.forecast.arrived(arrival);
            }
        }
    }

    /// Stays awake for a moment, if it should, after a look that gave `hint`. Returns the last hint,
    /// and the policy's step unless that hint is `Ready`.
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
        for _ in 0..if alone { LOOKS } else { 0 } {
            if hint != Hint::NotYet {
                break;
            }
            spin_loop();
            hint = look();
        }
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

    fn next_step(&mut self, hint: Hint) -> Step {
        let now = now();
        self.with_backoff(|Self { idle, forecast, .. }, backoff| {
            idle.next(backoff, hint.into(), now, |limit| forecast.window(now, limit))
        })
    }

    /// Asks `arm` unless a hint has told enough, and then yields or sleeps.
    fn poll_slowly(
        &mut self,
        context: &mut Context<'_>,
        source: &mut impl Source,
        (hint, step): (Hint, Step),
    ) -> Poll<Result<()>> {
        let (sleeps, nap) = match step {
            Step::Spin | Step::Yield if hint != Hint::Unknown => return yield_to_runtime(context),
            Step::Nap(nap) => (true, Some(nap)),
            step => (step == Step::Sleep, None),
        };
        if sleeps {
            self.registrations.clear(context)?;
        }
        let Readiness::Wait { descriptors, recheck_at, .. } = source.arm(self.interest)? else {
            return Poll::Ready(Ok(()));
        };
        if sleeps
            && !recheck_at.has_passed()
            && self.registrations.poll(context, descriptors, recheck_at)?.is_pending()
        {
            self.registrations.wake_after(context, nap);
            return Poll::Pending;
        }
        yield_to_runtime(context)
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
            self.free_left = self.free_calls;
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
        let outcome = self.poll_slowly(context, source, (hint, step));
        match outcome {
            Poll::Pending => self.work = 0,
            // A peer on this CPU may have run as soon as it was woken.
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
