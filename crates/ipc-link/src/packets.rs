//! The halves of a connection over packets.
//!
//! [`PacketSender`] and [`PacketReceiver`] drive [`fragment`](crate::fragment) over any
//! [`PacketSink`] and [`PacketSource`].

use ipc_core::half::{RecvHalf, Room, SendHalf};
use ipc_core::readiness::SendStep;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_sys::{BorrowedHandle, Handle, SharedBytes};
use ipc_wait::{Attempt, Policy, Waiter};

use crate::fragment::{Fragmenter, Piece, Reassembler};
use crate::trim::{self, SendBuffers, Trim};
use crate::{Duplex, MESSAGE, Scratch, SentPrefix, StickyEnd};

/// Where packets go.
pub trait PacketSink {
    /// The most bytes of a message in one packet: at least 1.
    fn capacity(&self) -> usize;

    /// Sends one packet, waiting until `deadline`. If it fails, the peer never gets the packet; if
    /// it has also lowered the capacity, the bytes are cut smaller and come again.
    fn put(&mut self, piece: Piece, bytes: &[u8], deadline: Deadline) -> Result<()>;

    /// Gets ready for a message with `count` descriptors, or fails if it cannot pass them.
    fn prepare_fds(&mut self, _count: usize, _: Deadline) -> Result<()> {
        Err(Error::cannot_pass_fds())
    }

    /// [`put`](Self::put) for a message's last packet, which carries its descriptors.
    fn put_with_fds(
        &mut self,
        piece: Piece,
        bytes: &[u8],
        _fds: &[BorrowedHandle<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        self.put(piece, bytes, deadline)
    }

    /// Says whether the packet that last found no room would go now, and what to sleep on if not.
    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(crate::cannot_arm())
    }
}

/// A source of packets, each of which has `HEADER` bytes before its part of the message.
pub trait PacketSource<const HEADER: usize> {
    /// Whether packets can carry descriptors.
    const TAKES_FDS: bool = false;

    /// Tries to read a packet into `room`. Returns its piece, and how many bytes follow the header.
    fn attempt(
        &mut self,
        attempt: Attempt,
        room: &mut [u8],
        deadline: Deadline,
    ) -> Result<Option<(Piece, usize)>>;

    /// Says whether the next packets' descriptors are wanted. If they are and cannot all be opened,
    /// an attempt fails and leaves the packet.
    #[inline]
    fn want_fds(&mut self, _wanted: bool) {}

    /// Moves the last packet's descriptors to `fds`, or closes them.
    #[inline]
    fn take_fds(&mut self, _fds: Option<&mut Vec<Handle>>) -> Result<()> {
        Ok(())
    }

    /// Says whether there is a packet or an end to read, and what to sleep on if not.
    fn arm(&mut self) -> Result<Readiness<'_>>;
}

/// Sends messages as packets.
#[derive(Debug)]
pub struct PacketSender<S> {
    sink: S,
    fragmenter: Fragmenter,
    scratch: Scratch,
    buffers: SendBuffers,
    limit: usize,
}

impl<S> PacketSender<S> {
    /// For messages of at most `limit` bytes.
    pub fn new(sink: S, limit: usize) -> Self {
        let buffers = SendBuffers::default();
        let (fragmenter, scratch) = (Fragmenter::new(&buffers), Scratch::new(&buffers));
        Self { sink, fragmenter, scratch, buffers, limit }
    }

    /// This sender's large buffers, for the receiving half to trim.
    pub fn buffers(&self) -> SendBuffers {
        self.buffers.clone()
    }

    /// Joins this sender and `receiver` into a connection.
    pub fn with<R, const HEADER: usize>(
        self,
        receiver: PacketReceiver<R, HEADER>,
    ) -> Duplex<Self, PacketReceiver<R, HEADER>> {
        Duplex {
            receiver: PacketReceiver { send_buffers: self.buffers(), ..receiver },
            sender: self,
        }
    }
}

impl<S: PacketSink> SendHalf for PacketSender<S> {
    fn max_message(&self) -> usize {
        self.limit
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        Error::check_size(message.len(), self.limit)?;
        write_pieces(&mut self.sink, &mut self.fragmenter, message, &[], deadline)
    }

