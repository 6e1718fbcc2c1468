//! Frames from a byte stream, as messages.

use ipc_core::half::RecvHalf;
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_sys::{self as sys, Handle, SharedBytes};

use super::ends::{ByteSource, Expected};
use super::frame::{ANNOUNCEMENT, COMMIT, Decoder};
use crate::trim::{self, SendBuffers, Trim};

use crate::{ReadBudget, StickyEnd, cannot_arm};

/// After this many reads, a receive checks its deadline even though bytes keep coming.
const UNTIMED_READS: u32 = 16;
/// Peeking for descriptors copies the bytes twice. From this length on, that costs more than
/// reading the payload with a separate system call.
const LONG_PAYLOAD: usize = 4096;

/// Receives frames as messages.
#[derive(Debug)]
pub struct FrameReceiver<R> {
    /// The stream.
    pub source: R,
    pub(super) decoder: Decoder,
    send_buffers: SendBuffers,
    end: StickyEnd,
}

impl<R> FrameReceiver<R> {
    pub(super) fn new(source: R, limit: usize, send_buffers: SendBuffers) -> Self {
        Self { source, decoder: Decoder::new(limit), send_buffers, end: StickyEnd::default() }
    }
}

impl<R: ByteSource> FrameReceiver<R> {
    /// Waits until the decoder has the next message.
    #[inline]
    fn wait(&mut self, wants_fds: bool, deadline: Deadline) -> Result<()> {
        let mut budget = ReadBudget::new(UNTIMED_READS, deadline);
        loop {
            while !self.decoder.advance()? {
                budget.check()?;
                self.read(wants_fds, deadline)?;
            }
            match (self.decoder.mark(), self.source.fds()) {
                (ANNOUNCEMENT, Some(state)) => state.announced(),
                _ => return Ok(()),
            }
        }
    }

    /// Reads once, after the decoder has found no whole frame.
    #[inline]
    fn read(&mut self, wants_fds: bool, deadline: Deadline) -> Result<()> {
        self.end.check()?;
        let Self { source, decoder, send_buffers, end } = self;
        let expects_fds = source.fds().is_some_and(|state| state.expects());
        let (expected, most) = match decoder.payload_to_come() {
            bytes @ LONG_PAYLOAD.. if expects_fds && sys::PLAIN_READS_CLOSE_FDS => {
                (Expected::Payload, bytes)
            }
            _ => (Expected::Anything { wants_fds }, usize::MAX),
        };
        let outcome =
            trim::wait(&mut (&mut *decoder, send_buffers), deadline, |(decoder, _), until| {
                let spare = decoder.spare()?;
                let len = spare.len().min(most);
                source.read_part(&mut spare[..len], expected, until)
            });
        let read = outcome.map_err(|error| end.note(error, decoder.is_within_frame()))?;
        decoder.filled(read);
        Ok(())
    }

    /// Takes the message that a wait found. Its descriptors move to `fds`, or are closed.
    #[inline]
    fn take(&mut self, fds: Option<&mut Vec<Handle>>) -> Result<()> {
        if let Some(state) = self.source.fds().filter(|_| self.decoder.mark() != COMMIT) {
            state.take(fds)?;
        }
        Ok(())
    }
}

impl<R: ByteSource> RecvHalf for FrameReceiver<R> {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.wait(false, deadline)?;
        self.take(None).map(|()| self.decoder.aligned_message())
    }

    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.wait(false, deadline)?;
        let copied = SharedBytes::from(self.decoder.message()).copy_into(buffer);
        copied.inspect_err(|_| self.decoder.put_back())?;
        self.take(None)
    }

    #[cfg(unix)]
    fn recv_with_fds_by(&mut self, fds: &mut Vec<Handle>, deadline: Deadline) -> Result<&[u8]> {
        self.source.fds().ok_or_else(Error::cannot_pass_fds)?;
        fds.clear();
        self.wait(true, deadline)?;
        self.take(Some(fds)).map(|()| self.decoder.aligned_message())
    }

    /// Tries a read, because `poll` would cost a system call only to say that a read is needed.
    fn arm(&mut self) -> Result<Readiness<'_>> {
        if !self.source.can_arm() {
            return Err(cannot_arm());
        }
        if self.decoder.has_frame() {
            return Ok(Readiness::Ready);
        }
        // With no whole frame here, this only notes how much room the next one needs.
        self.decoder.advance()?;
        match self.read(true, Deadline::NOW) {
            Err(Error::TimedOut { .. }) => {
                let trim_in = (&mut self.decoder, &mut self.send_buffers).trim();
                Ok(self.source.arm()?.recheck_in(trim_in))
            }
            // The receive reports an end or a shortage, and can be repeated after a shortage.
            Ok(()) | Err(Error::Disconnected { .. }) => Ok(Readiness::Ready),
            Err(error) if crate::is_shortage(&error) => Ok(Readiness::Ready),
            Err(other) => Err(other),
        }
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        if self.decoder.has_frame() { Hint::Ready } else { self.source.ready_hint() }
    }
}
