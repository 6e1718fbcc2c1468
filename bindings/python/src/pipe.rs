//! The messages of `ipc_transports.multiprocessing.Pipe`, over a `SOCK_SEQPACKET` socket.
//!
//! A pipe's end is a socket, because programs wait on it, pass descriptors over it and see its end by
//! it. Each message is one packet, which the kernel passes whole. A short message is in the packet,
//! with one byte after it. A long one waits in a queue of its sender's, whose descriptors are in the packet.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::io::IoSlice;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ipc_sys as sys;
use ipc_transports::queue::{Limits, Queue};
use ipc_transports::{Deadline, Error, Interest, Message, Options, Result, total_len};
use ipc_wait::{Policy, Waiter};
use parking_lot::Mutex;
use pyo3::exceptions::PyEOFError;
use pyo3::prelude::*;
use rustix::fs::{self, OFlags};
use rustix::io::{self, Errno};
use rustix::net::{self, RecvFlags, SendFlags};

use crate::buffers::bytes_of;
use crate::data::with_parts;
use crate::errors::{Failure, Outcome, unless_timed_out};
use crate::interpreter::{Float, check_signals};
use crate::options::lenient_deadline;
use crate::owned::Owned;
use crate::slices::{SHORT, in_slices};
use crate::unpickling::{Arrays, unpack};

/// The longest message in a packet.
const LONGEST_IN_PACKET: usize = 32 << 10;
/// A longer one's packet is as long, so that the socket's buffer bounds how many wait.
static BALLAST: [u8; LONGEST_IN_PACKET] = [0; LONGEST_IN_PACKET];
/// Far below the kernel's limit for one call.
const MOST_PARTS: usize = 64;

thread_local! {
    static WAITER: RefCell<Waiter> = RefCell::new(Waiter::for_kernel(Policy::of(&Options::default())));
    static PACKET: RefCell<Vec<u8>> = RefCell::new(vec![0; LONGEST_IN_PACKET + 1]);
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
    let cause = std::io::Error::from(errno);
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

    fn send(self, py: Python<'_>, parts: &[&[u8]], fds: &[BorrowedFd<'_>]) -> Outcome<()> {
        let slices = Vec::from_iter(parts.iter().chain([&&[0][..]]).map(|part| IoSlice::new(part)));
        let is_short = total_len(parts) <= SHORT;
        let send = || sys::send_once(self.0, &slices, fds, SendFlags::DONTWAIT);
        self.persist(py, Interest::Send, || if is_short { send() } else { py.detach(send) })
            .map(drop)
    }

    fn recv(self, py: Python<'_>) -> Outcome<Packet> {
        let read = |packet: &mut Vec<u8>| {
            let flags = RecvFlags::DONTWAIT;
            let (_, next_len) =
                net::recv(self.0, &mut [0; 0], flags | RecvFlags::PEEK | RecvFlags::TRUNC)?;
            if next_len > LONGEST_IN_PACKET {
                // With too few descriptors to spare, the read would lose a long message.
                let _spare =
                    (io::fcntl_dupfd_cloexec(self.0, 0)?, io::fcntl_dupfd_cloexec(self.0, 0)?);
            }
            let (len, passed) = sys::recv_once(self.0, packet, flags)?;
            Ok(match passed {
                Some(passed) => Some(Ok(Packet::Long(passed.handles))),
                None => {
                    len.checked_sub(1).map(|len| Owned::copy_of(&packet[..len]).map(Packet::Short))
                }
            })
        };
        let packet = self.persist(py, Interest::Recv, || PACKET.with_borrow_mut(read))?;
        Ok(packet.ok_or_else(|| PyEOFError::new_err(()))??)
    }
}

enum Packet {
    Short(Arc<Owned>),
    Long(Vec<OwnedFd>),
}

/// What one end of a pipe keeps for long messages, to use their memory again.
///
/// A call takes a queue out while it uses it, so the locks are held only with the GIL.
#[pyclass(frozen, module = "ipc_transports._native")]
#[derive(Default)]
pub(crate) struct PipeEnd {
    /// With the process that made it, since each sender needs its own.
    outgoing: Mutex<Option<(u32, Queue)>>,
    /// That of the last sender, with its inode.
    incoming: Mutex<Option<(u64, Queue)>>,
}

impl PipeEnd {
    fn send_long(&self, py: Python<'_>, end: End, parts: &[&[u8]]) -> Outcome<()> {
        let (pid, kept) = (std::process::id(), self.outgoing.lock().take());
        let queue = py.detach(|| {
            let mut queue = match kept {
                Some((maker, queue)) if maker == pid => queue,
                _ => Queue::with_limits(Limits::NONE, &Options::default())?,
            };
            queue.send_gathered_by(parts, Deadline::NEVER).map(|()| queue)
        })?;
        // After an error the queue is dropped, since no packet stands for its last message.
        end.send(py, &[&BALLAST], &queue.fds())?;
        *self.outgoing.lock() = Some((pid, queue));
        Ok(())
    }

    fn recv_long(fds: Vec<OwnedFd>, kept: Option<(u64, Queue)>) -> Result<(u64, Queue, Message)> {
        let file = fds.first().ok_or_else(|| sys::too_many_open("receive a message"))?;
        let inode = fs::fstat(file).map_err(|errno| Error::io("receive a message", errno))?.st_ino;
        let mut queue = match kept {
            Some((known, queue)) if known == inode => queue,
            // Whoever has the other end can send a pickle, and so is trusted with more.
            _ => Queue::from_fds(fds, &Options::default().trust_peer(true))?,
        };
        let message = queue.recv_owned_by(Deadline::NOW)?;
        Ok((inode, queue, message))
    }

    fn next(&self, py: Python<'_>, end: End) -> Outcome<Arc<Owned>> {
        let fds = match end.recv(py) {
            Ok(Packet::Short(message)) => return Ok(message),
            Ok(Packet::Long(fds)) => fds,
            Err(error) => {
                // The sender may be gone, and its memory must not stay.
                self.incoming.lock().take();
                return Err(error);
            }
        };
        let kept = self.incoming.lock().take();
        let (inode, queue, message) = Self::recv_long(fds, kept)?;
        *self.incoming.lock() = Some((inode, queue));
        Ok(Owned::within_bounds(py, message))
    }
}

#[pymethods]
impl PipeEnd {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Send the message that these parts make.
    fn send(&self, py: Python<'_>, end: End, parts: Vec<Bound<'_, PyAny>>) -> Outcome<()> {
        with_parts(&parts, usize::MAX, |parts| match total_len(parts) {
            ..=LONGEST_IN_PACKET if parts.len() <= MOST_PARTS => end.send(py, parts, &[]),
            ..=LONGEST_IN_PACKET => end.send(py, &[&parts.concat()], &[]),
            _ => self.send_long(py, end, parts),
        })
    }

    /// Wait for the next message, and return its object.
    fn recv(&self, py: Python<'_>, end: End) -> Outcome<Py<PyAny>> {
        unpack(py, &self.next(py, end)?, Arrays::Writable)
    }

    /// Wait for the next message, and return its bytes.
    fn recv_bytes(&self, py: Python<'_>, end: End) -> Outcome<Py<PyAny>> {
        Ok(bytes_of(py, self.next(py, end)?.bytes())?)
    }

    /// Wait for a message or the end, and return whether there is one.
    fn poll(&self, py: Python<'_>, end: End, timeout: Option<Float>) -> Outcome<bool> {
        Ok(unless_timed_out(end.wait(py, Interest::Recv, lenient_deadline(timeout)?))?.is_some())
    }
}
