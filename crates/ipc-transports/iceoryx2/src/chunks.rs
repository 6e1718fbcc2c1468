//! The memory behind a publisher's samples.
//!
//! iceoryx2 maps a chunk of the largest size for each sample, and reserves none of it, so a full
//! `/dev/shm` would mean `SIGBUS`. Here a chunk gets its pages before they are written, and idle
//! chunks give theirs back when the total would pass a budget, or when large messages have ceased.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::time::Duration;

use iceoryx2::prelude::Service;
use ipc_core::Result;
use ipc_link::trim::{LARGE, Timer};
use ipc_sys::Mapping;
use rustix::param::page_size;

use crate::ledger::{Ledger, STEP};
use crate::sample::{Loan, Publisher, SAMPLE, Size};
use crate::sys::{self, refusal};

/// The bytes of each chunk that always have memory.
const RESIDENT: usize = 1024;
/// How much more the small chunks may hold together: a few windows.
const BUDGET: usize = 16 << 20;
/// The most cost (see `ledger`) that a receiver can have read without yet reporting it as released.
const UNREPORTED: usize = STEP as usize + SAMPLE;

#[derive(Debug)]
struct Chunk {
    /// Where its payload starts in the view.
    start: usize,
    /// How many bytes of it have memory.
    backed: usize,
    /// Once the receiver has released more than this total cost, nobody reads past the chunk's
    /// resident bytes.
    busy_until: u64,
}

/// Every chunk of one publisher. Use it only while that publisher lives.
#[derive(Debug)]
pub(crate) struct Chunks {
    view: ManuallyDrop<Mapping>,
    /// In the order of their addresses.
    chunks: Vec<Chunk>,
    /// The bytes that have memory, beyond the resident ones.
    grown: usize,
    budget: usize,
    timer: Timer,
}

impl Chunks {
    /// Loans every sample of a new publisher, to find its chunks and touch their first bytes.
    pub(crate) fn survey<S: Service>(
        publisher: &Publisher<S>,
        size: Size,
        limit: usize,
    ) -> Result<Self> {
        let depth = size.depth();
        let mut loans = Vec::with_capacity(depth);
        let mut starts = Vec::with_capacity(depth);
        for _ in 0..depth {
            let mut loan = loan(publisher, RESIDENT)?;
            loan.fill(0);
            starts.push(NonNull::from(loan.payload_mut()).cast::<u8>());
            loans.push(loan);
        }
        // The chunks returned last are loaned first. Make them those whose header and first bytes
        // share a cache line.
        loans.sort_by_cached_key(|loan| loan.as_ptr().addr() % 64);
        starts.sort_unstable();
        let lead = starts[0].addr().get() % page_size();
        let base = starts[0].addr().get() - lead;
        let chunk = |start: &NonNull<u8>| Chunk {
            start: start.addr().get() - base,
            backed: RESIDENT,
            busy_until: 0,
        };
        let chunks: Vec<_> = starts.iter().map(chunk).collect();
        // SAFETY: a publisher that never grows has one shared mapping, which holds all its chunks
        // and so the start of the first one's page. It lasts as long as the publisher.
        let view = unsafe {
            Mapping::foreign(starts[0].sub(lead), chunks[depth - 1].start + size.capacity(limit))
        };
        let budget = if size == Size::Small { BUDGET } else { usize::MAX };
        Ok(Self { view, chunks, grown: 0, budget, timer: Timer::default() })
    }

    /// Gives memory to a loaned `payload`, where `sent` is the total cost of the samples before it.
    #[inline]
    pub(crate) fn back(&mut self, payload: &[u8], sent: u64, ledger: &Ledger) -> Result<()> {
        if payload.len() <= RESIDENT {
            return Ok(());
        }
        let index = self.index_of(payload);
        let chunk = &mut self.chunks[index];
        chunk.busy_until = sent;
        if payload.len() > LARGE {
            self.timer.restart();
        }
        if payload.len() > chunk.backed {
            self.grow(index, payload.len(), ledger.released().min(sent))?;
        }
        Ok(())
    }

    #[cold]
    fn grow(&mut self, index: usize, len: usize, released: u64) -> Result<()> {
        let Chunk { start, backed, .. } = self.chunks[index];
        let populate = |view: &Mapping| view.populate(start + backed..start + len).is_ok();
        if self.grown + len - backed > self.budget || !populate(&self.view) {
            self.shrink_idle(released);
            if !populate(&self.view) {
                return Err(sys::shortage(len));
            }
        }
        self.grown += len - backed;
        self.chunks[index].backed = len;
        if self.grown > UNREPORTED {
            self.timer.restart();
        }
        Ok(())
    }

    /// As [`Trim::trim`](ipc_link::trim::Trim::trim), where `sent` is the total cost of the samples
    /// sent so far.
    #[inline]
    pub(crate) fn trim(&mut self, sent: u64, ledger: &Ledger) -> Option<Duration> {
        let mut due = false;
        let left = self.timer.check(|| due = true);
        if due { self.trim_now(sent, ledger) } else { left }
    }

    #[cold]
    fn trim_now(&mut self, sent: u64, ledger: &Ledger) -> Option<Duration> {
        let released = ledger.released().min(sent);
        self.shrink_idle(released);
        // A receiver that is behind has more to release.
        if self.grown > UNREPORTED && sent - released >= UNREPORTED as u64 {
            self.timer.restart();
        }
        self.timer.check(|| ())
    }

    /// Gives back the memory of a loaned `payload` that is given up, since no report will free it.
    pub(crate) fn give_up(&mut self, payload: &[u8]) {
        let start = self.chunks[self.index_of(payload)].start;
        self.shrink(|chunk| chunk.start == start);
    }

    #[inline]
    fn index_of(&self, payload: &[u8]) -> usize {
        let start = payload.as_ptr().addr() - self.view.start().addr().get();
        self.chunks.partition_point(|chunk| chunk.start < start)
    }

    /// Frees the memory of idle chunks. The chunk that is on loan is spared, because its
    /// `busy_until` is at least `released`.
    fn shrink_idle(&mut self, released: u64) {
        self.shrink(|chunk| chunk.busy_until < released);
    }

    fn shrink(&mut self, is_unused: impl Fn(&Chunk) -> bool) {
        for chunk in self.chunks.iter_mut().filter(|chunk| is_unused(chunk)) {
            // SAFETY: these bytes are payload alone, and the last sample to use them has been
            // released or given up.
            unsafe { self.view.discard_within(chunk.start + RESIDENT..chunk.start + chunk.backed) };
            self.grown -= chunk.backed - RESIDENT;
            chunk.backed = RESIDENT;
        }
    }
}

/// A sample of `len` bytes, holding whatever was there. [`Chunks::back`] must precede a write.
#[inline]
pub(crate) fn loan<S: Service>(publisher: &Publisher<S>, len: usize) -> Result<Loan<S>> {
    let sample =
        publisher.loan_slice_uninit(len).map_err(|cause| refusal("loan a sample", cause))?;
    // SAFETY: shared memory starts as zeros, and every byte is a valid `u8`.
    Ok(unsafe { sample.assume_init() })
}
