//! The halves of a connection over packets.
//!
//! [`PacketWriter`] and [`PacketReader`] drive [`fragment`](crate::fragment) over any
//! [`PacketSink`] and [`PacketSource`].

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{Deadline, Error, Result, Wait};

use crate::fragment::{Fragmenter, Piece, Reassembler};
use crate::wait::{Attempt, Waiter};
use crate::{MESSAGE, Scratch};

/// Where packets go.
pub trait PacketSink {
    /// The most bytes of a message in one packet: at least 1.
    fn capacity(&self) -> usize;

    /// Sends one packet, waiting until `deadline`. If it fails, the peer never gets the packet; if
    /// it has also lowered the capacity, the bytes are cut smaller and come again.
    fn put(&mut self, piece: Piece, bytes: &[u8], deadline: Deadline) -> Result<()>;
}

/// Where packets come from that have `HEADER` bytes ahead of the message's.
pub trait PacketSource<const HEADER: usize> {
    /// Tries to read a packet into `room`. Returns its piece, and how many bytes follow the header.
    fn attempt(
        &mut self,
        attempt: Attempt,
        room: &mut [u8],
        deadline: Deadline,
    ) -> Result<Option<(Piece, usize)>>;
}

/// Sends messages as packets.
#[derive(Debug)]
pub struct PacketWriter<S> {
    sink: S,
    fragmenter: Fragmenter,
    scratch: Scratch,
    limit: usize,
}

impl<S> PacketWriter<S> {
    /// For messages of at most `limit` bytes.
    pub fn new(sink: S, limit: usize) -> Self {
        Self { sink, fragmenter: Fragmenter::default(), scratch: Scratch::default(), limit }
    }
}

impl<S: PacketSink> SendHalf for PacketWriter<S> {
    fn max_message(&self) -> usize {
        self.limit
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        Error::check_size(message.len(), self.limit)?;
        write_pieces(&mut self.sink, &mut self.fragmenter, message, deadline)
    }

    #[inline]
    fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        let Some(message) = self.scratch.fill(capacity, self.limit, fill)? else { return Ok(()) };
        write_pieces(&mut self.sink, &mut self.fragmenter, message, deadline)
    }
}

fn write_pieces(
    sink: &mut impl PacketSink,
    fragmenter: &mut Fragmenter,
    message: &[u8],
    deadline: Deadline,
) -> Result<()> {
    loop {
        let capacity = sink.capacity();
        match fragmenter.send(message, capacity, |piece, bytes| sink.put(piece, bytes, deadline)) {
            Err(_) if sink.capacity() < capacity => {}
            outcome => return outcome,
        }
    }
}

/// Receives packets as messages.
#[derive(Debug)]
pub struct PacketReader<S, const HEADER: usize> {
    source: S,
    reassembler: Reassembler,
    capacity: usize,
    waiter: Waiter,
}

impl<S, const HEADER: usize> PacketReader<S, HEADER> {
    /// For messages of at most `limit` bytes, in pieces of at most `largest`. The source is lent
    /// one byte more than a packet may have, which shows one that was cut off.
    pub fn new(source: S, largest: usize, limit: usize, wait: Wait) -> Self {
        let (reassembler, waiter) = (Reassembler::new(limit), Waiter::for_kernel(wait));
        Self { source, reassembler, capacity: largest.min(limit) + 1, waiter }
    }
}

impl<S: PacketSource<HEADER>, const HEADER: usize> RecvHalf for PacketReader<S, HEADER> {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        let Self { source, reassembler, capacity, waiter } = self;
        let message = reassembler.gather::<HEADER>(*capacity, deadline, |room| {
            waiter.wait(deadline, MESSAGE, |attempt| source.attempt(attempt, room, deadline))
        })?;
        waiter.saw_size(message.len());
        Ok(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes one packet of 4 bytes, and from then on only packets of 2.
    struct Shrinking(usize, Vec<(u32, Vec<u8>)>);

    impl PacketSink for Shrinking {
        fn capacity(&self) -> usize {
            self.0
        }

        fn put(&mut self, piece: Piece, bytes: &[u8], _: Deadline) -> Result<()> {
            if bytes.len() > 2 && !self.1.is_empty() {
                self.0 = 2;
                return Err(Error::unsupported("too long"));
            }
            self.1.push((piece.offset, bytes.to_vec()));
            Ok(())
        }
    }

    #[test]
    fn a_sink_that_lowers_its_capacity_gets_the_rest_in_smaller_pieces() {
        let mut writer = PacketWriter::new(Shrinking(4, Vec::new()), 100);
        writer.send_by(b"abcdefg", Deadline::NOW).unwrap();
        assert_eq!(writer.sink.1, [(0, b"abcd".into()), (4, b"ef".into()), (6, b"g".into())]);
    }
}
