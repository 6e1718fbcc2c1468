//! Sending, for a connection or a publisher.
//!
//! A signal's handler should raise before a message has gone, and not after. So a send that has had
//! to wait sleeps without sending, and runs the handlers before it tries again.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ipc_transports::half::Sends;
use ipc_transports::readiness::{SendStep, Source};
use ipc_transports::{Deadline, Error, Info, Interest, Result, total_len};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyMemoryView, PySlice};

use crate::buffers::view_of_frame;
use crate::data::{joined, with_bytes, with_parts};
use crate::descriptors::duplicates_of;
use crate::errors::{Outcome, unless_timed_out};
use crate::fill::call_with;
use crate::frame::Frame;
use crate::imports::drop_dead_views;
use crate::interpreter::call;
use crate::loan::{Bytes, Lending, Loan};
use crate::sleep::sleep_on;
use crate::slices::{SHORT, SLICE, in_slices};
use crate::slot::{Held, Slot};

/// The shortest and the longest time that a send waits inside its transport, which keeps a stream
/// fast. A signal that arrives in that time may be handled only after the message has been sent.
const BRIEF: Duration = Duration::from_micros(50);
const PATIENT: Duration = Duration::from_millis(1);
const ROOM: &str = "room to send";

/// How an end takes messages of different lengths.
pub(crate) struct Lengths {
    /// The longest message.
    pub(crate) max: usize,
    /// The longest that is written where the peer reads it, if any is.
    in_place: Option<usize>,
    /// Past this, a send goes in steps.
    one_step: usize,
    /// Whether a send that times out may have sent a part, which another send would void.
    sends_parts: bool,
}

impl Lengths {
    pub(crate) fn of_publisher(max: usize) -> Self {
        Self { max, in_place: Some(usize::MAX), one_step: usize::MAX, sends_parts: false }
    }

    pub(crate) fn of_connection(sender: &mut impl Sends, info: &Info) -> Self {
        // A connection that does not trust its peer lends no shared memory, whatever `info` says.
        let is_private = !info.in_place
            || sender.reserve_by(0, Deadline::NOW).is_ok_and(|loan| !loan.is_in_place());
        let in_place = (!is_private).then_some(info.in_place_limit);
        let one_step =
            if info.pollable { info.in_place_limit.max(SendStep::BYTES) } else { usize::MAX };
        Self { max: sender.max_message(), in_place, one_step, sends_parts: true }
    }

    /// Whether a message in parts goes in one step.
    pub(crate) fn gathers(&self, len: usize) -> bool {
        len <= SHORT || self.is_in_place(len)
    }

    /// Whether `send_with` lends the very memory that the peer reads.
    pub(crate) fn is_in_place(&self, len: usize) -> bool {
        self.in_place.is_some_and(|limit| len <= limit)
    }
}

/// The slices of one send. Each tries for a moment, and then only sleeps until there is room.
struct Slices {
    deadline: Deadline,
    /// How long a try lasts.
    patience: Duration,
    /// Whether the last sleep ended with no room, so that this try need not wait.
    is_stalled: bool,
}

impl Slices {
    /// A try lasts about as long as a peer that keeps up needs for `len` bytes, up to `most`.
    fn new(deadline: Deadline, len: usize, most: Duration) -> Self {
        let patience = Duration::from_nanos((len as u64).saturating_mul(2)).clamp(BRIEF, most);
        Self { deadline, patience, is_stalled: false }
    }

    #[inline]
    fn run<T: Source + Send, R>(
        &mut self,
        held: &mut Held<'_, T>,
        attempt: impl FnOnce(&mut Held<'_, T>, Deadline) -> Result<R>,
    ) -> Result<R> {
        let until =
            if self.is_stalled { Deadline::NOW } else { self.deadline.within(self.patience) };
        let outcome = attempt(held, until);
        if matches!(outcome, Err(Error::TimedOut { .. })) && !self.deadline.has_passed() {
            let until = self.deadline.within(SLICE);
            match held.get().arm(Interest::Send) {
                Ok(readiness) => sleep_on(readiness, until, ROOM)?,
                // The transport has nothing to sleep on.
                Err(_) => self.patience = SLICE,
            }
            self.is_stalled = until.has_passed();
        }
        outcome
    }
}

/// The frame of a loan, and what it came from.
struct LentFrame<T: 'static> {
    frame: Arc<Frame<T>>,
    slot: Arc<Slot<T>>,
    sent: Arc<AtomicU64>,
}

impl<T: Send> Lending for LentFrame<T> {
    fn view<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyMemoryView>> {
        view_of_frame(py, Arc::clone(&self.frame))
    }

    fn is_viewed(&self) -> bool {
        // The slot has the other one.
        Arc::strong_count(&self.frame) > 2
    }

