//! The two ends of a byte stream, as framing needs them.

use std::io::IoSlice;

use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_sys::BorrowedHandle;

use crate::cannot_arm;
use crate::fds::{FdReceiver, FdSender};

/// The writing end of a byte stream.
pub trait ByteSink {
    /// Writes at least one byte of `parts`, waiting until `deadline`, and returns how many.
    fn write(&mut self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<usize>;

    /// Ends a send. It reports a failure that came after the last bytes were written, which
    /// [`write`](Self::write) cannot do without losing their count.
    #[inline]
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// The stream's state for passing descriptors, if it can pass any.
    fn fds(&mut self) -> Option<&mut FdSender> {
        None
    }

    /// Writes one byte together with `fds`, waiting until `deadline`.
    fn write_fds(&mut self, _byte: u8, _fds: &[BorrowedHandle<'_>], _: Deadline) -> Result<()> {
        Err(Error::cannot_pass_fds())
    }

    /// One step of closing, which says whether all that was written has left.
    fn try_close(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// Says whether a write can go on, and what to sleep on if not.
    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(cannot_arm())
    }

    /// Whether a write can go on, as far as that is known without a system call.
    fn ready_hint(&mut self) -> Hint {
        Hint::Unknown
    }
}

/// What the next bytes of a stream may be.
#[derive(Clone, Copy, Debug)]
pub enum Expected {
    /// Part of a payload, which has no descriptors.
    Payload,
    /// Bytes that may come with descriptors.
    Anything {
        /// Whether to fail, and not to close them, if they cannot all be opened.
        wants_fds: bool,
    },
}

/// The reading end of a byte stream.
pub trait ByteSource {
    /// Reads at least one byte, waiting until `deadline`. The stream's end is `Disconnected`.
    fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<usize>;

    /// Like [`read`](Self::read), but also takes any descriptors, unless `expected` says that there
    /// are none.
    #[inline]
    fn read_part(
        &mut self,
        buffer: &mut [u8],
        _expected: Expected,
        deadline: Deadline,
    ) -> Result<usize> {
        self.read(buffer, deadline)
    }

    /// Where [`read_part`](Self::read_part) keeps descriptors, if it can take any.
    fn fds(&mut self) -> Option<&mut FdReceiver> {
        None
    }

    /// Whether an event loop can wait for this stream.
    fn can_arm(&self) -> bool {
        false
    }

    /// What to sleep on, right after a [`read`](Self::read) has found nothing.
    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(cannot_arm())
    }

    /// Whether there is something to read, without a system call.
    fn ready_hint(&mut self) -> Hint {
        Hint::Unknown
    }
}
