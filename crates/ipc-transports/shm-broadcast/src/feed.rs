//! A *feed*: one publisher's messages, as a subscriber gets them. Only [`Feed::listen`] sleeps.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use ipc_core::{Deadline, Error, Interest, Message, Result};
use ipc_link::rendezvous::Session;
use ipc_sys::{self as sys, SharedBytes, Socket};
use ipc_wait::Waiter;

use crate::layout::{DROPPED, MOVED, Page, Ring};
use crate::lease::{Lease, OwnedMessages};
use crate::memory::{ReadOnlyMemory, SealedFile, SharedPage};
use crate::pace::StreamPace;
use crate::publisher::PublisherId;
use crate::reader::{self, Found, LOAN_PIN, Reader};
use crate::settings::Delivery;
use crate::wake_up::{LONGEST_READ, MEMORY, MEMORY_FOLLOWS};
use crate::{cpu, handshake};

/// More reads than it takes to empty a socket that a publisher has filled by the protocol.
const MOST_READS: usize = 1024;

/// A publisher, as a subscriber knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// The publisher's [`id`](crate::Publisher::id), as the publisher itself states it.
    pub id: PublisherId,
    /// The publisher's process id, if the system reports it.
    pub pid: Option<u32>,
    /// The publisher's user id, if the system reports it.
    pub uid: Option<u32>,
}

/// The result of [`Feed::take_quickly`].
pub(crate) enum Quick {
    Taken(Found),
    Nothing,
    SpunInVain,
}

/// The publisher's answer, which is kept until its memory has been mapped.
#[derive(Debug)]
pub(crate) struct Answer {
    session: Session,
    first: u64,
    memory: SealedFile,
    page: SealedFile,
}

impl Answer {
    pub(crate) fn new(mut session: Session) -> Result<Self> {
        let first = handshake::welcomed(session.detail)?;
        let memory = SealedFile::check(session.take_handle()?)?;
        let page = SealedFile::check(session.take_handle()?)?;
        Ok(Self { session, first, memory, page })
    }
}

#[derive(Debug)]
pub(crate) struct Feed {
    reader: Reader,
    memory: ReadOnlyMemory,
    lease: Arc<Lease>,
    pace: StreamPace,
    /// Whether the publisher is trusted. If not, nothing is lent from shared memory.
    pub(crate) is_trusted: bool,
    /// Whether the publisher may sleep until this subscriber takes a message.
    holds_up_sleeper: bool,
    /// Whether the system refused the last wake-up.
    owes_wake_up: bool,
    /// Whether the socket has ended.
    pub(crate) is_gone: bool,
    /// Whether the next bytes of the socket may come with memory, and memory that is yet to be
    /// mapped.
    expects_memory: bool,
    new_memory: Option<SealedFile>,
    max_message: usize,
    pub(crate) origin: Origin,
    pub(crate) socket: Arc<Socket>,
    owned: OwnedMessages,
}

impl Feed {
    /// Maps the memory of `answer`. `is_prompt` means that the subscriber was still waiting for the
    /// answer, and so starts at the message that the answer names. Otherwise it starts at its
    /// page's cursor.
    pub(crate) fn join(answer: &Answer, delivery: Delivery, is_prompt: bool) -> Result<Self> {
        let Answer { session, first, memory, page } = answer;
        let (memory, page) = (ReadOnlyMemory::open(memory)?, SharedPage::open(page)?);
        let first = if is_prompt { *first } else { page.cursor.0.load(Relaxed) }.max(1);
        let peer = session.socket.peer_credentials();
        let id = PublisherId(memory.ring().header.facts.0.id.load(Relaxed));
        let mut feed = Self {
            reader: Reader::new(delivery, first),
            memory,
            lease: Lease::new(page),
            pace: StreamPace::default(),
            is_trusted: session.trusts_peer,
            holds_up_sleeper: session.peer_sleeps && delivery == Delivery::Every,
            owes_wake_up: false,
            is_gone: false,
            expects_memory: false,
            new_memory: None,
            max_message: session.max_message,
            origin: Origin { id, pid: peer.and_then(|it| it.pid), uid: peer.map(|it| it.uid) },
            socket: Arc::clone(&session.socket),
            owned: OwnedMessages::default(),
        };
        feed.page().cursor.0.store(first, Relaxed);
        feed.wake_publisher();
        Ok(feed)
    }

