//! The textbook way for two processes to pass messages: a ring of slots for each direction.
//!
//! A slot starts on a cache line with a sequence word and a length. The sender writes the message
//! and then the word, and the receiver polls the word. A short message shares that line, and a
//! longer one starts on the next. The ring trusts its peer, and is sized for one kind of traffic.
//!
//! With `adaptive`, the receiver naps between polls after some milliseconds, so the sender never
//! pays for a wake-up. The ring has nothing around it, but it is no lower bound: a cleverer design
//! can beat it.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use ipc_consumer::channel::Channel;
use ipc_consumer::shape::{Shape, Side, Workload};
use ipc_core::{AddressKind, Deadline, Error, Info, Result, Wait};
use memmap2::MmapRaw;
use serde::{Deserialize, Serialize};

use super::end::End;
use super::waiting::{Waiting, may_wait_for_room};

pub(super) const INFO: Info =
    Info::new("bare_ring", "a rival, not a transport: a bare ring each way", AddressKind::None)
        .waits(&[Wait::Spin, Wait::Adaptive])
        .in_place();

const LINE: usize = 64;
/// The sequence word and the length.
const HEADER: usize = 8;
/// The count of released slots comes first, clear of the lines that are fetched along with it.
const FIRST_SLOT: usize = 4 * LINE;
/// A longer ring would not stay in a core's cache.
const LONGEST_RING: usize = 512 << 10;
/// An adaptive side naps between polls after this many: some milliseconds. Nobody wakes it.
const POLLS_BEFORE_NAPS: u32 = 1 << 17;
const NAP: Duration = Duration::from_micros(50);

/// The dimensions of one ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Dimensions {
    /// Bytes in a slot.
    stride: usize,
    slots: u32,
    /// Whether the sender can catch up with the receiver, and so needs to be told what has been
    /// read. With a slot for each request in flight it cannot: a reply frees its request's slot,
    /// and the next request that of the reply.
    can_fill: bool,
}

impl Dimensions {
    /// For messages of up to `size` bytes, with at most `in_flight` of them unread.
    fn new(size: usize, in_flight: Option<u32>) -> Self {
        let lines = (offset_of(size) + size).div_ceil(LINE);
        // Slots that are a multiple of 1 KB apart would crowd a few sets of the cache.
        let stride = LINE * (lines + usize::from(lines.is_multiple_of(16)));
        let fitting = (LONGEST_RING / stride) as u32;
        // Spare slots keep the sender off the lines that the receiver is about to read. However
        // large the messages are, two slots let one be written while another is read.
        let slots = match in_flight {
            Some(in_flight) => fitting.min(2 * in_flight).max(in_flight.min(2)),
            None => fitting.max(2),
        };
        Self { stride, slots, can_fill: in_flight.is_none_or(|in_flight| in_flight > slots) }
    }

    fn bytes(self) -> usize {
        FIRST_SLOT + self.stride * self.slots as usize
    }
}

/// Where in its slot a message of `len` bytes starts.
#[inline(always)]
fn offset_of(len: usize) -> usize {
    if len <= LINE - HEADER { HEADER } else { LINE }
}

/// The dimensions of both rings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    requests: Dimensions,
    responses: Dimensions,
}

impl Layout {
    /// The best rings for `shape`.
    pub(super) fn of(shape: Shape) -> Self {
        let window = shape.pattern.window;
        let unanswered = (shape.workload != Workload::Stream).then_some(window);
        Self {
            requests: Dimensions::new(shape.size, unanswered),
            responses: Dimensions::new(shape.reply_size(), Some(window)),
        }
    }
}

/// One side's place in one ring.
struct Ring {
    memory: MmapRaw,
    dimensions: Dimensions,
    /// Where the next message's slot starts.
    slot: usize,
    /// The messages that this side has sent or taken.
    count: u32,
    /// The count of released slots that it has last read or written.
    released: u32,
}

impl Ring {
    fn map(file: &File, dimensions: Dimensions, side: Side) -> io::Result<Self> {
        if side == Side::Producer {
            file.set_len(dimensions.bytes() as u64)?;
        }
        let memory =
            memmap2::MmapOptions::new().len(dimensions.bytes()).populate().map_raw(file)?;
        Ok(Self { memory, dimensions, slot: FIRST_SLOT, count: 0, released: 0 })
    }

