//! Waiting for several objects at once.
//!
//! Rust's `WaitSet` owns its members, but a Python object can be used or closed from anywhere. So
//! this keeps nothing between calls, as `select.select` does.

use std::cell::Cell;
use std::os::fd::RawFd;
use std::thread;
use std::time::Duration;

use ipc_transports::readiness::{Hint, Source};
use ipc_transports::{Deadline, Interest, Wait};
use ipc_wait::{Backoff, CHECK_EVERY, Idle, Peer, Step, now};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::broadcast::Subscriber;
use crate::connection::Connection;
use crate::errors::Outcome;
use crate::inbox::Inbox;
use crate::interpreter::{Float, check_signals, descriptor_of, items_of};
use crate::opening::{Connecting, Listener};
use crate::options::deadline;
use crate::sleep::Sleep;
use crate::slices::SLICE;
use crate::slot::{Held, Slot};

/// How soon to look again at an object that another thread is using.
const BUSY: Duration = Duration::from_millis(1);

thread_local! {
    static BACKOFF: Cell<Backoff> = const { Cell::new(Backoff::NONE) };
    /// Only `arm` notices a death, so it is called at this time even if there is always a message.
    static NEXT_CHECK: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// A [`Slot`] of any type that can be waited for.
pub(crate) trait Watchable: Sync {
    /// Unless it must `arm`, it makes do with a hint from shared memory. What it arms is added to
    /// `sleep`.
    fn look(&self, interest: Interest, arm: bool, sleep: &mut Sleep) -> Outcome<Hint>;
}

impl<T: Source + Send> Watchable for Slot<T> {
    fn look(&self, interest: Interest, arm: bool, sleep: &mut Sleep) -> Outcome<Hint> {
        look(self.try_hold()?, interest, arm, sleep)
    }
}

impl<T: Source + Send, Item: Send> Watchable for Inbox<T, Item> {
    fn look(&self, interest: Interest, arm: bool, sleep: &mut Sleep) -> Outcome<Hint> {
        let held = self.slot.try_hold()?;
        if self.has_pending() { Ok(Hint::Ready) } else { look(held, interest, arm, sleep) }
    }
}

fn look<T: Source + Send>(
    held: Option<Held<'_, T>>,
    interest: Interest,
    arm: bool,
    sleep: &mut Sleep,
) -> Outcome<Hint> {
    let Some(mut held) = held else {
        sleep.until = sleep.until.within(BUSY);
        return Ok(Hint::Unknown);
    };
    let hint = held.get().ready_hint(interest);
    if hint == Hint::Ready || (hint != Hint::Unknown && !arm) {
        return Ok(hint);
    }
    let readiness = held.get().arm(interest)?;
    sleep.add(readiness);
    Ok(if readiness.is_ready() { Hint::Ready } else { hint })
}

pub(crate) enum Member<'a> {
    Ours(&'a dyn Watchable, Wait),
    Descriptor(RawFd),
}

impl<'a> Member<'a> {
    pub(crate) fn to_receive_from(object: &'a Bound<'_, PyAny>) -> Outcome<Self> {
        if let Ok(connection) = object.cast::<Connection>().map(Bound::get) {
            Ok(Self::Ours(&connection.inbox, connection.wait))
        } else if let Ok(subscriber) = object.cast::<Subscriber>().map(Bound::get) {
            Ok(Self::Ours(&subscriber.inbox, subscriber.wait))
        } else if let Ok(listener) = object.cast::<Listener>() {
            Ok(Self::Ours(&listener.get().inbox, Wait::Block))
        } else if let Ok(connecting) = object.cast::<Connecting>() {
            Ok(Self::Ours(&*connecting.get().slot, Wait::Block))
        } else {
            match descriptor_of(object) {
                Err(error) if error.is_instance_of::<PyTypeError>(object.py()) => {
                    let kind = object.get_type().fully_qualified_name()?;
                    let message = format!(
                        "cannot wait for a {kind}; pass a blocking Connection, Subscriber or \
                         Listener, a descriptor, or an object with fileno()"
                    );
                    Err(PyTypeError::new_err(message).into())
                }
                outcome => Ok(Self::Descriptor(outcome?)),
            }
        }
    }
}

/// What one look at all members has shown.
struct Seen {
    /// The indices of those that are ready.
    ready: Vec<usize>,
    /// The most eager mode of the others that are in shared memory, and where their peers run.
    mode: Wait,
    peer: Peer,
}

/// Looks at each member once. If none is ready, it sleeps as `until` allows.
fn look_at_all(members: &[Member<'_>], arm: bool, until: Deadline) -> Outcome<Seen> {
    let (mut ready, mut descriptors, mut sleep) = (Vec::new(), Vec::new(), Sleep::until(until));
    let (mut mode, mut peer) = (Wait::Block, Peer::Unknown);
    for (index, member) in members.iter().enumerate() {
        match *member {
            Member::Ours(slot, wait) => match slot.look(Interest::Recv, arm, &mut sleep)? {
                Hint::Ready => ready.push(index),
                hint if hint == Hint::Unknown || wait == Wait::Block => {}
                hint => {
                    mode = if mode == Wait::Spin { mode } else { wait };
                    peer = if peer == Peer::Elsewhere { peer } else { hint.into() };
                }
            },
            Member::Descriptor(fd) => {
                descriptors.push((index, sleep.entries.len()));
                sleep.watch(fd, Interest::Recv);
            }
        }
    }
    if !ready.is_empty() {
        sleep.until = Deadline::NOW;
    }
    if sleep.until != Deadline::NOW || !descriptors.is_empty() {
        sleep.run()?;
    }
    for (index, entry) in descriptors {
        match sleep.entries[entry] {
            libc::pollfd { revents: 0, .. } => {}
            libc::pollfd { revents: libc::POLLNVAL, fd, .. } => {
                return Err(PyValueError::new_err(format!("descriptor {fd} is not open")).into());
            }
            _ => ready.push(index),
        }
    }
    ready.sort_unstable();
    Ok(Seen { ready, mode, peer })
}

/// Takes the steps of `idle` until a member is ready or `time` has passed. The first look that
/// finds nothing begins it.
fn wait_for(
    members: &[Member<'_>],
    time: Duration,
    idle: &mut Option<Idle>,
    backoff: &mut Backoff,
) -> Outcome<Vec<usize>> {
    let (start, mut step) = (now(), Step::Spin);
    let (end, mut moment) = (start + time, start);
    if start >= NEXT_CHECK.get() {
        NEXT_CHECK.set(start + CHECK_EVERY);
        step = Step::Check;
    }
    loop {
        let is_last = moment >= end;
        let sleeps = step == Step::Sleep && !is_last;
        let until = if sleeps { Deadline::after(end - moment) } else { Deadline::NOW };
        let seen = look_at_all(members, sleeps || is_last || step == Step::Check, until)?;
        if !seen.ready.is_empty() || is_last {
            if let Some(idle) = idle.as_mut().filter(|_| !seen.ready.is_empty()) {
                idle.found(backoff, now);
            }
            return Ok(seen.ready);
        }
        let idle = idle.get_or_insert_with(|| {
            let mut idle = Idle::new(seen.mode);
            idle.begin(backoff);
            idle
        });
        moment = now();
        step = idle.next(backoff, seen.peer, moment);
        if matches!(step, Step::Yield | Step::Check) {
            thread::yield_now();
        }
    }
}

/// Wait until one of objects is ready, and return those that are, or [] after timeout.
///
/// An object is a Connection or Subscriber that has a message or has ended, a Listener that has a
/// client, or a file or descriptor that is readable. Being ready is now and then spurious, so
/// follow this with try_recv() or try_accept().
#[pyfunction]
#[pyo3(signature = (objects, timeout = None))]
pub(crate) fn wait<'py>(
    objects: &Bound<'py, PyAny>,
    timeout: Option<Float>,
) -> Outcome<Vec<Bound<'py, PyAny>>> {
    let (py, deadline) = (objects.py(), deadline(timeout)?);
    if objects.is_instance_of::<Connection>() || objects.is_instance_of::<Subscriber>() {
        // Iterating over it would take its messages.
        return Err(PyTypeError::new_err("wait() takes a list; write wait([connection])").into());
    }
    let objects = Vec::from_iter(items_of(objects)?);
    let members = objects.iter().map(Member::to_receive_from).collect::<Outcome<Vec<_>>>()?;
    let (mut idle, mut backoff) = (None, BACKOFF.get());
    loop {
        let time = deadline.remaining().map_or(SLICE, |left| left.min(SLICE));
        let ready = py.detach(|| wait_for(&members, time, &mut idle, &mut backoff))?;
        BACKOFF.set(backoff);
        if !ready.is_empty() || deadline.has_passed() {
            return Ok(ready.into_iter().map(|index| objects[index].clone()).collect());
        }
        check_signals(py)?;
    }
}
