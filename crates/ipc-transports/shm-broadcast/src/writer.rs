//! The publisher's side of the [protocol](crate::protocol), with no system calls and no clock.
//!
//! A message's slot and bytes are reused only after the writer has moved `first_kept` past it, and
//! its bytes only if no subscriber then has it pinned. The writer stores `first_kept` and then
//! reads the pins; a reader stores a pin and then reads `first_kept`. Each has a `SeqCst` fence
//! between the two, so either the writer sees the pin or the reader sees that it came too late.
//!
//! All bookkeeping is private. What a subscriber writes to its page can delay the writer as a slow
//! subscriber does, or keep a few messages in memory, and no more.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::compiler_fence;

use ipc_core::Result;
use ipc_link::atomic::Ordering::{Relaxed, Release, SeqCst};
use ipc_link::atomic::fence;

use crate::layout::{InlineBuffer, POOLED, Ring, Slot, Stamp};
use crate::pool::Pool;
use crate::roster::{Link, Member, Roster};
use crate::settings::{Delivery, Limits};

/// How many bytes are sent between two searches for memory to reuse. A search reads every
/// subscriber's page, and without one the messages would spread over more memory than caches hold.
const RECLAIM_EVERY: usize = 128 << 10;

/// A backlog of more messages than this is long: subscribers take microseconds to read it, however
/// short the messages are.
const LONG_BACKLOG: u64 = 256;

#[derive(Debug)]
pub(crate) struct Writer<L> {
    limits: Limits,
    /// The number of the next message.
    next: u64,
    /// No `Every` subscriber needs a message before this one, apart from retained ones.
    first_unread: u64,
    /// The private copy of the header's `first_kept`.
    first_kept: u64,
    /// The size of the pooled messages from `first_unread` on.
    unread_bytes: usize,
    sent_since_reclaim: usize,
    pool: Pool,
    roster: Arc<Roster<L>>,
    /// The copy of the roster.
    members: Vec<Member<L>>,
    /// False if there are subscribers, and all have promised to spin.
    wakes: bool,
    owes_wake_up: bool,
    /// How long a ring its subscribers need.
    wanted_slots: usize,
    /// The first message that a newcomer may start with.
    promised: u64,
}

impl<L: Link> Writer<L> {
    /// The pool begins at the offset `pool_start`.
    pub(crate) fn new(limits: Limits, pool_start: usize, roster: Arc<Roster<L>>) -> Self {
        Self {
            limits,
            next: 1,
            first_unread: 1,
            first_kept: 1,
            unread_bytes: 0,
            sent_since_reclaim: 0,
            pool: Pool::new(pool_start),
            roster,
            members: Vec::new(),
            wakes: true,
            owes_wake_up: false,
            wanted_slots: limits.slots(0),
            promised: 1,
        }
    }

    pub(crate) fn next(&self) -> u64 {
        self.next
    }

    pub(crate) fn members(&self) -> &[Member<L>] {
        &self.members
    }

    pub(crate) fn wanted_slots(&self) -> usize {
        self.wanted_slots
    }

    /// The size of the pooled messages that a subscriber may still come to read.
    pub(crate) fn kept_bytes(&self) -> usize {
        self.pool.bytes_from(self.first_kept)
    }

    /// Copies the roster if it has changed, and returns whether it had.
    #[inline(always)]
    pub(crate) fn follow_roster(&mut self) -> bool {
        let has_changed = self.roster.has_changed();
        if has_changed {
            self.copy_roster();
        }
        has_changed
    }

