//! Messages over a byte stream.
//!
//! [`frame`] has the format and no I/O. [`FrameWriter`] and [`FrameReader`] drive it over any
//! [`ByteSink`] and [`ByteSource`], with one system call for a small message.

pub mod frame;
mod pipe;
pub(crate) mod socket;

use std::io::IoSlice;

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{Deadline, Error, Result};

use self::frame::{Decoder, Encoder};
pub use self::pipe::{PipeSink, PipeSource, PipeStream, over_pipes};
pub use self::socket::{SocketSink, SocketSource, SocketStream, close_socket, over_socket};
use crate::{Duplex, Overtime, Scratch};

/// Reads after which a receive looks at the clock even though bytes keep coming.
const UNTIMED_READS: u32 = 16;

/// The writing end of a byte stream.
pub trait ByteSink {
    /// Writes at least one byte of `parts`, waiting until `deadline`, and returns how many.
    fn write(&mut self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<usize>;
}

/// The reading end of a byte stream.
pub trait ByteSource {
    /// Reads at least one byte, waiting until `deadline`. The stream's end is `Disconnected`.
    fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<usize>;

    /// See [`Waiter::saw_size`](crate::wait::Waiter::saw_size).
    fn saw_size(&mut self, _size: usize) {}
}

/// A connection over a pair of byte streams.
pub type Framed<W, R> = Duplex<FrameWriter<W>, FrameReader<R>>;

impl<W, R> Framed<W, R> {
    /// Carries messages of at most `limit` bytes.
    pub fn new(sink: W, source: R, limit: usize) -> Self {
        let (encoder, scratch) = Default::default();
        Self {
            sender: FrameWriter { sink, encoder, scratch, limit },
            receiver: FrameReader { source, decoder: Decoder::new(limit) },
        }
    }
}

/// Sends messages as frames.
#[derive(Debug)]
pub struct FrameWriter<W> {
    /// The stream.
    pub sink: W,
    pub(crate) encoder: Encoder,
    pub(crate) scratch: Scratch,
    pub(crate) limit: usize,
}

impl<W: ByteSink> SendHalf for FrameWriter<W> {
    fn max_message(&self) -> usize {
        self.limit
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        Error::check_size(message.len(), self.limit)?;
        write_frame(&mut self.sink, &mut self.encoder, message, deadline)
    }

    #[inline]
    fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        match self.scratch.fill(capacity, self.limit, fill)? {
            Some(message) => write_frame(&mut self.sink, &mut self.encoder, message, deadline),
            None => Ok(()),
        }
    }
}

fn write_frame(
    sink: &mut impl ByteSink,
    encoder: &mut Encoder,
    message: &[u8],
    deadline: Deadline,
) -> Result<()> {
    let mut sending = encoder.begin(message);
    loop {
        let written = sink.write(&sending.parts(), deadline)?;
        if sending.advance(written) {
            return Ok(());
        }
    }
}

/// Receives frames as messages.
#[derive(Debug)]
pub struct FrameReader<R> {
    /// The stream.
    pub source: R,
    pub(crate) decoder: Decoder,
}

impl<R: ByteSource> RecvHalf for FrameReader<R> {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        let mut overtime = Overtime::new(UNTIMED_READS, deadline);
        while !self.decoder.advance()? {
            overtime.check()?;
            let read = self.source.read(self.decoder.spare(), deadline)?;
            self.decoder.filled(read);
        }
        let message = self.decoder.message();
        self.source.saw_size(message.len());
        Ok(message)
    }
}

/// The error for a peer that announces a message past the agreed limit.
#[cold]
pub(crate) fn past_limit(size: usize, limit: usize) -> Error {
    Error::protocol(format_args!(
        "the peer announced a message of {size} bytes, past the agreed limit of {limit}"
    ))
}

/// Turns a read's count of 0 into `Disconnected`.
#[inline]
pub(crate) fn not_ended(read: usize) -> Result<usize> {
    if read == 0 { Err(Error::disconnected()) } else { Ok(read) }
}
