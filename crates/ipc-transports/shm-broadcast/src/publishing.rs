//! A publisher's sending half: finding room, and writing a message there.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ipc_core::half::{Room, SendHalf, Ticket};
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Interest, Readiness, Result};
use ipc_link::ROOM;
use ipc_sys::fork::Owner;
use ipc_sys::{self as sys, InputSelector, Prefetcher};
use ipc_wait::{Attempt, Policy, Waiter};

use crate::layout::{InlineBuffer, Stamp};
use crate::outlet::{LARGE, Outlet};
use crate::peer::{Peer, SubscriberId};
use crate::reception::Reception;
use crate::rest::Rests;
use crate::roster::Link;
use crate::sizes::INLINE;
use crate::{cpu, pace};

/// How often `arm` checks for room again because a subscriber was active, before it reports ready
/// and leaves the retry to its caller.
const MOST_LOOKS: u32 = 8;

#[derive(Debug)]
pub(crate) struct Publishing {
    /// `None` while it is on the station's shelf.
    outlet: Option<Box<Outlet>>,
    pub(crate) reception: Reception,
    waiter: Waiter,
    rests: Rests,
    max_message: usize,
    buffer: InlineBuffer,
    prefetcher: Prefetcher,
    /// When the last message was sent.
    stamp: Stamp,
    /// The process that last reserved room in the pool.
    lender: Owner,
    /// For an event loop that waits for room, and the subscribers whose sockets it watches.
    selector: Option<InputSelector>,
    selected: HashSet<SubscriberId>,
}

/// The outlet, taken from the station's shelf if it is there. It stays with the publisher until it
/// is [put back](Publishing::put_back).
#[inline(always)]
fn in_hand<'a>(outlet: &'a mut Option<Box<Outlet>>, reception: &Reception) -> &'a mut Outlet {
    outlet.get_or_insert_with(|| reception.take_from_shelf())
}

impl Publishing {
    pub(crate) fn new(outlet: Outlet, reception: Reception, options: &ipc_core::Options) -> Self {
        Self {
            outlet: Some(Box::new(outlet)),
            reception,
            waiter: Waiter::for_memory(Policy::of(options)),
            rests: Rests::default(),
            max_message: options.get_max_message(),
            buffer: InlineBuffer([0; INLINE]),
            prefetcher: Prefetcher::detect(),
            stamp: Stamp::default(),
            lender: Owner::new(),
            selector: None,
            selected: HashSet::new(),
        }
    }

    pub(crate) fn memory_size(&self) -> usize {
        let shelved = || self.reception.station.shelved_size.load(Relaxed);
        self.outlet.as_ref().map_or_else(shelved, |outlet| outlet.memory.size())
    }

    /// Begins a call other than a send.
    pub(crate) fn note_use(&mut self) -> Result<()> {
        let outlet = in_hand(&mut self.outlet, &self.reception);
        let outcome = self.reception.note_use(outlet);
        self.put_back();
        outcome
    }

    /// Ends a call. An outlet with much memory goes on the shelf.
    #[inline(always)]
    fn put_back(&mut self) {
        if let Some(outlet) = self.outlet.take_if(|outlet| outlet.memory.size() > LARGE) {
            self.reception.shelve(outlet);
        }
    }

    /// Sends `used` of the `len` bytes that were reserved at `offset` of the pool.
    #[inline(always)]
    fn publish(&mut self, offset: usize, len: usize, used: usize) {
        let Outlet { writer, memory, .. } = in_hand(&mut self.outlet, &self.reception);
        let ring = memory.ring();
        self.rests.before_send(ring);
        self.rests.after_send(if len > INLINE {
            writer.publish_pooled(ring, offset..offset + used, self.stamp)
        } else {
            writer.publish_inline(ring, &self.buffer, used, self.stamp)
        });
        pace::prefetch_to_write(self.prefetcher, ring, writer.next());
        let (number, stamp) = (writer.next() - 1, Stamp::of(sys::coarse_now()));
        memory.ring().set_stamp(number, stamp);
        if stamp != self.stamp || !self.reception.owner.is_here() || memory.size() > LARGE {
            self.finish_send(stamp);
        }
    }

