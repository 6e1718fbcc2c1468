//! A subscriber that the publisher has answered: waiting, and handing messages out.

use std::hint::{black_box, spin_loop};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Interest, Message, Readiness, Result};
use ipc_transport_support::bell::{drain, settle};
use ipc_transport_support::rendezvous::Session;
use ipc_transport_support::sys::{self, Socket};
use ipc_transport_support::wait::{Attempt, Waiter};
use ipc_transport_support::{MESSAGE, SharedBytes};

use crate::cpu;
use crate::handshake::Welcome;
use crate::layout::DROPPED;
use crate::memory::{ReadOnlyMemory, SharedPage, View};
use crate::pace::StreamPace;
use crate::reader::{self, Found, LOAN_PIN, Reader};
use crate::settings::Delivery;
use crate::sizes::INLINE;
use crate::wake_up::write_wake_up;

/// The publisher honours a page's pins until the socket closes, so owned messages keep both.
#[derive(Debug)]
struct Lease {
    page: SharedPage,
    socket: Arc<Socket>,
}

impl Lease {
    /// Wakes the publisher if it waits for this subscriber. After an error it still does.
    #[inline]
    fn wake_publisher(&self) -> Result<()> {
        let flag = &self.page.publisher_flag.0;
        if !flag.take() {
            return Ok(());
        }
        write_wake_up(&self.socket)
            .or_else(|error| if flag.put_back() { Err(error) } else { Ok(()) })
    }

    /// Takes the wake-ups that have come, waiting for one until `deadline`.
    fn listen(&self, deadline: Deadline) -> Result<()> {
        match self.socket.recv_by(&mut [0; 64], deadline)? {
            Some(0) => Err(Error::disconnected()),
            _ => Ok(()),
        }
    }
}

/// What a [`Message`] that is lent from the pool holds.
struct PinnedMessage {
    view: Arc<View>,
    range: Range<usize>,
    lease: Arc<Lease>,
    pin: usize,
}

impl AsRef<[u8]> for PinnedMessage {
    fn as_ref(&self) -> &[u8] {
        self.view.bytes(self.range.clone()).lend()
    }
}

impl Drop for PinnedMessage {
    fn drop(&mut self) {
        reader::unpin(&self.lease.page, self.pin);
    }
}

#[derive(Debug)]
pub(crate) struct Subscription {
    reader: Reader,
    memory: ReadOnlyMemory,
    lease: Arc<Lease>,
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
    pub(crate) fn join(mut session: Session, delivery: Delivery) -> Result<Self> {
        let welcome = Welcome::decode(session.detail)?;
        let memory = ReadOnlyMemory::open(session.take_handle()?, welcome.slots)?;
        let page = SharedPage::open(&session.take_handle()?)?;
        Ok(Self {
            reader: Reader::new(delivery, welcome.first),
            memory,
            lease: Arc::new(Lease { page, socket: session.socket }),
            waiter: Waiter::for_memory(session.options.get_wait()),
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
        let found = self.find(LOAN_PIN, deadline)?;
        Ok(self.lend(&found))
    }

    /// Takes a message that was found with [`LOAN_PIN`].
    #[inline(always)]
    pub(crate) fn lend(&mut self, found: &Found) -> &[u8] {
        self.take(found, true);
        self.bytes(found).lend()
    }

    #[inline]
    pub(crate) fn recv_into(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        let found = self.find(LOAN_PIN, deadline)?;
        self.copy(&found, buffer)
    }

    pub(crate) fn recv_owned(&mut self, deadline: Deadline) -> Result<Message> {
        let pin = reader::spare_pin(&self.lease.page).unwrap_or(LOAN_PIN);
        let found = self.find(pin, deadline)?;
        let Some(range) = found.pooled().filter(|_| pin != LOAN_PIN) else {
            let mut buffer = Vec::new();
            return self.copy(&found, &mut buffer).map(|()| buffer.into());
        };
        self.take(&found, true);
        let (view, lease) = (Arc::clone(self.memory.view()), Arc::clone(&self.lease));
        Ok(Message::lent(PinnedMessage { view, range, lease, pin }))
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
            self.owes_wake_up = self.lease.wake_publisher().is_err();
        }
    }

    /// Tries again a wake-up that the system refused. Call it before a sleep.
    fn retry_wake_up(&mut self) -> Result<()> {
        if self.owes_wake_up {
            self.lease.wake_publisher()?;
            self.owes_wake_up = false;
        }
        Ok(())
    }

    /// Ends the last loan, and waits for a message whose bytes can be read while `pin` is set.
    #[inline(always)]
    pub(crate) fn find(&mut self, pin: usize, deadline: Deadline) -> Result<Found> {
        self.reader.end_loan(&self.lease.page);
        let found = loop {
            match self.reader.look(self.memory.view().ring(), &self.lease.page, pin)? {
                Some(found) => break found,
                None => self.wait(deadline)?,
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
        let (ring, Lease { page, socket }) = (self.memory.view().ring(), &*self.lease);
        self.reader.end_loan(page);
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
        Ok(until.or(sys::borrow(&**socket), Interest::Recv))
    }

    /// Waits until the reader is ready.
    #[inline(always)]
    fn wait(&mut self, deadline: Deadline) -> Result<()> {
        let (ring, page) = (self.memory.view().ring(), &*self.lease.page);
        let polls = self.waiter.opening(deadline);
        if polls > 0 {
            self.pace.hold_off(self.reader.next());
        }
        for _ in 0..polls {
            spin_loop();
            // A message may fill both cache lines of its slot, which then cross at the same time.
            black_box(ring.slot(self.reader.next()).data[INLINE / 8 - 1].load(Relaxed));
            if self.reader.is_ready(ring, page) {
                self.waiter.paid();
                return Ok(());
            }
        }
        self.wait_long(deadline)
    }

    #[inline(never)]
    fn wait_long(&mut self, deadline: Deadline) -> Result<()> {
        self.retry_wake_up()?;
        let Self { reader, memory, lease, waiter, .. } = self;
        let (ring, page) = (memory.view().ring(), &*lease.page);
        let poll = || reader.is_ready(ring, page).then_some(());
        if self.publisher_gone {
            return poll().ok_or(Error::disconnected());
        }
        let shares_cpu = || cpu::is_shared(ring, page);
        let outcome = waiter.wait_on(deadline, MESSAGE, shares_cpu, |attempt| match attempt {
            Attempt::Poll => Ok(poll()),
            Attempt::Check => settle(lease.listen(Deadline::NOW), poll()),
            Attempt::Sleep => page.subscriber_flag.0.sleep(poll, || lease.listen(deadline)),
        });
        self.publisher_gone = matches!(outcome, Err(Error::Disconnected { .. }));
        outcome
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.reader.leave(&self.lease.page);
        // Owned messages may keep the socket open. If this fails, its end wakes the publisher later.
        let _ = self.lease.wake_publisher();
    }
}
