//! When a task spins.
//!
//! A task spins by looking a few times and then yielding to the runtime, so tasks that wait at the
//! same time share the thread, and their spins overlap instead of adding up. A task whose last spin
//! brought a message spins again. All the others on a thread share one [`Backoff`], so a thousand
//! slow clients cost no more spinning than one does. A task that has its thread to itself first
//! holds off for an answer, as a blocking side does.

use std::cell::Cell;
use std::hint::spin_loop;
use std::ptr;
use std::time::{Duration, Instant};

use ipc_core::Wait;
use ipc_core::readiness::Hint;
use ipc_wait::{Backoff, YIELDS, spin_budget};

/// How often a task looks at shared memory before it yields, if no other task is spinning.
const LOOKS: u32 = 64;
/// How often a task that never sleeps lets its connection check on the peer.
const CHECK_EVERY: Duration = Duration::from_millis(10);

thread_local! {
    static BACKOFF: Cell<Backoff> = const { Cell::new(Backoff::NONE) };
    /// The address of the [`Spin`] that ran last.
    static LAST_SPINNER: Cell<usize> = const { Cell::new(0) };
}

fn with_backoff<T>(call: impl FnOnce(&mut Backoff) -> T) -> T {
    let mut backoff = BACKOFF.get();
    let outcome = call(&mut backoff);
    BACKOFF.set(backoff);
    outcome
}

/// What a task should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// Try the call.
    Go,
    /// Let the other tasks run, and come back.
    Yield,
    /// Ask `arm`, and yield if that says to wait.
    Check,
    /// Ask `arm`, and sleep if that says to wait.
    Sleep,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// No wait is going on.
    Idle,
    Spinning {
        /// The clock is read only once the first looks have failed.
        since: Option<Instant>,
        yields: u32,
    },
    Sleeping,
}

/// The spinning of one direction of one connection.
#[derive(Debug)]
pub(crate) struct Spin {
    mode: Wait,
    stage: Stage,
    /// Whether its last spin ended with what it was waiting for.
    paid: bool,
    /// Whether that spin found the peer on this CPU.
    shared_cpu: bool,
    /// The size of the last message.
    pub(crate) size: usize,
}

impl Spin {
    pub(crate) fn new(mode: Wait) -> Self {
        Self { mode, stage: Stage::Idle, paid: false, shared_cpu: false, size: 0 }
    }

    pub(crate) fn mode(&self) -> Wait {
        self.mode
    }

    /// Whether its last spin paid with the peer on another CPU, and no other task has spun since.
    #[inline]
    pub(crate) fn has_thread_to_itself(&self) -> bool {
        self.paid && !self.shared_cpu && LAST_SPINNER.get() == ptr::from_ref(self).addr()
    }

    /// Ends a wait.
    #[inline]
    pub(crate) fn finish(&mut self) {
        if matches!(self.stage, Stage::Spinning { .. }) && !self.paid {
            self.paid = true;
            with_backoff(Backoff::paid);
        }
        self.stage = Stage::Idle;
    }

    /// Spins for a moment, if it should, after a look that gave `hint`.
    #[inline]
    pub(crate) fn advance(&mut self, mut hint: Hint, mut look: impl FnMut() -> Hint) -> Next {
        let (since, mut yields) = match self.stage {
            Stage::Idle if self.may_spin() => (None, 0),
            Stage::Spinning { since, yields } => (since, yields),
            _ => return self.sleep(),
        };
        self.stage = Stage::Spinning { since, yields };
        let address = ptr::from_ref(self).addr();
        let alone = LAST_SPINNER.replace(address) == address;
        for _ in 0..if alone { LOOKS } else { 0 } {
            if hint != Hint::NotYet {
                break;
            }
            spin_loop();
            hint = look();
        }
        let mut gives_up = false;
        self.shared_cpu = hint == Hint::PeerSharesCpu;
        if hint == Hint::PeerSharesCpu && (alone || since.is_some()) {
            // Handing the CPU straight to the peer is cheaper than sleeping.
            let before = Instant::now();
            std::thread::yield_now();
            yields += 1;
            let slow = with_backoff(|backoff| backoff.yielded_for(before.elapsed()));
            if slow && self.mode != Wait::Spin {
                self.paid = false;
                return self.sleep();
            }
            (hint, gives_up) = (look(), yields >= YIELDS);
        }
        if hint == Hint::Ready {
            return Next::Go;
        }
        let now = Instant::now();
        let since = since.unwrap_or(now);
        let (waited, budget) = (now - since, spin_budget(self.size));
        if self.mode == Wait::Spin && waited > budget && hint == Hint::Unknown {
            // A socket cannot tell whether the peer shares this CPU.
            std::thread::yield_now();
        } else if self.mode == Wait::Spin && waited > CHECK_EVERY {
            self.stage = Stage::Spinning { since: Some(now), yields: 0 };
            return Next::Check;
        } else if self.mode != Wait::Spin && (gives_up || waited > budget) {
            (self.paid, self.size) = (false, 0);
            with_backoff(Backoff::missed);
            return self.sleep();
        }
        self.stage = Stage::Spinning { since: Some(since), yields };
        if hint == Hint::Unknown { Next::Check } else { Next::Yield }
    }

    #[inline]
    fn may_spin(&self) -> bool {
        match self.mode {
            Wait::Spin => true,
            Wait::Block => false,
            _ => self.paid || with_backoff(Backoff::may_spin),
        }
    }

    fn sleep(&mut self) -> Next {
        self.stage = Stage::Sleeping;
        Next::Sleep
    }

    /// Ends a wait that says nothing about whether spinning pays.
    #[inline]
    pub(crate) fn finish_at_once(&mut self) {
        self.stage = Stage::Idle;
    }

    /// Whether no wait is going on.
    pub(crate) fn is_idle(&self) -> bool {
        matches!(self.stage, Stage::Idle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a new task, in a wait that only sleeping ends, looked at all.
    fn slow_task_spins() -> bool {
        let mut spin = Spin::new(Wait::Adaptive);
        LAST_SPINNER.set(0);
        while spin.advance(Hint::NotYet, || Hint::NotYet) != Next::Sleep {}
        LAST_SPINNER.get() != 0
    }

    #[test]
    fn slow_tasks_share_one_budget() {
        let spun = (0..1000).filter(|_| slow_task_spins()).count();
        assert!((2..20).contains(&spun), "{spun} of 1000 tasks spun");
    }

    #[test]
    fn a_task_whose_spin_paid_spins_beside_slow_ones() {
        let mut busy = Spin::new(Wait::Adaptive);
        LAST_SPINNER.set(ptr::from_ref(&busy).addr());
        assert_eq!(busy.advance(Hint::NotYet, || Hint::Ready), Next::Go);
        busy.finish();
        assert!((0..100).filter(|_| slow_task_spins()).count() < 10);
        assert!(busy.may_spin() && !Spin::new(Wait::Adaptive).may_spin());
    }

    #[test]
    fn block_never_spins_and_spin_never_sleeps() {
        assert_eq!(Spin::new(Wait::Block).advance(Hint::NotYet, || Hint::Ready), Next::Sleep);
        let mut spin = Spin::new(Wait::Spin);
        let mut steps = std::iter::repeat_with(|| spin.advance(Hint::NotYet, || Hint::NotYet));
        assert_eq!(steps.find(|&next| next != Next::Yield), Some(Next::Check));
    }
}
