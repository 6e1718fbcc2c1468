//! The publisher's side of the protocol, with no system calls and no clock.
//!
//! A message's slot and bytes are reused only after the writer has moved `first_kept` past it, and
//! its bytes only if no subscriber then has it pinned. The writer stores `first_kept` and then reads
//! the pins; a reader stores a pin and then reads `first_kept`. Each has a `SeqCst` fence between
//! the two, so either the writer sees the pin or the reader sees that it came too late.
//!
//! All bookkeeping is private. What a subscriber writes to its page can delay the writer as a slow
//! subscriber does, or keep a few messages in memory, and no more.

use std::collections::VecDeque;
use std::ops::Range;

use ipc_core::Result;
use ipc_link::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use ipc_link::atomic::fence;

use crate::layout::{DROPPED, ENDED, InlineBuffer, POOLED, Page, Ring, Slot};
use crate::settings::{Delivery, Limits};
use crate::space::Space;

/// How many bytes are sent between two searches for memory to reuse. A search reads every
/// subscriber's page, and without one the messages would spread over more memory than caches hold.
const RECLAIM_EVERY: usize = 128 << 10;

/// Subscribers take microseconds to get through this many messages, however short.
const LONG_BACKLOG: u64 = 256;

/// The way to one subscriber.
pub(crate) trait Link {
    fn page(&self) -> &Page;

    /// Wakes the subscriber. An error means that the system refused.
    fn wake(&self) -> Result<()>;
}

#[derive(Debug)]
pub(crate) struct Member<L> {
    pub(crate) link: L,
    pub(crate) delivery: Delivery,
    /// False if it promised to spin.
    sleeps: bool,
    /// The last believable value of the cursor in its page.
    cursor: u64,
}

impl<L: Link> Member<L> {
    /// A cursor can neither go back nor pass `next`, the next message to be sent.
    #[inline]
    fn read_cursor(&self, next: u64) -> u64 {
        self.link.page().cursor.0.load(Acquire).clamp(self.cursor, next)
    }

    fn has_left(&self) -> bool {
        self.link.page().subscriber_flag.0.is_closed()
    }