    fn finish(self: Arc<Self>, py: Python<'_>, used: Option<usize>) -> Outcome<()> {
        let (slot, sent) = (self.slot.clone(), self.sent.clone());
        // Until the slot is locked, `self`'s reference to the frame keeps other calls from ending
        // the loan.
        let mut held = slot.resume(py)?;
        drop(self);
        held.end_loan(used)?;
        sent.fetch_add(used.is_some().into(), Relaxed);
        Ok(())
    }
}

/// Something to send to, and how many messages have gone to it.
pub(crate) struct Outbox<T: 'static> {
    pub(crate) slot: Arc<Slot<T>>,
    pub(crate) lengths: Lengths,
    /// Changed only with the GIL.
    sent: Arc<AtomicU64>,
}

impl<T: Sends + Source + Send> Outbox<T> {
    pub(crate) fn new(slot: Arc<Slot<T>>, lengths: Lengths) -> Self {
        Self { slot, lengths, sent: Arc::default() }
    }

    pub(crate) fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    #[inline]
    fn count(&self, _attached: Python<'_>) {
        self.sent.store(self.sent() + 1, Relaxed);
    }

    #[inline]
    pub(crate) fn send(&self, data: &Bound<'_, PyAny>, deadline: Deadline) -> Outcome<()> {
        with_bytes(data, self.lengths.max, |message| self.send_bytes(data.py(), message, deadline))
    }

    #[inline]
    fn send_bytes(&self, py: Python<'_>, message: &[u8], deadline: Deadline) -> Outcome<()> {
        if message.len() <= SHORT {
            match self.slot.hold(py, deadline)?.get().send_by(message, Deadline::NOW) {
                Err(Error::TimedOut { .. }) if deadline != Deadline::NOW => {}
                outcome => return Ok(outcome.map(|()| self.count(py))?),
            }
        } else if message.len() > self.lengths.one_step && deadline != Deadline::NOW {
            return self.send_in_steps(py, message, deadline);
        }
        let slices = Slices::new(deadline, message.len(), PATIENT);
        self.wait(py, slices, |sender, until| sender.send_by(message, until))
    }

