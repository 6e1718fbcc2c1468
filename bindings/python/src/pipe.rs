//! The messages of `ipc_transports.multiprocessing.Pipe`, over a `SOCK_SEQPACKET` socket.
//!
//! A pipe's end is a socket, because programs wait on it, pass descriptors over it and see its end by
//! it. Each message is one packet, which the kernel passes whole. A short one follows a first byte.
//! A long one lies in a memory file that goes with the packet, and that its receiver maps.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;
use std::{ptr, slice, thread};

use ipc_sys as sys;
use ipc_transports::{Deadline, Error, Interest, Message, Options, Result, total_len};
use ipc_wait::{Policy, Waiter};
use pyo3::exceptions::PyEOFError;
use pyo3::prelude::*;
use rustix::fs::{self, MemfdFlags, OFlags};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::net::{RecvFlags, SendFlags};

use crate::buffers::bytes_of;
use crate::data::with_parts;
use crate::errors::{Failure, Outcome, unless_timed_out};
use crate::interpreter::{Float, check_signals};
use crate::options::lenient_deadline;
use crate::owned::Owned;
use crate::slices::{SHORT, in_slices};
use crate::unpickling::{Arrays, unpack};

/// The longest message in a packet. A socket's default buffer holds one.
const LONGEST_IN_PACKET: usize = 128 << 10;
/// The packet of a file is this long, so that the socket's buffer bounds how many files wait.
static BALLAST: [u8; 64 << 10] = [0; 64 << 10];
/// A shorter file is read. So kept arrays do not use up the mappings that a process may have.
const SHORTEST_MAPPED: usize = 1 << 20;
/// Far below the kernel's limit for one call.
const MOST_PARTS: usize = 64;

thread_local! {
    static WAITER: RefCell<Waiter> = RefCell::new(Waiter::for_kernel(Policy::of(&Options::default())));
    static PACKET: RefCell<Vec<u8>> = RefCell::new(vec![0; 1 + LONGEST_IN_PACKET]);
}

/// An argument that is the descriptor of a pipe's end.
#[derive(Clone, Copy)]
pub(crate) struct End(BorrowedFd<'static>);

impl FromPyObject<'_, '_> for End {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let fd = RawFd::try_from(object.extract::<u32>()?)?;
        // SAFETY: it is not -1. As with `os.read`, a thread that closes it meanwhile makes the call fail.
        Ok(Self(unsafe { BorrowedFd::borrow_raw(fd) }))
    }
}

/// The error that the standard module would raise.
fn os_error(errno: Errno) -> Failure {
    let cause = io::Error::from(errno);
    Failure::Python(pyo3::exceptions::PyOSError::new_err((errno.raw_os_error(), cause.to_string())))
}

impl End {
    /// Waits without the GIL until the socket is ready, and then runs the signals' handlers.
    fn wait(self, py: Python<'_>, interest: Interest, deadline: Deadline) -> Outcome<()> {
        let look = |_, until| Ok(sys::wait_for(&self.0, interest, until)?.then_some(()));
        let slice = |until| WAITER.with_borrow_mut(|waiter| waiter.wait(until, "the pipe", look));
        in_slices(py, deadline, || Ok(()), slice)?;
        Ok(check_signals(py)?)
    }

    /// Repeats `attempt`, which does not wait, until the socket lets it succeed.
    fn persist<R>(
        self,
        py: Python<'_>,
        interest: Interest,
        mut attempt: impl FnMut() -> rustix::io::Result<R>,
    ) -> Outcome<R> {
        loop {
            match attempt() {
                Err(Errno::AGAIN) if self.blocks() => self.wait(py, interest, Deadline::NEVER)?,
                // The peer closed with messages unread. Those that it sent come next.
                Err(Errno::CONNRESET) => {}
                // This user has as many descriptors in flight as it may open.
                Err(Errno::TOOMANYREFS) => {
                    py.detach(|| thread::sleep(Duration::from_millis(1)));
                    check_signals(py)?;
                }
                outcome => return outcome.map_err(os_error),
            }
        }
    }

    fn blocks(self) -> bool {
        fs::fcntl_getfl(self.0).is_ok_and(|flags| !flags.contains(OFlags::NONBLOCK))
    }

    fn send(self, py: Python<'_>, parts: &[&[u8]], file: Option<&File>) -> Outcome<()> {
        let slices = Vec::from_iter([&[0][..]].iter().chain(parts).map(|part| IoSlice::new(part)));
        let (fd, is_short) = (file.map(File::as_fd), total_len(parts) <= SHORT);
        let send = || sys::send_once(self.0, &slices, fd.as_slice(), SendFlags::DONTWAIT);
        self.persist(py, Interest::Send, || if is_short { send() } else { py.detach(send) })
            .map(drop)
    }

