//! The sending half.

#![allow(unsafe_code)]

use std::mem;
use std::time::Duration;

use iceoryx2::prelude::Service;
use ipc_core::half::{Room, SendHalf, Ticket};
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::ROOM;
use ipc_link::bell::Bell;
use ipc_link::trim::Trim;

use crate::chunks::{self, Chunks};
use crate::ledger::{self, Ledger, WINDOW};
use crate::linger;
use crate::names::Names;
use crate::sample::{Header, IS_LARGE, Loan, Publisher, Size};
use crate::sys::refusal;

/// How long a drop waits for the peer to finish connecting, before it leaves that to a thread.
const LINGER: Duration = Duration::from_millis(20);
/// Up to this length, the next sample is loaned right after a send, while the peer is busy and not
/// between its message and the answer. For longer ones that would cost more in cache than it saves.
const LOAN_AHEAD: usize = 64 << 10;

/// Sends messages. Its arrays are indexed by [`Size`].
#[derive(Debug)]
pub(crate) struct SampleSender<S: Service + 'static> {
    /// The small sample that is being written, or else one of [`LOAN_AHEAD`] bytes. That serves any
    /// shorter message, since its header has the length.
    small: Option<Loan<S>>,
    /// The large sample that is being written.
    large: Option<Loan<S>>,
    /// The publishers, with the connection's names if the peer may still need them. `None` only
    /// during the drop.
    publishers: Option<([Publisher<S>; 2], Option<Names>)>,
    chunks: [Chunks; 2],
    ledger: Ledger,
    /// The cost of all that was sent.
    sent: u64,
    /// The last report that was read.
    released: u64,
    bell: Bell,
    limit: usize,
}

impl<S: Service + 'static> SendHalf for SampleSender<S> {
    #[inline]
    fn max_message(&self) -> usize {
        self.limit
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.reserve(message.len(), deadline)?.copy_from_slice(message);
        self.publish(message.len(), message.len())
    }

    #[inline]
    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        Ok(Room::InPlace { bytes: self.reserve(len, deadline)?, place: 0 })
    }

    #[inline]
    fn commit(&mut self, ticket: Ticket, used: usize) -> Result<()> {
        if !self.bell.is_owned() {
            return Err(Error::inherited_loan());
        }
        self.publish(ticket.len, used)
    }

    fn cancel(&mut self, _: Ticket) {
        // In a forked child the samples are still the parent's.
        if self.bell.is_owned() {
            self.small = None;
            if let Some(large) = self.large.take() {
                self.chunks[Size::Large as usize].give_up(&large);
            }
        }
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.bell.arm(|| has_room(self.sent, self.ledger.released()))
    }

    fn ready_hint(&mut self) -> Hint {
        self.bell.hint(has_room(self.sent, self.ledger.released()))
    }
}

#[inline]
fn has_room(sent: u64, released: u64) -> bool {
    sent.saturating_sub(released) < WINDOW
}

/// Trims the shared memory, which only the sender can do.
impl<S: Service + 'static> Trim for SampleSender<S> {
    #[inline]
    fn trim(&mut self) -> Option<Duration> {
        let left = self.chunks.each_mut().map(|chunks| chunks.trim(self.sent, &self.ledger));
        left.into_iter().flatten().min()
    }
}

impl<S: Service + 'static> SampleSender<S> {
    pub(crate) fn new(
        [(small, small_chunks), (large, large_chunks)]: [(Publisher<S>, Chunks); 2],
        names: Option<Names>,
        ledger: Ledger,
        bell: Bell,
        limit: usize,
    ) -> Self {
        Self {
            small: None,
            large: None,
            publishers: Some(([small, large], names)),
            chunks: [small_chunks, large_chunks],
            ledger,
            sent: 0,
            released: 0,
            bell,
            limit,
        }
    }

    /// Loans the samples for a message, with memory behind its `len` bytes, and lends those.
    #[inline]
    fn reserve(&mut self, len: usize, deadline: Deadline) -> Result<&mut [u8]> {
        Error::check_size(len, self.limit)?;
        if Size::of(len) == Size::Large {
            return self.reserve_large(len, deadline);
        }
        let mut sample = self.loan_small(len, deadline)?;
        self.bell.check_peer()?;
        let chunks = &mut self.chunks[Size::Small as usize];
        chunks.back(&sample.payload_mut()[..len], self.sent, &self.ledger)?;
        Ok(&mut self.small.insert(sample).payload_mut()[..len])
    }

    #[inline(never)]
    fn reserve_large(&mut self, len: usize, deadline: Deadline) -> Result<&mut [u8]> {
        // The last loan may have been leaked.
        self.large = None;
        self.small = Some(self.loan_small(0, deadline)?);
        self.bell.check_peer()?;
        let mut sample = self.loan(Size::Large, len)?;
        self.chunks[Size::Large as usize].back(sample.payload_mut(), self.sent, &self.ledger)?;
        Ok(self.large.insert(sample).payload_mut())
    }

    /// Sends `len` bytes of the sample that was reserved for `capacity`.
    #[inline]
    fn publish(&mut self, capacity: usize, len: usize) -> Result<()> {
        let (size, mut header) = (Size::of(capacity), len as Header);
        if size == Size::Large {
            send(self.large.take(), header)?;
            header |= IS_LARGE;
        }
        send(self.small.take(), header)?;
        self.sent += ledger::cost(size, len);
        let rung = self.bell.ring(|| self.sent as u32);
        self.trim();
        if capacity <= LOAN_AHEAD && has_room(self.sent, self.released) {
            // If this fails, the next send asks again and reports it.
            self.small = self.loan(Size::Small, LOAN_AHEAD).ok();
        }
        rung
    }

    /// Waits for room. A sample that was loaned ahead shows that there is some.
    #[inline]
    fn loan_small(&mut self, len: usize, deadline: Deadline) -> Result<Loan<S>> {
        if let Some(sample) = self.small.take().filter(|sample| sample.len() >= len) {
            return Ok(sample);
        }
        if !has_room(self.sent, self.released) {
            let report = || Some(self.ledger.released()).filter(|&it| has_room(self.sent, it));
            self.released = self.bell.wait(deadline, ROOM, report)?;
        }
        self.loan(Size::Small, len)
    }

    #[inline]
    fn loan(&self, size: Size, len: usize) -> Result<Loan<S>> {
        let (publishers, _) = self.publishers.as_ref().ok_or_else(Error::disconnected)?;
        chunks::loan(&publishers[size as usize], len)
    }
}

#[inline]
fn send<S: Service>(sample: Option<Loan<S>>, header: Header) -> Result<()> {
    let mut sample = sample.ok_or_else(Error::disconnected)?;
    *sample.user_header_mut() = header;
    // The queue has room, so a sample that nobody takes means that the subscriber is gone.
    match sample.send().map_err(|cause| refusal("send a sample", cause))? {
        0 => Err(Error::disconnected()),
        _ => Ok(()),
    }
}

impl<S: Service + 'static> Drop for SampleSender<S> {
    fn drop(&mut self) {
        let loans = (self.small.take(), self.large.take());
        if !self.bell.is_owned() {
            // In a forked child, their drops would change the parent's memory and files.
            return mem::forget((loans, self.publishers.take()));
        }
        drop(loans);
        if let Some((publishers, Some(names))) = self.publishers.take() {
            let attached = || self.ledger.is_attached().then_some(());
            let _ = self.bell.wait(Deadline::after(LINGER), "the peer to attach", attached);
            // SAFETY: the only loans that outlive a call have just been dropped.
            unsafe { linger::until_attached(publishers, names, self.ledger.clone()) };
        }
    }
}
