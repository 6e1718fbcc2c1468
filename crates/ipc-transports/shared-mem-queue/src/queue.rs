//! A `ByteQueue` in shared memory, with its indices checked before the library reads them.
//!
//! The library reduces every offset modulo its size, so no index leads out of bounds. But it
//! subtracts the indices as they are, which overflows if one is out of range.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use ipc_core::{Error, Result};
use ipc_link::rendezvous::Role;
use ipc_sys::Mapping;
use shared_mem_queue::byte_queue::ByteQueue;

/// The memory of one queue: the two indices, then the bytes.
const REGION: usize = 1 << 20;
/// The memory of a connection.
pub(crate) const MEMORY: usize = 2 * REGION;

/// One side's handle on the queue of one direction.
#[derive(Debug)]
pub(crate) struct Queue {
    queue: ByteQueue,
    mapping: Arc<Mapping>,
    offset: usize,
}

// SAFETY: the methods that take `&self` only read the indices, which change at any time anyway.
unsafe impl Sync for Queue {}

impl Queue {
    /// The queue that `role` writes and the one that it reads. The host's call comes first.
    pub(crate) fn pair(mapping: Mapping, role: Role) -> Result<[Self; 2]> {
        // This also asserts that the mapping is long enough.
        mapping.populate(0..MEMORY)?;
        let mapping = Arc::new(mapping);
        let open = if role == Role::Host { ByteQueue::create } else { ByteQueue::attach };
        Ok([role, role.other()].map(|writer| {
            let offset = writer as usize * REGION;
            // SAFETY: the region is aligned, serves nothing else, and is kept by `mapping`.
            let queue = unsafe { open(mapping.start().as_ptr().add(offset), REGION) };
            Self { queue, mapping: Arc::clone(&mapping), offset }
        }))
    }

    /// Writes as many of `bytes` as fit, and returns how many.
    #[inline]
    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        self.check()?;
        Ok(self.queue.write_at_most(bytes))
    }

    /// Reads as many bytes as are here and fit, and returns how many.
    #[inline]
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        // The library stores its index even if it has read nothing, which would disturb the writer.
        let [written, read] = self.check()?;
        Ok(if written == read { 0 } else { self.queue.consume_at_most(buffer) })
    }

    /// Whether [`read`](Self::read) has bytes or an error to give.
    #[inline]
    pub(crate) fn can_read(&self) -> bool {
        !matches!(self.check(), Ok([written, read]) if written == read)
    }

    /// Whether [`write`](Self::write) has room or an error to give.
    #[inline]
    pub(crate) fn can_write(&self) -> bool {
        self.check().is_err() || self.queue.space() > 0
    }

    #[inline]
    fn check(&self) -> Result<[u32; 2]> {
        let indices = self.indices().each_ref().map(|index| index.load(Ordering::Relaxed));
        match indices.into_iter().find(|&index| index as usize >= REGION - size_of_val(&indices)) {
            Some(index) => Err(Error::protocol(format_args!(
                "the peer set an index to {index}, past the end of its queue"
            ))),
            None => Ok(indices),
        }
    }

    #[inline]
    fn indices(&self) -> &[AtomicU32; 2] {
        // SAFETY: the region starts with two aligned words, for which every value is valid.
        unsafe { self.mapping.start().add(self.offset).cast().as_ref() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The two ends of one direction.
    fn ends() -> (Queue, Queue) {
        let (mapping, handle) = Mapping::create(MEMORY).unwrap();
        let [writer, _] = Queue::pair(mapping, Role::Host).unwrap();
        let [_, reader] =
            Queue::pair(Mapping::open(&handle, MEMORY).unwrap(), Role::Guest).unwrap();
        (writer, reader)
    }

    #[test]
    fn the_last_index_is_good_and_bytes_wrap_around_it() {
        let (mut writer, mut reader) = ends();
        for index in writer.indices() {
            index.store(writer.queue.capacity() as u32, Ordering::Relaxed);
        }
        let mut buffer = [0; 8];
        assert_eq!(writer.write(b"ping").unwrap(), 4);
        assert_eq!(reader.read(&mut buffer).unwrap(), 4);
        assert_eq!(&buffer[..4], b"ping");
    }

    #[test]
    fn an_index_out_of_range_is_a_protocol_error() {
        for which in 0..2 {
            let (mut writer, mut reader) = ends();
            for index in [writer.queue.capacity() as u32 + 1, u32::MAX] {
                writer.indices()[which].store(index, Ordering::Relaxed);
                assert!(matches!(writer.write(b"ping"), Err(Error::Protocol { .. })));
                assert!(matches!(reader.read(&mut [0; 8]), Err(Error::Protocol { .. })));
            }
        }
    }
}
