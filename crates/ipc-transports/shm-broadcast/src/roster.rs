//! The list of subscribers, which any thread may change while the writer sends. It makes no system
//! calls.
//!
//! The writer works from a copy, which it renews when it finds the list `changed`. Before it frees
//! messages, it stores the first that it `promised` to newcomers, and then reads `changed`. An
//! admission sets `changed`, and then reads that promise. Each has a `SeqCst` fence between the
//! two, so either the writer counts the newcomer in, or the newcomer starts where nothing is freed.

use std::sync::PoisonError;
#[cfg(not(all(test, ipc_loom)))]
use std::sync::{Mutex, MutexGuard};

use ipc_core::Result;
use ipc_link::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use ipc_link::atomic::{AtomicU32, AtomicU64, fence};
#[cfg(all(test, ipc_loom))]
use loom::sync::{Mutex, MutexGuard};

use crate::layout::{DROPPED, Page, Ring};
use crate::settings::Delivery;

/// The publisher's handle on one subscriber.
pub(crate) trait Link: Clone {
    fn page(&self) -> &Page;

    /// Wakes the subscriber. An error means that the system refused.
    fn wake(&self) -> Result<()>;

    /// Whether the subscriber may make the ring longer.
    fn is_trusted(&self) -> bool;
}

#[derive(Clone, Debug)]
pub(crate) struct Member<L> {
    pub(crate) link: L,
    pub(crate) delivery: Delivery,
    /// False if it promised to spin.
    pub(crate) sleeps: bool,
    /// The last value of the cursor in its page, clamped to what is possible. Retained messages do
    /// not count as unread.
    pub(crate) cursor: u64,
    is_dropped: bool,
}

impl<L: Link> Member<L> {
    pub(crate) fn new(link: L, delivery: Delivery, sleeps: bool) -> Self {
        Self { link, delivery, sleeps, cursor: 0, is_dropped: false }
    }

    /// Reads the cursor in its page, clamped so that it neither goes back nor passes `next`, the
    /// next message to be sent.
    #[inline]
    pub(crate) fn read_cursor(&self, next: u64) -> u64 {
        self.link.page().cursor.0.load(Acquire).max(self.cursor).min(next)
    }

    /// False once it has left or was dropped. It may then still be reading pinned messages.
    #[inline]
    pub(crate) fn is_subscribed(&self) -> bool {
        !self.is_dropped && !self.link.page().subscriber_flag.0.is_closed()
    }

    /// The pooled messages that it is reading.
    pub(crate) fn pins(&self) -> impl Iterator<Item = u64> {
        self.link.page().pins.0.iter().map(|pin| pin.load(Acquire)).filter(|&number| number != 0)
    }

    /// Wakes the subscriber if it sleeps, and returns whether it did sleep. Call it after a
    /// `SeqCst` fence. After an error, its flag still asks for a wake-up.
    #[inline]
    pub(crate) fn wake_if_asleep(&self) -> Result<bool> {
        let flag = &self.link.page().subscriber_flag.0;
        if !(self.sleeps && flag.take_after_fence()) {
            return Ok(false);
        }
        self.link
            .wake()
            .or_else(|error| if flag.put_back() { Err(error) } else { Ok(()) })
            .map(|()| true)
    }
}

/// The list of subscribers. Nothing blocks while holding its lock, so the lock never holds a send
/// up for long.
#[derive(Debug)]
pub(crate) struct Roster<L> {
    changed: AtomicU32,
    promised: AtomicU64,
    /// The first unread message when the writer last found no room.
    stuck_at: AtomicU64,
    members: Mutex<Vec<Member<L>>>,
}

impl<L: Link> Roster<L> {
    pub(crate) fn new() -> Self {
        let [promised, stuck_at] = [1, 0].map(AtomicU64::new);
        Self { changed: AtomicU32::new(0), promised, stuck_at, members: Mutex::new(Vec::new()) }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Member<L>>> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The subscribers in the order in which they joined, with former ones that still hold
    /// messages.
    pub(crate) fn members(&self) -> Vec<Member<L>> {
        self.lock().clone()
    }

    /// For the writer: whether its copy is out of date.
    #[inline(always)]
    pub(crate) fn has_changed(&self) -> bool {
        self.changed.load(Relaxed) != 0
    }

    /// For the writer: a new copy.
    pub(crate) fn copy(&self) -> Vec<Member<L>> {
        let members = self.lock();
        self.changed.swap(0, Relaxed);
        members.clone()
    }

    /// For the writer: newcomers will not start before `first`. The writer must then check whether
    /// the list has changed.
    #[inline]
    pub(crate) fn promise(&self, first: u64) {
        self.promised.store(first, Release);
        fence(SeqCst);
    }

    /// For the writer: those whose cursor is at `first_unread` hold it up.
    pub(crate) fn note_stuck(&self, first_unread: u64) {
        self.stuck_at.store(first_unread, Relaxed);
    }

    /// Whether the writer has found no room since `member` last took a message, and needs it to.
    pub(crate) fn is_held_up_by(&self, member: &Member<L>) -> bool {
        member.delivery == Delivery::Every
            && member.read_cursor(u64::MAX) <= self.stuck_at.load(Relaxed)
    }

    /// Adds a subscriber, and returns its first message: the oldest of the `retained`, or else the
    /// next.
    ///
    /// A subscriber that has stopped waiting for its answer starts earlier, to include each message
    /// for which `is_later` says that it was sent after that. This start is stored as its page's
    /// cursor.
    pub(crate) fn admit(
        &self,
        ring: Ring<'_>,
        mut member: Member<L>,
        retained: u64,
        is_later: impl Fn(u64) -> bool,
    ) -> u64 {
        let mut members = self.lock();
        self.changed.swap(1, Relaxed);
        fence(SeqCst);
        let promised = self.promised.load(Acquire);
        // Only a relaxed load is defined on read-only memory.
        let next = promised.max(ring.newest() + 1);
        fence(Acquire);
        let later = (promised..next).rev().take_while(|&it| is_later(it));
        member.cursor = later.last().unwrap_or(next);
        let retained = retained.min(member.delivery.window().unwrap_or(retained));
        let first = |start: u64| start.saturating_sub(retained).max(1);
        member.link.page().cursor.0.store(first(member.cursor), Relaxed);
        members.push(member);
        first(next)
    }

    /// Disconnects the subscriber that `is_meant`, and returns it. What it has pinned stays intact.
    pub(crate) fn disconnect(&self, is_meant: impl Fn(&L) -> bool) -> Option<L> {
        let mut members = self.lock();
        let member = members.iter_mut().find(|it| it.is_subscribed() && is_meant(&it.link))?;
        member.is_dropped = true;
        member.link.page().status.0.fetch_or(DROPPED, Release);
        self.changed.swap(1, Relaxed);
        Some(member.link.clone())
    }

    /// Takes out the former subscribers that hold nothing, and those that `is_dead` names.
    pub(crate) fn forget(&self, is_dead: impl Fn(&L) -> bool) -> Vec<Member<L>> {
        let mut members = self.lock();
        let holds_nothing = |member: &Member<L>| {
            // A reader that pins a message after this fence sees its status, and lets go.
            fence(SeqCst);
            member.pins().next().is_none()
        };
        let is_gone =
            |it: &Member<L>| is_dead(&it.link) || !it.is_subscribed() && holds_nothing(it);
        let (gone, staying): (Vec<_>, _) = members.drain(..).partition(is_gone);
        *members = staying;
        if !gone.is_empty() {
            self.changed.swap(1, Relaxed);
        }
        gone
    }
}