    #[inline(always)]
    pub(crate) fn ring(&self) -> Ring<'_> {
        self.memory.ring()
    }

    #[inline(always)]
    pub(crate) fn page(&self) -> &Page {
        &self.lease.page
    }

    pub(crate) fn missed(&self) -> u64 {
        self.reader.missed()
    }

    pub(crate) fn was_dropped(&self) -> bool {
        self.page().status.0.load(Relaxed) & DROPPED != 0
    }

    /// Whether the publisher or another subscriber runs on this CPU.
    #[inline]
    pub(crate) fn shares_cpu(&self) -> Option<bool> {
        cpu::is_shared(self.ring(), self.page())
    }

    /// Whether [`look`](Self::look) or [`catch_up`](Self::catch_up) has something to give or do.
    #[inline(always)]
    pub(crate) fn is_ready(&self) -> bool {
        self.reader.is_ready(self.ring(), self.page()) || self.is_gone
    }

    /// [`is_ready`](Self::is_ready), for a wait that spins.
    #[inline(always)]
    pub(crate) fn poll(&self) -> bool {
        self.reader.poll(self.ring(), self.page()) || self.is_gone
    }

    /// Begins a wait that spins.
    #[inline(always)]
    pub(crate) fn hold_off(&mut self) {
        self.pace.hold_off(self.memory.ring(), self.reader.next());
    }

    /// Finds the next message and pins it, with a pin of its own if it is `to_keep` and one is
    /// spare.
    #[inline(always)]
    pub(crate) fn look(&mut self, to_keep: bool) -> Result<Option<Found>> {
        self.pace.keep_distance(self.memory.ring(), self.reader.next(), false);
        let spare = (to_keep && self.is_trusted).then(|| reader::spare_pin(self.page())).flatten();
        self.reader.look(self.memory.ring(), &self.lease.page, spare.unwrap_or(LOAN_PIN))
    }

    /// The fast path of a receive: ends the last loan, and takes the next message. With a `waiter`,
    /// it first spins for that message. Anything unusual is left for the slow path to find again.
    #[inline(always)]
    pub(crate) fn take_quickly(
        &mut self,
        waiter: Option<&mut Waiter>,
        deadline: Deadline,
    ) -> Quick {
        self.end_loan();
        let waiter = waiter.filter(|it| it.opening(deadline) > 0 && !self.is_gone);
        self.pace.keep_distance(self.memory.ring(), self.reader.next(), waiter.is_some());
        if !self.reader.is_ready(self.ring(), self.page()) {
            let Some(waiter) = waiter else {
                return Quick::Nothing;
            };
            self.hold_off();
            let (ring, page) = (self.ring(), self.page());
            if waiter.spin(deadline, || self.reader.poll(ring, page).then_some(())).is_none() {
                return Quick::SpunInVain;
            }
        }
        let Ok(Some(found)) = self.reader.look(self.memory.ring(), &self.lease.page, LOAN_PIN)
        else {
            return Quick::Nothing;
        };
        if found.len > self.max_message
            || !self.memory.covers(found.pooled().map_or(0, |it| it.end))
        {
            self.end_loan();
            return Quick::Nothing;
        }
        self.take(&found, true);
        Quick::Taken(found)
    }

    /// Makes the bytes of `found` readable. One that is too long is skipped.
    #[inline(always)]
    pub(crate) fn reach(&mut self, found: &Found) -> Result<()> {
        let end = found.pooled().map_or(0, |range| range.end);
        let usable = Error::check_size(found.len, self.max_message);
        if let Err(error) = usable.and_then(|()| self.memory.reach(end)) {
            reader::unpin(self.page(), found.pin);
            if matches!(error, Error::TooLarge { .. }) {
                self.take(found, false);
            }
            return Err(error);
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn bytes(&self, found: &Found) -> SharedBytes<'_> {
        match found.pooled() {
            Some(range) => self.memory.view().bytes(range),
            None => self.reader.inline(found).into(),
        }
    }

    /// Moves past `found`. If it is not `delivered`, it counts as missed.
    #[inline(always)]
    pub(crate) fn take(&mut self, found: &Found, delivered: bool) {
        self.reader.take(&self.lease.page, found, delivered);
        self.pace.prefetch(self.memory.ring(), self.reader.next());
        self.wake_publisher();
    }

    /// Takes `found` as a copy in `buffer`.
    #[inline]
    pub(crate) fn take_into(&mut self, found: &Found, buffer: &mut Vec<u8>) -> Result<()> {
        self.bytes(found).copy_into(buffer)?;
        self.end_loan();
        self.take(found, true);
        Ok(())
    }

    /// Takes `found` as a message to keep.
    pub(crate) fn take_owned(&mut self, found: &Found) -> Result<Message> {
        let Some(range) = found.pooled().filter(|_| found.pin != LOAN_PIN) else {
            let mut buffer = Vec::new();
            return self.take_into(found, &mut buffer).map(|()| buffer.into());
        };
        self.take(found, true);
        Ok(self.owned.lend(&self.lease, found.pin, self.memory.view(), range))
    }

    /// Lets go of the message that was last lent.
    #[inline(always)]
    pub(crate) fn end_loan(&mut self) {
        self.reader.end_loan(&self.lease.page);
    }

    #[inline(always)]
    fn wake_publisher(&mut self) {
        if self.holds_up_sleeper {
            self.owes_wake_up = self.lease.wake_publisher(&self.socket).is_err();
        }
    }

    /// Tries again a wake-up that the system refused. Call it before a sleep.
    pub(crate) fn retry_wake_up(&mut self) -> Result<()> {
        if self.owes_wake_up {
            self.lease.wake_publisher(&self.socket)?;
            self.owes_wake_up = false;
        }
        Ok(())
    }

    /// Makes a forked child the owner, so that its drop ends the subscription.
    pub(crate) fn take_over(&self) {
        self.lease.owner.claim();
        sys::borrow(&*self.socket);
    }

    /// Whether a [`look`](Self::look) that finds nothing must be followed by
    /// [`catch_up`](Self::catch_up).
    #[inline(always)]
    pub(crate) fn has_news(&self) -> bool {
        self.is_gone || self.page().status.0.load(Relaxed) & MOVED != 0
    }

    /// After a [`look`](Self::look) that found nothing though the feed was ready: follows a
    /// publisher that has moved, and fails if it has died.
    #[cold]
    pub(crate) fn catch_up(&mut self) -> Result<()> {
        if self.page().status.0.fetch_and(!MOVED, AcqRel) & MOVED != 0 {
            return self.drain().map(drop);
        }
        let has_more = self.reader.is_ready(self.ring(), self.page());
        if self.is_gone && !has_more { Err(Error::cut_off()) } else { Ok(()) }
    }

    /// Reads the socket, and says whether that is now empty.
    pub(crate) fn drain(&mut self) -> Result<bool> {
        for _ in 0..MOST_READS {
            if !self.listen(Deadline::NOW)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads the socket once, sleeping at most until `deadline`, and says whether it had input.
    /// Nothing may be lent. After an error the feed stays ready, so that the next call tries again.
    pub(crate) fn listen(&mut self, deadline: Deadline) -> Result<bool> {
        let outcome = self.follow_move().and_then(|()| self.read(deadline));
        match outcome.and_then(|has_read| self.follow_move().map(|()| has_read)) {
            Err(Error::Disconnected { .. }) => {
                self.is_gone = true;
                Ok(false)
            }
            outcome => outcome.inspect_err(|_| _ = self.page().status.0.fetch_or(MOVED, Relaxed)),
        }
    }

    fn read(&mut self, deadline: Deadline) -> Result<bool> {
        let (mut bytes, mut files) = ([0; LONGEST_READ], Vec::new());
        let read = if self.expects_memory {
            sys::wait_for(&*self.socket, Interest::Recv, deadline)?;
            self.socket.recv_handles(&mut bytes, &mut files)?
        } else {
            self.socket.recv_by(&mut bytes, deadline)?
        };
        if read == Some(0) {
            return Err(Error::cut_off());
        }
        let bytes = &bytes[..read.unwrap_or(0)];
        self.expects_memory |= bytes.contains(&MEMORY_FOLLOWS);
        self.expects_memory &= bytes.last() != Some(&MEMORY);
        self.new_memory = files.pop().map(SealedFile::check).transpose()?;
        Ok(read.is_some())
    }

    fn follow_move(&mut self) -> Result<()> {
        if let Some(file) = &self.new_memory {
            (self.memory, self.new_memory) = (ReadOnlyMemory::open(file)?, None);
            // If owned messages cannot be copied to private memory, they keep the old memory
            // mapped. Nobody writes to it.
            self.owned.leave_pool(&self.lease);
        }
        Ok(())
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        if self.lease.owner.is_here() {
            self.reader.leave(&self.lease.page);
            // If no message stays in the pool, the socket closes, which wakes a publisher that
            // waits.
            if !self.owned.leave_pool(&self.lease) {
                self.lease.keep_open(&self.socket);
            }
        }
    }
}
