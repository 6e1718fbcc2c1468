//! Waiting for several objects at once.
//!
//! Rust's `WaitSet` owns its members, but a Python object can be used or closed from anywhere. So
//! this keeps no members between calls, like `select.select`. Each object has its own forecast. A
//! *look* is one readiness check that does not block.

use std::cell::{Cell, RefCell};
use std::os::fd::RawFd;
use std::thread;
use std::time::Duration;

use ipc_transports::readiness::{Hint, Source};
use ipc_transports::{Deadline, Interest, Wait};
use ipc_wait::{Arrival, Backoff, CHECK_EVERY, Forecast, Idle, Peer, Policy, Step, now};
use parking_lot::Mutex;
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
    static WAITING: RefCell<(Idle, Backoff)> = RefCell::new((Idle::new(Policy::BLOCK), Backoff::NONE));
    /// Only `arm` notices a death, so it is called at this time even if there is always a message.
    static NEXT_CHECK: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// A [`Slot`] of any type that can be waited for.
pub(crate) trait Watchable: Sync {
    /// Checks readiness. Unless `arm` is set, a hint from shared memory is enough, where there is
    /// one. If it arms the source, it adds the descriptors to `sleep`.
    fn look(&self, interest: Interest, arm: bool, sleep: &mut Sleep) -> Outcome<Hint>;

    /// What shared memory shows of a receive. It never arms.
    fn glance(&self) -> Hint {
        Hint::Unknown
    }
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

    fn glance(&self) -> Hint {
        match self.slot.hold_if_open() {
            _ if self.has_pending() || self.slot.is_closed() => Hint::Ready,
            Some(mut held) => held.get().ready_hint(Interest::Recv),
            None => Hint::Unknown,
        }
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
    /// A connection or a subscriber, whose readiness may show in shared memory.
    Receiver(&'a dyn Watchable, Policy, &'a Mutex<Forecast>),
    Ours(&'a dyn Watchable),
    Descriptor(RawFd),
}

impl<'a> Member<'a> {
    pub(crate) fn to_receive_from(object: &'a Bound<'_, PyAny>) -> Outcome<Self> {
        if let Ok(connection) = object.cast::<Connection>().map(Bound::get) {
            Ok(Self::Receiver(&connection.inbox, connection.policy, &connection.inbox.forecast))
        } else if let Ok(subscriber) = object.cast::<Subscriber>().map(Bound::get) {
            Ok(Self::Receiver(&subscriber.inbox, subscriber.policy, &subscriber.inbox.forecast))
        } else if let Ok(listener) = object.cast::<Listener>() {
            Ok(Self::Ours(&listener.get().inbox))
        } else if let Ok(connecting) = object.cast::<Connecting>() {
            Ok(Self::Ours(&*connecting.get().slot))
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

/// Calls `call` with the forecast of `member`, if it has one that no other thread is using.
fn with_forecast<T>(member: &Member<'_>, call: impl FnOnce(&mut Forecast) -> T) -> Option<T> {
    let Member::Receiver(_, Policy { mode: Wait::Adaptive, .. }, forecast) = member else {
        return None;
    };
    forecast.try_lock().map(|mut forecast| call(&mut forecast))
}

/// What one look at all members has shown.
struct Seen {
    /// The indices of those that are ready.
    ready: Vec<usize>,
    /// The most eager policy of the others that are in shared memory, and where their peers run.
    policy: Policy,
    peer: Peer,
}

/// Looks at each member once. If none is ready, it sleeps as `until` allows.
fn look_at_all(members: &[Member<'_>], arm: bool, until: Deadline) -> Outcome<Seen> {
    let (mut ready, mut descriptors, mut sleep) = (Vec::new(), Vec::new(), Sleep::until(until));
    let (mut policy, mut peer) = (Policy::BLOCK, Peer::Unknown);
    for (index, member) in members.iter().enumerate() {
        match *member {
            Member::Ours(slot) => {
                ready.extend(
                    (slot.look(Interest::Recv, arm, &mut sleep)? == Hint::Ready).then_some(index),
                );
            }
            Member::Receiver(slot, own, _) => match slot.look(Interest::Recv, arm, &mut sleep)? {
                Hint::Ready => ready.push(index),
                hint if hint == Hint::Unknown || own.mode == Wait::Block => {}
                hint => {
                    policy = if policy.mode == Wait::Spin { policy } else { own };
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
    Ok(Seen { ready, policy, peer })
}

/// Takes the steps of `idle` until a member is ready or `time` has passed. The first look that
/// finds nothing begins it.
fn wait_for(
    members: &[Member<'_>],
    time: Duration,
    (idle, backoff): &mut (Idle, Backoff),
) -> Outcome<Vec<usize>> {
    let (start, mut step) = (now(), Step::Spin);
    let (end, mut moment) = (start + time, start);
    if start >= NEXT_CHECK.get() {
        NEXT_CHECK.set(start + CHECK_EVERY);
        step = Step::Check;
    }
    loop {
        let left = end.saturating_sub(moment);
        let sleep = match step {
            Step::Nap(nap) => nap.min(left),
            Step::Sleep => left,
            _ => Duration::ZERO,
        };
        let until = if sleep.is_zero() { Deadline::NOW } else { Deadline::after(sleep) };
        let seen =
            look_at_all(members, !sleep.is_zero() || left.is_zero() || step == Step::Check, until)?;
        if !seen.ready.is_empty() {
            let arrival = idle.is_waiting().then(|| idle.found(backoff, now).arrival).flatten();
            for &index in &seen.ready {
                with_forecast(&members[index], |it| {
                    it.arrived(arrival.unwrap_or(Arrival::awake(start)))
                });
            }
        }
        if !seen.ready.is_empty() || left.is_zero() {
            return Ok(seen.ready);
        }
        if !idle.is_waiting() {
            if idle.policy() != seen.policy {
                *idle = Idle::new(seen.policy);
            }
            idle.begin(backoff);
        }
        moment = now();
        // A sleep ends without saying who is ready, so the policy hears of it only after a look.
        if !sleep.is_zero() {
            step = Step::Spin;
            continue;
        }
        step = idle.next(backoff, seen.peer, moment, |limit| {
            let window = |member| with_forecast(member, |it| it.window(moment, limit))?;
            members.iter().filter_map(window).filter(|window| !window.has_closed(moment)).min()
        });
        if matches!(step, Step::Yield | Step::Check) {
            thread::yield_now();
        }
    }
}

/// Wait until one of objects is ready, and return those that are, or [] after timeout.
///
/// An object is ready if it is a Connection or Subscriber that has a message or has ended, a
/// Listener that has a client, or a file or descriptor that is readable. Readiness can be spurious,
/// so follow this with try_recv() or try_accept().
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
    WAITING.with_borrow_mut(|(idle, _)| idle.cancel());
    loop {
        let time = deadline.remaining().map_or(SLICE, |left| left.min(SLICE));
        let ready =
            py.detach(|| WAITING.with_borrow_mut(|state| wait_for(&members, time, state)))?;
        if !ready.is_empty() || deadline.has_passed() {
            return Ok(ready.into_iter().map(|index| objects[index].clone()).collect());
        }
        check_signals(py)?;
    }
}
