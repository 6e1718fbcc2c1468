//! A pair of pipes as a byte stream.

use std::io::IoSlice;

use ipc_core::{Deadline, Options, Result};
#[cfg(unix)]
use ipc_core::{Interest, Readiness};
use ipc_sys::unfinished::is_unfinished;
use ipc_sys::{Handle, Pipe};
use ipc_wait::{Policy, Waiter};

use super::frame::UNFINISHED;
use super::{ByteSink, ByteSource, Framed};
use crate::{MESSAGE, ROOM, not_ended};
#[cfg(unix)]
use ipc_sys::{check_now, fd};

/// The most that Linux grants an ordinary user by default.
const PIPE_SIZE: usize = 1 << 20;
/// The most of a message in one write. A write wakes the reader only when it ends, and what the
/// reader takes early is still in the cache.
const PIECE: usize = 128 << 10;

/// Messages over a pair of pipes.
pub type PipeStream = Framed<PipeSink, PipeSource>;

/// The two ends as a byte stream. Nobody else may use these open ends.
pub fn over_pipes(
    write: Handle,
    read: Handle,
    options: &Options,
) -> Result<(PipeSink, PipeSource)> {
    let waiter = || Waiter::for_kernel(Policy::of(options));
    let sink = PipeSink { pipe: Pipe::new(write)?, waiter: waiter() };
    sink.pipe.resize(options.get_socket_buffer().unwrap_or(PIPE_SIZE));
    Ok((sink, PipeSource { pipe: Pipe::new(read)?, waiter: waiter() }))
}

/// The writing end of a pipe.
#[derive(Debug)]
pub struct PipeSink {
    pipe: Pipe,
    waiter: Waiter,
}

impl ByteSink for PipeSink {
    #[inline]
    fn write(&mut self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<usize> {
        let parts = match parts {
            [header, body, ..] if body.len() > PIECE => &[*header, IoSlice::new(&body[..PIECE])],
            short => short,
        };
        self.waiter.wait(deadline, ROOM, |_, until| self.pipe.write(parts, until))
    }

    #[cfg(unix)]
    fn arm(&mut self) -> Result<Readiness<'_>> {
        check_now(Readiness::wait_for(fd(&self.pipe), Interest::Send))
    }
}

impl Drop for PipeSink {
    fn drop(&mut self) {
        if is_unfinished() && self.pipe.is_owned() {
            let _ = self.pipe.write(&[IoSlice::new(UNFINISHED)], Deadline::NOW);
        }
    }
}

/// The reading end of a pipe.
#[derive(Debug)]
pub struct PipeSource {
    pipe: Pipe,
    waiter: Waiter,
}

impl ByteSource for PipeSource {
    #[inline]
    fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<usize> {
        let read = |_, until| self.pipe.read(buffer, until);
        not_ended(self.waiter.wait(deadline, MESSAGE, read)?)
    }

    #[cfg(unix)]
    fn can_arm(&self) -> bool {
        true
    }

    #[cfg(unix)]
    fn arm(&mut self) -> Result<Readiness<'_>> {
        Ok(Readiness::wait_for(fd(&self.pipe), Interest::Recv))
    }
}
