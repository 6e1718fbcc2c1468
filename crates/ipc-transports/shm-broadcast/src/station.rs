//! A publisher's *station*: the state that it shares with the [housekeeper](crate::housekeeper)
//! thread, and the work that the thread does for it. The *office* is the part behind a mutex.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Result};
use ipc_sys::{Doorbell, coarse_now};

use crate::desk::Desk;
use crate::handshake::CONNECT_GRACE;
use crate::housekeeper::{Chore, Housekeeper, Watch, next_beat};
use crate::outlet::{LARGE, Outlet};
use crate::retry;
use crate::shelf::Shelf;
use crate::topic::Invitations;

/// How often a publisher with much memory is trimmed.
const TRIM_EVERY: Duration = Duration::from_secs(1);
/// How long newcomers are left to a forked child, which may be about to take the publisher over.
const FORK_PAUSE: Duration = Duration::from_secs(1);

/// What only one thread at a time may use.
#[derive(Debug)]
pub(crate) struct Office {
    pub(crate) desk: Desk,
    /// Set for a topic's publisher. It is dropped after the desk's socket.
    pub(crate) invitations: Option<Invitations>,
    pub(crate) housekeeper: Weak<Housekeeper>,
    /// The header's count of takeovers when this process became the publisher's owner.
    pub(crate) takeovers: u64,
    /// The count of forks that the housekeeper last found, and since when.
    forked: (u32, Instant),
    retry_at: Option<Instant>,
    trim_at: Option<Instant>,
}

#[derive(Debug)]
pub(crate) struct Station {
    /// `None` once the publisher is closed.
    office: Mutex<Option<Office>>,
    /// Notified when a newcomer has been admitted or refused. `doorbell` does that for an event
    /// loop.
    news: Condvar,
    pub(crate) doorbell: OnceLock<Doorbell>,
    /// An outlet with [much memory](LARGE) lies here between two sends, so that it can be trimmed
    /// though its publisher is idle. The housekeeper takes it only while it holds the office's
    /// lock.
    pub(crate) shelf: Shelf<Outlet>,
    /// The size of that outlet's memory.
    pub(crate) shelved_size: AtomicUsize,
    /// Set if the housekeeper found the shelf empty, so that a send must trim.
    pub(crate) trim_is_due: AtomicBool,
    /// Set once the housekeeper has stopped its timer for that outlet, so that a send must start
    /// it.
    pub(crate) is_settled: AtomicBool,
    /// A time at which no newcomer was waiting, in milliseconds of the coarse clock.
    answered_all_at: AtomicU64,
    /// The count of forks at the publisher's last call. After a later fork, a child may take it
    /// over.
    pub(crate) forks: AtomicU32,
}

impl Station {
    pub(crate) fn new(
        desk: Desk,
        invitations: Option<Invitations>,
        housekeeper: &Arc<Housekeeper>,
        forks: u32,
    ) -> Self {
        let office = Office {
            desk,
            invitations,
            housekeeper: Arc::downgrade(housekeeper),
            takeovers: 0,
            forked: (forks, Instant::now()),
            retry_at: None,
            trim_at: None,
        };
        Self {
            office: Mutex::new(Some(office)),
            news: Condvar::new(),
            doorbell: OnceLock::new(),
            shelf: Shelf::new(),
            shelved_size: AtomicUsize::new(0),
            trim_is_due: AtomicBool::new(false),
            is_settled: AtomicBool::new(false),
            answered_all_at: AtomicU64::new(0),
            forks: AtomicU32::new(forks),
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Option<Office>> {
        self.office.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a publisher that is open: calls `work` with the office locked.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Office) -> T) -> T {
        work(self.lock().as_mut().expect("the publisher is open"))
    }

    fn note_answered_all(&self, at: Duration) {
        self.answered_all_at.fetch_max(at.as_millis() as u64, Release);
    }

    /// Whether a newcomer may have given up waiting for its answer, and so has a right to the
    /// messages since. It sometimes polls the listening socket, and never waits.
    #[inline]
    pub(crate) fn may_be_late(&self) -> bool {
        let now = coarse_now();
        let since =
            || now.saturating_sub(Duration::from_millis(self.answered_all_at.load(Acquire)));
        let is_idle = |it: MutexGuard<'_, Option<Office>>| {
            it.as_ref().is_some_and(|it| !it.desk.has_callers())
        };
        if since() >= CONNECT_GRACE / 2 && self.office.try_lock().is_ok_and(is_idle) {
            self.note_answered_all(now);
        }
        since() >= CONNECT_GRACE
    }

