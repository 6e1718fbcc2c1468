//! A publisher's sending half: finding room, and writing a message there.

use ipc_core::half::{Room, SendHalf, Ticket};
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::ROOM;
use ipc_sys::Prefetcher;
use ipc_sys::fork::Owner;
use ipc_wait::{Attempt, Policy, Waiter};

use crate::layout::InlineBuffer;
use crate::memory::WritableMemory;
use crate::rest::Rests;
use crate::sizes::INLINE;
use crate::subscribers::Subscribers;
use crate::writer::Link;
use crate::{cpu, pace};

#[derive(Debug)]
pub(crate) struct Publishing {
    pub(crate) subscribers: Subscribers,
    pub(crate) memory: WritableMemory,
    waiter: Waiter,
    rests: Rests,
    max_message: usize,
    buffer: InlineBuffer,
    prefetcher: Prefetcher,
    /// The process that last reserved room in the pool.
    lender: Owner,
}

impl Publishing {
    pub(crate) fn new(
        memory: WritableMemory,
        subscribers: Subscribers,
        options: &ipc_core::Options,
    ) -> Self {
        Self {
            subscribers,
            memory,
            waiter: Waiter::for_memory(Policy::of(options)),
            rests: Rests::default(),
            max_message: options.get_max_message(),
            buffer: InlineBuffer([0; INLINE]),
            prefetcher: Prefetcher::detect(),
            lender: Owner::new(),
        }
    }

    /// Sends `used` of the `len` bytes that were reserved at `offset` of the pool.
    #[inline(always)]
    fn publish(&mut self, offset: usize, len: usize, used: usize) {
        let (writer, ring) = (&mut self.subscribers.writer, self.memory.ring());
        self.rests.before_send(ring);
        self.rests.after_send(if len > INLINE {
            writer.publish_pooled(ring, offset, used)
        } else {
            writer.publish_inline(ring, &self.buffer, used)
        });
        self.finish_send();
    }

    /// Sets the reserved bytes past `used` to zero, since subscribers can read all of the memory.
    #[inline(never)]
    fn wipe(&mut self, ticket: &Ticket, used: usize) {
        if ticket.len <= INLINE {
            self.buffer.0[used..ticket.len].fill(0);
        } else if let Ok(unsent) = self.memory.bytes_mut(ticket.place + used, ticket.len - used) {
            unsent.lend().fill(0);
        }
    }

    #[inline(always)]
    fn prepare(&mut self, len: usize, deadline: Deadline) -> Result<()> {
        Error::check_size(len, self.max_message)?;
        self.subscribers.writer.retry_wake_ups()?;
        if self.subscribers.writer.has_room() { Ok(()) } else { self.wait_for_room(deadline) }
    }

    /// Looking for newcomers after a send keeps the others from waiting for it. The newcomers still
    /// get that message, since nothing has been reclaimed after it.
    #[inline(always)]
    fn finish_send(&mut self) {
        pace::prefetch_to_write(
            self.prefetcher,
            self.memory.ring(),
            self.subscribers.writer.next(),
        );
        if self.subscribers.check_is_due() {
            let first = self.subscribers.writer.next() - 1;
            // The message is out, and no subscriber waits for this. The check stays due.
            let _ = self.subscribers.check(&self.memory, first, Deadline::NOW);
        }
    }

    /// Admits newcomers and notices deaths, waiting for one of those until `deadline`.
    pub(crate) fn check(&mut self, deadline: Deadline) -> Result<()> {
        self.subscribers.check(&self.memory, self.subscribers.writer.next(), deadline)
    }

    #[inline(never)]
    fn wait_for_room(&mut self, deadline: Deadline) -> Result<()> {
        let Self { subscribers, memory, waiter, .. } = self;
        let ring = memory.ring();
        if subscribers.writer.reclaim(ring) && !subscribers.writer.is_nearly_full() {
            return Ok(());
        }
        if deadline != Deadline::NOW && subscribers.writer.is_nearly_full() {
            pace::let_room_build_up();
        }
        if subscribers.writer.reclaim(ring) {
            return Ok(());
        }
        if waiter.spin(deadline, || subscribers.writer.reclaim(ring).then_some(())).is_some() {
            return Ok(());
        }
        let shares_cpu = subscribers.writer.slowest().and_then(|it| cpu::is_here(it.link.page()));
        waiter.wait_on(
            deadline,
            ROOM,
            || shares_cpu,
            |attempt, until| {
                let next = subscribers.writer.next();
                match attempt {
                    Attempt::Poll => {}
                    Attempt::Check => subscribers.check(memory, next, Deadline::NOW)?,
                    Attempt::Sleep if subscribers.writer.arm(ring) => {}
                    Attempt::Sleep => subscribers.check(memory, next, until)?,
                }
                Ok(subscribers.find_room(memory)?.then_some(()))
            },
        )
    }
}

impl SendHalf for Publishing {
    fn max_message(&self) -> usize {
        self.max_message
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        let len = message.len();
        self.prepare(len, deadline)?;
        if len <= INLINE {
            self.buffer.0[..len].copy_from_slice(message);
            self.publish(0, len, len);
        } else {
            let offset = self.subscribers.writer.find_space(self.memory.ring(), len);
            self.memory.bytes_mut(offset, len)?.copy_from(message);
            self.publish(offset, len, len);
        }
        Ok(())
    }

    #[inline(always)]
    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        self.prepare(len, deadline)?;
        if len <= INLINE {
            return Ok(Room::InPlace { bytes: &mut self.buffer.0[..len], place: 0 });
        }
        if !self.lender.is_here() {
            self.lender.claim();
        }
        let place = self.subscribers.writer.find_space(self.memory.ring(), len);
        Ok(Room::InPlace { bytes: self.memory.bytes_mut(place, len)?.lend(), place })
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
    }

    /// There is room for a message of any length, or for none.
    fn arm(&mut self) -> Result<Readiness<'_>> {
        if self.ready_hint() == Hint::Ready {
            return Ok(Readiness::Ready);
        }
        self.subscribers.arm_for_room(&self.memory, self.waiter.never_sleeps())
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        let writer = &mut self.subscribers.writer;
        if writer.has_room() || writer.reclaim(self.memory.ring()) {
            return Hint::Ready;
        }
        cpu::hint(writer.slowest().and_then(|it| cpu::is_here(it.link.page())))
    }
}

impl Drop for Publishing {
    fn drop(&mut self) {
        self.subscribers.close(&self.memory);
    }
}
