//! The task that runs the [lookout](super). Each poll of it is one *turn*.

use std::hint::spin_loop;
use std::sync::Weak;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{mem, thread};

use ipc_wait::{Backoff, STALL, now};
use tokio::runtime::RuntimeMetrics;

use super::{Lookout, Waits, lock};
use crate::waiting::State;

/// How long a turn lasts on the current-thread runtime, whose I/O and timers wait meanwhile.
const TURN_ALONE: Duration = Duration::from_micros(3);
/// How long it lasts on the multi-thread runtime, where another worker sees to those.
const TURN_OF_A_WORKER: Duration = Duration::from_micros(50);
/// About the time that a message saves by finding the lookout awake. Stalls are paid for from these
/// savings, and the lookout stops spinning for a while when they run out.
const WAKE_UP: Duration = Duration::from_micros(10);
const MOST_SAVINGS: Duration = Duration::from_millis(20);

pub(super) struct Task {
    lookout: Weak<Lookout>,
    /// The waits that are being polled. It is empty between turns.
    waits: Waits,
    /// Only on the multi-thread runtime.
    workers: Option<RuntimeMetrics>,
    savings: Duration,
}

impl Task {
    pub(super) fn new(lookout: Weak<Lookout>, workers: Option<RuntimeMetrics>) -> Self {
        Self { lookout, waits: Waits::new(), workers, savings: 4 * STALL }
    }

    pub(super) fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let Some(lookout) = self.lookout.upgrade() else { return Poll::Ready(()) };
        let mut desk = lock(&lookout.desk);
        lookout.is_away.store(false, Relaxed);
        let due_since = desk.due_since.take();
        drop(desk);

        let last_look = self.take_turn(&lookout, due_since);
        let mut desk = lock(&lookout.desk);
        desk.waits.append(&mut self.waits);
        if desk.waits.is_empty() {
            desk.waker = Some(context.waker().clone());
        } else {
            lookout.ask_for_turn(desk, context.waker(), last_look);
        }
        Poll::Pending
    }

    /// Spins until a task has work or the turn is over, and returns when it last polled.
    fn take_turn(&mut self, lookout: &Lookout, due_since: Option<Duration>) -> Duration {
        let mut time = now();
        let mut last_look = due_since.unwrap_or(time);
        let end = time + if self.workers.is_some() { TURN_OF_A_WORKER } else { TURN_ALONE };
        loop {
            let away = time.saturating_sub(mem::replace(&mut last_look, time));
            if away > STALL && self.workers.is_some() {
                self.pay_for_stall(lookout, away);
            }
            let state = self.sweep(lookout);
            let is_needed = self.workers.as_ref().is_some_and(|it| it.global_queue_depth() > 0);
            if !stays(state) || is_needed {
                return last_look;
            }
            // The program's other threads may want this CPU, such as the one in `block_on`.
            if state == State::GivingWay || self.workers.is_some() {
                thread::yield_now();
            }
            spin_loop();
            time = now();
            if time >= end {
                return last_look;
            }
        }
    }

    /// After a stall that the savings do not cover, the next waits sleep at once.
    fn pay_for_stall(&mut self, lookout: &Lookout, stall: Duration) {
        if self.savings < stall {
            lookout.resting.store(Backoff::waits_after_stall(stall), Relaxed);
        }
        self.savings = self.savings.saturating_sub(stall);
    }

    /// Takes a step of each wait, and returns the most urgent of their states.
    fn sweep(&mut self, lookout: &Lookout) -> State {
        self.waits.append(&mut lock(&lookout.desk).waits);
        let (may_spin, mut most) = (lookout.may_spin(), State::Asleep);
        self.waits.retain(|wait| {
            let Some(state) = wait.upgrade().and_then(|it| it.step(lookout.runtime, may_spin))
            else {
                return false;
            };
            if state == State::Ready {
                self.savings = (self.savings + WAKE_UP).min(MOST_SAVINGS);
            }
            most = most.min(state);
            stays(state)
        });
        most
    }
}

fn stays(state: State) -> bool {
    matches!(state, State::Awake | State::GivingWay)
}

/// A stream can outlive its runtime.
impl Drop for Task {
    fn drop(&mut self) {
        if let Some(lookout) = self.lookout.upgrade() {
            lookout.leave(lock(&lookout.desk), mem::take(&mut self.waits));
        }
    }
}
