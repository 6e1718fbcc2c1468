//! The receiving half.

#![allow(unsafe_code)]

use std::mem::{self, ManuallyDrop};
use std::ptr;

use iceoryx2::prelude::{PayloadHeader, Service};
use ipc_core::half::RecvHalf;
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::MESSAGE;
use ipc_link::bell::Bell;
use ipc_link::trim::{self, Trim};
use ipc_sys::SharedBytes;

use crate::ledger::{self, Ledger, STEP};
use crate::sample::{IS_LARGE, Sample, Size, Subscriber};
use crate::sys::refusal;

/// Receives messages.
#[derive(Debug)]
pub(crate) struct SampleReceiver<S: Service> {
    /// The sample that was received last, whose bytes may be lent out.
    held: Option<Sample<S>>,
    /// Its length, if the message has yet to be taken.
    untaken: Option<usize>,
    /// Indexed by [`Size`].
    subscribers: ManuallyDrop<[Subscriber<S>; 2]>,
    limit: usize,
    ledger: Ledger,
    /// The cost of all that was received.
    received: u64,
    reported: u64,
    bell: Bell,
}

impl<S: Service> SampleReceiver<S> {
    /// For subscribers that have attached to their publishers, and tells the peer that they have.
    pub(crate) fn new(
        subscribers: [Subscriber<S>; 2],
        ledger: Ledger,
        mut bell: Bell,
        limit: usize,
    ) -> Self {
        ledger.attach();
        bell.ring_or_owe();
        Self {
            held: None,
            untaken: None,
            subscribers: ManuallyDrop::new(subscribers),
            limit,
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

    /// Waits for the next message, and copies it to `buffer`. With no memory for that, the message
    /// stays the next one.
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
        trim::wait(sender, deadline, |_, until| self.take(until))
    }

    #[inline]
    fn message(&self, len: usize) -> Result<SharedBytes<'_>> {
        first(self.held.as_ref().ok_or_else(Error::disconnected)?, len)
    }

    /// Waits for the next message, holds its sample, and returns its length.
    #[inline]
    fn take(&mut self, deadline: Deadline) -> Result<usize> {
        self.release();
        let failed = |cause| refusal("receive a sample", cause);
        let [small, large] = &*self.subscribers;
        let mut sample =
            self.bell.wait(deadline, MESSAGE, || small.receive().transpose())?.map_err(failed)?;
        let header = *sample.user_header();
        let (len, mut size) = (header & !IS_LARGE, Size::Small);
        if header & IS_LARGE != 0 {
            let missing =
                || Error::protocol("the peer announces a large sample that it has not sent");
            (sample, size) = (large.receive().map_err(failed)?.ok_or_else(missing)?, Size::Large);
        }
        if len > self.limit as u64 {
            return Err(Error::protocol(format_args!(
                "the peer sent {len} bytes, past the limit of {}",
                self.limit
            )));
        }
        self.received += ledger::cost(size, len as usize);
        self.bell.reached(self.received as u32);
        self.held = Some(sample);
        Ok(len as usize)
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
        if self.untaken.is_some() {
            return Ok(Readiness::Ready);
        }
        self.release();
        self.bell.arm(|| has_sample(&self.subscribers))
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        if self.untaken.is_some() {
            return Hint::Ready;
        }
        self.release();
        self.bell.hint(has_sample(&self.subscribers))
    }
}

impl<S: Service> Drop for SampleReceiver<S> {
    fn drop(&mut self) {
        let sample = self.held.take();
        if !self.bell.is_owned() {
            // In a forked child, their drops would change the parent's memory and files.
            return mem::forget(sample);
        }
        drop(sample);
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::drop(&mut self.subscribers) };
    }
}

/// Whether a sample is waiting. True after a failure too, which the receive then reports.
#[inline]
fn has_sample<S: Service>([small, _]: &[Subscriber<S>; 2]) -> bool {
    small.has_samples().unwrap_or(true)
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
