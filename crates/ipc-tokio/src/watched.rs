//! A receiver that hands its spinning to the runtime's shared polling task, the
//! [lookout](crate::lookout).

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use ipc_core::driving::{self, AsyncReceives, Waiting};
use ipc_core::readiness::{Hint, Source};
use ipc_core::{Error, Interest, Receiver, Result, Wait};
use ipc_wait::now;
use tokio::runtime::{self, Handle};
use tokio::task;

use crate::end::AsyncRecvHalf;
use crate::lookout::{Lookout, Watched, lock};
use crate::waiting::{LONGEST_STEP, LOOKS, State, look_again, yield_to_runtime};

/// The receiver stays at one address, and the lookout uses it only after a poll that was pending.
pub(crate) struct WatchedReceiver {
    shared: Arc<Mutex<Shared>>,
    lookout: Option<Arc<Lookout>>,
    /// When the present wait began, unless its first polls ended it.
    since: Option<Duration>,
    /// Whether the last wait was so short that the task should poll for itself first.
    is_quick: bool,
}

struct Shared {
    receiver: AsyncRecvHalf,
    /// Whether the wait is left to a lookout.
    is_watched: bool,
    /// The lookout that has this in its list, where it stays until the next sweep.
    listed_by: Option<runtime::Id>,
    alarm: Arc<Alarm>,
    /// An error that has been met outside a poll, for the next one.
    failure: Option<Error>,
}

/// The waker that the reactor gets. A protocol's task polls its reader whenever it wakes, for
/// whatever reason. While the alarm is still set, such a poll can skip the system calls of going to
/// sleep.
struct Alarm {
    task: Waker,
    is_set: AtomicBool,
}

impl Alarm {
    fn new(task: &Waker) -> Arc<Self> {
        Arc::new(Self { task: task.clone(), is_set: false.into() })
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.is_set.store(false, SeqCst);
        self.task.wake_by_ref();
    }
}

impl Shared {
    fn leave_lookout(&mut self) {
        (self.is_watched, self.listed_by) = (false, None);
    }

    fn step(&mut self, may_spin: bool) -> Result<State> {
        // Set the flag first, because the reactor may wake the alarm at once from another thread.
        self.alarm.is_set.store(true, SeqCst);
        let (waker, (waiting, end)) = (Waker::from(self.alarm.clone()), self.receiver.receiving());
        let state = waiting.step(&mut Context::from_waker(&waker), end, may_spin);
        if !matches!(state, Ok(State::Asleep)) {
            self.alarm.is_set.store(false, SeqCst);
        }
        state
    }

    /// Whether a message is known to be there, after up to `looks` more checks.
    fn has_message(&mut self, looks: u32) -> bool {
        let mut look = || self.receiver.ready_hint(Interest::Recv);
        look_again(look(), looks, look) == Hint::Ready
    }

    /// `None` if the message was not whole after all.
    fn take<T>(&mut self, attempt: Attempt<T>) -> Result<Option<T>> {
        let (waiting, end) = self.receiver.receiving();
        let taken = ipc_core::unless_timed_out(attempt(end))?;
        match taken {
            Some((len, _)) => waiting.moved(len),
            None => waiting.unfinished(),
        }
        Ok(taken.map(|(_, message)| message))
    }
}

impl Watched for Mutex<Shared> {
    fn step(&self, lookout: runtime::Id, may_spin: bool) -> Option<State> {
        let mut shared = lock(self);
        if shared.listed_by != Some(lookout) {
            return None;
        }
        let state = shared.is_watched.then(|| shared.step(may_spin)).transpose();
        let state =
            state.map_err(|error| shared.failure = Some(error)).unwrap_or(Some(State::Ready));
        match state {
            Some(State::Awake | State::GivingWay) => {}
            Some(State::Ready | State::Overdue) => hand_back(shared),
            Some(State::Asleep) | None => shared.leave_lookout(),
        }
        state
    }

    fn hand_back(&self) {
        hand_back(lock(self));
    }
}

fn hand_back(mut shared: MutexGuard<'_, Shared>) {
    shared.leave_lookout();
    let alarm = shared.alarm.clone();
    drop(shared);
    alarm.wake();
}

/// Receives without waiting, and returns the message's length and the result.
type Attempt<T> = fn(&mut Receiver) -> Result<(usize, T)>;

impl WatchedReceiver {
    pub(crate) fn new(receiver: AsyncRecvHalf) -> Self {
        let alarm = Alarm::new(Waker::noop());
        let shared = Shared { receiver, is_watched: false, listed_by: None, alarm, failure: None };
        Self { shared: Arc::new(Mutex::new(shared)), lookout: None, since: None, is_quick: false }
    }

    /// Takes a message if one is known to be there. An error is left to the next poll.
    pub(crate) fn try_take<T>(&mut self, attempt: Attempt<T>) -> Option<T> {
        let shared = &mut *lock(&self.shared);
        if shared.is_watched || shared.failure.is_some() || !shared.has_message(0) {
            return None;
        }
        shared.take(attempt).map_err(|error| shared.failure = Some(error)).ok().flatten()
    }

    /// Repeats `attempt` until it has taken a message.
    pub(crate) fn poll_take<T>(
        &mut self,
        context: &mut Context<'_>,
        attempt: Attempt<T>,
    ) -> Poll<Result<T>> {
        let mut guard = lock(&self.shared);
        let shared = &mut *guard;
        shared.failure.take().map_or(Ok(()), Err)?;
        let Some(runtime) = task::try_id().and_then(|_| Handle::try_current().ok()) else {
            // Outside a task, as in `block_on`, wait without the lookout. This future may have its
            // own thread, which the lookout would have to wake.
            shared.is_watched = false;
            shared.alarm.is_set.store(false, SeqCst);
            return driving::poll_take(shared.receiver.receiving(), context, attempt);
        };
        if self.lookout.take_if(|it| it.runtime != runtime.id()).is_some() {
            shared.leave_lookout();
            shared.alarm = Alarm::new(context.waker());
        } else if !shared.alarm.task.will_wake(context.waker()) {
            shared.alarm = Alarm::new(context.waker());
        }
        let lookout = self.lookout.get_or_insert_with(|| Lookout::of(&runtime));
        loop {
            let begins = self.since.is_none();
            let has_message = shared.has_message(if begins && self.is_quick { LOOKS } else { 0 });
            if !has_message && (shared.is_watched || shared.alarm.is_set.load(SeqCst)) {
                return Poll::Pending;
            }
            shared.is_watched = false;
            ready!(shared.receiver.receiving().0.poll_turn(context));
            if begins && !has_message {
                lookout.count_wait();
            }
            let state = shared.step(lookout.may_spin())?;
            if state != State::Ready {
                self.since.get_or_insert_with(now);
                if !state.is_awake() {
                    return Poll::Pending;
                }
                let is_listed = shared.listed_by.replace(lookout.runtime) == Some(lookout.runtime);
                shared.is_watched = true;
                // The lookout may hand the wait back at once, which takes the lock.
                drop(guard);
                if !is_listed && !lookout.watch(Arc::downgrade(&self.shared) as _) {
                    lock(&self.shared).leave_lookout();
                    return yield_to_runtime(context);
                }
                return Poll::Pending;
            }
            if let Some(since) = self.since.take() {
                self.is_quick =
                    now() < since + LONGEST_STEP && shared.receiver.policy().mode != Wait::Block;
            }
            if let Some(message) = shared.take(attempt)? {
                return Poll::Ready(Ok(message));
            }
        }
    }
}
