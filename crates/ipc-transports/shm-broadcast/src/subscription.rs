//! A subscriber that the publisher has answered: waiting, and handing messages out.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Interest, Message, Readiness, Result};
use ipc_link::bell::{drain, settle};
use ipc_link::rendezvous::Session;
use ipc_link::trim::{SendBuffers, Trim};
use ipc_link::{MESSAGE, PrivateCopy, StickyEnd};
use ipc_sys::{self as sys, SharedBytes, Socket};
use ipc_wait::{Attempt, Policy, Waiter};

use crate::handshake::Welcome;
use crate::layout::DROPPED;
use crate::lease::{Lease, OwnedMessages};
use crate::memory::{ReadOnlyMemory, SealedFile, SharedPage};
use crate::pace::StreamPace;
use crate::reader::{self, Found, LOAN_PIN, Reader};
use crate::settings::Delivery;
use crate::sizes::INLINE;
use crate::{cpu, rest};

/// The publisher's answer, which is kept until its memory has been mapped.
#[derive(Debug)]
pub(crate) struct Answer {
    session: Session,
    memory: SealedFile,
    page: SealedFile,
}

impl Answer {
    pub(crate) fn new(mut session: Session) -> Result<Self> {
        let memory = SealedFile::check(session.take_handle()?)?;
        let page = SealedFile::check(session.take_handle()?)?;
        Ok(Self { session, memory, page })
    }
}

#[derive(Debug)]
pub(crate) struct Subscription {
    reader: Reader,
    memory: ReadOnlyMemory,
    socket: Arc<Socket>,
    lease: Arc<Lease>,
    owned: OwnedMessages,
    /// If it is false, nothing is lent from shared memory.
    trusts_publisher: bool,
    private_copy: PrivateCopy,
    end: StickyEnd,
    waiter: Waiter,
    pace: StreamPace,
    max_message: usize,
    /// Whether the publisher may sleep until this subscriber takes a message.
    holds_up_sleeper: bool,
    /// Whether the system refused the last wake-up.
    owes_wake_up: bool,
    /// Whether the socket has ended.
    publisher_gone: bool,
}

impl Subscription {
    pub(crate) fn join(answer: &Answer, delivery: Delivery) -> Result<Self> {
        let Answer { session, memory, page } = answer;
        let welcome = Welcome::decode(session.detail)?;
        Ok(Self {
            reader: Reader::new(delivery, welcome.first),
            memory: ReadOnlyMemory::open(memory, welcome.slots)?,
            socket: Arc::clone(&session.socket),
            lease: Lease::new(SharedPage::open(page)?),
            owned: OwnedMessages::default(),
            trusts_publisher: session.trusts_peer,
            private_copy: PrivateCopy::new(SendBuffers::default()),
            end: StickyEnd::default(),
            waiter: Waiter::for_memory(Policy::of(&session.options)),
            pace: StreamPace::default(),
            max_message: session.max_message,
            holds_up_sleeper: session.peer_sleeps && delivery == Delivery::Every,
            owes_wake_up: false,
            publisher_gone: false,
        })
    }

    pub(crate) fn missed(&self) -> u64 {
        self.reader.missed()
    }

    pub(crate) fn was_dropped(&self) -> bool {
        self.lease.page.status.0.load(Relaxed) == DROPPED
    }

    #[inline(always)]
    pub(crate) fn recv(&mut self, deadline: Deadline) -> Result<&[u8]> {
        if !self.trusts_publisher {
            return self.recv_privately(deadline);
        }
        let found = self.find(LOAN_PIN, deadline)?;
        self.take(&found, true);
        Ok(self.bytes(&found).lend())
    }

    #[inline(never)]
    fn recv_privately(&mut self, deadline: Deadline) -> Result<&[u8]> {
        let mut copy = self.private_copy.take();
        let outcome = copy.receive(deadline, |buffer, until| self.recv_into(buffer, until));
        self.private_copy = copy;
        outcome.map(|()| self.private_copy.bytes())
    }

    #[inline]
    pub(crate) fn recv_into(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        let found = self.find(LOAN_PIN, deadline)?;
        self.copy(&found, buffer)
    }

    pub(crate) fn recv_owned(&mut self, deadline: Deadline) -> Result<Message> {
        let spare = reader::spare_pin(&self.lease.page).filter(|_| self.trusts_publisher);
        let pin = spare.unwrap_or(LOAN_PIN);
        let found = self.find(pin, deadline)?;
        let Some(range) = found.pooled().filter(|_| pin != LOAN_PIN) else {
            let mut buffer = Vec::new();
            return self.copy(&found, &mut buffer).map(|()| buffer.into());
        };
        self.take(&found, true);
        Ok(self.owned.lend(&self.lease, pin, self.memory.view(), range))
    }

    #[inline]
    fn copy(&mut self, found: &Found, buffer: &mut Vec<u8>) -> Result<()> {
        self.bytes(found).copy_into(buffer)?;
        self.reader.end_loan(&self.lease.page);
        self.take(found, true);
        Ok(())
    }

