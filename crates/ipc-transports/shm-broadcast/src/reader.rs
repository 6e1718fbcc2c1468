//! A subscriber's side of the [protocol](crate::protocol), with no system calls and no clock.
//!
//! A reader copies a slot, pins the message if it is in the pool, and only then checks that the
//! publisher still keeps it. So it never shows a message that was overwritten meanwhile.

use std::hint::black_box;
use std::ops::Range;

use ipc_core::{Error, Result};
use ipc_link::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use ipc_link::atomic::fence;

use crate::layout::{DROPPED, ENDED, InlineBuffer, MOVED, OPEN, POOLED, Page, Ring, Slot};
use crate::settings::Delivery;
use crate::sizes::{INLINE, PINS};

/// The pin of a message that is lent until the next call. The others are for owned messages.
pub(crate) const LOAN_PIN: usize = 0;
/// How often a `Latest` or `Recent` reader retries because the publisher has discarded its message,
/// before it lets its caller check the deadline.
const RETRIES: usize = 16;

/// A whole message, which stays intact while its pin is set.
#[derive(Debug)]
pub(crate) struct Found {
    number: u64,
    pub(crate) len: usize,
    pub(crate) pin: usize,
    /// Its offset in the pool, unchecked, or `None` if it is in the reader's own buffer.
    offset: Option<usize>,
}

impl Found {
    #[inline(always)]
    pub(crate) fn pooled(&self) -> Option<Range<usize>> {
        self.offset.map(|offset| offset..offset.saturating_add(self.len))
    }
}

#[derive(Debug)]
pub(crate) struct Reader {
    /// See [`Delivery::window`]. It is 0 for `Every`.
    window: u64,
    /// The first message that was neither taken nor skipped.
    next: u64,
    missed: u64,
    /// Whether [`LOAN_PIN`] is set.
    lending: bool,
    buffer: InlineBuffer,
}

impl Reader {
    pub(crate) fn new(delivery: Delivery, first: u64) -> Self {
        let (window, buffer) = (delivery.window().unwrap_or(0), InlineBuffer([0; INLINE]));
        Self { window, next: first, missed: 0, lending: false, buffer }
    }

    #[inline(always)]
    pub(crate) fn next(&self) -> u64 {
        self.next
    }

    pub(crate) fn missed(&self) -> u64 {
        self.missed
    }

    /// The bytes of a message that was found in its slot.
    #[inline(always)]
    pub(crate) fn inline(&self, found: &Found) -> &[u8] {
        &self.buffer.0[..found.len]
    }

    /// Whether [`look`](Self::look) has a message or an error to give, or the publisher has moved.
    #[inline(always)]
    pub(crate) fn is_ready(&self, ring: Ring<'_>, page: &Page) -> bool {
        self.candidate(ring).is_some() || page.status.0.load(Relaxed) != OPEN
    }

    /// [`is_ready`](Self::is_ready), for a wait that spins.
    #[inline(always)]
    pub(crate) fn poll(&self, ring: Ring<'_>, page: &Page) -> bool {
        // A message may fill both cache lines of its slot, which then cross at the same time.
        black_box(ring.slot(self.next).data[INLINE / 8 - 1].load(Relaxed));
        self.is_ready(ring, page)
    }

    #[inline(always)]
    fn candidate(&self, ring: Ring<'_>) -> Option<u64> {
        let is_sent = |number: u64| ring.slot(number).number.load(Relaxed) >= number;
        if self.window == 0 {
            return is_sent(self.next).then_some(self.next);
        }
        let mut number = self.next.max(ring.header.first_kept.0.load(Relaxed));
        // The publisher writes `newest` for each message, so only a reader that has fallen behind
        // reads it.
        if is_sent(number.saturating_add(self.window)) {
            let after = ring.newest().saturating_add(1);
            number = number.saturating_add(1).max(after.saturating_sub(self.window));
        }
        is_sent(number).then_some(number)
    }

