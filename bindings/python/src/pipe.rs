//! The ends of `ipc_transports.multiprocessing.Pipe`, which are `SOCK_SEQPACKET` sockets.
//!
//! An end is a socket so that programs can poll it, pass descriptors over it and see the other end
//! close. Each message is one packet, which the kernel passes whole. A short message is in the
//! packet, followed by one byte. A long one goes through a queue in `aside`, and its packet holds
//! its number and that queue's descriptors.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::io::IoSlice;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use ipc_sys as sys;
use ipc_transports::{Deadline, Interest, Options, total_len};
use ipc_wait::{Policy, Waiter};
use pyo3::exceptions::{PyEOFError, PyOSError};
use pyo3::prelude::*;
use rustix::fs::{self, OFlags};
use rustix::io::{self, Errno};
use rustix::net::{self, RecvFlags, SendFlags};

use crate::aside::Aside;
use crate::buffers::bytes_of;
use crate::data::with_parts;
use crate::errors::{Outcome, unless_timed_out};
use crate::imports::ClosedError;
use crate::interpreter::{Float, check_signals};
use crate::options::lenient_deadline;
use crate::owned::Owned;
use crate::slices::in_slices;
use crate::unpickling::{Arrays, unpack};

/// The longest message in a packet.
const LONGEST_IN_PACKET: usize = 32 << 10;
/// Pads a long message's packet to [`LONGEST_IN_PACKET`], so that the socket's buffer limits how
/// many long messages can be unread.
static BALLAST: [u8; LONGEST_IN_PACKET - 8] = [0; LONGEST_IN_PACKET - 8];
/// The most parts to pass to one `sendmsg`, which is far below the kernel's limit.
const MOST_PARTS: usize = 64;

thread_local! {
    static WAITER: RefCell<Waiter> = RefCell::new(Waiter::for_kernel(Policy::of(&Options::default())));
    static PACKET: RefCell<Vec<u8>> = RefCell::new(vec![0; LONGEST_IN_PACKET + 1]);
}

enum Packet {
    Short(Arc<Owned>),
    Long(u64, Vec<OwnedFd>),
}

/// The calls of one end. Python owns its descriptor, and calls close() before it closes that.
#[pyclass(frozen, module = "ipc_transports._native")]
pub(crate) struct PipeEnd {
    /// Negative once it is closed.
    fd: AtomicI32,
    aside: Aside,
}

