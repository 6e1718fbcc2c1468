//! One end of a pipe.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use ipc_core::{Child, Deadline, Error, Result};
use rustix::fs::Mode;
use rustix::io::{Errno, fcntl_dupfd_cloexec, ioctl_fionbio};
use rustix::stdio;

use super::fork::Descriptor;
use super::{flavour, sigpipe};
use crate::{Interest, retry, wait_for};

/// One end of a pipe. Its calls return `None` where they would block or met a signal.
#[derive(Debug)]
pub struct Pipe {
    end: Descriptor,
    /// A pipe has no per-call non-blocking flag, so its mode is switched when the kind of call
    /// changes.
    blocking: bool,
    /// Whether the kernel has a flag that keeps one write from raising `SIGPIPE`.
    writes_quietly: bool,
}

impl Pipe {
    /// Takes over one end of a pipe.
    pub fn new(end: OwnedFd) -> Result<Self> {
        flavour::skip_access_times(end.as_fd());
        let end = Descriptor::new(end)?;
        end.make_revocable();
        let mut pipe = Self { end, blocking: true, writes_quietly: true };
        pipe.set_blocking(false)?;
        Ok(pipe)
    }

    /// False in a forked child that has not used it.
    pub fn is_owned(&self) -> bool {
        self.end.is_owned()
    }

    /// Asks for a buffer of this size. The system may grant less.
    pub fn resize(&self, bytes: usize) {
        flavour::resize_pipe(self.end.as_fd(), bytes);
    }

    /// Reads once, sleeping at most until `deadline`. The pipe's end is a count of 0.
    #[inline]
    pub fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<Option<usize>> {
        self.prepare(Interest::Recv, deadline)?;
        let outcome = rustix::io::read(&self.end, buffer);
        self.finish("read from a pipe", outcome)
    }

    /// Writes once, sleeping at most until `deadline`.
    #[inline]
    pub fn write(&mut self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<Option<usize>> {
        self.prepare(Interest::Send, deadline)?;
        let outcome = crate::coalesce(parts, |whole| match whole {
            Some(whole) => self.write_parts(&[IoSlice::new(whole)]),
            None => self.write_parts(parts),
        });
        self.finish("write to a pipe", outcome)
    }

    #[inline]
    fn write_parts(&mut self, parts: &[IoSlice<'_>]) -> rustix::io::Result<usize> {
        let end = self.end.as_fd();
        if let Some(outcome) =
            self.writes_quietly.then(|| flavour::write_quietly(end, parts)).flatten()
        {
            return outcome;
        }
        self.writes_quietly = false;
        // The program can change its mind about the signal at any time, and querying the handler is
        // quicker than blocking the signal around the write.
        let write = || rustix::io::writev(end, parts);
        if sigpipe::is_ignored() { write() } else { sigpipe::without(end, write) }
    }

    #[inline]
    fn finish(
        &mut self,
        action: &'static str,
        outcome: rustix::io::Result<usize>,
    ) -> Result<Option<usize>> {
        // If it was meant to block, the program's event loop has set `O_NONBLOCK`.
        self.blocking &= outcome != Err(Errno::AGAIN);
        retry(action, outcome)
    }

    #[inline]
    fn prepare(&mut self, interest: Interest, deadline: Deadline) -> Result<()> {
        self.set_blocking(deadline == Deadline::NEVER)?;
        if !self.blocking && deadline != Deadline::NOW {
            let until = flavour::LONGEST_PIPE_SLEEP.map_or(deadline, |most| deadline.within(most));
            wait_for(&self.end, interest, until)?;
        }
        Ok(())
    }

    #[inline]
    fn set_blocking(&mut self, blocking: bool) -> Result<()> {
        if self.blocking != blocking {
            ioctl_fionbio(&self.end, !blocking)
                .map_err(|errno| Error::io("set up a pipe", errno))?;
            self.blocking = blocking;
        }
        Ok(())
    }
}

impl AsFd for Pipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.end.as_fd()
    }
}

/// Calls `start` to run `command` with pipes for its standard input and output, and returns our
/// ends of them in that order.
pub fn start_with_pipes(
    command: &mut Command,
    start: impl FnOnce(&mut Command) -> Result<Child>,
) -> Result<(Child, OwnedFd, OwnedFd)> {
    let mut child = start(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let (Some(write), Some(read)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(Error::io("open the child's pipes", io::ErrorKind::NotFound));
    };
    Ok((child, write.into(), read.into()))
}

/// Takes this process's standard output and input, in that order, for private use. From then on
/// what it prints goes to standard error, and its input is empty.
pub fn take_standard_streams() -> io::Result<(OwnedFd, OwnedFd)> {
    let output = fcntl_dupfd_cloexec(io::stdout(), 3)?;
    let input = fcntl_dupfd_cloexec(io::stdin(), 3)?;
    // If standard error is closed, this takes its number for now, and so output goes nowhere.
    let null = File::options().read(true).write(true).open("/dev/null")?;
    stdio::dup2_stdin(&null)?;
    stdio::dup2_stdout(io::stderr())?;
    Ok((output, input))
}

/// Makes a FIFO that only its owner may open.
pub fn make_fifo(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `path` is a terminated string that outlives the call.
    if unsafe { libc::mkfifo(path.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // The umask may have taken away the owner's own rights.
    Ok(rustix::fs::chmod(&path, Mode::RUSR | Mode::WUSR)?)
}