    /// The word at `offset`, which is 0 or in the header of the next slot.
    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: those offsets are aligned and within the mapping, which `self` keeps, and both
        // sides use them only as atomics.
        unsafe { AtomicU32::from_ptr(self.memory.as_mut_ptr().add(offset).cast()) }
    }

    /// The place of a message of `len` bytes in the next slot.
    #[inline(always)]
    fn bytes(&self, len: usize) -> Result<*mut [u8]> {
        let offset = offset_of(len);
        Error::check_size(len, self.dimensions.stride - offset)?;
        let start = self.memory.as_mut_ptr().wrapping_add(self.slot + offset);
        Ok(std::ptr::slice_from_raw_parts_mut(start, len))
    }

    #[inline(always)]
    fn move_on(&mut self) {
        self.count = self.count.wrapping_add(1);
        self.slot += self.dimensions.stride;
        if self.slot == self.memory.len() {
            self.slot = FIRST_SLOT;
        }
    }

    #[inline(always)]
    fn unreleased(&self) -> u32 {
        self.count.wrapping_sub(self.released)
    }
}

/// Both rings.
pub(super) struct Rings {
    outgoing: Ring,
    incoming: Ring,
    waiting: Waiting,
}

impl Rings {
    pub(super) fn open(end: End, layout: Layout) -> io::Result<Self> {
        let End { side, outgoing, incoming, waiting, .. } = end;
        let (ours, theirs) = match side {
            Side::Producer => (layout.requests, layout.responses),
            Side::Consumer => (layout.responses, layout.requests),
        };
        let outgoing = Ring::map(&outgoing, ours, side)?;
        Ok(Self { outgoing, incoming: Ring::map(&incoming, theirs, side)?, waiting })
    }
}

#[inline(always)]
fn pause(waiting: &Waiting, polls: &mut u32) -> Result<()> {
    if *polls < POLLS_BEFORE_NAPS {
        *polls += 1;
    } else if waiting.wait == Wait::Adaptive {
        std::thread::sleep(NAP);
    }
    waiting.pause()
}

impl Channel for Rings {
    #[inline(always)]
    fn in_place(&self, _: usize) -> bool {
        true
    }

    #[inline(always)]
    fn put_with(
        &mut self,
        len: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let (ring, mut polls) = (&mut self.outgoing, 0);
        while ring.dimensions.can_fill && ring.unreleased() == ring.dimensions.slots {
            ring.released = ring.word(0).load(Ordering::Acquire);
            if ring.unreleased() == ring.dimensions.slots {
                may_wait_for_room(deadline)?;
                pause(&self.waiting, &mut polls)?;
            }
        }
        // SAFETY: the bytes are within the slot, and the peer has done with it: it has released it,
        // or the ring has a slot for each message that the window lets be unread.
        fill(unsafe { &mut *ring.bytes(len)? });
        ring.word(ring.slot + 4).store(len as u32, Ordering::Relaxed);
        ring.word(ring.slot).store(ring.count.wrapping_add(1), Ordering::Release);
        ring.move_on();
        Ok(())
    }

    #[inline(always)]
    fn take(&mut self, _: usize) -> Result<&[u8]> {
        let (ring, mut polls) = (&mut self.incoming, 0);
        if ring.dimensions.can_fill && ring.unreleased() >= ring.dimensions.slots / 4 {
            ring.released = ring.count;
            ring.word(0).store(ring.count, Ordering::Release);
        }
        while ring.word(ring.slot).load(Ordering::Acquire) != ring.count.wrapping_add(1) {
            pause(&self.waiting, &mut polls)?;
        }
        let bytes = ring.bytes(ring.word(ring.slot + 4).load(Ordering::Relaxed) as usize)?;
        ring.move_on();
        // SAFETY: the bytes are within the slot, which the peer has published. It writes there
        // again only after a later call of ours, which ends this borrow.
        Ok(unsafe { &*bytes })
    }
}