    fn recv(self, py: Python<'_>) -> Outcome<Arc<Owned>> {
        let read = |packet: &mut Vec<u8>| {
            // With no descriptor to spare, a plain read would lose a message that comes as a file.
            let (len, passed) = match self.0.try_clone_to_owned().map(drop) {
                Ok(()) => sys::recv_once(self.0, packet, RecvFlags::DONTWAIT)?,
                Err(_) => sys::recv_with_fds(self.0, packet, RecvFlags::DONTWAIT, true)?,
            };
            Ok(match passed {
                Some(mut passed) => Some(Err(passed.handles.pop().ok_or(Errno::MFILE)?)),
                None => packet.get(1..len).map(|bytes| Ok(Owned::copy_of(bytes))),
            })
        };
        match self.persist(py, Interest::Recv, || PACKET.with_borrow_mut(read))? {
            None => Err(PyEOFError::new_err(()).into()),
            Some(Ok(copy)) => Ok(copy?),
            Some(Err(file)) => Ok(Owned::private(py.detach(|| message_in(file))?)),
        }
    }
}

fn file_of(parts: &[&[u8]]) -> Result<File> {
    let write = || -> io::Result<File> {
        sys::check_file_size(total_len(parts) as u64)?;
        let mut file = File::from(fs::memfd_create("ipc-pipe", MemfdFlags::CLOEXEC)?);
        parts.iter().try_for_each(|part| file.write_all(part)).map(|()| file)
    };
    write().map_err(|cause| Error::io("get memory for a message", cause))
}

/// A copy-on-write mapping, which behaves as the heap does, in a forked child too.
struct Mapped(*mut u8, usize);

// SAFETY: it stands for a `Box<[u8]>`.
unsafe impl Send for Mapped {}
// SAFETY: as above.
unsafe impl Sync for Mapped {}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: they are mapped, and the sender has closed the file.
        unsafe { slice::from_raw_parts(self.0, self.1) }
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: this is our mapping, and nothing borrows from it.
        let _ = unsafe { mm::munmap(self.0.cast(), self.1) };
    }
}

fn message_in(file: OwnedFd) -> Result<Message> {
    let (file, failed) = (File::from(file), |cause| Error::io("read a message", cause));
    let len = file.metadata().map_err(failed)?.len() as usize;
    if len < SHORTEST_MAPPED {
        let mut bytes = vec![0; len];
        return file.read_exact_at(&mut bytes, 0).map(|()| bytes.into()).map_err(failed);
    }
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks the address, so nothing that exists is replaced.
    let start = unsafe { mm::mmap(ptr::null_mut(), len, access, MapFlags::PRIVATE, &file, 0) };
    Ok(Message::lent(Mapped(start.map_err(|errno| failed(errno.into()))?.cast(), len)))
}

/// Send the message that these parts make.
#[pyfunction]
pub(crate) fn pipe_send(py: Python<'_>, end: End, parts: Vec<Bound<'_, PyAny>>) -> Outcome<()> {
    with_parts(&parts, usize::MAX, |parts| match total_len(parts) {
        ..=LONGEST_IN_PACKET if parts.len() <= MOST_PARTS => end.send(py, parts, None),
        ..=LONGEST_IN_PACKET => end.send(py, &[&parts.concat()], None),
        _ => end.send(py, &[&BALLAST], Some(&py.detach(|| file_of(parts))?)),
    })
}

/// Wait for the next message, and return its object.
#[pyfunction]
pub(crate) fn pipe_recv(py: Python<'_>, end: End) -> Outcome<Py<PyAny>> {
    unpack(py, &end.recv(py)?, Arrays::Writable)
}

/// Wait for the next message, and return its bytes.
#[pyfunction]
pub(crate) fn pipe_recv_bytes(py: Python<'_>, end: End) -> Outcome<Py<PyAny>> {
    Ok(bytes_of(py, end.recv(py)?.bytes())?)
}

/// Wait for a message or the end, and return whether there is one.
#[pyfunction]
pub(crate) fn pipe_poll(py: Python<'_>, end: End, timeout: Option<Float>) -> Outcome<bool> {
    Ok(unless_timed_out(end.wait(py, Interest::Recv, lenient_deadline(timeout)?))?.is_some())
}
