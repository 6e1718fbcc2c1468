//! Waiting for many connections on one thread.
//!
//! | Module | Job |
//! |---|---|
//! | this one | what users call |
//! | `kernel` | which descriptors the kernel watches, and for whom |
//! | `members` | what is in a set, by key |
//! | `scheduler` | which members to poll, and which to leave to the kernel |
//! | `timetable` | whose message is due next |

mod kernel;
mod key;
mod members;
mod scheduler;
mod timetable;

use std::fmt;
use std::ops::{Index, IndexMut};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use ipc_core::readiness::Source;
use ipc_core::{Deadline, Error, Interest, Listener, Options, Readiness, Result};

pub use self::key::Key;
use self::key::Watch;
use self::members::Member;
use self::scheduler::{Found, Scheduler};
use crate::{Arrival, Policy, Waiter, now};

/// What [`WaitSet::wait`] waits for, in `TimedOut`.
const EVENT: &str = "an event in the wait set";

/// Lets one thread wait for any number of connections, listeners and descriptors.
///
/// `T` is a transport, `AnyTransport` for a mix of them, a half, or a typed channel. The set owns
/// its connections, and `set[key]` gives access to one. If you assign another connection to
/// `set[key]`, the set watches it for the same events.
///
/// The set is fair: members that are ready take turns, one event each. Use the `try_` calls on
/// them, because a blocking call delays all the others.
///
/// A wait spins, sleeps or adapts as [`Options::wait`] says, with one spin budget for the whole
/// set. The set learns each connection's timing, and spins only on those that were just active or
/// have a message due, so idle ones cost nothing. A shared-memory connection that was opened with
/// `Wait::Spin` gets no wake-ups from its peer, so it keeps the whole set spinning.
///
/// The set is itself a [`Source`], so it fits in another event loop: call [`arm`](Self::arm) before
/// each sleep, and [`try_wait`](Self::try_wait) after it.
#[doc(alias = "select", alias = "poll", alias = "epoll")]
pub struct WaitSet<T> {
    scheduler: Scheduler<T>,
    waiter: Waiter,
}

/// What [`WaitSet::wait`] returns.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<T> {
    /// A listener has accepted this client. [`insert`](WaitSet::insert) it, or drop it.
    Incoming(T),
    /// This connection has a message or has ended. The event repeats for as long as that holds, and
    /// is now and then spurious.
    Ready(Key),
    /// This connection has room to send. It comes once for each [`WaitSet::watch`].
    Room(Key),
    /// This descriptor of yours is ready. The event repeats for as long as it is.
    Descriptor(Key),
    /// A [`Waker`] was used. Several wake-ups may come as one event.
    Woken,
    /// The set can no longer wait for this member, and has stopped watching it. Remove the member.
    /// A listener that was shut down is reported this way, once, with `Disconnected`.
    Failed(Key, Error),
}

/// Interrupts a [`WaitSet::wait`] from any thread.
#[derive(Clone, Debug)]
pub struct Waker(Arc<mio::Waker>);

impl Waker {
    /// Makes the set's present or next wait return [`Event::Woken`].
    pub fn wake(&self) {
        // No error is expected: mio writes to a descriptor that it owns, and drains it if it is
        // full.
        let _ = self.0.wake();
    }
}

