//! The receiving half.

#![allow(unsafe_code)]

use std::mem::{self, ManuallyDrop};
use std::ptr;
use std::time::Duration;

use iceoryx2::prelude::{PayloadHeader, Service};
use ipc_core::half::RecvHalf;
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::bell::Bell;
use ipc_link::fragment::{Piece, Progress, Reassembler};
use ipc_link::trim::{self, SendBuffers, Trim};
use ipc_link::{MESSAGE, ReadBudget};
use ipc_sys::SharedBytes;

use crate::ledger::{self, Ledger, STEP};
use crate::sample::{SAMPLE, Sample, Subscriber};
use crate::sys::refusal;

/// Samples after which a receive looks at the clock: more full ones than a window holds.
const UNTIMED_SAMPLES: u32 = 8;

/// Receives messages.
#[derive(Debug)]
pub(crate) struct SampleReceiver<S: Service> {
    /// The sample that was received last, whose bytes may be lent out.
    held: Option<Sample<S>>,
    /// A sample that the reassembler had no memory for.
    unplaced: Option<Sample<S>>,
    /// What [`gather`](Self::gather) returned for a message that has yet to be taken.
    untaken: Option<usize>,
    subscriber: ManuallyDrop<Subscriber<S>>,
    reassembler: Reassembler,
    send_buffers: SendBuffers,
    ledger: Ledger,
    /// The cost of all that was received.
    received: u64,
    reported: u64,
    bell: Bell,
}

impl<S: Service> SampleReceiver<S> {
    /// For a subscriber that has attached to its publisher, which is told so.
    pub(crate) fn new(
        subscriber: Subscriber<S>,
        ledger: Ledger,
        mut bell: Bell,
        send_buffers: SendBuffers,
        limit: usize,
    ) -> Self {
        ledger.attach();
        bell.ring_or_owe();
        Self {
            held: None,
            unplaced: None,
            untaken: None,
            subscriber: ManuallyDrop::new(subscriber),
            reassembler: Reassembler::new(limit),
            send_buffers,
            ledger,
            received: 0,
            reported: 0,
            bell,
        }
    }

    #[inline]
    fn release(&mut self) {
        self.held = None;
        if self.received - self.reported >= STEP {
            self.reported = self.received;
            self.ledger.report(self.received);
            self.bell.ring_or_owe();
        }
    }

    /// Waits for the next message. A long wait also trims `sender`.
    #[inline]
    pub(crate) fn next_message(
        &mut self,
        sender: &mut impl Trim,
        deadline: Deadline,
    ) -> Result<SharedBytes<'_>> {
        let len = self.wait(sender, deadline)?;
        self.message(len)
    }

    /// The same, as a copy in `buffer`. With no memory for that, the message stays the next one.
    #[inline]
    pub(crate) fn copy_message(
        &mut self,
        buffer: &mut Vec<u8>,
        sender: &mut impl Trim,
        deadline: Deadline,
    ) -> Result<()> {
        let len = self.wait(sender, deadline)?;
        self.message(len)?.copy_into(buffer).inspect_err(|_| self.untaken = Some(len))
    }

    #[inline]
    fn wait(&mut self, sender: &mut impl Trim, deadline: Deadline) -> Result<usize> {
        if let Some(len) = self.untaken.take() {
            return Ok(len);
        }
        trim::wait(&mut (self, sender), deadline, |(receiver, _), until| receiver.gather(until))
    }

    /// Whether a call has left something for the next, for want of memory.
    #[inline]
    fn has_leftover(&self) -> bool {
        self.untaken.is_some() || self.unplaced.is_some()
    }

    #[inline]
    fn message(&self, len: usize) -> Result<SharedBytes<'_>> {
        match &self.held {
            Some(sample) => first(sample, len),
            None => Ok(self.reassembler.message().into()),
        }
    }

    /// Takes samples until a message is complete, and returns the length of the last. That one is
    /// held if it is the whole message.
    #[inline]
    fn gather(&mut self, deadline: Deadline) -> Result<usize> {
        let mut budget = ReadBudget::new(UNTIMED_SAMPLES, deadline);
        loop {
            self.release();
            budget.check()?;
            let sample = match self.unplaced.take() {
                Some(sample) => sample,
                None => self
                    .bell
                    .wait(deadline, MESSAGE, || self.subscriber.receive().transpose())?
                    .map_err(|cause| refusal("receive a sample", cause))?,
            };
            // Every piece but a message's last fills its sample.
            let piece = Piece::from_bytes(sample.user_header().to_ne_bytes());
            let len = SAMPLE.min(piece.total.saturating_sub(piece.offset) as usize);
            let progress = match self.reassembler.accept_shared(piece, first(&sample, len)?) {
                Ok(progress) => progress,
                Err(error) => {
                    self.unplaced = Some(sample);
                    return Err(error);
                }
            };
            self.received += ledger::cost(len);
            self.bell.reached(self.received as u32);
            match progress {
                Progress::Whole => self.held = Some(sample),
                Progress::Complete => {
                    drop(sample);
                    self.release();
                }
                Progress::Partial => continue,
            }
            return Ok(len);
        }
    }
}

impl<S: Service> RecvHalf for SampleReceiver<S> {
    #[inline]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.next_message(&mut (), deadline).map(SharedBytes::lend)
    }

    #[inline]
    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.copy_message(buffer, &mut (), deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        if self.has_leftover() {
            return Ok(Readiness::Ready);
        }
        self.release();
        let trim_in = self.trim();
        Ok(self.bell.arm(|| has_sample(&self.subscriber))?.recheck_in(trim_in))
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        if self.has_leftover() {
            return Hint::Ready;
        }
        self.release();
        self.bell.hint(has_sample(&self.subscriber))
    }
}

impl<S: Service> Drop for SampleReceiver<S> {
    fn drop(&mut self) {
        let samples = (self.held.take(), self.unplaced.take());
        if !self.bell.is_owned() {
            // In a forked child, their drops would change the memory and files of the parent's.
            return mem::forget(samples);
        }
        drop(samples);
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::drop(&mut self.subscriber) };
    }
}

/// True after a failure too, which the receive then reports.
#[inline]
fn has_sample<S: Service>(subscriber: &Subscriber<S>) -> bool {
    subscriber.has_samples().unwrap_or(true)
}

impl<S: Service> Trim for SampleReceiver<S> {
    #[inline]
    fn trim(&mut self) -> Option<Duration> {
        (&mut self.reassembler, &mut self.send_buffers).trim()
    }
}

/// The first `len` bytes of a sample. iceoryx2 offers them only as a slice, so this finds them by
/// its layout: a payload of bytes starts where the user header ends.
#[inline]
fn first<S: Service>(sample: &Sample<S>, len: usize) -> Result<SharedBytes<'_>> {
    if sample.header().number_of_elements() < len as u64 {
        return Err(Error::protocol("the peer's sample is shorter than its header says"));
    }
    let header = sample.user_header();
    let start = ptr::with_exposed_provenance(ptr::from_ref(header).addr() + size_of_val(header));
    // SAFETY: the payload has `len` bytes, in memory that the sample keeps mapped and that this
    // process only reads.
    Ok(unsafe { SharedBytes::new(start, len) })
}
