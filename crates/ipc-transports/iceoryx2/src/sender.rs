//! The sending half.

#![allow(unsafe_code)]

use std::mem;
use std::time::Duration;

use iceoryx2::prelude::Service;
use ipc_core::half::{Room, SendHalf, Ticket};
use ipc_core::readiness::{Hint, SendStep};
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::bell::Bell;
use ipc_link::fragment::{Fragmenter, Piece};
use ipc_link::trim::{SendBuffers, Trim};
use ipc_link::{ROOM, Scratch, SentPrefix};

use crate::chunks::{self, Chunks};
use crate::ledger::{self, Ledger, WINDOW};
use crate::linger;
use crate::names::Names;
use crate::sample::{Loan, Publisher, SAMPLE};
use crate::sys::refusal;

/// How long a drop waits for the peer to finish connecting, before it leaves that to a thread.
const LINGER: Duration = Duration::from_millis(20);
/// Up to this length, the next sample is loaned right after a send, while the peer is busy and not
/// between its message and the answer. For longer ones that would cost more in cache than it saves.
const LOAN_AHEAD: usize = 64 << 10;

/// Sends messages.
#[derive(Debug)]
pub(crate) struct SampleSender<S: Service + 'static> {
    samples: SampleSink<S>,
    fragmenter: Fragmenter,
    scratch: Scratch,
    limit: usize,
}

/// Sends samples.
#[derive(Debug)]
struct SampleSink<S: Service + 'static> {
    /// The sample that is being written, or else one of [`LOAN_AHEAD`] bytes. That serves any shorter
    /// message, since its header has the length.
    next: Option<Loan<S>>,
    /// With the names, if the peer may still need them. `None` only during the drop.
    publisher: Option<(Publisher<S>, Option<Names>)>,
    chunks: Chunks,
    ledger: Ledger,
    /// The cost of all that was sent.
    sent: u64,
    /// The last report that was read.
    released: u64,
    bell: Bell,
}

impl<S: Service + 'static> SampleSender<S> {
    pub(crate) fn new(
        (publisher, chunks): (Publisher<S>, Chunks),
        names: Option<Names>,
        ledger: Ledger,
        bell: Bell,
        buffers: &SendBuffers,
        limit: usize,
    ) -> Self {
        let publisher = Some((publisher, names));
        let samples =
            SampleSink { next: None, publisher, chunks, ledger, sent: 0, released: 0, bell };
        Self {
            samples,
            fragmenter: Fragmenter::new(buffers),
            scratch: Scratch::new(buffers),
            limit,
        }
    }
}

impl<S: Service + 'static> SendHalf for SampleSender<S> {
    #[inline]
    fn max_message(&self) -> usize {
        self.limit
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        Error::check_size(message.len(), self.limit)?;
        self.samples.copy(&mut self.fragmenter, message, deadline)
    }

    #[inline]
    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        if len > SAMPLE {
            return self.scratch.lend(len, self.limit);
        }
        Error::check_size(len, self.limit)?;
        Ok(Room::InPlace { bytes: self.samples.reserve(len, deadline)?, place: 0 })
    }

    #[inline]
    fn commit(&mut self, ticket: Ticket, used: usize) -> Result<()> {
        if !self.samples.bell.is_owned() {
            return Err(Error::inherited_loan());
        }
        self.fragmenter.forget();
        self.samples.publish(ticket.len, Piece::whole(used), used)?
    }

    fn cancel(&mut self, _: Ticket) {
        // In a forked child the sample is still the parent's.
        self.samples.next.take_if(|_| self.samples.bell.is_owned());
    }

    fn recycle(&mut self, buffer: Vec<u8>, used: Option<usize>) {
        self.scratch.recycle(buffer, used);
    }

    #[inline]
    fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        let call = (messages, step, self.limit);
        let send = |sender: &mut Self, message: &[u8]| sender.send_by(message, Deadline::NOW);
        SentPrefix::send_step(self, |sender| sender.fragmenter.prefix(), call, send)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        let SampleSink { sent, ledger, bell, .. } = &mut self.samples;
        bell.arm(|| has_room(*sent, ledger.released()))
    }

    fn ready_hint(&mut self) -> Hint {
        let SampleSink { sent, ledger, bell, .. } = &mut self.samples;
        bell.hint(has_room(*sent, ledger.released()))
    }
}