impl<T: Source> WaitSet<T> {
    /// An empty set that waits as `options` says.
    ///
    /// # Errors
    /// [`Error::Io`] if the process has run out of descriptors.
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { scheduler: Scheduler::new()?, waiter: Waiter::for_kernel(Policy::of(options)) })
    }

    /// Adds a connection, and watches it for messages unless it is a sending half.
    ///
    /// # Errors
    /// [`Error::Unsupported`] for a transport that is not pollable, such as `dbus` or `quic`. The
    /// connection is dropped after any error.
    pub fn insert(&mut self, connection: T) -> Result<Key> {
        let interest = connection.receives().then_some(Interest::Recv);
        self.scheduler.add(Member::Connection(connection), interest)
    }

    /// Adds a listener, whose clients come as [`Event::Incoming`]. Removing it closes it.
    ///
    /// # Errors
    /// [`Error::Unsupported`] for a transport that is not pollable, such as `dbus` or `quic`.
    pub fn add_listener(
        &mut self,
        listener: impl Listener<Transport = T> + Send + 'static,
    ) -> Result<Key> {
        self.add_listener_with(listener, |client| client)
    }

    /// Like [`add_listener`](Self::add_listener), for a listener whose clients `wrap` has to turn
    /// into a `T`, as `AnyTransport::new` or `|client| Typed::new(client, Json)` do.
    pub fn add_listener_with<L: Listener + Send + 'static>(
        &mut self,
        listener: L,
        wrap: impl FnMut(L::Transport) -> T + Send + 'static,
    ) -> Result<Key> {
        self.scheduler.add(Member::Listener(Box::new((listener, wrap))), Some(Interest::Recv))
    }

    /// Adds a descriptor of your own, to be reported while it is readable ([`Interest::Recv`]) or
    /// writable ([`Interest::Send`]). The set keeps a duplicate of it open until it is removed.
    /// A regular file is always ready.
    ///
    /// # Errors
    /// [`Error::Io`] if the process has run out of descriptors, or the system cannot watch this
    /// one.
    pub fn add_descriptor(&mut self, descriptor: impl AsFd, interest: Interest) -> Result<Key> {
        let copy = descriptor.as_fd().try_clone_to_owned();
        let copy = copy.map_err(|cause| Error::io("duplicate a descriptor", cause))?;
        self.scheduler.add(Member::Descriptor(copy), Some(interest))
    }

    /// Takes a member out, and returns it if it is a connection. A key is never used again, so one
    /// that was removed before gives `None`.
    pub fn remove(&mut self, key: Key) -> Option<T> {
        match self.scheduler.remove(key)? {
            Member::Connection(connection) => Some(connection),
            _ => None,
        }
    }

    /// Starts to watch a member. [`Interest::Send`] on a connection asks for one [`Event::Room`]:
    /// call it after a send has found no room.
    pub fn watch(&mut self, key: Key, interest: Interest) {
        self.scheduler.watch(Watch { key, interest });
    }

    /// Stops watching a member, such as a client whose requests must wait until it has taken its
    /// replies. Meanwhile the set does not report that the member has disconnected, unless it is
    /// watched for room.
    pub fn unwatch(&mut self, key: Key, interest: Interest) {
        self.scheduler.unwatch(Watch { key, interest });
    }

    /// The connection with this key.
    pub fn get(&self, key: Key) -> Option<&T> {
        self.scheduler.members.connection(key)
    }

    /// The connection with this key, to send or receive on.
    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.scheduler.lend(key)
    }

    /// The keys of the connections.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.scheduler.members.connection_keys()
    }

    /// How many connections it has. Listeners and descriptors do not count.
    pub fn len(&self) -> usize {
        self.scheduler.members.connections()
    }

    /// Whether it has no connection.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns a handle with which other threads can interrupt a wait.
    pub fn waker(&self) -> Waker {
        Waker(Arc::clone(&self.scheduler.waker))
    }

    /// Waits for the next event.
    ///
    /// # Errors
    /// Those of a listener's `accept`, such as a lack of descriptors. The set still works
    /// afterwards.
    #[inline]
    pub fn wait(&mut self) -> Result<Event<T>> {
        self.wait_by(Deadline::NEVER)
    }

    /// Like [`wait`](Self::wait), and fails with [`Error::TimedOut`] after `timeout`.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<Event<T>> {
        self.wait_by(Deadline::after(timeout))
    }

    /// Like [`wait`](Self::wait), but returns `None` unless there is an event now.
    pub fn try_wait(&mut self) -> Result<Option<Event<T>>> {
        ipc_core::unless_timed_out(self.wait_by(Deadline::NOW))
    }

    /// Like [`wait`](Self::wait), and fails with [`Error::TimedOut`] at `deadline`.
    #[inline]
    pub fn wait_by(&mut self, deadline: Deadline) -> Result<Event<T>> {
        // A listener can be ready without having a client. Past the deadline, the other members
        // still get one turn each.
        let mut turns = self.scheduler.members.len();
        loop {
            let found = self.find(deadline)?;
            // An event is as large as a connection, so the usual one is built where it is returned.
            if let Found::Member(watch @ Watch { key, interest: Interest::Recv }) = found {
                if self.get(key).is_some() {
                    self.scheduler.timetable.arrived(watch.token(), || Arrival::awake(now()));
                    return Ok(Event::Ready(key));
                }
            }
            if let Some(event) = self.event_for(found)? {
                return Ok(event);
            }
            if deadline.has_passed() {
                turns = turns.checked_sub(1).ok_or(Error::timed_out(EVENT))?;
            }
        }
    }

    /// Returns [`Readiness::Ready`] if the set has work to do, and otherwise one file descriptor to
    /// sleep on for the whole set. The rules are those of a connection's `arm`.
    pub fn arm(&mut self) -> Result<Readiness<'_>> {
        let found = self.scheduler.sleep(Deadline::NOW)?;
        Ok(self.scheduler.readiness(found))
    }

    #[inline]
    fn find(&mut self, deadline: Deadline) -> Result<Found> {
        let Self { scheduler, waiter } = self;
        scheduler.tend_if_due()?;
        if let Some(found) = scheduler.look_once() {
            return Ok(found);
        }
        for _ in 0..waiter.opening(deadline) {
            if scheduler.shares_cpu() == Some(true) {
                break;
            }
            if let Some(found) = scheduler.spin(false)? {
                waiter.paid();
                return Ok(found);
            }
        }
        if deadline != Deadline::NOW {
            let shares_cpu = scheduler.shares_cpu();
            if let Some(found) = waiter.wait_for(deadline, || shares_cpu, scheduler)? {
                return Ok(found);
            }
        }
        // The caller may now sleep on the set's descriptor, so every member has to be armed.
        let spins = waiter.never_sleeps();
        let found = if spins { scheduler.spin(true) } else { scheduler.sleep(Deadline::NOW) };
        found?.ok_or(Error::timed_out(EVENT))
    }

    /// Any event but [`Event::Ready`].
    #[inline(never)]
    fn event_for(&mut self, found: Found) -> Result<Option<Event<T>>> {
        let watch @ Watch { key, .. } = match found {
            Found::Member(watch) => watch,
            Found::Woken => return Ok(Some(Event::Woken)),
            Found::Failed(key, error) => return Ok(Some(Event::Failed(key, *error))),
        };
        Ok(match self.scheduler.members.get_mut(key).map(|slot| &mut slot.member) {
            Some(Member::Connection(_)) => {
                self.scheduler.unwatch(watch);
                Some(Event::Room(key))
            }
            Some(Member::Listener(listener)) => match listener.next_client() {
                Err(error @ Error::Disconnected { .. }) => {
                    self.scheduler.unwatch(watch);
                    Some(Event::Failed(key, error))
                }
                outcome => outcome?.map(Event::Incoming),
            },
            Some(Member::Descriptor(_)) => Some(Event::Descriptor(key)),
            None => None,
        })
    }
}

impl<T: Source> Source for WaitSet<T> {
    fn arm(&mut self, _: Interest) -> Result<Readiness<'_>> {
        Self::arm(self)
    }
}

/// The file descriptor that [`WaitSet::arm`] returns. You can also sleep on it after a wait has
/// timed out, but only `arm` tells you when to check again without a wake-up.
impl<T> AsFd for WaitSet<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.scheduler.as_fd()
    }
}

const NO_CONNECTION: &str = "the wait set has no connection with this key";

/// Panics if the key is not that of a connection in the set.
impl<T: Source> Index<Key> for WaitSet<T> {
    type Output = T;

    fn index(&self, key: Key) -> &T {
        self.get(key).expect(NO_CONNECTION)
    }
}

impl<T: Source> IndexMut<Key> for WaitSet<T> {
    #[inline]
    fn index_mut(&mut self, key: Key) -> &mut T {
        self.get_mut(key).expect(NO_CONNECTION)
    }
}

impl<T> fmt::Debug for WaitSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WaitSet({} members)", self.scheduler.members.len())
    }
}