impl PipeEnd {
    /// The socket, unless another thread has closed it, after which its number may be another's.
    fn socket(&self) -> PyResult<BorrowedFd<'_>> {
        match self.fd.load(Relaxed) {
            // SAFETY: it is open, and only a thread that has the GIL closes it. Without the GIL it is
            // only waited for.
            fd @ 0.. => Ok(unsafe { BorrowedFd::borrow_raw(fd) }),
            _ => Err(ClosedError::new_err("handle is closed")),
        }
    }

    /// Waits without the GIL until the socket is ready, and then runs the signals' handlers.
    fn wait(&self, py: Python<'_>, interest: Interest, deadline: Deadline) -> Outcome<()> {
        let socket = self.socket()?;
        let look = |_, until| Ok(sys::wait_for(&socket, interest, until)?.then_some(()));
        let slice = |until| WAITER.with_borrow_mut(|waiter| waiter.wait(until, "the pipe", look));
        let between = || {
            self.aside.tidy(py);
            Ok(self.socket().map(drop)?)
        };
        in_slices(py, deadline, between, slice).inspect_err(|_| self.aside.tidy(py))?;
        Ok(check_signals(py)?)
    }

    /// Repeats `attempt`, which does not wait, until the socket lets it succeed.
    fn persist<R>(
        &self,
        py: Python<'_>,
        interest: Interest,
        mut attempt: impl FnMut(BorrowedFd<'_>) -> io::Result<R>,
    ) -> Outcome<R> {
        loop {
            let socket = self.socket()?;
            let blocks =
                || fs::fcntl_getfl(socket).is_ok_and(|flags| !flags.contains(OFlags::NONBLOCK));
            match attempt(socket) {
                Ok(answer) => return Ok(answer),
                Err(Errno::AGAIN) if blocks() => self.wait(py, interest, Deadline::NEVER)?,
                // The peer closed with messages unread. Those that it sent come next.
                Err(Errno::CONNRESET) => {}
                // This user has as many descriptors in flight as it may open.
                Err(Errno::TOOMANYREFS) => {
                    py.detach(|| thread::sleep(Duration::from_millis(1)));
                    check_signals(py)?;
                }
                Err(errno) => {
                    return Err(
                        PyOSError::new_err((errno.raw_os_error(), errno.to_string())).into()
                    );
                }
            }
        }
    }

    fn send_packet(&self, py: Python<'_>, parts: &[&[u8]], fds: &[BorrowedFd<'_>]) -> Outcome<()> {
        let slices = Vec::from_iter(parts.iter().chain([&&[0][..]]).map(|part| IoSlice::new(part)));
        let send =
            |socket: BorrowedFd<'_>| sys::send_once(socket, &slices, fds, SendFlags::DONTWAIT);
        self.persist(py, Interest::Send, send).map(drop)
    }

    /// `None` at the end.
    fn recv_packet(&self, py: Python<'_>) -> Outcome<Option<Packet>> {
        let read = |socket: BorrowedFd<'_>, packet: &mut Vec<u8>| {
            let flags = RecvFlags::DONTWAIT;
            let (_, next_len) =
                net::recv(socket, &mut [0; 0], flags | RecvFlags::PEEK | RecvFlags::TRUNC)?;
            if next_len > LONGEST_IN_PACKET {
                // With too few descriptors to spare, the read would lose a long message.
                let _spare =
                    (io::fcntl_dupfd_cloexec(socket, 0)?, io::fcntl_dupfd_cloexec(socket, 0)?);
            }
            let (len, passed) = sys::recv_once(socket, packet, flags)?;
            Ok(match passed.zip(packet.first_chunk()) {
                Some((passed, number)) => {
                    Some(Ok(Packet::Long(u64::from_le_bytes(*number), passed.handles)))
                }
                None => {
                    len.checked_sub(1).map(|len| Owned::copy_of(&packet[..len]).map(Packet::Short))
                }
            })
        };
        let packet = self
            .persist(py, Interest::Recv, |socket| PACKET.with_borrow_mut(|it| read(socket, it)))?;
        Ok(packet.transpose()?)
    }

    fn next(&self, py: Python<'_>) -> Outcome<Arc<Owned>> {
        loop {
            match self.recv_packet(py)? {
                Some(Packet::Short(message)) => return Ok(message),
                Some(Packet::Long(number, fds)) => {
                    if let Some(message) = self.aside.take(py, number, fds)? {
                        return Ok(Owned::within_bounds(py, message));
                    }
                }
                None => {
                    self.aside.clear();
                    return Err(PyEOFError::new_err(()).into());
                }
            }
        }
    }
}

#[pymethods]
impl PipeEnd {
    #[new]
    fn new(fd: RawFd) -> Self {
        Self { fd: fd.into(), aside: Aside::default() }
    }

    /// Send the message that these parts make.
    fn send(&self, py: Python<'_>, parts: Vec<Bound<'_, PyAny>>) -> Outcome<()> {
        with_parts(&parts, usize::MAX, |parts| match total_len(parts) {
            ..=LONGEST_IN_PACKET if parts.len() <= MOST_PARTS => self.send_packet(py, parts, &[]),
            ..=LONGEST_IN_PACKET => self.send_packet(py, &[&parts.concat()], &[]),
            _ => self.aside.put(py, parts, |number, fds| {
                self.send_packet(py, &[&number.to_le_bytes(), &BALLAST], fds)
            }),
        })
    }

    /// Wait for the next message, and return its object.
    fn recv(&self, py: Python<'_>) -> Outcome<Py<PyAny>> {
        unpack(py, &self.next(py)?, Arrays::Writable)
    }

    /// Wait for the next message, and return its bytes.
    fn recv_bytes(&self, py: Python<'_>) -> Outcome<Py<PyAny>> {
        Ok(bytes_of(py, self.next(py)?.bytes())?)
    }

    /// Wait for a message or the end, and return whether there is one.
    fn poll(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<bool> {
        Ok(unless_timed_out(self.wait(py, Interest::Recv, lenient_deadline(timeout)?))?.is_some())
    }

    /// Make all calls fail, those that wait too, and let go of the memory for long messages.
    fn close(&self) {
        self.fd.store(-1, Relaxed);
        self.aside.clear();
    }
}
