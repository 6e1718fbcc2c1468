//! Drives a [`Machine`] over a [`Wire`], from whichever thread is in a call.
//!
//! Up to three threads take part: the two halves, and a keeper that stands in while neither is in a
//! call. A half that sleeps on the socket would miss a datagram that another thread read for it. So
//! while one sleeps there nobody else reads, and the other half waits for it to wake.

use std::io::IoSlice;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use ipc_core::{Deadline, Error, Result};
use ipc_sys::fork;
use ipc_wait::{Attempt, Waiter};

use crate::baton::superseded;
use crate::machine::Machine;
use crate::tuning::{DATAGRAM_SIZE, Reach};
use crate::wire::Wire;

/// The shortest and longest time between probes, which grows with the peer's silence.
const PROBE_SOONEST: Duration = Duration::from_millis(20);
const PROBE_LATEST: Duration = Duration::from_millis(500);
/// The longest that the keeper sleeps on the socket, unaware of timers that a call has set since.
const KEEPER_SLEEP: Duration = Duration::from_millis(500);
/// How long the keeper sends nothing after a fork, so that a parent which exits leaves the
/// connection to its child.
const REST_AFTER_FORK: Duration = Duration::from_millis(100);
/// The most datagrams that are read in one go, so that a flood cannot outlast a deadline.
const MOST_DATAGRAMS: usize = 4096;
/// On one machine, this many packets may pass in a row before acknowledgements are sent or read. In
/// a shorter run, the acknowledgements go with the reply.
const IN_A_ROW: u32 = 8;
/// A write that comes this long after the last read reads first, to learn of a peer that has
/// closed.
const STALE: Duration = Duration::from_micros(50);

pub(crate) struct Link {
    pub(crate) wire: Wire,
    state: Mutex<State>,
    /// Signalled when the half that slept on the socket wakes.
    woken: Condvar,
    /// Threads that wait for the lock, to which a spinning one gives way.
    queueing: AtomicU32,
    /// Whether the keeper is to return.
    stopped: AtomicBool,
}

pub(crate) struct State {
    pub(crate) machine: Machine,
    buffer: Box<[u8]>,
    /// The peer is gone, and all that it sent has been read.
    drained: bool,
    /// Since when a call has heard nothing from the peer, and when the next probe is due.
    silence: Option<(Instant, Instant)>,
    /// Datagrams read since the last transmit, and writes since the last read.
    reads: u32,
    writes: u32,
    last_read: Instant,
    /// Calls that are waiting, whether one sleeps on the socket, and whether another waits for that
    /// one to wake.
    waiting: u32,
    sleeping: bool,
    following: bool,
    /// Whether a call has been made since the keeper last checked.
    used: bool,
    /// The keeper's thread, while it is parked and leaves everything to a call that waits.
    dozing: Option<Thread>,
}

impl Link {
    pub(crate) fn new(wire: Wire, machine: Machine) -> Self {
        let state = State {
            machine,
            buffer: vec![0; DATAGRAM_SIZE].into(),
            drained: false,
            silence: None,
            reads: 0,
            writes: 0,
            last_read: Instant::now(),
            waiting: 0,
            sleeping: false,
            following: false,
            used: true,
            dozing: None,
        };
        let (woken, queueing, stopped) = Default::default();
        Self { wire, state: Mutex::new(state), woken, queueing, stopped }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        if let Ok(state) = self.state.try_lock() {
            return state;
        }
        self.queueing.fetch_add(1, Relaxed);
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.queueing.fetch_sub(1, Relaxed);
        state
    }

    /// In a forked child, forgets the parent's threads. Fails if one was in the middle of a step.
    pub(crate) fn forget_threads(&self) -> Result<()> {
        let mut state = match self.state.try_lock() {
            Ok(state) => state,
            Err(TryLockError::Poisoned(state)) => state.into_inner(),
            Err(TryLockError::WouldBlock) => return Err(superseded()),
        };
        (state.waiting, state.sleeping, state.following, state.dozing) = (0, false, false, None);
        self.queueing.store(0, Relaxed);
        Ok(())
    }

