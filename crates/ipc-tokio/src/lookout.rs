//! One task in each runtime that spins for all of its byte streams.
//!
//! The task that reads a byte stream is mostly a whole protocol, which is slow to poll and has to
//! write while it waits. And on the multi-thread runtime, each yield wakes another worker. So that
//! task leaves its wait here. The lookout runs when its worker has nothing else to do, takes the
//! steps of all waits in turn, and wakes a task only for a message.

use std::future::poll_fn;
use std::hint::spin_loop;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{mem, thread};

use ipc_sys::fork::Owner;
use ipc_wait::now;
use tokio::runtime::{self, Handle, RuntimeFlavor, RuntimeMetrics};

use crate::waiting::{State, yield_to_runtime};

/// How long it looks before it lets the I/O driver and the timers run: on the runtime's only thread,
/// and on a worker, whose fellows do that meanwhile.
const TURN_ALONE: Duration = Duration::from_micros(3);
const TURN_OF_A_WORKER: Duration = Duration::from_micros(50);
/// A worker's lookout that was kept from looking for this long shares that worker with slow tasks,
/// or its CPU with busy processes. The reactor would have had another worker take a message sooner.
const STALL: Duration = Duration::from_millis(1);
/// About what a message saves by finding the lookout awake, and how much of that is set against stalls.
const WAKE_UP: Duration = Duration::from_micros(10);
const MOST_SAVINGS: Duration = Duration::from_millis(20);

static LOOKOUTS: Mutex<Vec<Weak<Lookout>>> = Mutex::new(Vec::new());

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A wait that has been left to a lookout.
pub(crate) trait Watched: Send + Sync {
    /// Takes a step for the `lookout` of that runtime. Unless the wait is still awake afterwards, it
    /// has left the lookout.
    fn step(&self, lookout: runtime::Id, may_spin: bool) -> State;

    /// Gives the wait back to its task.
    fn hand_back(&self);
}

pub(crate) struct Lookout {
    pub(crate) runtime: runtime::Id,
    /// How many more waits must sleep at once, because stalls have cost more than spinning has saved.
    resting: AtomicU32,
    desk: Mutex<Desk>,
    owner: Owner,
}

#[derive(Default)]
struct Desk {
    newcomers: Vec<Weak<dyn Watched>>,
    /// The lookout's, while it has nothing to watch.
    waker: Option<Waker>,
    /// Since when it has had something to watch, and has not looked.
    due_since: Option<Duration>,
    has_ended: bool,
}

impl Lookout {
    /// That of `runtime`. Its task ends when it is dropped.
    pub(crate) fn of(runtime: &Handle) -> Arc<Self> {
        let mut all = lock(&LOOKOUTS);
        all.retain(|it| it.strong_count() > 0);
        let is_wanted = |it: &Arc<Self>| it.runtime == runtime.id() && it.owner.is_here();
        if let Some(found) = all.iter().filter_map(Weak::upgrade).find(is_wanted) {
            return found;
        }
        let (resting, desk) = Default::default();
        let lookout = Arc::new(Self { runtime: runtime.id(), resting, desk, owner: Owner::new() });
        all.push(Arc::downgrade(&lookout));
        drop(all);
        let has_workers = runtime.runtime_flavor() != RuntimeFlavor::CurrentThread;
        let mut task = Task {
            lookout: Arc::downgrade(&lookout),
            watched: Vec::new(),
            workers: has_workers.then(|| runtime.metrics()),
            savings: 4 * STALL,
        };
        runtime.spawn(poll_fn(move |context| task.poll(context)));
        lookout
    }

    /// Counts a new wait, and says whether it may spin.
    pub(crate) fn admits(&self) -> bool {
        self.resting.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err()
    }

    /// Takes `wait` over, unless the runtime is shutting down.
    pub(crate) fn watch(&self, wait: Weak<dyn Watched>) -> bool {
        let mut desk = lock(&self.desk);
        if desk.has_ended {
            return false;
        }
        desk.newcomers.push(wait);
        if let Some(waker) = desk.waker.take() {
            desk.due_since = Some(now());
            drop(desk);
            // A plain wake would put it ahead of the tasks that the caller has just woken.
            let _ = yield_to_runtime::<()>(&mut Context::from_waker(&waker));
        }
        true
    }
}

impl Drop for Lookout {
    /// A forked child leaves its parent's runtime alone.
    fn drop(&mut self) {
        let waker = self.desk.get_mut().unwrap_or_else(PoisonError::into_inner).waker.take();
        waker.filter(|_| self.owner.is_here()).into_iter().for_each(Waker::wake);
    }
}

struct Task {
    lookout: Weak<Lookout>,
    watched: Vec<Weak<dyn Watched>>,
    /// Those of the multi-thread runtime.
    workers: Option<RuntimeMetrics>,
    savings: Duration,
}

impl Task {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let Some(lookout) = self.lookout.upgrade() else { return Poll::Ready(()) };
        let due_since = lock(&lookout.desk).due_since.take();
        let last_look = self.take_turn(&lookout, due_since);
        let mut desk = lock(&lookout.desk);
        if self.watched.is_empty() && desk.newcomers.is_empty() {
            desk.waker = Some(context.waker().clone());
            return Poll::Pending;
        }
        desk.due_since = Some(last_look);
        drop(desk);
        yield_to_runtime(context)
    }

    /// Spins until a task has work or the turn is over, and returns when it last looked.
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
            if !state.is_awake() || is_needed {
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

    /// Resting for a wait for each microsecond of a stall keeps stalls out of the 99.9th percentile.
    fn pay_for_stall(&mut self, lookout: &Lookout, stall: Duration) {
        if self.savings < stall {
            lookout.resting.store(stall.as_micros().min(1 << 16) as u32, Relaxed);
        }
        self.savings = self.savings.saturating_sub(stall);
    }

    /// Takes a step of each wait, and returns the most urgent of their states.
    fn sweep(&mut self, lookout: &Lookout) -> State {
        self.watched.append(&mut lock(&lookout.desk).newcomers);
        let (may_spin, mut most) = (lookout.resting.load(Relaxed) == 0, State::Asleep);
        self.watched.retain(|wait| {
            let state =
                wait.upgrade().map_or(State::Asleep, |it| it.step(lookout.runtime, may_spin));
            if state == State::Ready {
                self.savings = (self.savings + WAKE_UP).min(MOST_SAVINGS);
            }
            most = most.min(state);
            state.is_awake()
        });
        most
    }
}

/// A stream can outlive its runtime.
impl Drop for Task {
    fn drop(&mut self) {
        if let Some(lookout) = self.lookout.upgrade() {
            let mut desk = lock(&lookout.desk);
            desk.has_ended = true;
            self.watched.append(&mut desk.newcomers);
        }
        self.watched.iter().filter_map(Weak::upgrade).for_each(|wait| wait.hand_back());
    }
}
