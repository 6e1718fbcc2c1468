//! The *lookout*: one task in each runtime that spins for all of its byte streams.
//!
//! The task that reads a byte stream usually runs a whole protocol, which is slow to poll and has
//! to write while it waits. And on the multi-thread runtime, each yield wakes another worker. So
//! that task hands its wait to the lookout. The lookout runs when its worker has nothing else to
//! do, takes the steps of all waits in turn, and wakes a task only for a message.
//!
//! No other worker can steal a task that has yielded. So if a slow task keeps the lookout's worker,
//! a timer hands the waits back, and they sleep in the reactor.

mod task;

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use ipc_sys::fork::Owner;
use ipc_wait::{STALL, now};
use tokio::runtime::{self, Handle, RuntimeFlavor};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep};

use self::task::Task;
use crate::waiting::{State, yield_to_runtime};

static LOOKOUTS: Mutex<Vec<Weak<Lookout>>> = Mutex::new(Vec::new());

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A wait that has been left to a lookout.
pub(crate) trait Watched: Send + Sync {
    /// Takes one step of the wait on behalf of the lookout whose runtime has the id `lookout`.
    /// Returns `None` if that lookout no longer has the wait. The lookout keeps the wait only if
    /// the result is `Awake` or `GivingWay`.
    fn step(&self, lookout: runtime::Id, may_spin: bool) -> Option<State>;

    /// Gives the wait back to its task.
    fn hand_back(&self);
}

type Waits = Vec<Weak<dyn Watched>>;

pub(crate) struct Lookout {
    pub(crate) runtime: runtime::Id,
    /// How many more waits must sleep at once, because stalls have cost more than spinning has
    /// saved.
    resting: AtomicU32,
    /// Whether its task has stalled or ended. It changes only while `desk` is locked.
    is_away: AtomicBool,
    desk: Mutex<Desk>,
    /// Only on the multi-thread runtime.
    rescue: Option<RescueTimer>,
    owner: Owner,
}

#[derive(Default)]
struct Desk {
    /// The newly added waits. Between the lookout task's turns, all of its waits.
    waits: Waits,
    /// The lookout task's waker, while it has nothing to watch.
    waker: Option<Waker>,
    /// Between turns: since when the task has had waits to poll without polling them.
    due_since: Option<Duration>,
}

/// A timer, and the [`Rescue`] that it wakes.
type RescueTimer = Mutex<(Pin<Box<Sleep>>, Waker)>;

/// Runs on whichever worker drives the timers, once a lookout's turn is overdue.
struct Rescue(Weak<Lookout>);

impl Wake for Rescue {
    fn wake(self: Arc<Self>) {
        let Some(lookout) = self.0.upgrade() else { return };
        let desk = lock(&lookout.desk);
        if desk.due_since.is_some_and(|since| since + STALL <= now()) {
            lookout.leave(desk, Waits::new());
        }
    }
}

impl Lookout {
    /// The lookout of `runtime`, which is started if there is none. Its task ends when it is
    /// dropped.
    pub(crate) fn of(runtime: &Handle) -> Arc<Self> {
        let mut all = lock(&LOOKOUTS);
        all.retain(|it| it.strong_count() > 0);
        let is_wanted = |it: &Arc<Self>| it.runtime == runtime.id() && it.owner.is_here();
        if let Some(found) = all.iter().filter_map(Weak::upgrade).find(is_wanted) {
            return found;
        }
        let has_workers = runtime.runtime_flavor() != RuntimeFlavor::CurrentThread;
        let lookout = Arc::new_cyclic(|this| {
            let timer =
                || Mutex::new((Box::pin(sleep(STALL)), Arc::new(Rescue(this.clone())).into()));
            let ((resting, is_away, desk), rescue) = (Default::default(), has_workers.then(timer));
            Self { runtime: runtime.id(), resting, is_away, desk, rescue, owner: Owner::new() }
        });
        all.push(Arc::downgrade(&lookout));
        drop(all);
        let mut task = Task::new(Arc::downgrade(&lookout), has_workers.then(|| runtime.metrics()));
        runtime.spawn(poll_fn(move |context| task.poll(context)));
        lookout
    }

    /// Notes that a wait begins, which counts `resting` down.
    pub(crate) fn count_wait(&self) {
        let _ = self.resting.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
    }

    pub(crate) fn may_spin(&self) -> bool {
        self.resting.load(Relaxed) == 0 && !self.is_away.load(Relaxed)
    }

    /// Takes `wait` over, and returns `false` instead if the lookout's task has stalled or ended.
    pub(crate) fn watch(&self, wait: Weak<dyn Watched>) -> bool {
        let mut desk = lock(&self.desk);
        if self.is_away.load(Relaxed) {
            return false;
        }
        desk.waits.push(wait);
        if let Some(task) = desk.waker.take() {
            self.ask_for_turn(desk, &task, now());
        }
        true
    }

    /// Schedules the task to run once its worker is free. A plain wake would put it ahead of the
    /// tasks that have just been woken.
    fn ask_for_turn(&self, mut desk: MutexGuard<'_, Desk>, task: &Waker, since: Duration) {
        desk.due_since = Some(since);
        drop(desk);
        if let Some(rescue) = &self.rescue {
            let (timer, rescue) = &mut *lock(rescue);
            // It is ready at once only if this thread was held up in between.
            let mut set = || {
                timer.as_mut().reset(Instant::now() + STALL);
                Pin::new(&mut unconstrained(&mut *timer)).poll(&mut Context::from_waker(rescue))
            };
            while set().is_ready() {}
        }
        let _ = yield_to_runtime::<()>(&mut Context::from_waker(task));
    }

    /// Returns the waits in `desk` and `others` to their own tasks, and takes no more until the
    /// task's next turn.
    fn leave(&self, mut desk: MutexGuard<'_, Desk>, mut others: Waits) {
        self.is_away.store(true, Relaxed);
        others.append(&mut desk.waits);
        drop(desk);
        others.iter().filter_map(Weak::upgrade).for_each(|wait| wait.hand_back());
    }
}

impl Drop for Lookout {
    /// A forked child leaves its parent's runtime alone.
    fn drop(&mut self) {
        let desk = mem::take(self.desk.get_mut().unwrap_or_else(PoisonError::into_inner));
        if self.owner.is_here() {
            desk.waker.into_iter().for_each(Waker::wake);
        } else {
            mem::forget((desk, self.rescue.take()));
        }
    }
}