    /// Drives the connection until `step` has an answer.
    pub(crate) fn wait<T>(
        &self,
        waiter: &mut Waiter,
        deadline: Deadline,
        waiting_for: &'static str,
        mut step: impl FnMut(&mut State) -> Result<Option<T>>,
    ) -> Result<T> {
        // If a forked copy of the connection has sent first (see `baton`), discard the step's
        // result.
        let mut step = |state: &mut State| {
            let outcome = step(state);
            if self.wire.baton.is_ours() { outcome } else { Err(superseded()) }
        };
        let mut state = self.lock();
        state.note_use();
        if let Some(answer) = step(&mut state)? {
            return Ok(answer);
        }
        state.transmit(&self.wire);
        state.waiting += 1;
        drop(state);
        let outcome = waiter
            .wait(deadline, waiting_for, |attempt, until| self.attempt(attempt, until, &mut step));
        let mut state = self.lock();
        state.waiting -= 1;
        state.note_use();
        outcome
    }

    fn attempt<T>(
        &self,
        attempt: Attempt,
        deadline: Deadline,
        step: &mut impl FnMut(&mut State) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if self.queueing.load(Relaxed) > 0 {
            thread::yield_now();
        }
        let mut state = self.lock();
        if let Some(answer) = step(&mut state)? {
            return Ok(Some(answer));
        }
        match attempt {
            Attempt::Poll => {}
            Attempt::Check => _ = state.probe(&self.wire),
            Attempt::Sleep => state = self.sleep(state, deadline)?,
        }
        for _ in 0..MOST_DATAGRAMS {
            if !state.pull(&self.wire) {
                break;
            }
            if let Some(answer) = step(&mut state)? {
                return Ok(Some(answer));
            }
        }
        state.transmit(&self.wire);
        Ok(None)
    }

    fn sleep<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        deadline: Deadline,
    ) -> Result<MutexGuard<'a, State>> {
        if state.sleeping {
            state.following = true;
            let most = deadline.remaining().unwrap_or(Duration::MAX);
            let outcome = self.woken.wait_timeout(state, most);
            return Ok(outcome.unwrap_or_else(PoisonError::into_inner).0);
        }
        state.transmit(&self.wire);
        let probe = if self.wire.needs_probes() { state.probe(&self.wire) } else { None };
        if self.wire.is_gone() || state.machine.check().is_err() {
            return Ok(state);
        }
        let deadline = sooner(sooner(deadline, probe), state.machine.next_timer());
        state.sleeping = true;
        drop(state);
        let outcome = self.wire.sleep(deadline);
        let mut state = self.lock();
        state.sleeping = false;
        if mem::take(&mut state.following) {
            self.woken.notify_all();
        }
        outcome.map(|()| state)
    }

    /// The main loop of the keeper thread. While calls are made it stays off the socket, where
    /// every datagram would wake it.
    pub(crate) fn keep(&self, mut known_forks: u32) {
        loop {
            let mut forks = fork::hold_off();
            if *forks != known_forks {
                drop(forks);
                self.rest();
                forks = fork::hold_off();
                known_forks = *forks;
            }
            let mut state = self.lock();
            if self.stopped.load(Relaxed) || state.check().is_err() || !self.wire.baton.is_ours() {
                return;
            }
            let (used, tick) = (mem::take(&mut state.used), state.machine.reach.tick());
            if state.waiting > 0 && !used {
                state.dozing = Some(thread::current());
                drop((state, forks));
                thread::park();
                continue;
            }
            state.pull_all(&self.wire);
            state.transmit(&self.wire);
            let wake = sooner(Deadline::after(KEEPER_SLEEP), state.machine.next_timer());
            drop((state, forks));
            // A call that sleeps reports a failure to sleep. Here it only means checking later.
            if used || self.wire.sleep(wake).is_err() {
                thread::park_timeout(tick);
            }
        }
    }

    fn rest(&self) {
        let until = Deadline::after(REST_AFTER_FORK);
        while !until.has_passed() && !self.stopped.load(Relaxed) {
            thread::park_timeout(until.remaining().unwrap_or_default());
        }
    }

    /// Makes [`keep`](Self::keep) return, which `keeper` runs.
    pub(crate) fn stop(&self, keeper: &Thread) {
        self.stopped.store(true, Relaxed);
        let state = self.lock();
        self.wire.interrupt();
        drop(state);
        keeper.unpark();
    }
}