    /// The housekeeping after a send, done once per tick of the coarse clock or when the memory is
    /// large. The message is already published, so this delays no subscriber.
    #[inline(never)]
    fn finish_send(&mut self, stamp: Stamp) {
        if std::mem::replace(&mut self.stamp, stamp) != stamp || !self.reception.owner.is_here() {
            let outlet = in_hand(&mut self.outlet, &self.reception);
            // The message is out. A child that cannot take the publisher over tries again next
            // time.
            let _ = self.reception.note_use(outlet);
            self.reception.catch_up(outlet);
            let pages = outlet.writer.members().iter().map(|it| it.link.page());
            cpu::announce(outlet.memory.ring(), pages);
        }
        self.put_back();
    }

    /// Sets the reserved bytes past `used` to zero, since subscribers can read all of the memory.
    #[inline(never)]
    fn wipe(&mut self, ticket: &Ticket, used: usize) {
        let outlet = in_hand(&mut self.outlet, &self.reception);
        if ticket.len <= INLINE {
            self.buffer.0[used..ticket.len].fill(0);
        } else if let Ok(unsent) = outlet.bytes_mut(ticket.place + used, ticket.len - used) {
            unsent.lend().fill(0);
        }
    }

    /// Waits for room for `len` bytes, and returns their offset in the pool if they go there.
    #[inline(always)]
    fn prepare(&mut self, len: usize, deadline: Deadline) -> Result<usize> {
        Error::check_size(len, self.max_message)?;
        let writer = &mut in_hand(&mut self.outlet, &self.reception).writer;
        if writer.has_room() && !writer.owes_wake_up() {
            if len <= INLINE {
                return Ok(0);
            } else if !writer.reclaim_is_due(len) {
                return Ok(writer.find_space(len));
            }
        }
        self.find_space(len, deadline).inspect_err(|_| self.put_back())
    }

    #[inline(never)]
    fn find_space(&mut self, len: usize, deadline: Deadline) -> Result<usize> {
        let outlet = in_hand(&mut self.outlet, &self.reception);
        outlet.writer.retry_wake_ups()?;
        if !outlet.writer.has_room() {
            wait_for_room(outlet, &mut self.reception, &mut self.waiter, deadline)?;
        }
        if len <= INLINE {
            return Ok(0);
        }
        if outlet.writer.reclaim_is_due(len) {
            self.reception.reclaim(outlet);
        }
        let offset = outlet.writer.find_space(len);
        outlet.bytes_mut(offset, len).map(|_| offset)
    }

    /// Asks the slowest subscriber for a wake-up, and returns whether to sleep on the selector. An
    /// event loop needs one fixed descriptor while the slowest subscriber changes, so each
    /// subscriber's socket is added to the selector when it is first waited for.
    fn arm_for_room(&mut self) -> Result<bool> {
        let Self { reception, selector, selected, .. } = self;
        let outlet = in_hand(&mut self.outlet, reception);
        reception.note_use(outlet)?;
        outlet.writer.retry_wake_ups()?;
        selector.as_mut().map_or(Ok(()), InputSelector::clear)?;
        let mut looks = 0..MOST_LOOKS;
        let slowest = loop {
            if reception.find_room(outlet)? || looks.next().is_none() {
                return Ok(false);
            }
            let Some(slowest) = outlet.writer.slowest().map(|it| Arc::clone(&it.link)) else {
                continue;
            };
            let is_armed = || outlet.writer.arm().is_some_and(|it| it.id == slowest.id);
            // Old wake-ups are read first, so that this read cannot consume the one that is about
            // to be requested.
            if !reception.listen_to(&slowest, Deadline::NOW)?
                && (self.waiter.never_sleeps() || is_armed())
            {
                break slowest;
            }
        };
        match selector {
            Some(_) if selected.contains(&slowest.id) => return Ok(true),
            Some(selector) => selector.add(&slowest.socket)?,
            None => *selector = Some(InputSelector::watching(&slowest.socket)?),
        }
        selected.insert(slowest.id);
        selected.retain(|&id| outlet.writer.members().iter().any(|it| it.link.id == id));
        Ok(true)
    }
}

