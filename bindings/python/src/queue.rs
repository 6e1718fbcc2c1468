//! The work queue under `ipc_transports.multiprocessing`, which a forked child can use.
//!
//! A call waits without the GIL and without taking an item, then runs the signal handlers, and only
//! then tries. So an exception from a handler loses nothing.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ipc_transports::queue::{self, Limits};
use ipc_transports::readiness::{Hint, Source};
use ipc_transports::{Deadline, Error, Interest, Message, Options, Result, total_len};
use parking_lot::Mutex;
use pyo3::exceptions::{PyBrokenPipeError, PyEOFError};
use pyo3::prelude::*;

use crate::buffers::bytes_of;
use crate::data::with_parts;
use crate::errors::{Failure, Outcome, unless_timed_out};
use crate::imports::ClosedError;
use crate::interpreter::{Float, Int, check_signals};
use crate::options::lenient_deadline;
use crate::owned::Owned;
use crate::slices::SHORT;
use crate::unpickling::{Arrays, unpack};

/// How long a wait goes without running the signals' handlers. A pool has many idle waiters.
const SLICE: Duration = Duration::from_millis(100);

/// Many producers and consumers of pickled objects. A limit of None is no limit.
#[pyclass(frozen, module = "ipc_transports._native")]
pub(crate) struct Queue {
    first: queue::Queue,
    /// A clone for each thread that is in a call at once. Locked only with the GIL, so never at a fork.
    #[allow(clippy::vec_box, reason = "each call moves one out and back")]
    idle: Mutex<Vec<Box<queue::Queue>>>,
    has_stopped_getting: AtomicBool,
}

impl Queue {
    fn around(mut first: queue::Queue, keeps_account: bool) -> Self {
        if keeps_account {
            first.keep_account();
        }
        Self { first, idle: Mutex::default(), has_stopped_getting: false.into() }
    }

    #[inline]
    fn with<R>(&self, call: impl FnOnce(&mut queue::Queue) -> R) -> R {
        let mut handle = self.idle.lock().pop().unwrap_or_else(|| Box::new(self.first.clone()));
        let outcome = call(&mut handle);
        self.idle.lock().push(handle);
        outcome
    }

    fn detached<R: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&mut queue::Queue) -> Result<R> + Send,
    ) -> Outcome<R> {
        Ok(self.with(|queue| py.detach(|| call(queue)))?)
    }

    /// Repeats `attempt`, which does not wait, whenever the queue looks ready. `None` at the deadline.
    /// It keeps the GIL unless it `is_long`.
    #[inline]
    fn persist<R: Send>(
        &self,
        py: Python<'_>,
        interest: Interest,
        timeout: Option<Float>,
        is_long: bool,
        mut attempt: impl FnMut(&mut queue::Queue) -> Result<R> + Send,
    ) -> Outcome<Option<R>> {
        let deadline = lenient_deadline(timeout)?;
        self.with(|queue| {
            // A failed try may mean that a stopped process holds the queue's lock, so the next try
            // releases the GIL.
            let mut has_failed = false;
            loop {
                let mut waited = Ok(());
                if deadline != Deadline::NOW && queue.ready_hint(interest) != Hint::Ready {
                    waited = py.detach(|| queue.wait_by(interest, deadline.within(SLICE)));
                    check_signals(py)?;
                    if interest == Interest::Recv && self.has_stopped_getting.load(Relaxed) {
                        return Err(ClosedError::new_err("the queue is closed").into());
                    }
                }
                let is_tried = waited.is_ok();
                let try_it = |()| {
                    if is_long || has_failed {
                        py.detach(|| attempt(queue))
                    } else {
                        attempt(queue)
                    }
                };
                let outcome = waited.and_then(try_it);
                has_failed = is_tried;
                match outcome {
                    Err(Error::TimedOut { .. }) if deadline.has_passed() => return Ok(None),
                    Err(Error::TimedOut { .. }) => check_signals(py)?,
                    Err(Error::Disconnected { .. }) => return Err(finished(interest)),
                    outcome => return Ok(Some(outcome?)),
                }
            }
        })
    }

    fn next(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Option<Message>> {
        self.persist(py, Interest::Recv, timeout, false, |queue| queue.recv_owned_by(Deadline::NOW))
    }

    fn is_ready(
        &self,
        py: Python<'_>,
        interest: Interest,
        timeout: Option<Float>,
    ) -> Outcome<bool> {
        let attempt = |queue: &mut queue::Queue| queue.wait_by(interest, Deadline::NOW);
        Ok(self.persist(py, interest, timeout, false, attempt)?.is_some())
    }
}

