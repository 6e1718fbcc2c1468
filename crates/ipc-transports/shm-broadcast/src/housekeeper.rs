//! The *housekeeper*: the one thread in a process that admits subscribers and trims memory for all
//! its publishers. It runs while there are any, sleeps until one of their sockets or timers has
//! work for it, and is on no message's path.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ipc_core::{Error, Result};
use ipc_sys::fork::{self, Owner};
use ipc_sys::{self as sys, Socket, cannot_select};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token, Waker};

const WAKER: Token = Token(0);

/// Work that the housekeeper does for one publisher.
pub(crate) trait Chore: Send + Sync {
    /// Does what there is to do, and returns when to be called again even if no socket has news.
    /// `forks` is the count of [`fork::hold_off`], which is held meanwhile.
    fn tend(&self, watch: &mut Watch<'_>, forks: u32) -> Option<Instant>;
}

/// Lets a chore register the sockets to watch. Closing a socket ends its watch.
pub(crate) struct Watch<'a>(&'a Registry, Token, &'a mut Vec<Box<dyn FnOnce()>>);

impl Watch<'_> {
    /// Calls the user's code once no lock is held.
    pub(crate) fn later(&mut self, call: impl FnOnce() + 'static) {
        self.2.push(Box::new(call));
    }

    /// Tends the chore whenever `socket` gets input.
    pub(crate) fn input(&self, socket: &Socket) -> io::Result<()> {
        self.add(socket, Interest::READABLE)
    }

    /// Tends the chore when the peer closes `socket`. Except on Linux, each wake-up byte on the
    /// socket does so too.
    pub(crate) fn end(&self, socket: &Socket) -> io::Result<()> {
        #[cfg(all(target_os = "linux", not(ipc_portable)))]
        return self.add(socket, Interest::PRIORITY).and_then(|()| {
            self.0.reregister(&mut SourceFd(&socket.as_raw_fd()), self.1, Interest::PRIORITY)
        });
        #[cfg(any(not(target_os = "linux"), ipc_portable))]
        self.input(socket)
    }

    fn add(&self, socket: &Socket, interest: Interest) -> io::Result<()> {
        match self.0.register(&mut SourceFd(&socket.as_raw_fd()), self.1, interest) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome,
        }
    }
}

/// Each chore by its token, with the time at which it is due.
type Chores = BTreeMap<usize, (Weak<dyn Chore>, Option<Instant>)>;

/// What the thread shares with the others.
struct Shared {
    chores: Mutex<Chores>,
    waker: Waker,
    is_poked: AtomicBool,
    stops: AtomicBool,
}

impl Shared {
    fn chores(&self) -> MutexGuard<'_, Chores> {
        self.chores.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, mut poll: Poll) {
        let (mut events, mut next) = (Events::with_capacity(256), None::<Instant>);
        while !self.stops.load(Relaxed) {
            let timeout = next.map(|at| at.saturating_duration_since(Instant::now()));
            match poll.poll(&mut events, timeout) {
                // The program has closed our descriptor. Publishers then answer when they run out
                // of room.
                Err(cause) if cause.kind() != ErrorKind::Interrupted => return,
                _ => {}
            }
            let (forks, now, mut later) = (fork::hold_off(), Instant::now(), Vec::new());
            for token in self.due(&events, now) {
                let Some(chore) = self.chores().get(&token).and_then(|it| it.0.upgrade()) else {
                    continue;
                };
                let again =
                    chore.tend(&mut Watch(poll.registry(), Token(token), &mut later), *forks);
                if let Some((_, due)) = self.chores().get_mut(&token) {
                    *due = due.or(again);
                }
            }
            next = self.chores().values().filter_map(|(_, due)| *due).min();
            drop(forks);
            for call in later {
                // The panic has been printed, and the publishers still need this thread.
                let _ = catch_unwind(AssertUnwindSafe(call));
            }
        }
    }

    /// The chores that have had an event, or whose time has come. Their timers are cleared.
    fn due(&self, events: &Events, now: Instant) -> Vec<usize> {
        let mut chores = self.chores();
        for event in events {
            chores.entry(event.token().0).and_modify(|(_, due)| *due = Some(now));
        }
        // Only a forked child wakes this thread without naming a chore.
        if events.iter().any(|event| event.token() == WAKER) && !self.is_poked.swap(false, Relaxed)
        {
            chores.values_mut().for_each(|(_, due)| *due = Some(now));
        }
        let due = chores.iter_mut().filter_map(|(&token, (_, due))| {
            due.take_if(|at| *at <= Instant::now()).map(|_| token)
        });
        due.collect()
    }
}

