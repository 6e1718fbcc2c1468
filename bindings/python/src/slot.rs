//! A Rust value that Python's threads take turns with, and that any of them can close.
//!
//! A *turn* is the time for which one thread holds the slot's lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::{mem, ptr};

use ipc_transports::{Deadline, Error, Result, half};
use parking_lot::{Mutex, MutexGuard};
use pyo3::exceptions::{PyBufferError, PyRuntimeError};
use pyo3::prelude::*;

use crate::errors::Outcome;
use crate::exit::{self, Open};
use crate::fork::PerProcess;
use crate::frame::Frame;
use crate::imports::ClosedError;
use crate::interpreter::{check_signals, is_exiting};
use crate::slices::{SLICE, in_slices};

enum State<T: 'static> {
    /// Boxed, so that it stays in one place while a frame borrows from it.
    Open(Box<T>),
    /// Python has kept a view of a frame.
    Lent(Arc<Frame<T>>),
    Empty,
}

pub(crate) struct Slot<T: 'static> {
    /// What the value is to a user, such as "connection".
    noun: &'static str,
    state: PerProcess<Mutex<State<T>>>,
    /// The thread that holds the lock, or 0.
    holder: AtomicUsize,
    closed: AtomicBool,
    /// Whether [`take`](Self::take) waits for the value, which a turn must then not drop.
    is_awaited: AtomicBool,
}

/// One thread's turn with a [`Slot`].
pub(crate) struct Held<'a, T: 'static> {
    slot: &'a Slot<T>,
    state: MutexGuard<'a, State<T>>,
}

fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}

impl<T: Send> Slot<T> {
    /// A slot that is closed when the process ends.
    pub(crate) fn new(py: Python<'_>, noun: &'static str, value: T) -> Arc<Self> {
        let slot = Self::unregistered(noun, value);
        exit::register(py, Arc::<Self>::downgrade(&slot));
        slot
    }

    /// A slot that its owner must close when the process ends.
    pub(crate) fn unregistered(noun: &'static str, value: T) -> Arc<Self> {
        let state = PerProcess::new(Mutex::new(State::Open(Box::new(value))));
        let (holder, closed, is_awaited) = Default::default();
        Arc::new(Self { noun, state, holder, closed, is_awaited })
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed) || self.state.get().is_none()
    }

    /// Fails if it was closed, or if this is a forked child.
    #[inline]
    pub(crate) fn check(&self) -> Outcome<()> {
        if self.is_closed() { Err(self.closed_error().into()) } else { Ok(()) }
    }

    #[cold]
    pub(crate) fn closed_error(&self) -> PyErr {
        let noun = self.noun;
        ClosedError::new_err(match self.state.get() {
            Some(_) => format!("the {noun} is closed"),
            None => {
                format!("the {noun} belongs to the process that forked this one; open a new one")
            }
        })
    }

    /// Takes a turn, waiting until `deadline` for other threads to end theirs.
    #[inline]
    pub(crate) fn hold(&self, py: Python<'_>, deadline: Deadline) -> Outcome<Held<'_, T>> {
        match self.try_hold()? {
            Some(held) => Ok(held),
            None => self.lock(py, deadline)?.opened(),
        }
    }

    /// Takes a turn to [end a loan](Held::end_loan) in.
    pub(crate) fn resume(&self, py: Python<'_>) -> Outcome<Held<'_, T>> {
        self.mutex()?
            .try_lock()
            .map_or_else(|| self.lock(py, Deadline::NEVER), |state| Ok(self.held(state)))
    }

    /// Repeats `slice` for as long as it times out before `deadline`. Each is a turn of its own, so
    /// signal handlers and other threads can use the value in between.
    #[inline]
    pub(crate) fn in_turns<'a, R>(
        &'a self,
        py: Python<'_>,
        deadline: Deadline,
        mut slice: impl FnMut(Held<'a, T>) -> Result<R>,
    ) -> Outcome<R> {
        loop {
            match slice(self.hold(py, deadline)?) {
                Err(Error::TimedOut { .. }) if !deadline.has_passed() => check_signals(py)?,
                outcome => return Ok(outcome?),
            }
        }
    }

    /// Takes a turn, unless one is going on.
    #[inline]
    pub(crate) fn try_hold(&self) -> Outcome<Option<Held<'_, T>>> {
        self.mutex()?.try_lock().map(|state| self.held(state).opened()).transpose()
    }

    /// Like [`try_hold`](Self::try_hold), but it makes no exception, and so needs no Python.
    pub(crate) fn hold_if_open(&self) -> Option<Held<'_, T>> {
        let held = self.held(self.state.get()?.try_lock()?);
        matches!(*held.state, State::Open(_)).then_some(held)
    }

    #[inline]
    fn mutex(&self) -> Outcome<&Mutex<State<T>>> {
        self.state.get().ok_or_else(|| self.closed_error().into())
    }

    #[inline]
    fn held<'a>(&'a self, state: MutexGuard<'a, State<T>>) -> Held<'a, T> {
        self.holder.store(this_thread(), Relaxed);
        Held { slot: self, state }
    }

    #[cold]
    fn lock(&self, py: Python<'_>, deadline: Deadline) -> Outcome<Held<'_, T>> {
        if self.holder.load(Relaxed) == this_thread() {
            return Err(PyRuntimeError::new_err(format!(
                "this thread is already inside a call on the {}; \
                 use it after the `fill` function or signal handler has returned",
                self.noun
            ))
            .into());
        }
        if is_exiting() {
            let noun = self.noun;
            let message = format!("Python is exiting, and a daemon thread was using the {noun}");
            return Err(ClosedError::new_err(message).into());
        }
        let mutex = self.mutex()?;
        let attempt = |until: Deadline| {
            // If this were as long as the holder's slice, the two could keep missing each other.
            let state = mutex.try_lock_for(until.remaining().unwrap_or(SLICE).min(SLICE * 3 / 4));
            state.ok_or(Error::timed_out("another thread's call to end"))
        };
        Ok(self.held(in_slices(py, deadline, || self.mutex().map(drop), attempt)?))
    }

    /// Makes present and later calls fail, without dropping the value yet.
    pub(crate) fn mark_closed(&self) {
        self.closed.store(true, SeqCst);
    }

    /// Closes the slot and returns the value, once a call on another thread has ended. If this
    /// thread is inside a call or is interrupted, that call drops it. A daemon thread's call never
    /// ends once Python is exiting.
    pub(crate) fn take(&self, py: Python<'_>) -> Outcome<Option<Box<T>>> {
        let Some(mutex) = self.state.get() else { return Ok(None) };
        self.is_awaited.store(true, SeqCst);
        self.mark_closed();
        let held = match mutex.try_lock() {
            Some(state) => Ok(Some(self.held(state))),
            None if is_exiting() || self.holder.load(Relaxed) == this_thread() => Ok(None),
            None => self.lock(py, Deadline::NEVER).map(Some),
        };
        self.is_awaited.store(false, SeqCst);
        // The other call may have ended while a signal's handler ran.
        let held = held.inspect_err(|_| drop(self.hold_if_open()))?;
        Ok(match held.map(|mut held| mem::replace(&mut *held.state, State::Empty)) {
            Some(State::Open(value)) => Some(value),
            _ => None,
        })
    }

    /// Drops what [`take`](Self::take) returns, which some transports need time for.
    pub(crate) fn close(&self, py: Python<'_>) -> Outcome<()> {
        let value = self.take(py)?;
        py.detach(|| drop(value));
        Ok(())
    }
}

