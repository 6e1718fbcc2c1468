//! A Rust value that Python's threads take turns with, and that any of them can close.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{mem, ptr};

use ipc_transports::{Deadline, Error, Result};
use parking_lot::{Mutex, MutexGuard};
use pyo3::exceptions::{PyBufferError, PyRuntimeError};
use pyo3::prelude::*;

use crate::errors::Outcome;
use crate::fork::PerProcess;
use crate::imports::ClosedError;
use crate::interpreter::is_exiting;
use crate::loan::Loan;

/// The longest that a wait goes without looking for Ctrl-C, or for a `close` on another thread.
pub(crate) const SLICE: Duration = Duration::from_millis(40);

enum State<T: 'static> {
    /// Boxed, because a loan moves it to another stack and back.
    Open(Box<T>),
    /// Python has kept a view of a frame.
    Lent(Arc<Loan<T>>),
    Empty,
}

pub(crate) struct Slot<T: 'static> {
    /// What the value is to a user, such as "connection".
    noun: &'static str,
    state: PerProcess<Mutex<State<T>>>,
    /// The thread that holds the lock, or 0.
    holder: AtomicUsize,
    closed: AtomicBool,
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

/// Repeats `attempt` without the GIL, a slice at a time, for as long as it times out before
/// `deadline`. Signal handlers and then `check` run in between.
#[inline]
pub(crate) fn in_slices<R: Send>(
    py: Python<'_>,
    deadline: Deadline,
    check: impl Fn() -> Outcome<()>,
    mut attempt: impl FnMut(Deadline) -> Result<R> + Send,
) -> Outcome<R> {
    loop {
        match py.detach(|| attempt(deadline.within(SLICE))) {
            Err(Error::TimedOut { .. }) if !deadline.has_passed() => py.check_signals()?,
            outcome => return Ok(outcome?),
        }
        check()?;
    }
}

impl<T: Send> Slot<T> {
    pub(crate) fn new(noun: &'static str, value: T) -> Self {
        let state = PerProcess::new(Mutex::new(State::Open(Box::new(value))));
        Self { noun, state, holder: AtomicUsize::new(0), closed: AtomicBool::new(false) }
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

    /// Takes a turn, unless one is going on.
    #[inline]
    pub(crate) fn try_hold(&self) -> Outcome<Option<Held<'_, T>>> {
        self.mutex()?.try_lock().map(|state| self.held(state).opened()).transpose()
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
            let state = mutex.try_lock_for(until.remaining().unwrap_or(SLICE));
            state.ok_or(Error::timed_out("another thread's call to end"))
        };
        Ok(self.held(in_slices(py, deadline, || self.mutex().map(drop), attempt)?))
    }

    /// Makes present and later calls fail, without dropping the value yet.
    pub(crate) fn mark_closed(&self) {
        self.closed.store(true, Relaxed);
    }

    /// Drops the value, once a call on another thread has ended. If this thread is inside a call,
    /// that call drops it. A daemon thread's call never ends once Python is exiting.
    pub(crate) fn close(&self, py: Python<'_>) -> Outcome<()> {
        self.mark_closed();
        let Some(mutex) = self.state.get() else { return Ok(()) };
        let held = match mutex.try_lock() {
            Some(state) => self.held(state),
            None if is_exiting() || self.holder.load(Relaxed) == this_thread() => return Ok(()),
            None => self.lock(py, Deadline::NEVER)?,
        };
        // Dropping a TCP connection can wait.
        py.detach(|| drop(held));
        Ok(())
    }
}

impl<T: Send> Held<'_, T> {
    #[inline]
    fn opened(mut self) -> Outcome<Self> {
        self.slot.check()?;
        if !matches!(*self.state, State::Open(_)) {
            self.end_loan(false)?;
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

    /// [`in_slices`] on the value, until the slot is closed.
    #[inline]
    pub(crate) fn wait<R: Send>(
        &mut self,
        py: Python<'_>,
        deadline: Deadline,
        mut attempt: impl FnMut(&mut T, Deadline) -> Result<R> + Send,
    ) -> Outcome<R> {
        let (slot, value) = (self.slot, self.get());
        in_slices(py, deadline, || slot.check(), |until| attempt(value, until))
    }

    /// Waits for `begin` to turn the value into a loan. The slot gets the value back through
    /// [`end_loan`](Self::end_loan), once all other references to the loan are gone.
    pub(crate) fn lend(
        &mut self,
        py: Python<'_>,
        deadline: Deadline,
        begin: impl Fn(Box<T>, Deadline) -> Result<Loan<T>, (Box<T>, Error)> + Sync,
    ) -> Outcome<Arc<Loan<T>>> {
        let (slot, state) = (self.slot, &mut *self.state);
        let attempt = |until| {
            let State::Open(value) = mem::replace(state, State::Empty) else {
                unreachable!("a turn starts with the value");
            };
            let (next, outcome) = match begin(value, until).map(Arc::new) {
                Ok(loan) => (State::Lent(Arc::clone(&loan)), Ok(loan)),
                Err((value, error)) => (State::Open(value), Err(error)),
            };
            *state = next;
            outcome
        };
        in_slices(py, deadline, || slot.check(), attempt)
    }

    /// Whether Python still has a view of the frame.
    pub(crate) fn is_viewed(&self) -> bool {
        matches!(&*self.state, State::Lent(loan) if Arc::strong_count(loan) > 1)
    }

    /// Sends the frame that was lent, or gives it up.
    pub(crate) fn end_loan(&mut self, deliver: bool) -> Outcome<()> {
        self.slot.check()?;
        let State::Lent(loan) = &mut *self.state else {
            return Err(self.slot.closed_error().into());
        };
        let Some(loan) = Arc::get_mut(loan) else {
            return Err(PyBufferError::new_err(
                "an array or view of the frame outlives the `fill` function, so the frame was not \
                 sent; delete it, and then send again",
            )
            .into());
        };
        let (value, outcome) = loan.finish(deliver).ok_or_else(|| self.slot.closed_error())?;
        *self.state = State::Open(value);
        Ok(outcome?)
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // A fork can happen during a turn, in a signal handler or a `fill` function.
        if self.slot.closed.load(Relaxed) && self.slot.state.get().is_some() {
            *self.state = State::Empty;
        }
        self.slot.holder.store(0, Relaxed);
    }
}