/// Whether the subscriber that holds `outlet` up last waited on this CPU.
fn shares_cpu(outlet: &Outlet) -> Option<bool> {
    outlet.writer.slowest().and_then(|it| cpu::is_here(it.link.page()))
}

#[inline(never)]
fn wait_for_room(
    outlet: &mut Outlet,
    reception: &mut Reception,
    waiter: &mut Waiter,
    deadline: Deadline,
) -> Result<()> {
    if reception.reclaim(outlet) && !outlet.writer.is_nearly_full() {
        return Ok(());
    }
    if deadline != Deadline::NOW && outlet.writer.is_nearly_full() {
        pace::let_room_build_up();
    }
    let mut poll = || reception.reclaim(outlet).then_some(());
    if poll().or_else(|| waiter.spin(deadline, poll)).is_some() {
        return Ok(());
    }
    reception.note_use(outlet)?;
    let shares_cpu = shares_cpu(outlet);
    waiter.wait_on(
        deadline,
        ROOM,
        || shares_cpu,
        |attempt, until| {
            let slowest: Option<&Arc<Peer>> = match attempt {
                Attempt::Poll => None,
                Attempt::Check => outlet.writer.slowest().map(|it| &it.link),
                Attempt::Sleep => outlet.writer.arm(),
            };
            if let Some(slowest) = slowest {
                reception.listen_to(slowest, until)?;
            }
            Ok(reception.find_room(outlet)?.then_some(()))
        },
    )
}

impl SendHalf for Publishing {
    fn max_message(&self) -> usize {
        self.max_message
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        let len = message.len();
        let offset = self.prepare(len, deadline)?;
        if len <= INLINE {
            self.buffer.0[..len].copy_from_slice(message);
        } else {
            in_hand(&mut self.outlet, &self.reception).bytes_mut(offset, len)?.copy_from(message);
        }
        self.publish(offset, len, len);
        Ok(())
    }

    #[inline(always)]
    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        let place = self.prepare(len, deadline)?;
        if len <= INLINE {
            return Ok(Room::InPlace { bytes: &mut self.buffer.0[..len], place });
        }
        if !self.lender.is_here() {
            self.lender.claim();
        }
        let bytes = in_hand(&mut self.outlet, &self.reception).bytes_mut(place, len)?.lend();
        Ok(Room::InPlace { bytes, place })
    }

    #[inline(always)]
    fn commit(&mut self, ticket: Ticket, used: usize) -> Result<()> {
        if ticket.len > INLINE && !self.lender.is_here() {
            return Err(Error::inherited_loan());
        }
        if used < ticket.len {
            self.wipe(&ticket, used);
        }
        self.publish(ticket.place, ticket.len, used);
        Ok(())
    }

    fn cancel(&mut self, ticket: Ticket) {
        // In a forked child, the parent may still be writing these bytes of the pool.
        if ticket.len <= INLINE || self.lender.is_here() {
            self.wipe(&ticket, 0);
        }
        self.put_back();
    }

    /// There is room for a message of any length, or for none.
    fn arm(&mut self) -> Result<Readiness<'_>> {
        if self.ready_hint() == Hint::Ready {
            return Ok(Readiness::Ready);
        }
        let sleeps = self.arm_for_room();
        self.put_back();
        let sleeps = sleeps?;
        let Some(selector) = self.selector.as_ref().filter(|_| sleeps) else {
            return Ok(Readiness::Ready);
        };
        let until = if self.waiter.never_sleeps() { Deadline::NOW } else { Deadline::NEVER };
        Ok(Readiness::wait_until(until).or(sys::borrow(selector), Interest::Recv))
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        let outlet = in_hand(&mut self.outlet, &self.reception);
        let has_room = outlet.writer.has_room() || self.reception.reclaim(outlet);
        let hint = if has_room { Hint::Ready } else { cpu::hint(shares_cpu(outlet)) };
        self.put_back();
        hint
    }
}

impl Drop for Publishing {
    fn drop(&mut self) {
        self.reception.close(self.outlet.take());
    }
}