    #[inline(always)]
    fn bytes(&self, found: &Found) -> SharedBytes<'_> {
        match found.pooled() {
            Some(range) => self.memory.view().bytes(range),
            None => self.reader.inline(found).into(),
        }
    }

    #[inline(always)]
    fn take(&mut self, found: &Found, delivered: bool) {
        self.reader.take(&self.lease.page, found, delivered);
        self.pace.prefetch(self.memory.view().ring(), self.reader.next());
        if self.holds_up_sleeper {
            self.owes_wake_up = self.lease.wake_publisher(&self.socket).is_err();
        }
    }

    /// Tries again a wake-up that the system refused. Call it before a sleep.
    fn retry_wake_up(&mut self) -> Result<()> {
        if self.owes_wake_up {
            self.lease.wake_publisher(&self.socket)?;
            self.owes_wake_up = false;
        }
        Ok(())
    }

    /// Makes a forked child the owner, so that its drop ends the subscription.
    #[cold]
    fn take_over(&self) {
        self.lease.owner.claim();
        sys::borrow(&*self.socket);
    }

    /// Lets go of the message that the last call lent. Every use begins with this.
    #[inline(always)]
    fn end_loan(&mut self) {
        if !self.lease.owner.is_here() {
            self.take_over();
        }
        self.reader.end_loan(&self.lease.page);
    }

    /// Ends the last loan, and waits for a message whose bytes can be read while `pin` is set.
    #[inline(always)]
    fn find(&mut self, pin: usize, deadline: Deadline) -> Result<Found> {
        self.end_loan();
        self.end.check()?;
        let found = loop {
            let error = match self.reader.look(self.memory.view().ring(), &self.lease.page, pin) {
                Ok(Some(found)) => break found,
                Ok(None) => self.wait(deadline).err(),
                Err(error) => Some(error),
            };
            if let Some(error) = error {
                return Err(self.end.note(error, false));
            }
        };
        let end = found.pooled().map_or(0, |range| range.end);
        let usable = Error::check_size(found.len, self.max_message);
        if let Err(error) = usable.and_then(|()| self.memory.reach(end)) {
            reader::unpin(&self.lease.page, pin);
            if matches!(error, Error::TooLarge { .. }) {
                self.take(&found, false);
            }
            return Err(error);
        }
        Ok(found)
    }

    #[inline]
    pub(crate) fn ready_hint(&self) -> Hint {
        let (ring, page) = (self.memory.view().ring(), &*self.lease.page);
        if self.publisher_gone || self.reader.is_ready(ring, page) {
            return Hint::Ready;
        }
        cpu::hint(cpu::is_shared(ring, page))
    }

    pub(crate) fn arm(&mut self) -> Result<Readiness<'_>> {
        self.retry_wake_up()?;
        self.end_loan();
        let (ring, page, socket) = (self.memory.view().ring(), &*self.lease.page, &*self.socket);
        let poll = || self.reader.is_ready(ring, page);
        let spins = self.waiter.never_sleeps();
        let can_sleep = match (self.publisher_gone || poll(), spins) {
            (true, _) => Ok(false),
            (_, true) => drain(socket),
            _ => page.subscriber_flag.0.arm(|| drain(socket), poll),
        };
        self.publisher_gone |= matches!(can_sleep, Err(Error::Disconnected { .. }));
        if self.publisher_gone || !can_sleep? {
            return Ok(Readiness::Ready);
        }
        let until = Readiness::wait_until(if spins { Deadline::NOW } else { Deadline::NEVER });
        Ok(until.or(sys::borrow(socket), Interest::Recv).recheck_in(self.private_copy.trim()))
    }

    /// Waits until the reader is ready.
    #[inline(always)]
    fn wait(&mut self, deadline: Deadline) -> Result<()> {
        let (ring, page) = (self.memory.view().ring(), &*self.lease.page);
        if self.waiter.opening(deadline) > 0 {
            self.pace.hold_off(self.reader.next());
        }
        let found = self.waiter.spin(deadline, || {
            // A message may fill both cache lines of its slot, which then cross at the same time.
            black_box(ring.slot(self.reader.next()).data[INLINE / 8 - 1].load(Relaxed));
            self.reader.is_ready(ring, page).then_some(())
        });
        if found.is_some() { Ok(()) } else { self.wait_long(deadline) }
    }

    #[inline(never)]
    fn wait_long(&mut self, deadline: Deadline) -> Result<()> {
        self.retry_wake_up()?;
        let Self { reader, memory, socket, lease, waiter, .. } = self;
        let (ring, page) = (memory.view().ring(), &*lease.page);
        let poll = || reader.is_ready(ring, page).then_some(());
        if self.publisher_gone {
            return poll().ok_or(Error::cut_off());
        }
        // A publisher that closes sets the status first, which `poll` finds.
        let listen = |deadline| match socket.recv_by(&mut [0; 64], deadline)? {
            Some(0) => Err(Error::cut_off()),
            _ => Ok(()),
        };
        let shares_cpu = || cpu::is_shared(ring, page);
        let mut rest = rest::asked(ring);
        let outcome =
            waiter.wait_on(deadline, MESSAGE, shares_cpu, |attempt, until| match attempt {
                Attempt::Poll => Ok(poll()),
                Attempt::Check => settle(listen(Deadline::NOW), poll()),
                Attempt::Sleep => match rest.take() {
                    Some(rest) => settle(listen(until.within(rest)), poll()),
                    None => page.subscriber_flag.0.sleep(poll, || listen(until)),
                },
            });
        self.publisher_gone = matches!(outcome, Err(Error::Disconnected { .. }));
        outcome
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if self.lease.owner.is_here() {
            self.reader.leave(&self.lease.page);
            // The socket's end wakes a publisher that waits.
            self.owned.leave_pool(&self.lease, &self.socket);
        }
    }
}
