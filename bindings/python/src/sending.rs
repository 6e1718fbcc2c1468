//! Sending, for a connection or a publisher.
//!
//! A signal's handler should raise before a message has gone, and not after. So a send that has had
//! to wait sleeps without sending, and runs the handlers before it tries again.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ipc_transports::broadcast::Publisher;
use ipc_transports::readiness::{SendStep, Source};
use ipc_transports::{Deadline, Error, Interest, Result, Sender};
use pyo3::prelude::*;

use crate::buffers::view_of_frame;
use crate::errors::Outcome;
use crate::fill::call_with;
use crate::imports::drop_dead_views;
use crate::interpreter::call;
use crate::loan::{Fill, Loan};
use crate::sleep::sleep_on;
use crate::slot::{Held, SLICE, Slot, in_slices};

/// Copying this much takes less time than getting the GIL back from a busy thread.
const SHORT: usize = 16 << 10;
/// The least and the most that a send waits inside its transport, which keeps a stream fast.
const BRIEF: Duration = Duration::from_micros(50);
const PATIENT: Duration = Duration::from_millis(1);
const ROOM: &str = "room to send";

pub(crate) trait Sends: Source + Send + 'static {
    /// Whether a send that times out may have sent a part, which another send would void.
    const SENDS_PARTS: bool;

    fn copy(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;
    fn write(&mut self, size: usize, deadline: Deadline, fill: Fill<'_>) -> Result<()>;
}

macro_rules! sends {
    ($($sender:ty: $sends_parts:expr),*) => {$(
        impl Sends for $sender {
            const SENDS_PARTS: bool = $sends_parts;

            #[inline]
            fn copy(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
                self.send_by(message, deadline)
            }

            fn write(&mut self, size: usize, deadline: Deadline, fill: Fill<'_>) -> Result<()> {
                self.send_up_to_by(size, deadline, fill)
            }
        }
    )*};
}

sends!(Sender: true, Publisher: false);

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
    fn run<T: Sends, R>(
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

/// Something to send to, and how many messages have gone to it.
pub(crate) struct Outbox<T: 'static> {
    pub(crate) slot: Arc<Slot<T>>,
    /// Changed only with the GIL.
    sent: AtomicU64,
}

impl<T: Sends> Outbox<T> {
    pub(crate) fn new(slot: Arc<Slot<T>>) -> Self {
        Self { slot, sent: AtomicU64::new(0) }
    }

    pub(crate) fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    #[inline]
    fn count(&self, _attached: Python<'_>) {
        self.sent.store(self.sent() + 1, Relaxed);
    }

    #[inline]
    pub(crate) fn send(&self, py: Python<'_>, message: &[u8], deadline: Deadline) -> Outcome<()> {
        if message.len() <= SHORT {
            match self.slot.hold(py, deadline)?.get().copy(message, Deadline::NOW) {
                Err(Error::TimedOut { .. }) if deadline != Deadline::NOW => {}
                outcome => return Ok(outcome.map(|()| self.count(py))?),
            }
        }
        let slices = Slices::new(deadline, message.len(), PATIENT);
        self.wait(py, slices, |sender, until| sender.copy(message, until))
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
        if T::SENDS_PARTS {
            let mut held = self.slot.hold(py, deadline)?;
            in_slices(py, deadline, || self.slot.check(), |_| slice(&mut held))?;
        } else {
            self.slot.in_turns(py, deadline, |held| py.detach(|| slice(&mut { held })))?;
        }
        self.count(py);
        Ok(())
    }

    /// Lets `fill` write up to `size` bytes where the peer reads them.
    pub(crate) fn send_in_place(
        &self,
        size: usize,
        fill: &Bound<'_, PyAny>,
        deadline: Deadline,
    ) -> Outcome<()> {
        let (py, mut slices) = (fill.py(), Slices::new(deadline, size, PATIENT));
        let lend = |held: &mut Held<'_, T>, until| {
            held.lend(|sender| {
                Loan::begin(sender, move |sender, fill| sender.write(size, until, fill))
            })
        };
        let (mut held, loan) = self.slot.in_turns(py, deadline, |mut held| {
            py.detach(|| slices.run(&mut held, lend).map(|loan| (held, loan)))
        })?;
        let filled = view_of_frame(py, loan).and_then(|view| call_with(fill, view));
        if held.is_viewed() {
            // The views may be only the variables of a call that failed, or garbage.
            let traceback = filled.as_ref().err().and_then(|error| error.traceback(py));
            call(drop_dead_views(py)?, (traceback,))?;
        }
        let sent = held.end_loan(filled.as_ref().ok().copied());
        filled?;
        sent.map(|()| self.count(py))
    }
}

impl Outbox<Sender> {
    pub(crate) fn send_with_fds(
        &self,
        py: Python<'_>,
        message: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Outcome<()> {
        // There are no steps, so each try copies and compares what the earlier ones sent.
        let slices = Slices::new(deadline, message.len(), SLICE);
        self.wait(py, slices, |to, until| to.send_with_fds_by(message, fds, until))
    }

    /// Sends a message that is longer than the channel. With [`send`](Self::send), each slice of
    /// the wait would copy and compare all that had gone before it.
    pub(crate) fn send_in_steps(
        &self,
        py: Python<'_>,
        message: &[u8],
        deadline: Deadline,
    ) -> Outcome<()> {
        let (mut held, mut step) = (self.slot.hold(py, deadline)?, SendStep::Start);
        let sender = held.get();
        let slice = |until| {
            while sender.send_step(&[message], step)? == 0 {
                step = SendStep::Continue;
                let patience = Deadline::after(PATIENT);
                sleep_on(sender.arm()?, until, ROOM)?;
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
    pub(crate) fn step(&self, py: Python<'_>, message: &[u8], step: SendStep) -> Outcome<bool> {
        let mut held = self.slot.hold(py, Deadline::NOW)?;
        let sender = held.get();
        let mut run = || sender.send_step(&[message], step);
        let is_sent = if message.len() <= SHORT { run() } else { py.detach(run) }? == 1;
        if is_sent {
            self.count(py);
        }
        Ok(is_sent)
    }
}