/// The thread, which ends when this is dropped.
pub(crate) struct Housekeeper {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    tokens: AtomicUsize,
    /// Two descriptors to close in a shortage, which is as many as an admission needs.
    spares: Mutex<Option<(Socket, Socket)>>,
    owner: Owner,
}

impl Housekeeper {
    /// This process's housekeeper. Its thread starts if it is not running.
    pub(crate) fn get() -> Result<Arc<Self>> {
        static CURRENT: Mutex<Weak<Housekeeper>> = Mutex::new(Weak::new());
        let _forks = fork::hold_off();
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(running) = current.upgrade().filter(|it| it.owner.is_here()) {
            return Ok(running);
        }
        let spares = Mutex::new(Some(Socket::pair()?));
        let open = || Poll::new().and_then(|poll| Ok((Waker::new(poll.registry(), WAKER)?, poll)));
        let (waker, poll) = sys::above_standard_streams(open).map_err(cannot_select)?;
        let shared = Arc::new(Shared {
            chores: Mutex::default(),
            waker,
            is_poked: false.into(),
            stops: false.into(),
        });
        let (theirs, builder) = (Arc::clone(&shared), thread::Builder::new());
        let start = || builder.name("ipc-housekeeper".into()).spawn(move || theirs.run(poll));
        let thread = sys::without_signals(start)
            .map_err(|cause| Error::io("start the thread that answers subscribers", cause))?;
        let (thread, tokens, owner) = (Some(thread), AtomicUsize::new(WAKER.0 + 1), Owner::new());
        let started = Arc::new(Self { shared, thread, tokens, spares, owner });
        *current = Arc::downgrade(&started);
        Ok(started)
    }

    /// Closes the spare descriptors, and says whether there were any.
    pub(crate) fn free_spares(&self) -> bool {
        self.spares.lock().unwrap_or_else(PoisonError::into_inner).take().is_some()
    }

    /// Opens the spare descriptors again, if it can.
    pub(crate) fn renew_spares(&self) {
        let mut spares = self.spares.lock().unwrap_or_else(PoisonError::into_inner);
        *spares = spares.take().or_else(|| Socket::pair().ok());
    }
}

impl Drop for Housekeeper {
    fn drop(&mut self) {
        let thread = self.thread.take();
        if !self.owner.is_here() {
            return std::mem::forget(thread);
        }
        self.shared.stops.store(true, Relaxed);
        if let (Ok(()), Some(thread)) = (self.shared.waker.wake(), thread) {
            // Its panics are caught, and it cannot wait for itself.
            let _ = (thread.thread().id() != thread::current().id()).then(|| thread.join());
        }
    }
}

/// A chore's registration with the housekeeper, which ends when this is dropped.
pub(crate) struct Enlisted {
    pub(crate) housekeeper: Arc<Housekeeper>,
    token: usize,
}

impl Enlisted {
    /// Has `chore` tended at once, and from then on.
    pub(crate) fn new(housekeeper: Arc<Housekeeper>, chore: Weak<dyn Chore>) -> Self {
        let token = housekeeper.tokens.fetch_add(1, Relaxed);
        housekeeper.shared.chores().insert(token, (chore, None));
        let enlisted = Self { housekeeper, token };
        enlisted.poke();
        enlisted
    }

    /// Has the chore tended soon.
    pub(crate) fn poke(&self) {
        let shared = &self.housekeeper.shared;
        shared.is_poked.store(true, Relaxed);
        shared.chores().entry(self.token).and_modify(|(_, due)| *due = Some(Instant::now()));
        // It fails only if the program has closed our descriptor.
        let _ = shared.waker.wake();
    }

    /// In a forked child: has the parent's thread tend all its chores, if it still runs.
    pub(crate) fn wake_parent(&self) {
        // It fails only if the program has closed our descriptor.
        let _ = self.housekeeper.shared.waker.wake();
    }
}

impl Drop for Enlisted {
    fn drop(&mut self) {
        if self.housekeeper.owner.is_here() {
            self.housekeeper.shared.chores().remove(&self.token);
        }
    }
}

impl fmt::Debug for Enlisted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Enlisted").field(&self.token).finish()
    }
}

/// The next multiple of `period` on a clock that all chores share, so that one wake-up serves them
/// all.
pub(crate) fn next_beat(period: Duration) -> Instant {
    let into = ipc_wait::now().as_nanos() % period.as_nanos();
    Instant::now() + period - Duration::from_nanos(into as u64)
}
