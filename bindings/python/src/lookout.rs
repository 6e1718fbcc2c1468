//! All the waits of one event loop.
//!
//! While a message is likely, the loop polls shared memory between its other work, which spares
//! both sides their system calls. Each such poll is a *look*. Other waits sleep in a selector of
//! their own. The loop watches only that selector's descriptor, since adding and removing a reader
//! costs it more than a message does.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;
use std::{io, mem, thread};

use ipc_transports::readiness::Hint;
use ipc_transports::{Deadline, Error, Interest, Wait};
use ipc_wait::{Backoff, Idle, Peer, Policy, Step, now};
use mio::unix::SourceFd;
use mio::{Events, Poll, Token};
use pyo3::prelude::*;

use crate::broadcast::Publisher;
use crate::connection::Connection;
use crate::errors::Outcome;
use crate::select::{Member, Watchable};
use crate::sleep::Sleep;

/// While other sources keep the loop busy, a silent one is polled this many times before it sleeps.
const MOST_LOOKS: u32 = 100;

/// Python's name for one direction of one source.
type Key = usize;

/// A wait that does not sleep yet.
struct Awake {
    key: Key,
    source: Py<PyAny>,
    interest: Interest,
    looks: u32,
}

/// Tells an event loop which of its waits to retry. A cancelled wait may be reported once more.
#[pyclass(module = "ipc_transports._native")]
pub(crate) struct Lookout {
    awake: Vec<Awake>,
    idle: Idle,
    backoff: Backoff,
    has_slept: bool,
    selector: Poll,
    /// The waits that sleep on each descriptor, and whether each waits for it to be writable.
    asleep: HashMap<RawFd, Vec<(Key, bool)>>,
    alarms: HashMap<Key, Duration>,
    agenda: BTreeSet<(Duration, Key)>,
}

/// What to arm for a wait on `source`.
fn slot_of<'a>(source: &'a Bound<'_, PyAny>, interest: Interest) -> Outcome<&'a dyn Watchable> {
    if let Ok(publisher) = source.cast::<Publisher>() {
        return Ok(&*publisher.get().outbox.slot);
    }
    if interest == Interest::Send {
        return Ok(&*source.cast::<Connection>().map_err(PyErr::from)?.get().outbox.slot);
    }
    match Member::to_receive_from(source)? {
        Member::Ours(slot) | Member::Receiver(slot, ..) => Ok(slot),
        Member::Descriptor(_) => Err(Error::unsupported("a descriptor needs no arming").into()),
    }
}

impl Awake {
    /// What shared memory shows, if this wait may spin, and under which policy.
    fn glance(&self, py: Python<'_>) -> Option<(Hint, Policy)> {
        let source = (self.interest == Interest::Recv).then(|| self.source.bind(py))?;
        let Ok(Member::Receiver(slot, policy, _)) = Member::to_receive_from(source) else {
            return None;
        };
        let hint = slot.glance();
        let may_spin =
            hint != Hint::Unknown && policy.mode != Wait::Block && self.looks < MOST_LOOKS;
        // A loop has other work, so it never spins for good.
        (may_spin || hint == Hint::Ready)
            .then_some((hint, Policy { mode: Wait::Adaptive, ..policy }))
    }
}

impl Lookout {
    /// Arms the source, and says whether it is ready already.
    fn put_to_sleep(&mut self, py: Python<'_>, wait: &Awake) -> Outcome<bool> {
        let mut sleep = Sleep::until(Deadline::NEVER);
        if slot_of(wait.source.bind(py), wait.interest)?.look(wait.interest, true, &mut sleep)?
            == Hint::Ready
        {
            return Ok(true);
        }
        for entry in sleep.entries {
            let sleeper = (wait.key, entry.events == libc::POLLOUT);
            self.watch(entry.fd, sleeper).map_err(ipc_sys::cannot_select)?;
        }
        self.set_alarm(wait.key, sleep.until.remaining().map(|left| now() + left));
        Ok(false)
    }

    /// Registering again makes the selector report a descriptor that is ready already.
    fn watch(&mut self, fd: RawFd, sleeper: (Key, bool)) -> io::Result<()> {
        let sleepers = self.asleep.entry(fd).or_default();
        if !sleepers.contains(&sleeper) {
            sleepers.push(sleeper);
        }
        let of = |(_, writes): &(Key, bool)| {
            if *writes { mio::Interest::WRITABLE } else { mio::Interest::READABLE }
        };
        let interests = sleepers.iter().map(of).fold(of(&sleeper), mio::Interest::add);
        let (registry, source, token) =
            (self.selector.registry(), &mut SourceFd(&fd), Token(fd as usize));
        registry
            .reregister(source, token, interests)
            .or_else(|_| registry.register(source, token, interests))
    }