    /// Call it after a `SeqCst` fence. It says whether the subscriber slept. After an error that
    /// still asks for a wake-up.
    #[inline]
    fn wake_if_asleep(&self) -> Result<bool> {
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

/// A message in the pool.
#[derive(Debug)]
struct Pooled {
    number: u64,
    bytes: Range<usize>,
}

#[derive(Debug)]
pub(crate) struct Writer<L> {
    limits: Limits,
    /// The number of the next message.
    next: u64,
    /// No `Every` subscriber needs a message before this one.
    first_unread: u64,
    /// The private copy of the header's word.
    first_kept: u64,
    /// The pooled messages from `first_unread` on, and their total size.
    unread: VecDeque<Pooled>,
    unread_bytes: usize,
    /// Earlier ones that were pinned at the last search, or were the newest.
    held: Vec<Pooled>,
    /// Room for the pins that a search finds.
    pins: Vec<u64>,
    sent_since_reclaim: usize,
    space: Space,
    members: Vec<Member<L>>,
    any_sleeps: bool,
    /// Whether the system has refused a wake-up that is still needed.
    owes_wake_up: bool,
    /// Former subscribers that may still be reading pinned messages.
    departed: Vec<L>,
    /// The first message of the newcomers that cannot be admitted yet.
    kept_for_newcomers: Option<u64>,
}

impl<L: Link> Writer<L> {
    /// The pool begins at the offset `pool_start`.
    pub(crate) fn new(limits: Limits, pool_start: usize) -> Self {
        Self {
            limits,
            next: 1,
            first_unread: 1,
            first_kept: 0,
            unread: VecDeque::new(),
            unread_bytes: 0,
            held: Vec::new(),
            pins: Vec::new(),
            sent_since_reclaim: 0,
            space: Space::new(pool_start),
            members: Vec::new(),
            any_sleeps: false,
            owes_wake_up: false,
            departed: Vec::new(),
            kept_for_newcomers: None,
        }
    }

    pub(crate) fn next(&self) -> u64 {
        self.next
    }

    pub(crate) fn members(&self) -> &[Member<L>] {
        &self.members
    }

    /// The subscribers, and then the former ones that still hold messages.
    pub(crate) fn links(&self) -> impl Iterator<Item = &L> {
        self.members.iter().map(|member| &member.link).chain(&self.departed)
    }

    /// How many messages `member` has neither taken nor skipped.
    pub(crate) fn lag(&self, member: &Member<L>) -> u64 {
        self.next - member.read_cursor(self.next)
    }

    /// Keeps the messages from `first` on, as for an `Every` subscriber that reads none, unless
    /// earlier ones are kept already. Returns the first that is kept. `first` is the next message,
    /// or the newest if there has been no [`reclaim`](Self::reclaim) since that was published.
    pub(crate) fn keep_for_newcomers(&mut self, first: u64) -> u64 {
        *self.kept_for_newcomers.get_or_insert(first)
    }

    pub(crate) fn keeps_for_newcomers(&self) -> bool {
        self.kept_for_newcomers.is_some()
    }

    pub(crate) fn stop_keeping_for_newcomers(&mut self) {
        self.kept_for_newcomers = None;
    }

    /// Adds a subscriber whose `first` message is the next one, or is kept for newcomers.
    pub(crate) fn admit(&mut self, link: L, delivery: Delivery, sleeps: bool, first: u64) {
        debug_assert!((self.first_kept.max(self.first_unread)..=self.next).contains(&first));
        self.members.push(Member { link, delivery, sleeps, cursor: first });
        self.any_sleeps |= sleeps;
    }

    /// Disconnects the subscriber at `index` of [`members`](Self::members). What it has pinned stays
    /// intact.
    pub(crate) fn disconnect(&mut self, index: usize) {
        let member = self.members.remove(index);
        member.link.page().status.0.store(DROPPED, Release);
        fence(SeqCst);
        // If this is refused, the end of its socket wakes it.
        let _ = member.wake_if_asleep();
        self.departed.push(member.link);
    }

    /// Forgets the subscribers that have left and hold nothing, and those whose process `is_dead`.
    pub(crate) fn forget(&mut self, is_dead: impl Fn(&L) -> bool) {
        self.members.retain(|member| !is_dead(&member.link));
        self.note_departures();
        self.any_sleeps = self.members.iter().any(|member| member.sleeps);
        if !self.departed.is_empty() {
            // A reader that pins a message after this fence sees its status, and lets go.
            fence(SeqCst);
            self.departed.retain(|link| !is_dead(link) && pins_of(link).next().is_some());
        }
    }

    /// A departure is final, even if the flag that announced it changes again.
    fn note_departures(&mut self) {
        while let Some(index) = self.members.iter().position(Member::has_left) {
            self.departed.push(self.members.remove(index).link);
        }
    }

    /// Tells the subscribers that no message will follow. Closing their sockets wakes them.
    pub(crate) fn end(&self) {
        for member in &self.members {
            member.link.page().status.0.store(ENDED, Release);
        }
    }

    /// Whether a message of any length may be sent, as of the last [`reclaim`](Self::reclaim).
    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.next - self.first_unread < self.limits.backlog as u64
            && self.unread_bytes < self.limits.backlog_bytes
    }

    /// Whether a long backlog has little room left, as of the last [`reclaim`](Self::reclaim).
    pub(crate) fn is_nearly_full(&self) -> bool {
        let backlog = self.limits.backlog as u64;
        self.next - self.first_unread > (backlog - backlog / 8).max(LONG_BACKLOG)
    }

    /// Reads the subscribers' pages, frees what none of them needs, and says whether there is room.
    pub(crate) fn reclaim(&mut self, ring: Ring<'_>) -> bool {
        self.note_departures();
        let mut first_unread = self.kept_for_newcomers.unwrap_or(self.next);
        for member in self.members.iter_mut().filter(|member| member.delivery == Delivery::Every) {
            member.cursor = member.read_cursor(self.next);
            first_unread = first_unread.min(member.cursor);
        }
        (self.first_unread, self.sent_since_reclaim) = (first_unread, 0);
        while self.unread.front().is_some_and(|message| message.number < first_unread) {
            self.unread_bytes -= self.unread[0].bytes.len();
            self.held.extend(self.unread.pop_front());
        }
        // The newest message stays until the `Latest` subscribers have it. After that the next one
        // can take its place, which is still in the caches.
        let wants_newest = |member: &Member<L>| {
            member.delivery == Delivery::Latest && member.read_cursor(self.next) < self.next
        };
        let first_kept =
            first_unread.min(self.next - u64::from(self.members.iter().any(wants_newest)));
        if first_kept > self.first_kept {
            self.first_kept = first_kept;
            ring.header.first_kept.0.store(first_kept, Release);
            fence(SeqCst);
            self.free_unpinned();
        }
        self.has_room()
    }

    fn free_unpinned(&mut self) {
        if self.held.is_empty() {
            return;
        }
        let mut pins = std::mem::take(&mut self.pins);
        pins.clear();
        pins.extend(self.links().flat_map(pins_of));
        pins.sort_unstable();
        self.held.retain(|message| {
            let stays =
                message.number >= self.first_kept || pins.binary_search(&message.number).is_ok();
            if !stays {
                self.space.free(message.bytes.clone());
            }
            stays
        });
        self.pins = pins;
    }

    /// A subscriber that must take a message before there is room. Of several it is the one that is
    /// woken last, which is likely to finish last. There is none if only newcomers lag that far.
    pub(crate) fn slowest(&self) -> Option<&Member<L>> {
        let holds_up = |member: &&Member<L>| {
            member.delivery == Delivery::Every && member.cursor == self.first_unread
        };
        self.members.iter().rev().find(holds_up)
    }

    /// Asks the slowest subscriber for a wake-up, unless there is room. Says whether there is.
    pub(crate) fn arm(&mut self, ring: Ring<'_>) -> bool {
        while !self.reclaim(ring) {
            let Some(slowest) = self.slowest() else { break };
            slowest.link.page().publisher_flag.0.raise();
            if slowest.read_cursor(self.next) == slowest.cursor && !slowest.has_left() {
                break;
            }
            slowest.link.page().publisher_flag.0.lower();
        }
        self.has_room()
    }

    /// The offset in the pool at which up to `capacity` bytes of the next message can be written.
    #[inline]
    pub(crate) fn find_space(&mut self, ring: Ring<'_>, capacity: usize) -> usize {
        if self.sent_since_reclaim + capacity > RECLAIM_EVERY {
            self.reclaim(ring);
        }
        self.space.find(capacity)
    }

    /// Publishes `len` bytes that were written where [`find_space`](Self::find_space) said. Returns
    /// how many subscribers it woke.
    #[inline]
    pub(crate) fn publish_pooled(&mut self, ring: Ring<'_>, offset: usize, len: usize) -> u32 {
        let slot = ring.slot(self.next);
        slot.data[0].store(offset as u64, Relaxed);
        let woken = self.publish(ring, slot, POOLED | len as u64);
        let bytes = self.space.take(offset, len);
        self.unread_bytes += bytes.len();
        self.sent_since_reclaim += bytes.len();
        self.unread.push_back(Pooled { number: self.next - 1, bytes });
        woken
    }

    /// The same for the first `len` bytes of `buffer`, in a slot.
    #[inline(always)]
    pub(crate) fn publish_inline(
        &mut self,
        ring: Ring<'_>,
        buffer: &InlineBuffer,
        len: usize,
    ) -> u32 {
        let slot = ring.slot(self.next);
        buffer.store(slot, len);
        self.publish(ring, slot, len as u64)
    }

    #[inline(always)]
    fn publish(&mut self, ring: Ring<'_>, slot: &Slot, len: u64) -> u32 {
        debug_assert!(self.has_room());
        slot.len.store(len, Relaxed);
        slot.number.store(self.next, Release);
        ring.header.newest.0.store(self.next, Release);
        self.next += 1;
        let mut woken = 0;
        if self.any_sleeps {
            fence(SeqCst);
            for member in &self.members {
                match member.wake_if_asleep() {
                    Ok(slept) => woken += u32::from(slept),
                    Err(_) => self.owes_wake_up = true,
                }
            }
        }
        woken
    }

    /// Tries again the wake-ups that the system refused. Call it before a send or a sleep.
    #[inline(always)]
    pub(crate) fn retry_wake_ups(&mut self) -> Result<()> {
        if self.owes_wake_up { self.wake_all() } else { Ok(()) }
    }

    #[cold]
    fn wake_all(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for member in &self.members {
            outcome = member.wake_if_asleep().and(outcome);
        }
        self.owes_wake_up = outcome.is_err();
        outcome
    }
}

fn pins_of(link: &impl Link) -> impl Iterator<Item = u64> {
    link.page().pins.0.iter().map(|pin| pin.load(Acquire)).filter(|&number| number != 0)
}
