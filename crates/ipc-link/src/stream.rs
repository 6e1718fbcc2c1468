//! Messages over a byte stream.
//!
//! [`frame`] and [`batch`] have the format and no I/O. [`FrameSender`] and [`FrameReceiver`] drive
//! it over any [`ByteSink`] and [`ByteSource`], with one system call for a small message.

pub mod batch;
mod ends;
pub mod frame;
mod pipe;
mod receiver;
mod socket;
mod tcp;

use ipc_core::half::{Room, SendHalf};
use ipc_core::readiness::{Hint, SendStep};
use ipc_core::{Deadline, Error, Readiness, Result};
#[cfg(unix)]
use ipc_sys::BorrowedHandle;

use self::batch::Group;
pub use self::ends::{ByteSink, ByteSource, Expected};
pub use self::frame::UNFINISHED;
use self::frame::{Encoder, Outgoing};
pub use self::pipe::{PipeSink, PipeSource, PipeStream, over_pipes};
pub use self::receiver::FrameReceiver;
pub use self::socket::{
    SocketSink, SocketSource, SocketStream, close_tcp, over_tcp, over_unix_socket,
};
use crate::trim::SendBuffers;
use crate::{Duplex, ROOM, Scratch, SentPrefix};

/// The most messages of a batch that one step considers.
const MOST_IN_A_STEP: usize = 1024;

/// A connection over a pair of byte streams.
pub type Framed<W, R> = Duplex<FrameSender<W>, FrameReceiver<R>>;

impl<W, R> Framed<W, R> {
    /// Carries messages of at most `limit` bytes.
    pub fn new(sink: W, source: R, limit: usize) -> Self {
        let send_buffers = SendBuffers::default();
        let (encoder, scratch) = (Encoder::new(&send_buffers), Scratch::new(&send_buffers));
        Self {
            sender: FrameSender { sink, encoder, scratch, frames: Vec::new(), limit },
            receiver: FrameReceiver::new(source, limit, send_buffers),
        }
    }
}

/// Sends messages as frames.
#[derive(Debug)]
pub struct FrameSender<W> {
    /// The stream.
    pub sink: W,
    encoder: Encoder,
    scratch: Scratch,
    /// Where a batch's frames are put together.
    frames: Vec<u8>,
    limit: usize,
}

impl<W: ByteSink> SendHalf for FrameSender<W> {
    fn max_message(&self) -> usize {
        self.limit
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        Error::check_size(message.len(), self.limit)?;
        let most = self.encoder.abandoned.most_bytes();
        write_up_to(most, &mut self.sink, &mut self.encoder.begin(message), deadline)
    }

    #[inline]
    fn reserve_by(&mut self, len: usize, _: Deadline) -> Result<Room<'_>> {
        self.scratch.lend(len, self.limit)
    }

    #[inline]
    fn recycle(&mut self, buffer: Vec<u8>, used: Option<usize>) {
        self.scratch.recycle(buffer, used);
    }

    fn send_batch(&mut self, mut messages: &[&[u8]]) -> Result<()> {
        Error::check_batch(messages, self.limit)?;
        let Self { sink, encoder, frames, .. } = self;
        while let [first, rest @ ..] = messages {
            if let Some(group) = Group::begin(encoder, frames, messages) {
                messages = &messages[group.count()..];
                write_all(sink, group, Deadline::NEVER)?;
                continue;
            }
            write_all(sink, encoder.begin(first), Deadline::NEVER)?;
            messages = rest;
        }
        Ok(())
    }

    #[inline]
    fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        if messages.len() > 1 && step != SendStep::Abandon {
            return self.send_group(messages, step);
        }
        self.send_singly(messages, step)
    }

    #[cfg(unix)]
    fn send_with_fds_by(
        &mut self,
        message: &[u8],
        fds: &[BorrowedHandle<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        Error::check_size(message.len(), self.limit)?;
        let state = self.sink.fds().ok_or_else(Error::cannot_pass_fds)?;
        state.check(fds.len())?;
        if fds.is_empty() {
            return self.send_by(message, deadline);
        }
        if !state.announced {
            self.send_marked(&[], frame::ANNOUNCEMENT, &fds[..1], deadline)?;
            self.sink.fds().into_iter().for_each(|state| state.announced = true);
        }
        self.send_marked(message, frame::WITH_FDS, fds, deadline)
    }

    fn try_close(&mut self) -> Result<bool> {
        self.sink.try_close()
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.sink.arm()
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        self.sink.ready_hint()
    }
}

impl<W: ByteSink> FrameSender<W> {
    #[inline]
    fn send_singly(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        let call = (messages, step, self.limit);
        let send = |sender: &mut Self, message: &[u8]| sender.send_by(message, Deadline::NOW);
        SentPrefix::send_step(self, |sender| &mut sender.encoder.abandoned, call, send)
    }

    /// Sends a frame that ends with `mark`. The descriptors go with that last byte, so a frame that
    /// is given up has passed none.
    #[cfg(unix)]
    fn send_marked(
        &mut self,
        message: &[u8],
        mark: u8,
        fds: &[BorrowedHandle<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        let mut frame = self.encoder.begin(message);
        while !frame.lacks_only_mark() {
            let written = self.sink.write(&frame.parts()[..2], deadline)?;
            frame.advance(written);
        }
        self.sink.write_fds(mark, fds, deadline)?;
        frame.advance(1);
        Ok(())
    }

    /// One step of a batch: the messages that suit one write, or else the first alone.
    fn send_group(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        let some = &messages[..messages.len().min(MOST_IN_A_STEP)];
        Error::check_batch(if step == SendStep::Start { messages } else { some }, self.limit)?;
        if let Some(mut group) = Group::begin(&mut self.encoder, &mut self.frames, some) {
            return match write_up_to(usize::MAX, &mut self.sink, &mut group, Deadline::NOW) {
                Ok(()) | Err(Error::TimedOut { .. }) => Ok(group.progress().0),
                Err(other) => Err(other),
            };
        }
        self.send_singly(&messages[..1], step)
    }
}

fn write_all<const PARTS: usize>(
    sink: &mut impl ByteSink,
    mut outgoing: impl Outgoing<PARTS>,
    deadline: Deadline,
) -> Result<()> {
    write_up_to(usize::MAX, sink, &mut outgoing, deadline)
}

/// Times out if `most` bytes do not finish `outgoing`.
#[inline]
fn write_up_to<const PARTS: usize>(
    mut most: usize,
    sink: &mut impl ByteSink,
    outgoing: &mut impl Outgoing<PARTS>,
    deadline: Deadline,
) -> Result<()> {
    while most > 0 {
        let written = sink.write(&outgoing.parts(), deadline)?;
        if outgoing.advance(written) {
            return sink.finish();
        }
        most = most.saturating_sub(written);
    }
    Err(Error::timed_out(ROOM))
}