    #[cold]
    fn copy_roster(&mut self) {
        self.members = self.roster.copy();
        for member in self.members.iter_mut().filter(|it| it.delivery == Delivery::Every) {
            member.cursor = member.cursor.max(self.first_unread);
        }
        self.wakes = self.members.is_empty() || self.members.iter().any(|member| member.sleeps);
        let trusted = self.members.iter().filter(|it| it.link.is_trusted());
        let window = trusted.filter_map(|it| it.delivery.window()).max();
        self.wanted_slots = self.limits.slots(window.unwrap_or(0));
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

    /// Notes that subscribers which are yet to be admitted need none of the messages so far, except
    /// the retained ones.
    #[inline]
    pub(crate) fn release_newcomers(&mut self) {
        self.promised = self.next;
    }

    /// Reads the subscribers' pages, frees what none of them needs, and says whether there is room.
    pub(crate) fn reclaim(&mut self, ring: Ring<'_>) -> bool {
        self.roster.promise(self.promised);
        self.follow_roster();
        let (next, retain) = (self.next, self.limits.retain as u64);
        let longest_window = (ring.slots.len() - self.limits.backlog) as u64;
        let (mut first_unread, mut first_recent) = (self.promised, next);
        for member in self.members.iter_mut().filter(|member| member.is_subscribed()) {
            member.cursor = member.read_cursor(next);
            // Once every subscriber has the newest message, the next one can reuse its memory,
            // which is still in the caches.
            let first_wanted = member.cursor.saturating_sub(retain);
            match member.delivery.window() {
                None => first_unread = first_unread.min(member.cursor),
                Some(window) => {
                    let oldest = next.saturating_sub(window.min(longest_window));
                    first_recent = first_recent.min(first_wanted.max(oldest));
                }
            }
        }
        self.first_unread = self.first_unread.max(first_unread);
        (self.unread_bytes, self.sent_since_reclaim) = (self.pool.bytes_from(self.first_unread), 0);
        let first_recent = first_recent.max(self.pool.first_within(self.limits.backlog_bytes));
        let first_kept = first_recent.min(self.first_unread.saturating_sub(retain));
        if first_kept > self.first_kept {
            self.first_kept = first_kept;
            ring.header.first_kept.0.store(first_kept, Release);
            fence(SeqCst);
            self.pool.free_before(first_kept, self.members.iter().flat_map(Member::pins));
        }
        if !self.has_room() {
            self.roster.note_stuck(self.first_unread);
        }
        self.has_room()
    }

    /// A subscriber that must take a message before there is room. Of several it is the one that is
    /// woken last, which is likely to finish last. There is none if only newcomers lag that far, or
    /// if it has just left.
    pub(crate) fn slowest(&self) -> Option<&Member<L>> {
        let holds_up = |it: &&Member<L>| {
            it.delivery == Delivery::Every && it.cursor <= self.first_unread && it.is_subscribed()
        };
        self.members.iter().rev().find(holds_up)
    }

    /// After a [`reclaim`](Self::reclaim) that found no room: asks the slowest subscriber for a
    /// wake-up, and returns it. `None` means to check for room again.
    pub(crate) fn arm(&self) -> Option<&L> {
        let slowest = self.slowest()?;
        slowest.link.page().publisher_flag.0.raise();
        if slowest.read_cursor(self.next) == slowest.cursor && slowest.is_subscribed() {
            return Some(&slowest.link);
        }
        slowest.link.page().publisher_flag.0.lower();
        None
    }

    /// Whether to [`reclaim`](Self::reclaim) before finding space for `capacity` bytes.
    #[inline]
    pub(crate) fn reclaim_is_due(&self, capacity: usize) -> bool {
        self.sent_since_reclaim + capacity > RECLAIM_EVERY
    }

    /// The offset in the pool at which up to `capacity` bytes of the next message can be written.
    #[inline]
    pub(crate) fn find_space(&self, capacity: usize) -> usize {
        self.pool.find(capacity)
    }

    /// Publishes the `bytes` that were written where [`find_space`](Self::find_space) said. Returns
    /// how many subscribers it woke.
    #[inline]
    pub(crate) fn publish_pooled(
        &mut self,
        ring: Ring<'_>,
        bytes: Range<usize>,
        before: Stamp,
    ) -> u32 {
        let slot = ring.slot(self.next);
        slot.data[0].store(bytes.start as u64, Relaxed);
        let woken = self.publish(ring, slot, POOLED | bytes.len() as u64, before);
        let size = self.pool.take(self.next - 1, bytes);
        self.unread_bytes += size;
        self.sent_since_reclaim += size;
        woken
    }

    /// Publishes the first `len` bytes of `buffer` in a slot. Returns how many subscribers it woke.
    #[inline(always)]
    pub(crate) fn publish_inline(
        &mut self,
        ring: Ring<'_>,
        buffer: &InlineBuffer,
        len: usize,
        before: Stamp,
    ) -> u32 {
        let slot = ring.slot(self.next);
        buffer.store(slot, len);
        self.publish(ring, slot, len as u64, before)
    }

    #[inline(always)]
    fn publish(&mut self, ring: Ring<'_>, slot: &Slot, len: u64, before: Stamp) -> u32 {
        debug_assert!(self.has_room());
        slot.len.store(len | u64::from(before.0) << 32, Relaxed);
        slot.number.store(self.next, Release);
        ring.header.newest.0.number.store(self.next, Release);
        self.next += 1;
        // With no fence, a newcomer that sleeps could miss this one message. So it is woken once
        // anyway.
        compiler_fence(SeqCst);
        if !self.wakes && !self.follow_roster() {
            return 0;
        }
        fence(SeqCst);
        self.follow_roster();
        let mut woken = 0;
        for member in &self.members {
            match member.wake_if_asleep() {
                Ok(slept) => woken += u32::from(slept),
                Err(_) => self.owes_wake_up = true,
            }
        }
        woken
    }

    /// Whether the system has refused a wake-up that is still needed.
    #[inline(always)]
    pub(crate) fn owes_wake_up(&self) -> bool {
        self.owes_wake_up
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

    /// The fewest slots that hold the kept messages and the rest of a backlog.
    pub(crate) fn least_slots(&self) -> usize {
        self.limits.slots(self.first_unread - self.first_kept).max(self.wanted_slots)
    }

    /// Continues in the new ring `to`, of the [least slots](Self::least_slots) or more, whose pool
    /// begins at `pool_start`. Returns the bytes that are still to be copied, each with their new
    /// offset. Nothing is written to the old memory again, so pinned messages stay there.
    pub(crate) fn move_to(
        &mut self,
        from: Ring<'_>,
        to: Ring<'_>,
        pool_start: usize,
    ) -> Vec<(Range<usize>, usize)> {
        for number in self.first_kept..self.next {
            let [old, new] = [from, to].map(|ring| {
                let slot = ring.slot(number);
                [&slot.number, &slot.len].into_iter().chain(&slot.data)
            });
            old.zip(new).for_each(|(old, new)| new.store(old.load(Relaxed), Relaxed));
        }
        to.copy_newest(from);
        to.header.first_kept.0.store(self.first_kept, Relaxed);
        let old = std::mem::replace(&mut self.pool, Pool::new(pool_start));
        let moves = old.into_kept().map(|(number, bytes)| {
            let offset = self.pool.find(bytes.len());
            self.pool.take(number, offset..offset + bytes.len());
            to.slot(number).data[0].store(offset as u64, Relaxed);
            (bytes, offset)
        });
        moves.collect()
    }
}
