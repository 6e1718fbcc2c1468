//! One end of an anonymous pipe.
//!
//! Such a pipe can block for ever or not at all, and nothing signals that it is ready. So a call
//! with a deadline tries without blocking, and sleeps briefly if that fails.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle};
use std::process::{Command, Stdio};
use std::ptr::{null, null_mut};
use std::thread;
use std::time::Duration;

use ipc_core::{Child, Deadline, Error, Result};
use windows_sys::Win32::System::Console::{STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::Pipes::{
    CreatePipe, PIPE_NOWAIT, PIPE_WAIT, PeekNamedPipe, SetNamedPipeHandleState,
};

use super::{Handle, check};

/// The size of a pipe, which is fixed when it is made.
const SIZE: usize = 1 << 20;
/// The longest message whose parts are copied together, to be written in one call.
const GATHER: usize = 64 << 10;
const NAP: Duration = Duration::from_micros(500);

/// One end of a pipe. Its calls return `None` where they would block.
#[derive(Debug)]
pub struct Pipe {
    end: File,
    /// A pipe has no per-write non-blocking flag, so its mode is switched when the kind of call
    /// changes.
    blocking: bool,
    gathered: Vec<u8>,
}

impl Pipe {
    /// Takes over one end of a pipe.
    pub fn new(end: Handle) -> Result<Self> {
        Ok(Self { end: end.into_file()?, blocking: true, gathered: Vec::new() })
    }

    /// Always true, because Windows has no `fork`.
    pub fn is_owned(&self) -> bool {
        true
    }

    /// Does nothing: a pipe keeps the size that it was made with.
    pub fn resize(&self, _bytes: usize) {}

    /// Reads once, sleeping at most until `deadline`. The pipe's end is a count of 0.
    pub fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<Option<usize>> {
        if deadline != Deadline::NEVER && self.read_would_block() {
            nap(deadline);
            return Ok(None);
        }
        self.end.read(buffer).map(Some).map_err(|cause| Error::io("read from a pipe", cause))
    }

    /// False on a failure too, which the read then reports.
    fn read_would_block(&self) -> bool {
        let (end, mut queued) = (self.end.as_raw_handle(), 0);
        // SAFETY: the handle is open, and the call may be given nothing but the count to fill.
        let outcome =
            unsafe { PeekNamedPipe(end, null_mut(), 0, null_mut(), &raw mut queued, null_mut()) };
        outcome != 0 && queued == 0
    }

    /// Writes once, sleeping at most until `deadline`.
    pub fn write(&mut self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<Option<usize>> {
        let failed = |cause| Error::io("write to a pipe", cause);
        self.set_blocking(deadline == Deadline::NEVER).map_err(failed)?;
        let mut bytes = next_bytes(parts, &mut self.gathered);
        // A write that may not block can be refused whole where a shorter one would fit.
        while !bytes.is_empty() {
            match self.end.write(bytes).map_err(failed)? {
                0 => bytes = &bytes[..bytes.len() / 8],
                written => return Ok(Some(written)),
            }
        }
        nap(deadline);
        Ok(None)
    }

    fn set_blocking(&mut self, blocking: bool) -> io::Result<()> {
        if self.blocking != blocking {
            let (end, mode) =
                (self.end.as_raw_handle(), if blocking { PIPE_WAIT } else { PIPE_NOWAIT });
            // SAFETY: the handle is open, and the settings that are null stay as they are.
            check(unsafe { SetNamedPipeHandleState(end, &raw const mode, null(), null()) })?;
            self.blocking = blocking;
        }
        Ok(())
    }
}

/// The start of `parts` in one piece, since a pipe has no vectored write.
fn next_bytes<'a>(parts: &'a [IoSlice<'_>], gathered: &'a mut Vec<u8>) -> &'a [u8] {
    if parts.iter().map(|part| part.len()).sum::<usize>() > GATHER {
        let first = parts.iter().find(|part| !part.is_empty());
        return first.map_or(&[], |part| &part[..part.len().min(SIZE)]);
    }
    gathered.clear();
    parts.iter().for_each(|part| gathered.extend_from_slice(part));
    gathered
}

fn nap(deadline: Deadline) {
    if let Some(left) = deadline.remaining().filter(|left| !left.is_zero()) {
        thread::sleep(left.min(NAP));
    }
}

/// The reading and the writing end of a new pipe.
fn pipe() -> Result<(File, File)> {
    let (mut read, mut write) = (null_mut(), null_mut());
    // SAFETY: the call fills both handles, which are then new and so ours alone.
    unsafe {
        check(CreatePipe(&raw mut read, &raw mut write, null(), SIZE as u32))
            .map_err(|cause| Error::io("create a pipe", cause))?;
        Ok((File::from_raw_handle(read), File::from_raw_handle(write)))
    }
}

/// Calls `start` to run `command` with pipes for its standard input and output, and returns our
/// ends of them in that order.
pub fn start_with_pipes(
    command: &mut Command,
    start: impl FnOnce(&mut Command) -> Result<Child>,
) -> Result<(Child, Handle, Handle)> {
    // The standard library's own pipes are small, and overlapped at our end.
    let ((their_read, write), (read, their_write)) = (pipe()?, pipe()?);
    let child = start(command.stdin(their_read).stdout(their_write));
    // While `command` holds the child's ends, ours would not learn of the child's death.
    command.stdin(Stdio::null()).stdout(Stdio::null());
    Ok((child?, write.into(), read.into()))
}

/// Takes this process's standard output and input, in that order, for private use. From then on
/// what it prints goes to standard error, and its input is empty.
pub fn take_standard_streams() -> io::Result<(Handle, Handle)> {
    let output = io::stdout().as_handle().try_clone_to_owned()?;
    let input = io::stdin().as_handle().try_clone_to_owned()?;
    // SAFETY: the C runtime owns the first handles, and closes them as it replaces them. The
    // process's standard handles then name its new ones, which stay open.
    unsafe {
        let empty = libc::open(c"NUL".as_ptr(), libc::O_RDONLY);
        if empty < 0 || libc::dup2(empty, 0) < 0 || libc::close(empty) < 0 || libc::dup2(2, 1) < 0 {
            return Err(io::Error::new(ErrorKind::NotFound, "the child needs a standard error"));
        }
        check(SetStdHandle(STD_INPUT_HANDLE, libc::get_osfhandle(0) as _))?;
        check(SetStdHandle(STD_OUTPUT_HANDLE, libc::get_osfhandle(1) as _))?;
    }
    Ok((Handle::Object(output), Handle::Object(input)))
}
