//! shaq's queues, used as well as its API allows.
//!
//! Messages are written and read in place. Opening a write batch loads the reader's index and
//! dropping a read batch stores it, and each can miss the cache. So the next write batch is opened
//! right after a send, and a read batch is kept until the next receive: neither then stands between
//! a message and its reply. A sender publishes each message by itself; a receiver reserves all that
//! have arrived.

#![allow(unsafe_code)]

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ipc_consumer::traffic::Side;
use ipc_consumer::wire::Channel;
use ipc_core::{Error, Result, Wait};
use shaq::spsc::{Consumer, Producer, ReadBatch, WriteBatch, minimum_file_size};

use super::End;

/// How long a sleeping receiver goes without looking whether its peer lives.
const NAP: Duration = Duration::from_millis(50);

/// How a side waits.
pub(super) struct Waiting {
    pub(super) wait: Wait,
    pub(super) shared_cpu: bool,
    pub(super) peer_gone: Arc<AtomicBool>,
}

impl Waiting {
    #[inline(always)]
    fn pause(&self) -> Result<()> {
        if self.peer_gone.load(Ordering::Acquire) {
            return Err(Error::disconnected());
        }
        if self.shared_cpu {
            std::thread::yield_now();
        } else {
            std::hint::spin_loop();
        }
        Ok(())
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
pub(super) struct Queues<const SLOT: usize> {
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
    pub(super) fn open(end: End) -> io::Result<Self> {
        let End { side, layout, outgoing, incoming, waiting } = end;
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
    const IN_PLACE: bool = true;

    fn put(&mut self, message: &[u8]) -> Result<()> {
        self.put_with(message.len(), |slot| slot.copy_from_slice(message))
    }

    #[inline(always)]
    fn put_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        loop {
            // SAFETY: a slot is bytes of a file, which start as zeros: it is always initialised.
            let slot = unsafe {
                let slot = self.writing.as_mut().and_then(|batch| batch.try_as_mut());
                slot.map(|slot| slot.assume_init_mut())
            };
            if let Some(slot) = slot {
                fill(&mut slot[..len]);
                self.commit();
                return Ok(());
            }
            self.waiting.pause()?;
            self.commit();
        }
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