impl<T: Send> Open for Slot<T> {
    fn mark_closed(&self) {
        self.mark_closed();
    }

    fn close_by(&self, deadline: Deadline) {
        let Some(mutex) = self.state.get() else { return };
        self.mark_closed();
        let state = mutex.try_lock_for(deadline.remaining().unwrap_or_default());
        drop(state.map(|state| self.held(state)));
    }
}

impl<T: Send> Held<'_, T> {
    #[inline]
    fn opened(mut self) -> Outcome<Self> {
        self.slot.check()?;
        if !matches!(*self.state, State::Open(_)) {
            self.end_loan(None)?;
        }
        Ok(self)
    }

    #[inline]
    pub(crate) fn get(&mut self) -> &mut T {
        match &mut *self.state {
            State::Open(value) => value,
            _ => unreachable!("a turn starts with the value, and a loan is its last use"),
        }
    }

    /// Moves the value into a frame of `len` bytes. The slot gets it back through
    /// [`end_loan`](Self::end_loan), once all other references to the frame are gone.
    pub(crate) fn lend(&mut self, len: usize, deadline: Deadline) -> Result<Arc<Frame<T>>>
    where
        T: half::Sends,
    {
        let State::Open(value) = mem::replace(&mut *self.state, State::Empty) else {
            unreachable!("a turn starts with the value");
        };
        let (next, outcome) = match Frame::reserve(value, len, deadline).map(Arc::new) {
            Ok(frame) => (State::Lent(Arc::clone(&frame)), Ok(frame)),
            Err((value, error)) => (State::Open(value), Err(error)),
        };
        *self.state = next;
        outcome
    }

    /// Whether Python still has a view of the frame.
    pub(crate) fn is_viewed(&self) -> bool {
        matches!(&*self.state, State::Lent(frame) if Arc::strong_count(frame) > 1)
    }

    /// Sends `len` bytes of the frame that was lent, or gives it up.
    pub(crate) fn end_loan(&mut self, len: Option<usize>) -> Outcome<()> {
        self.slot.check()?;
        let State::Lent(frame) = &mut *self.state else {
            return Err(self.slot.closed_error().into());
        };
        let Some(frame) = Arc::get_mut(frame) else {
            return Err(PyBufferError::new_err(
                "a loan is open, or an array or view of one outlives it or the `fill` function, so \
                 nothing was sent; commit or delete it, and then send again",
            )
            .into());
        };
        let (value, outcome) = frame.finish(len).ok_or_else(|| self.slot.closed_error())?;
        *self.state = State::Open(value);
        Ok(outcome?)
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // A fork can happen during a turn, in a signal handler or a `fill` function.
        let Slot { closed, is_awaited, state, .. } = self.slot;
        if closed.load(SeqCst) && !is_awaited.load(SeqCst) && state.get().is_some() {
            *self.state = State::Empty;
        }
        self.slot.holder.store(0, Relaxed);
    }
}