    /// Sends `parts` as one message. They are copied once if it can be written in place.
    #[inline]
    pub(crate) fn send_parts(
        &self,
        py: Python<'_>,
        parts: &[Bound<'_, PyAny>],
        deadline: Deadline,
    ) -> Outcome<()> {
        with_parts(parts, self.lengths.max, |slices| match (slices, total_len(slices)) {
            ([message], _) => self.send_bytes(py, message, deadline),
            (_, ..=SHORT) => self.send_bytes(py, &slices.concat(), deadline),
            (_, len) if self.lengths.gathers(len) => {
                let send = |sender: &mut T, until| sender.send_parts_by(slices, until);
                self.wait(py, Slices::new(deadline, len, PATIENT), send)
            }
            _ => self.send(joined(py, slices, self.lengths.max)?.as_any(), deadline),
        })
    }

    /// Repeats `attempt` without the GIL until it has sent its message.
    fn wait(
        &self,
        py: Python<'_>,
        mut slices: Slices,
        attempt: impl Fn(&mut T, Deadline) -> Result<()> + Sync,
    ) -> Outcome<()> {
        let deadline = slices.deadline;
        let mut slice =
            |held: &mut Held<'_, T>| slices.run(held, |held, until| attempt(held.get(), until));
        if self.lengths.sends_parts {
            let mut held = self.slot.hold(py, deadline)?;
            in_slices(py, deadline, || self.slot.check(), |_| slice(&mut held))?;
        } else {
            self.slot.in_turns(py, deadline, |held| py.detach(|| slice(&mut { held })))?;
        }
        self.count(py);
        Ok(())
    }

    /// Lets `fill` write up to `size` bytes, where the peer reads them if it can.
    pub(crate) fn send_with(
        &self,
        size: usize,
        fill: &Bound<'_, PyAny>,
        deadline: Deadline,
    ) -> Outcome<()> {
        if !self.lengths.is_in_place(size) {
            return self.send(&self.filled(size, fill)?, deadline);
        }
        let py = fill.py();
        let (mut held, frame) = self.lend(py, size, deadline)?;
        let filled = view_of_frame(py, frame).and_then(|view| call_with(fill, view));
        if held.is_viewed() {
            // The views may be only the variables of a call that failed, or garbage.
            let traceback = filled.as_ref().err().and_then(|error| error.traceback(py));
            call(drop_dead_views(py)?, (traceback,))?;
        }
        let sent = held.end_loan(filled.as_ref().ok().copied());
        filled?;
        sent.map(|()| self.count(py))
    }

    /// Waits for room for a frame in shared memory.
    fn lend(
        &self,
        py: Python<'_>,
        size: usize,
        deadline: Deadline,
    ) -> Outcome<(Held<'_, T>, Arc<Frame<T>>)> {
        let mut slices = Slices::new(deadline, size, PATIENT);
        let lend = |held: &mut Held<'_, T>, until| held.lend(size, until);
        self.slot.in_turns(py, deadline, |mut held| {
            py.detach(|| slices.run(&mut held, lend).map(|frame| (held, frame)))
        })
    }

    /// Lends `size` bytes, where the peer reads them if it can. `owner` has this outbox.
    pub(crate) fn reserve(
        &self,
        owner: &Bound<'_, PyAny>,
        size: usize,
        deadline: Deadline,
    ) -> Outcome<Loan> {
        let (py, sender) = (owner.py(), owner.clone().unbind());
        if !self.lengths.is_in_place(size) {
            let array = Arc::new(self.private_buffer(py, size)?.unbind());
            return Ok(Loan::new(sender, Bytes::Private(array), size));
        }
        let (_held, frame) = self.lend(py, size, deadline)?;
        let lent = LentFrame { frame, slot: self.slot.clone(), sent: self.sent.clone() };
        Ok(Loan::new(sender, Bytes::Shared(Arc::new(lent)), size))
    }

    fn private_buffer<'py>(&self, py: Python<'py>, size: usize) -> Outcome<Bound<'py, PyAny>> {
        self.slot.check()?;
        Error::check_size(size, self.lengths.max)?;
        Ok(py.get_type::<PyByteArray>().call1((size,))?)
    }

    /// What `fill` writes into a buffer of Python's, which its views can keep for any time.
    pub(crate) fn filled<'py>(
        &self,
        size: usize,
        fill: &Bound<'py, PyAny>,
    ) -> Outcome<Bound<'py, PyAny>> {
        let buffer = self.private_buffer(fill.py(), size)?;
        let count = call_with(fill, PyMemoryView::from(&buffer)?)?;
        Ok(PyMemoryView::from(&buffer)?.get_item(PySlice::new(fill.py(), 0, count as _, 1))?)
    }

    pub(crate) fn send_with_fds(
        &self,
        data: &Bound<'_, PyAny>,
        fds: &Bound<'_, PyAny>,
        deadline: Deadline,
    ) -> Outcome<()> {
        let fds = duplicates_of(fds)?;
        let fds = Vec::from_iter(fds.iter().map(AsFd::as_fd));
        with_bytes(data, self.lengths.max, |message| {
            // There are no steps, so each try copies and compares what the earlier ones sent.
            let slices = Slices::new(deadline, message.len(), SLICE);
            self.wait(data.py(), slices, |to, until| to.send_with_fds_by(message, &fds, until))
        })
    }

    /// Sends a message that is longer than the channel. With [`send`](Self::send), each slice of
    /// the wait would copy and compare all that had gone before it.
    fn send_in_steps(&self, py: Python<'_>, message: &[u8], deadline: Deadline) -> Outcome<()> {
        let (mut held, mut step) = (self.slot.hold(py, deadline)?, SendStep::Start);
        let sender = held.get();
        let slice = |until| {
            while sender.send_step(&[message], step)? == 0 {
                step = SendStep::Continue;
                let patience = Deadline::after(PATIENT);
                sleep_on(sender.arm(Interest::Send)?, until, ROOM)?;
                if patience.has_passed() {
                    return Err(Error::timed_out(ROOM));
                }
            }
            Ok(())
        };
        let outcome = in_slices(py, deadline, || self.slot.check(), slice);
        if outcome.is_err() && !self.slot.is_closed() {
            // It sends nothing. If it fails, a second try only has to start from the beginning.
            let _ = held.get().send_step(&[message], SendStep::Abandon);
        }
        outcome.map(|()| self.count(py))
    }

    /// One step of an event loop's send, which says whether the message has gone.
    pub(crate) fn step(&self, data: &Bound<'_, PyAny>, step: SendStep) -> Outcome<bool> {
        if !self.lengths.sends_parts {
            // Each step is a complete attempt, so another thread that holds the slot only delays
            // it.
            return Ok(step != SendStep::Abandon && self.try_send(data)?);
        }
        with_bytes(data, self.lengths.max, |message| {
            let mut held = self.slot.hold(data.py(), Deadline::NOW)?;
            let sender = held.get();
            let mut run = || sender.send_step(&[message], step);
            let is_sent = if message.len() <= SHORT { run() } else { data.py().detach(run) }? == 1;
            if is_sent {
                self.count(data.py());
            }
            Ok(is_sent)
        })
    }

    pub(crate) fn try_send(&self, data: &Bound<'_, PyAny>) -> Outcome<bool> {
        Ok(unless_timed_out(self.send(data, Deadline::NOW))?.is_some())
    }
}