impl State {
    /// Reads what has arrived of the stream, if anything.
    pub(crate) fn read(&mut self, wire: &Wire, buffer: &mut [u8]) -> Result<Option<usize>> {
        match self.machine.read(buffer) {
            Ok(0) => match self.check() {
                // A close ends the stream first.
                Err(Error::Disconnected { .. }) => Err(Error::cut_off()),
                outcome => outcome.map(|()| None),
            },
            Ok(count) => {
                // With no datagram just read, the caller is catching up, which reopens the window.
                if self.reads == 0 || self.reads >= self.in_a_row() {
                    self.transmit(wire);
                }
                Ok(Some(count))
            }
            Err(end) => {
                // The peer may be waiting to hear that its last bytes have arrived.
                self.pull_all(wire);
                self.transmit(wire);
                Err(end)
            }
        }
    }

    /// Sends what there is room for of `parts`, if anything.
    pub(crate) fn write(&mut self, wire: &Wire, parts: &[IoSlice<'_>]) -> Result<Option<usize>> {
        let is_stale = self.last_read.elapsed() > STALE;
        if is_stale && !wire.needs_probes() {
            wire.probe();
        }
        if is_stale || self.writes >= self.in_a_row() {
            self.pull_all(wire);
        }
        if wire.is_gone() {
            return Err(Error::disconnected());
        }
        let count = self.machine.write(parts, |datagram| wire.send(datagram))?;
        if count == 0 {
            return Ok(None);
        }
        (self.reads, self.writes) = (0, self.writes.saturating_add(1));
        Ok(Some(count))
    }

    /// Fails once nothing more can come.
    pub(crate) fn check(&self) -> Result<()> {
        self.machine.check()?;
        if self.drained { Err(Error::disconnected()) } else { Ok(()) }
    }

    pub(crate) fn transmit(&mut self, wire: &Wire) {
        self.reads = 0;
        self.machine.transmit(|datagram| wire.send(datagram));
    }

    /// Reads one datagram, and says whether there is news.
    fn pull(&mut self, wire: &Wire) -> bool {
        // Once the peer is gone, a sleeper wakes by itself.
        let was_gone = wire.is_gone();
        if self.drained || (self.sleeping && !was_gone) || !wire.baton.is_ours() {
            return false;
        }
        (self.writes, self.last_read) = (0, Instant::now());
        let Some(datagram) = wire.recv(&mut self.buffer) else {
            self.drained = was_gone;
            return wire.is_gone();
        };
        self.machine.receive(datagram);
        if datagram.len() > 1 {
            (self.reads, self.silence) = (self.reads.saturating_add(1), None);
        }
        true
    }

    fn pull_all(&mut self, wire: &Wire) {
        (0..MOST_DATAGRAMS).take_while(|_| self.pull(wire)).for_each(drop);
    }

    /// Probes if that is due, and says when it is due next.
    fn probe(&mut self, wire: &Wire) -> Option<Instant> {
        if !wire.needs_probes() {
            wire.probe();
            return None;
        }
        let now = Instant::now();
        let (since, due) = self.silence.get_or_insert((now, now + PROBE_SOONEST));
        if *due <= now {
            wire.probe();
            *due = now + (now - *since).min(PROBE_LATEST);
        }
        Some(*due)
    }

    fn in_a_row(&self) -> u32 {
        if self.machine.reach == Reach::Local { IN_A_ROW } else { 1 }
    }

    fn note_use(&mut self) {
        self.used = true;
        if let Some(keeper) = self.dozing.take() {
            keeper.unpark();
        }
    }
}

/// `deadline`, or `moment` if that comes first.
pub(crate) fn sooner(deadline: Deadline, moment: Option<Instant>) -> Deadline {
    moment.map_or(deadline, |at| deadline.within(at.saturating_duration_since(Instant::now())))
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Link").field(&self.wire).finish()
    }
}
