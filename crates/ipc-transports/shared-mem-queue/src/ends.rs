//! A queue and its bell as the two ends of a byte stream.

use std::io::IoSlice;

use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::bell::Bell;
use ipc_link::stream::{ByteSink, ByteSource};
use ipc_link::{MESSAGE, ROOM};

use crate::queue::Queue;

/// A frame up to this long is put together first, so that the write index moves only once.
const SHORT: usize = 256;
/// The most bytes in one call of the library, so that the reader copies while the writer does.
const STEP: usize = 512;
/// The most bytes between two wake-ups, so that a sleeping peer starts to read early too.
const BATCH: usize = 16 << 10;

/// The writing end.
#[derive(Debug)]
pub struct Sink {
    queue: Queue,
    bell: Bell,
    /// How many bytes have been written, wrapping.
    position: u32,
    /// Why the wake-up after the last write failed. Success stores nothing, since a stream is
    /// limited by the number of stores that each write makes.
    ring_failure: Option<Error>,
}

impl Sink {
    pub(crate) fn new(queue: Queue, bell: Bell) -> Self {
        Self { queue, bell, position: 0, ring_failure: None }
    }
}

impl ByteSink for Sink {
    #[inline]
    fn write(&mut self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<usize> {
        let Self { queue, bell, position, ring_failure } = self;
        bell.check_peer()?;
        // An outcome that passes through the wait is copied in memory, which would slow a stream of
        // messages.
        let written = match write_batch(queue, parts)? {
            0 => bell.wait(deadline, ROOM, || unless_idle(write_batch(queue, parts)))??,
            written => written,
        };
        *position = position.wrapping_add(written as u32);
        match bell.ring(|| *position) {
            Err(error) => *ring_failure = Some(error),
            Ok(()) if ring_failure.is_some() => *ring_failure = None,
            Ok(()) => {}
        }
        Ok(written)
    }

    #[inline]
    fn finish(&mut self) -> Result<()> {
        if self.ring_failure.is_none() {
            return Ok(());
        }
        self.ring_failure.take().map_or(Ok(()), Err)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.bell.arm(|| self.queue.can_write())
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        self.bell.hint(self.queue.can_write())
    }
}

/// Writes the start of `parts` without waiting, and returns how many bytes that was.
#[inline]
fn write_batch(queue: &mut Queue, parts: &[IoSlice<'_>]) -> Result<usize> {
    let mut written = 0;
    if parts.iter().map(|part| part.len()).sum::<usize>() <= SHORT {
        let mut frame = [0; SHORT];
        for part in parts {
            frame[written..][..part.len()].copy_from_slice(part);
            written += part.len();
        }
        return queue.write(&frame[..written]);
    }
    for step in parts.iter().flat_map(|part| part.chunks(STEP)) {
        let count = queue.write(step)?;
        written += count;
        if count < step.len() || written > BATCH {
            break;
        }
    }
    Ok(written)
}

/// The reading end.
#[derive(Debug)]
pub struct Source {
    queue: Queue,
    bell: Bell,
    /// How many bytes have been read, wrapping.
    position: u32,
}

impl Source {
    pub(crate) fn new(queue: Queue, bell: Bell) -> Self {
        Self { queue, bell, position: 0 }
    }
}

impl ByteSource for Source {
    #[inline]
    fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<usize> {
        let Self { queue, bell, position } = self;
        let read = bell.wait(deadline, MESSAGE, || unless_idle(queue.read(buffer)))??;
        *position = position.wrapping_add(read as u32);
        bell.reached(*position);
        bell.ring_or_owe();
        Ok(read)
    }

    fn can_arm(&self) -> bool {
        true
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.bell.arm(|| self.queue.can_read())
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        self.bell.hint(self.queue.can_read())
    }
}

/// Turns a count of 0 into "keep waiting".
#[inline]
fn unless_idle(count: Result<usize>) -> Option<Result<usize>> {
    (!matches!(count, Ok(0))).then_some(count)
}
