//! The SPSC queues of the shaq crate, used as well as its API allows.
//!
//! Ping-pong uses two slots, which stay in the caches, and deeper traffic gets up to 4 MB.
//! `adaptive` is shaq's own wait.
//!
//! Its items have one size and carry no length, so the receiver is told each message's length.
//! Messages are written and read in place. Opening a write batch loads the reader's index and
//! dropping a read batch stores it, and each can miss the cache. So the next write batch is opened
//! right after a send, and a read batch is kept until the next receive: neither then stands between
//! a message and its reply. A sender publishes each message or batch by itself; a receiver
//! reserves all that have arrived.

#![allow(unsafe_code)]

use std::io;
use std::num::NonZeroUsize;
use std::time::Duration;

use ipc_consumer::channel::Channel;
use ipc_consumer::shape::{Shape, Side, Workload};
use ipc_consumer::wire::Wire;
use ipc_core::{AddressKind, Deadline, Error, Info, Result, Wait};
use serde::{Deserialize, Serialize};
use shaq::spsc::{Consumer, Producer, ReadBatch, WriteBatch, minimum_file_size};

use super::control::Pipes;
use super::end::End;
use super::waiting::{Waiting, may_wait_for_room};

pub(super) const INFO: Info =
    Info::new("shaq", "a rival, not a transport: shaq's SPSC queues, to 64 KB", AddressKind::None)
        .waits(&[Wait::Spin, Wait::Adaptive])
        .in_place();

/// How often a sleeping receiver checks whether its peer is alive.
const NAP: Duration = Duration::from_millis(50);
const LONGEST_QUEUE: usize = 4 << 20;

/// Declares the slot sizes. shaq fixes a slot's size at compile time.
macro_rules! slot_sizes {
    ($($size:literal)*) => {
        const SLOT_SIZES: &[usize] = &[$($size),*];

        pub(super) fn open(end: End, layout: Layout, control: Pipes) -> io::Result<Box<dyn Wire>> {
            match layout.slot {
                $($size => Ok(control.beside(Queues::<$size>::open(end, layout)?)),)*
                _ => Err(io::ErrorKind::InvalidInput.into()),
            }
        }
    };
}
slot_sizes!(4 16 64 256 1024 4096 16384 65536);

/// The dimensions of the queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// Bytes in a slot. Only those of the message are touched.
    slot: usize,
    /// Slots in a queue.
    capacity: usize,
    /// How many spin-loop pauses a receiver that has caught up lets pass before it polls again.
    /// Each poll takes a cache line from the sender, so deep traffic is faster with fewer.
    linger: u32,
}

impl Layout {
    /// The best queues for `shape`, or why there are none.
    pub(super) fn of(shape: Shape) -> Result<Self, String> {
        let longest = shape.size.max(shape.reply_size());
        let slot = SLOT_SIZES.iter().copied().find(|&slot| slot >= longest);
        let slot = slot.ok_or("shaq is measured with messages of up to 64 KB")?;
        let most = LONGEST_QUEUE / slot;
        // A short ring stays in the caches, and a long one lets the sender run ahead.
        Ok(match (shape.workload, shape.pattern.window as usize) {
            (Workload::Stream, _) => Self { slot, capacity: most, linger: 128 },
            (_, 1) => Self { slot, capacity: 2, linger: 0 },
            (_, window) => Self {
                slot,
                capacity: (8 * window.next_power_of_two()).min(most),
                linger: if window > 2 { window.min(48) as u32 } else { 0 },
            },
        })
    }
}

/// A value on the heap that can be borrowed for longer than the compiler can check.
struct Anchored<T>(*mut T);

impl<T> Anchored<T> {
    fn new(value: T) -> Self {
        Self(Box::into_raw(Box::new(value)))
    }

    /// # Safety
    /// The borrow must end before the next one starts, and before `self` is dropped.
    #[inline(always)]
    unsafe fn borrow<'a>(&mut self) -> &'a mut T {
        // SAFETY: the pointer came from a box that is still allocated; the caller keeps it unique.
        unsafe { &mut *self.0 }
    }
}