#[inline]
fn has_room(sent: u64, released: u64) -> bool {
    sent.saturating_sub(released) < WINDOW
}

/// It trims the shared memory, which only the sender can do.
impl<S: Service + 'static> Trim for SampleSender<S> {
    #[inline]
    fn trim(&mut self) -> Option<Duration> {
        self.samples.chunks.trim(self.samples.sent, &self.samples.ledger)
    }
}

impl<S: Service + 'static> SampleSink<S> {
    #[inline]
    fn copy(&mut self, pieces: &mut Fragmenter, message: &[u8], deadline: Deadline) -> Result<()> {
        // Each wake-up makes up for an earlier one that failed, so only the last counts.
        let mut rung = Ok(());
        pieces.send(message, SAMPLE, |piece, part| {
            self.reserve(part.len(), deadline)?.copy_from_slice(part);
            rung = self.publish(part.len(), piece, part.len())?;
            Ok(())
        })?;
        rung
    }

    /// Makes `next` a sample with memory behind its first `len` bytes, and lends those.
    #[inline]
    fn reserve(&mut self, len: usize, deadline: Deadline) -> Result<&mut [u8]> {
        let mut sample = self.loan(len, deadline)?;
        self.bell.check_peer()?;
        self.chunks.back(&sample.payload_mut()[..len], self.sent, &self.ledger)?;
        Ok(&mut self.next.insert(sample).payload_mut()[..len])
    }

    /// Sends `len` bytes of the sample that was reserved for `capacity`. The outer error means that
    /// nothing was sent, and the inner one that the peer was not woken.
    #[inline]
    fn publish(&mut self, capacity: usize, piece: Piece, len: usize) -> Result<Result<()>> {
        let mut sample = self.next.take().ok_or_else(Error::disconnected)?;
        *sample.user_header_mut() = u64::from_ne_bytes(piece.to_bytes());
        // The queue has room, so a sample that nobody takes means that the subscriber is gone.
        if sample.send().map_err(|cause| refusal("send a sample", cause))? == 0 {
            return Err(Error::disconnected());
        }
        self.sent += ledger::cost(len);
        let rung = self.bell.ring(|| self.sent as u32);
        self.chunks.trim(self.sent, &self.ledger);
        if capacity <= LOAN_AHEAD && has_room(self.sent, self.released) {
            // If this fails, the next send asks again and reports it.
            self.next = self.loan(LOAN_AHEAD, Deadline::NOW).ok();
        }
        Ok(rung)
    }

    #[inline]
    fn loan(&mut self, len: usize, deadline: Deadline) -> Result<Loan<S>> {
        if let Some(sample) = self.next.take().filter(|sample| sample.len() >= len) {
            return Ok(sample);
        }
        if !has_room(self.sent, self.released) {
            let report = || Some(self.ledger.released()).filter(|&it| has_room(self.sent, it));
            self.released = self.bell.wait(deadline, ROOM, report)?;
        }
        let (publisher, _) = self.publisher.as_ref().ok_or_else(Error::disconnected)?;
        chunks::loan(publisher, len)
    }
}

impl<S: Service + 'static> Drop for SampleSink<S> {
    fn drop(&mut self) {
        if !self.bell.is_owned() {
            // In a forked child, their drops would change the memory and files of the parent's.
            return mem::forget((self.next.take(), self.publisher.take()));
        }
        self.next = None;
        if let Some((publisher, Some(names))) = self.publisher.take() {
            let attached = || self.ledger.is_attached().then_some(());
            let _ = self.bell.wait(Deadline::after(LINGER), "the peer to attach", attached);
            // SAFETY: the only loan that outlives a call has just been dropped.
            unsafe { linger::until_attached(publisher, names, self.ledger.clone()) };
        }
    }
}