    /// [`Desk::serve`], which also tells those who wait for newcomers.
    pub(crate) fn serve(&self, office: &mut Office, housekeeper: &Housekeeper) -> Result<bool> {
        let (began, outcome) = (coarse_now(), office.desk.serve(housekeeper));
        if matches!(outcome, Ok(true)) {
            self.note_answered_all(began);
        }
        if office.desk.has_news {
            self.news.notify_all();
            self.doorbell.get().iter().for_each(|doorbell| doorbell.ring());
        }
        outcome
    }

    /// Sleeps until the desk has news, or `deadline` passes.
    pub(crate) fn wait_for_news(&self, deadline: Deadline) {
        let has_none = |it: &mut Option<Office>| it.as_ref().is_some_and(|it| !it.desk.has_news);
        let timeout = deadline.remaining().unwrap_or(Duration::MAX);
        drop(self.news.wait_timeout_while(self.lock(), timeout, has_none));
    }

    /// Trims the shelved outlet if that is due. Returns when to call again, while the memory is
    /// large and may yet shrink.
    fn trim_if_due(&self, office: &mut Office, now: Instant) -> Option<Instant> {
        if office.trim_at.take_if(|at| *at <= now).is_some() {
            match self.shelf.take() {
                Some(mut outlet) => {
                    let is_settled = outlet.trim(&mut office.desk);
                    self.shelved_size.store(outlet.memory.size(), Relaxed);
                    self.is_settled.store(is_settled, Relaxed);
                    self.shelf.put(outlet);
                    if is_settled {
                        return None;
                    }
                }
                None => self.trim_is_due.store(true, Relaxed),
            }
        }
        let is_large = self.shelved_size.load(Relaxed) > LARGE;
        office.trim_at = is_large.then(|| office.trim_at.unwrap_or_else(|| next_beat(TRIM_EVERY)));
        office.trim_at
    }
}

impl Office {
    /// Whether a forked child has taken the publisher over. It does not know those who joined since
    /// the fork, so their subscriptions end.
    fn has_lost_publisher(&self) -> bool {
        let facts = &self.desk.ring().header.facts.0;
        if facts.takeovers.load(Relaxed) == self.takeovers {
            return false;
        }
        fence(Acquire);
        let (inherited, members) = (facts.inherited.load(Relaxed), self.desk.roster.members());
        for member in members.iter().filter(|it| it.link.id.0 > inherited) {
            self.desk.disconnect(member.link.id);
        }
        true
    }

    /// After a fork, while the publisher has not been called: the time until which newcomers are
    /// left for the child to answer. A topic's newcomers are answered at once, since only this
    /// thread can give them the retained messages.
    fn paused_until(&mut self, forks: u32, now: Instant) -> Option<Instant> {
        if self.forked.0 != forks {
            self.forked = (forks, now);
        }
        Some(self.forked.1 + FORK_PAUSE).filter(|&end| now < end && self.invitations.is_none())
    }
}

impl Chore for Station {
    fn tend(&self, watch: &mut Watch<'_>, forks: u32) -> Option<Instant> {
        let (mut office, now) = (self.lock(), Instant::now());
        let office = office.as_mut().filter(|office| !office.has_lost_publisher())?;
        let may_be_taken_over = forks != self.forks.load(Relaxed);
        if let Some(end) = may_be_taken_over.then(|| office.paused_until(forks, now)).flatten() {
            return Some(end);
        }
        let housekeeper = office.housekeeper.upgrade()?;
        let is_on_timer = office.retry_at.take_if(|at| *at <= now).is_some();
        let invitations = office.invitations.as_mut();
        let invite_in = invitations.and_then(|it| it.retry(&mut office.desk, is_on_timer));
        let serve_again = match self.serve(office, &housekeeper) {
            Ok(true) => None,
            Ok(false) => Some(now),
            Err(_) => Some(now + retry::PAUSE),
        };
        office.desk.has_accepted = false;
        for refusal in office.desk.refusals.take() {
            let options = office.desk.options.clone();
            watch.later(move || options.report_refusal(&refusal));
        }
        if let Some(pause) = office.desk.follow_up(watch, is_on_timer).or(invite_in) {
            office.retry_at.get_or_insert(now + pause);
        }
        // The child's copy of the publisher could not follow a move.
        let trim_at = (!may_be_taken_over).then(|| self.trim_if_due(office, now)).flatten();
        [serve_again, office.retry_at, trim_at].into_iter().flatten().min()
    }
}