impl<T> Drop for Anchored<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::into_raw`, and every borrow has ended.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

/// Both queues. The batches borrow `producer` and `consumer`, and are declared first so that they
/// are dropped first.
struct Queues<const SLOT: usize> {
    writing: Option<WriteBatch<'static, [u8; SLOT]>>,
    reading: Option<ReadBatch<'static, [u8; SLOT]>>,
    /// How many messages of `reading` have been lent.
    read: usize,
    /// The most to reserve at once, so that the sender is never short of room for long.
    batch: NonZeroUsize,
    linger: u32,
    producer: Anchored<Producer<[u8; SLOT]>>,
    consumer: Anchored<Consumer<[u8; SLOT]>>,
    waiting: Waiting,
}

impl<const SLOT: usize> Queues<SLOT> {
    fn open(end: End, layout: Layout) -> io::Result<Self> {
        let End { side, outgoing, incoming, waiting, .. } = end;
        let size = minimum_file_size::<[u8; SLOT]>(layout.capacity);
        // SAFETY: the producer alone creates both queues, in fresh files, and the consumer joins
        // after it has been told so. Each queue has one writer and one reader, both sides take
        // the slot size from the same layout, and any bytes are a valid slot.
        let (producer, consumer) = unsafe {
            match side {
                Side::Producer => {
                    (Producer::create(&outgoing, size), Consumer::create(&incoming, size))
                }
                Side::Consumer => (Producer::join(&outgoing), Consumer::join(&incoming)),
            }
        };
        Ok(Self {
            writing: None,
            reading: None,
            read: 0,
            batch: NonZeroUsize::new(layout.capacity / 4).unwrap_or(NonZeroUsize::MIN),
            linger: layout.linger,
            producer: Anchored::new(producer.map_err(io::Error::other)?),
            consumer: Anchored::new(consumer.map_err(io::Error::other)?),
            waiting,
        })
    }

    /// Publishes what was written, and opens the next batch.
    #[inline(always)]
    fn commit(&mut self) {
        self.writing = None;
        // SAFETY: the only borrow was `writing`, which has just been dropped.
        self.writing = Some(unsafe { self.producer.borrow() }.write_batch());
    }

    /// Writes a message into the open batch, waiting for room if `deadline` allows it.
    #[inline(always)]
    fn write(
        &mut self,
        len: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let mut has_looked = false;
        loop {
            // SAFETY: a slot is bytes of a file, which start as zeros: it is always initialised.
            let slot = unsafe {
                let slot = self.writing.as_mut().and_then(|batch| batch.try_as_mut());
                slot.map(|slot| slot.assume_init_mut())
            };
            if let Some(slot) = slot {
                fill(&mut slot[..len]);
                return Ok(());
            }
            if std::mem::replace(&mut has_looked, true) {
                may_wait_for_room(deadline)?;
            }
            self.waiting.pause()?;
            self.commit();
        }
    }

    /// Releases what was read, and waits for more.
    #[inline(always)]
    fn reserve(&mut self) -> Result<()> {
        let has_caught_up = self.read < self.batch.get();
        (self.reading, self.read) = (None, 0);
        if has_caught_up {
            (0..self.linger).for_each(|_| std::hint::spin_loop());
        }
        loop {
            // SAFETY: the only borrow was `reading`, which is `None` here.
            let consumer = unsafe { self.consumer.borrow() };
            self.reading = match self.waiting.wait {
                Wait::Spin => consumer.try_reserve_read_batch(self.batch),
                _ => consumer.reserve_read_batch_timeout(self.batch, NAP).ok(),
            };
            if self.reading.is_some() {
                return Ok(());
            }
            self.waiting.pause()?;
        }
    }
}

impl<const SLOT: usize> Channel for Queues<SLOT> {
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
        self.write(len, deadline, fill)?;
        self.commit();
        Ok(())
    }

    #[inline(always)]
    fn put_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        for message in messages {
            self.write(message.len(), Deadline::NEVER, |slot| slot.copy_from_slice(message))?;
        }
        self.commit();
        Ok(())
    }

    #[inline(always)]
    fn take(&mut self, len: usize) -> Result<&[u8]> {
        if self.reading.as_ref().is_none_or(|batch| batch.len() == self.read) {
            self.reserve()?;
        }
        let slot = self.reading.as_ref().and_then(|batch| batch.get(self.read));
        self.read += 1;
        slot.map(|slot| &slot[..len]).ok_or_else(|| Error::protocol("shaq gave an empty batch"))
    }
}