fn finished(interest: Interest) -> Failure {
    Failure::Python(match interest {
        Interest::Recv => PyEOFError::new_err("the queue has ended"),
        Interest::Send => PyBrokenPipeError::new_err((libc::EPIPE, "the queue has ended")),
    })
}

#[pymethods]
impl Queue {
    #[new]
    fn new(
        items: Option<Int<usize>>,
        bytes: Option<Int<usize>>,
        keeps_account: bool,
    ) -> Outcome<Self> {
        let [items, bytes] = [items, bytes].map(|limit| limit.map_or(usize::MAX, |limit| limit.0));
        let limits = Limits::NONE.messages(items).bytes(bytes);
        Ok(Self::around(queue::Queue::with_limits(limits, &Options::default())?, keeps_account))
    }

    /// Take over copies of a queue's fds().
    #[staticmethod]
    fn adopt(fds: [RawFd; 2], keeps_account: bool) -> Outcome<Self> {
        let adopt = |fd| {
            // SAFETY: the caller has detached them from their owner.
            let fd = unsafe { OwnedFd::from_raw_fd(fd) };
            // They were inherited across `exec`, and must not leak into further programs.
            let _ = rustix::io::fcntl_setfd(&fd, rustix::io::FdFlags::CLOEXEC);
            fd
        };
        // They came in a pickle, whose sender can already run code here.
        let options = Options::default().trust_peer(true);
        Ok(Self::around(queue::Queue::from_fds(fds.map(adopt), &options)?, keeps_account))
    }

    /// The descriptors for adopt().
    fn fds(&self) -> [RawFd; 2] {
        self.first.fds().map(|fd| fd.as_raw_fd())
    }

    /// A descriptor that from now on is readable while an item waits.
    fn fileno(&self) -> Outcome<RawFd> {
        self.with(|queue| queue.arm(Interest::Recv).map(drop))?;
        Ok(self.fds()[1])
    }

    /// Add the item that these parts make, and return whether there was room in time.
    fn put(
        &self,
        py: Python<'_>,
        parts: Vec<Bound<'_, PyAny>>,
        timeout: Option<Float>,
    ) -> Outcome<bool> {
        with_parts(&parts, usize::MAX, |parts| {
            let attempt = |queue: &mut queue::Queue| queue.send_gathered_by(parts, Deadline::NOW);
            Ok(self
                .persist(py, Interest::Send, timeout, total_len(parts) > SHORT, attempt)?
                .is_some())
        })
    }

    /// Return the oldest item, or this queue if none comes in time.
    fn get(this: &Bound<'_, Self>, timeout: Option<Float>) -> Outcome<Py<PyAny>> {
        match this.get().next(this.py(), timeout)? {
            Some(message) => {
                unpack(this.py(), &Owned::within_bounds(this.py(), message), Arrays::Writable)
            }
            None => Ok(this.clone().into_any().unbind()),
        }
    }

    /// Return the oldest item without unpickling it, or None if none comes in time.
    fn get_bytes(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Option<Py<PyAny>>> {
        Ok(self.next(py, timeout)?.map(|message| bytes_of(py, &message)).transpose()?)
    }

    /// Wait for an item, and return whether there is one.
    fn poll(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<bool> {
        self.is_ready(py, Interest::Recv, timeout)
    }

    /// Wait for room, and return whether there is some.
    fn has_room(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<bool> {
        self.is_ready(py, Interest::Send, timeout)
    }

    /// End the waits for an item on this process's other threads.
    fn stop_getting(&self) {
        self.has_stopped_getting.store(true, Relaxed);
    }

    /// How many items wait.
    fn size(&self, py: Python<'_>) -> Outcome<usize> {
        self.detached(py, queue::Queue::waiting)
    }

    /// Make puts fail in every process, and gets too once no item is left.
    fn finish(&self, py: Python<'_>) -> Outcome<()> {
        self.detached(py, queue::Queue::finish)
    }

    /// Forget what this process has taken, and return the number of its last item, counting from 0.
    fn close_account(&self, py: Python<'_>, pid: u32) -> Outcome<Option<u64>> {
        self.detached(py, |queue| queue.close_account(pid))
    }

    /// Report an item as done, and return False if all are already.
    fn report_done(&self, py: Python<'_>) -> Outcome<bool> {
        self.detached(py, queue::Queue::report_done)
    }

    /// Wait briefly for every item to be done. Return how many were lost with killed consumers, or
    /// None if some are still not done.
    fn wait_until_done(&self, py: Python<'_>) -> Outcome<Option<u64>> {
        unless_timed_out(self.detached(py, |queue| queue.wait_until_done(Deadline::after(SLICE))))
    }
}