    #[inline]
    fn reserve_by(&mut self, len: usize, _: Deadline) -> Result<Room<'_>> {
        self.scratch.lend(len, self.limit)
    }

    #[inline]
    fn recycle(&mut self, buffer: Vec<u8>, used: Option<usize>) {
        self.scratch.recycle(buffer, used);
    }

    #[inline]
    fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        let call = (messages, step, self.limit);
        let send = |sender: &mut Self, message: &[u8]| sender.send_by(message, Deadline::NOW);
        SentPrefix::send_step(self, |sender| sender.fragmenter.prefix(), call, send)
    }

    #[cfg(unix)]
    fn send_with_fds_by(
        &mut self,
        message: &[u8],
        fds: &[BorrowedHandle<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        Error::check_size(message.len(), self.limit)?;
        self.sink.prepare_fds(fds.len(), deadline)?;
        write_pieces(&mut self.sink, &mut self.fragmenter, message, fds, deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.sink.arm()
    }
}

fn write_pieces(
    sink: &mut impl PacketSink,
    fragmenter: &mut Fragmenter,
    message: &[u8],
    fds: &[BorrowedHandle<'_>],
    deadline: Deadline,
) -> Result<()> {
    loop {
        let capacity = sink.capacity();
        let put = |piece: Piece, bytes: &[u8]| {
            if !fds.is_empty() && piece.is_last(bytes.len()) {
                return sink.put_with_fds(piece, bytes, fds, deadline);
            }
            sink.put(piece, bytes, deadline)
        };
        match fragmenter.send(message, capacity, put) {
            Err(_) if sink.capacity() < capacity => {}
            outcome => return outcome,
        }
    }
}

/// Receives packets as messages.
#[derive(Debug)]
pub struct PacketReceiver<S, const HEADER: usize> {
    source: S,
    reassembler: Reassembler,
    send_buffers: SendBuffers,
    capacity: usize,
    waiter: Waiter,
    /// Whether the reassembler has a message that has yet to be taken.
    has_message: bool,
    end: StickyEnd,
}

impl<S, const HEADER: usize> PacketReceiver<S, HEADER> {
    /// For messages of at most `limit` bytes, in pieces of at most `largest`. The source is lent
    /// one byte more than a packet may have, which reveals a packet that was truncated.
    pub fn new(source: S, largest: usize, limit: usize, policy: Policy) -> Self {
        let (reassembler, waiter) = (Reassembler::new(limit), Waiter::for_kernel(policy));
        let send_buffers = SendBuffers::default();
        Self {
            source,
            reassembler,
            send_buffers,
            capacity: largest.min(limit) + 1,
            waiter,
            has_message: false,
            end: StickyEnd::default(),
        }
    }
}

impl<S: PacketSource<HEADER>, const HEADER: usize> PacketReceiver<S, HEADER> {
    /// Waits until the reassembler has the next message.
    #[inline]
    fn wait(&mut self, wants_fds: bool, deadline: Deadline) -> Result<()> {
        let Self { source, reassembler, send_buffers, capacity, waiter, has_message, end } = self;
        if *has_message {
            return Ok(());
        }
        end.check()?;
        source.want_fds(wants_fds);
        let outcome =
            trim::wait(&mut (&mut *reassembler, send_buffers), deadline, |(pieces, _), until| {
                let read = |room: &mut [u8]| {
                    waiter
                        .wait(until, MESSAGE, |attempt, until| source.attempt(attempt, room, until))
                };
                pieces.gather::<HEADER>(*capacity, until, read).map(drop)
            });
        *has_message = outcome.is_ok();
        outcome.map_err(|error| end.note(error, reassembler.is_within_message()))
    }

    /// Takes the message that the reassembler has. Its descriptors move to `fds`, or are closed.
    #[inline]
    fn take(&mut self, fds: Option<&mut Vec<Handle>>) -> Result<&[u8]> {
        self.has_message = false;
        self.source.take_fds(fds)?;
        Ok(self.reassembler.message())
    }
}

impl<S: PacketSource<HEADER>, const HEADER: usize> RecvHalf for PacketReceiver<S, HEADER> {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.wait(false, deadline)?;
        self.take(None)
    }

    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.wait(false, deadline)?;
        SharedBytes::from(self.reassembler.message()).copy_into(buffer)?;
        self.take(None).map(drop)
    }

    #[cfg(unix)]
    fn recv_with_fds_by(&mut self, fds: &mut Vec<Handle>, deadline: Deadline) -> Result<&[u8]> {
        if !S::TAKES_FDS {
            return Err(Error::cannot_pass_fds());
        }
        fds.clear();
        self.wait(true, deadline)?;
        self.take(Some(fds))
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        if self.has_message || self.end.check().is_err() {
            return Ok(Readiness::Ready);
        }
        let trim_in = (&mut self.reassembler, &mut self.send_buffers).trim();
        Ok(self.source.arm()?.recheck_in(trim_in))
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
        let mut writer = PacketSender::new(Shrinking(4, Vec::new()), 100);
        writer.send_by(b"abcdefg", Deadline::NOW).unwrap();
        assert_eq!(writer.sink.1, [(0, b"abcd".into()), (4, b"ef".into()), (6, b"g".into())]);
    }
}