    /// Finds the message to deliver, and holds it with `pin`. It is found again until it is
    /// [taken](Self::take). There is none until the subscriber has followed a publisher that has
    /// moved.
    #[inline(always)]
    pub(crate) fn look(
        &mut self,
        ring: Ring<'_>,
        page: &Page,
        pin: usize,
    ) -> Result<Option<Found>> {
        for _ in 0..RETRIES {
            let status = page.status.0.load(Acquire);
            let Some(number) = self.candidate(ring).filter(|_| status & MOVED == 0) else {
                return match status {
                    ENDED => Err(Error::disconnected()),
                    _ if status == OPEN || status & MOVED != 0 => Ok(None),
                    _ => Err(Error::cut_off()),
                };
            };
            fence(Acquire);
            let found = self.copy(ring.slot(number), number, pin);
            if found.offset.is_some() {
                self.lending |= pin == LOAN_PIN;
                page.pins.0[pin].store(number, Release);
                fence(SeqCst);
            } else {
                fence(Acquire);
            }
            // Only a relaxed load is defined on read-only memory.
            let kept = ring.header.first_kept.0.load(Relaxed) <= number;
            fence(Acquire);
            let fits = found.offset.is_some() || found.len <= INLINE;
            if kept && fits && page.status.0.load(Relaxed) & DROPPED == 0 {
                return Ok(Some(found));
            }
            self.reject(page, pin, number, kept)?;
        }
        Ok(None)
    }

    #[inline(always)]
    fn copy(&mut self, slot: &Slot, number: u64, pin: usize) -> Found {
        let word = slot.len.load(Relaxed);
        let len = (word & (POOLED - 1)) as usize;
        if word & POOLED != 0 {
            let offset = usize::try_from(slot.data[0].load(Relaxed)).unwrap_or(usize::MAX);
            return Found { number, len, pin, offset: Some(offset) };
        }
        self.buffer.load(slot, len);
        Found { number, len, pin, offset: None }
    }

    /// Lets go of a message that cannot be delivered. That is no error if a newer one may replace
    /// it.
    #[cold]
    fn reject(&self, page: &Page, pin: usize, number: u64, kept: bool) -> Result<()> {
        unpin(page, pin);
        if page.status.0.load(Relaxed) & DROPPED != 0 {
            return Err(Error::cut_off());
        }
        if self.window > 0 && !kept {
            return Ok(());
        }
        Err(Error::protocol(format_args!("the publisher garbled or withdrew message {number}")))
    }

    /// Moves past `found`. If it is not `delivered`, it counts as missed.
    #[inline(always)]
    pub(crate) fn take(&mut self, page: &Page, found: &Found, delivered: bool) {
        self.missed = self.missed.saturating_add(found.number - self.next);
        self.missed = self.missed.saturating_add(u64::from(!delivered));
        self.next = found.number.saturating_add(1);
        page.cursor.0.store(self.next, Release);
    }

    /// Lets go of the message that [`LOAN_PIN`] holds.
    #[inline(always)]
    pub(crate) fn end_loan(&mut self, page: &Page) {
        if std::mem::take(&mut self.lending) {
            unpin(page, LOAN_PIN);
        }
    }

    /// Tells the publisher to stop waiting for this subscriber. Owned messages stay pinned.
    pub(crate) fn leave(&mut self, page: &Page) {
        self.end_loan(page);
        // A publisher that sees the flag closed must see the pins too.
        fence(Release);
        page.subscriber_flag.0.close();
    }
}

/// A pin that no owned message uses.
pub(crate) fn spare_pin(page: &Page) -> Option<usize> {
    (LOAN_PIN + 1..PINS).find(|&pin| page.pins.0[pin].load(Acquire) == 0)
}

/// Lets the publisher reuse the message that `pin` holds.
#[inline]
pub(crate) fn unpin(page: &Page, pin: usize) {
    page.pins.0[pin].store(0, Release);
}
