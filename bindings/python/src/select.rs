//! Waiting for several objects at once.
//!
//! Rust's `WaitSet` owns its members, but a Python object can be used or closed from anywhere. So
//! this keeps nothing between calls, as `select.select` does.

use std::cell::Cell;
use std::os::fd::RawFd;
use std::time::Duration;

use ipc_transports::readiness::{Hint, Source};
use ipc_transports::{Deadline, Interest, Wait};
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
use crate::slot::{Held, SLICE, Slot};

/// How long a wait watches shared memory before it sleeps, as a connection's own wait does.
const SPIN: Duration = Duration::from_micros(50);
/// Only `arm` notices a death, so it is called this often even if there is always a message.
const ARM_EVERY: Duration = Duration::from_millis(2);
/// How soon to look again at an object that another thread is using.
const BUSY: Duration = Duration::from_millis(1);

/// A [`Slot`] of any type that can be waited for.
pub(crate) trait Watchable: Sync {
    /// Unless it must `arm`, it makes do with a hint from shared memory. What was armed and is not
    /// ready gives [`Hint::Unknown`], and is added to `sleep`.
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
    Ok(if readiness.is_ready() { Hint::Ready } else { Hint::Unknown })
}

pub(crate) enum Member<'a> {
    /// With whether its wait mode allows spinning.
    Ours(&'a dyn Watchable, bool),
    Descriptor(RawFd),
}

impl<'a> Member<'a> {
    pub(crate) fn to_receive_from(object: &'a Bound<'_, PyAny>) -> Outcome<Self> {
        if let Ok(connection) = object.cast::<Connection>().map(Bound::get) {
            Ok(Self::Ours(&connection.inbox, connection.wait != Wait::Block))
        } else if let Ok(subscriber) = object.cast::<Subscriber>().map(Bound::get) {
            Ok(Self::Ours(&subscriber.inbox, subscriber.wait != Wait::Block))
        } else if let Ok(listener) = object.cast::<Listener>() {
            Ok(Self::Ours(&listener.get().inbox, false))
        } else if let Ok(connecting) = object.cast::<Connecting>() {
            Ok(Self::Ours(&*connecting.get().slot, false))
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

/// Looks at each member once, and returns the indices of those that are ready. If none is, it
/// sleeps as `until` allows. `spins` says whether a member's next message is worth spinning for.
fn look_at_all(
    members: &[Member<'_>],
    arm: bool,
    until: Deadline,
    spins: &mut bool,
) -> Outcome<Vec<usize>> {
    let (mut ready, mut descriptors, mut sleep) = (Vec::new(), Vec::new(), Sleep::until(until));
    *spins = false;
    for (index, member) in members.iter().enumerate() {
        match *member {
            Member::Ours(slot, may_spin) => match slot.look(Interest::Recv, arm, &mut sleep)? {
                Hint::Ready => ready.push(index),
                hint => *spins |= may_spin && hint == Hint::NotYet,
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
    Ok(ready)
}

/// Spins briefly, and then sleeps until a member is ready or `until` passes.
fn wait_until(members: &[Member<'_>], until: Deadline) -> Outcome<Vec<usize>> {
    thread_local!(static ARM_AT: Cell<Deadline> = const { Cell::new(Deadline::NOW) });
    let mut spins = !ARM_AT.get().has_passed();
    if !spins {
        ARM_AT.set(Deadline::after(ARM_EVERY));
    }
    let spin_until = until.within(SPIN);
    while spins && !spin_until.has_passed() {
        let ready = look_at_all(members, false, Deadline::NOW, &mut spins)?;
        if !ready.is_empty() {
            return Ok(ready);
        }
    }
    loop {
        let is_last = until.has_passed();
        let ready = look_at_all(members, true, until, &mut spins)?;
        if is_last || !ready.is_empty() {
            return Ok(ready);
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
    loop {
        let ready = py.detach(|| wait_until(&members, deadline.within(SLICE)))?;
        if !ready.is_empty() || deadline.has_passed() {
            return Ok(ready.into_iter().map(|index| objects[index].clone()).collect());
        }
        check_signals(py)?;
    }
}