    fn set_alarm(&mut self, key: Key, time: Option<Duration>) {
        if let Some(old) = self.alarms.remove(&key) {
            self.agenda.remove(&(old, key));
        }
        if let Some(time) = time {
            self.alarms.insert(key, time);
            self.agenda.insert((time, key));
        }
    }

    /// Takes a step of the idle policy after a look that found nothing, and says whether to look again.
    fn goes_on(&mut self, py: Python<'_>, policy: Policy, peer: Peer) -> bool {
        if !self.idle.is_waiting() {
            if self.idle.policy() != policy {
                self.idle = Idle::new(policy);
            }
            self.idle.begin(&mut self.backoff);
        }
        match self.idle.next(&mut self.backoff, peer, now(), |_| None) {
            // A round of the loop makes a system call anyway, and yielding lets other processes run
            // on a busy machine.
            Step::Spin | Step::Yield => py.detach(thread::yield_now),
            _ => self.has_slept = true,
        }
        !self.has_slept
    }
}

#[pymethods]
impl Lookout {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self {
            awake: Vec::new(),
            idle: Idle::new(Policy::BLOCK),
            backoff: Backoff::NONE,
            has_slept: false,
            selector: ipc_sys::above_standard_streams(Poll::new)?,
            asleep: HashMap::new(),
            alarms: HashMap::new(),
            agenda: BTreeSet::new(),
        })
    }

    /// The descriptor that is readable when woken() has news.
    fn fileno(&self) -> RawFd {
        self.selector.as_raw_fd()
    }

    /// Begin a wait, which look() goes on with.
    fn add(&mut self, key: Key, source: Py<PyAny>, sending: bool) {
        let interest = if sending { Interest::Send } else { Interest::Recv };
        self.awake.push(Awake { key, source, interest, looks: 0 });
    }

    /// Return the waits to try, those that have failed with their errors, and whether to look again.
    fn look(&mut self, py: Python<'_>) -> (Vec<Key>, Vec<(Key, PyErr)>, bool) {
        let (mut ready, mut sleepy, mut eager) = (Vec::new(), Vec::new(), None);
        let mut peer = Peer::Elsewhere;
        for mut wait in mem::take(&mut self.awake) {
            match wait.glance(py) {
                None => sleepy.push(wait),
                Some((Hint::Ready, _)) => ready.push(wait.key),
                Some((hint, policy)) => {
                    peer = if hint == Hint::PeerSharesCpu { Peer::SameCpu } else { peer };
                    (eager, wait.looks) = (Some(policy), wait.looks + 1);
                    self.awake.push(wait);
                }
            }
        }
        if (mem::take(&mut self.has_slept) || !ready.is_empty()) && self.idle.is_waiting() {
            self.idle.found(&mut self.backoff, now);
        }
        if ready.is_empty() && eager.is_some_and(|policy| !self.goes_on(py, policy, peer)) {
            sleepy.append(&mut self.awake);
        }
        let mut failed = Vec::new();
        for wait in sleepy {
            match self.put_to_sleep(py, &wait) {
                Ok(is_ready) => ready.extend(is_ready.then_some(wait.key)),
                Err(error) => failed.push((wait.key, error.into())),
            }
        }
        if self.awake.is_empty() && !self.has_slept {
            self.idle.cancel();
        }
        (ready, failed, !self.awake.is_empty())
    }

    /// Return the waits whose descriptors are ready, or whose time has come.
    fn woken(&mut self) -> Vec<Key> {
        let (mut events, time) = (Events::with_capacity(256), now());
        // After a signal the descriptor stays readable.
        let _ = self.selector.poll(&mut events, Some(Duration::ZERO));
        let sleepers =
            events.iter().filter_map(|event| self.asleep.remove(&(event.token().0 as RawFd)));
        let mut keys = Vec::from_iter(sleepers.flatten().map(|(key, _)| key));
        keys.extend(self.agenda.iter().take_while(|(due, _)| *due <= time).map(|(_, key)| *key));
        keys.iter().for_each(|&key| self.set_alarm(key, None));
        keys
    }

    /// Return in how many seconds a wait's time comes, if any has one.
    fn next_alarm(&self) -> Option<f64> {
        self.agenda.first().map(|(due, _)| due.saturating_sub(now()).as_secs_f64())
    }
}
