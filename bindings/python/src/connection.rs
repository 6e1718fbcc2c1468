//! A connection.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ipc_transports::readiness::SendStep;
use ipc_transports::unfinished;
use ipc_transports::{AnyTransport, Deadline, Error, Info, Options, Receiver, Result, Sender};
use ipc_transports::{Credentials, Transport, Wait};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyMemoryView, PySlice, PyTuple};

use crate::data::with_bytes;
use crate::descriptors::duplicates_of;
use crate::errors::{Outcome, unless_timed_out};
use crate::exit::{self, Halves};
use crate::fork::PerProcess;
use crate::inbox::Inbox;
use crate::interpreter::{Float, Int, call};
use crate::options::deadline;
use crate::receiving::{Form, Taken};
use crate::sending::Outbox;
use crate::slot::{Slot, in_slices};
use crate::{fill, imports};

/// How often `close` looks whether TCP's output has left, which the kernel does not signal.
const CLOSE_STEP: Duration = Duration::from_millis(2);

/// A connection to one other process. Messages arrive whole, once and in order.
///
/// One thread can send while another receives, and threads that do the same take turns. A timeout
/// is in seconds, and None has no limit. When it runs out, the call raises TimeoutError and nothing
/// is lost or delivered. The same holds when a signal's handler raises during a wait.
///
/// Once the peer has closed or died, calls raise ConnectionResetError; all that it sent is received
/// first. Iteration ends after a close, and raises that error if the peer is known to have died.
#[pyclass(frozen, weakref, module = "ipc_transports")]
pub(crate) struct Connection {
    pub(crate) outbox: Outbox<Sender>,
    pub(crate) inbox: Inbox<Receiver, Taken>,
    _at_exit: Arc<Halves>,
    pub(crate) wait: Wait,
    info: Info,
    /// Or why there are none.
    credentials: Result<Credentials, String>,
    /// The longest message in bytes: the smaller of the two sides' limits.
    #[pyo3(get)]
    max_message: usize,
}

impl Connection {
    /// Splits `connection`, so that a thread that waits to receive holds up no sender.
    pub(crate) fn new(py: Python<'_>, connection: AnyTransport, options: &Options) -> Result<Self> {
        let (info, max_message) = (connection.info(), connection.max_message());
        let credentials = connection.peer_credentials().map_err(|error| match error {
            Error::Unsupported { reason, .. } => reason,
            other => other.to_string(),
        });
        let shutdown = PerProcess::new(connection.shutdown_handle().ok());
        let (sender, receiver) = connection.split()?;
        let sender = Slot::unregistered("connection", sender);
        let receiver = Slot::unregistered("connection", receiver);
        let halves = Arc::new(Halves { sender, receiver, shutdown });
        exit::register(py, Arc::<Halves>::downgrade(&halves));
        Ok(Self {
            outbox: Outbox::new(Arc::clone(&halves.sender)),
            inbox: Inbox::new(Arc::clone(&halves.receiver)),
            _at_exit: halves,
            wait: options.get_wait(),
            info,
            credentials,
            max_message,
        })
    }

    #[inline]
    fn send_by(&self, data: &Bound<'_, PyAny>, deadline: Deadline) -> Outcome<()> {
        with_bytes(data, self.max_message, |message| {
            if message.len() > SendStep::BYTES
                && self.info.pollable
                && deadline != Deadline::NOW
                && !self._is_in_place(Int(message.len()))
            {
                return self.outbox.send_in_steps(data.py(), message, deadline);
            }
            self.outbox.send(data.py(), message, deadline)
        })
    }

    /// Closes both halves, even if the wait for one is interrupted, and returns the sending one.
    fn take_sender(&self, py: Python<'_>) -> Outcome<Option<Box<Sender>>> {
        self.inbox.slot.mark_closed();
        let sender = self.outbox.slot.take(py);
        self.inbox.close(py)?;
        sender
    }

    fn send_with_fds_by(
        &self,
        data: &Bound<'_, PyAny>,
        fds: &Bound<'_, PyAny>,
        deadline: Deadline,
    ) -> Outcome<()> {
        let fds = duplicates_of(fds)?;
        let fds = Vec::from_iter(fds.iter().map(AsFd::as_fd));
        with_bytes(data, self.max_message, |message| {
            self.outbox.send_with_fds(data.py(), message, &fds, deadline)
        })
    }
}

impl Drop for Connection {
    /// Closing releases the GIL, whereas dropping the halves would keep it if a transport waits.
    fn drop(&mut self) {
        // It can fail only if it has to wait for a call, and none is going on.
        let _ = Python::try_attach(|py| self._close_now(py));
    }
}

#[pymethods]
impl Connection {
    /// Send any buffer as one message, waiting for room.
    ///
    /// The bytes are those of its tobytes(). A buffer of objects or pointers raises TypeError, and
    /// one past max_message raises ValueError.
    #[pyo3(signature = (data, timeout = None))]
    fn send(&self, data: &Bound<'_, PyAny>, timeout: Option<Float>) -> Outcome<()> {
        self.send_by(data, deadline(timeout)?)
    }

    /// Send data if there is room now, and return whether it was sent.
    ///
    /// Trying the same message again makes progress even if it is larger than the channel.
    fn try_send(&self, data: &Bound<'_, PyAny>) -> Outcome<bool> {
        Ok(unless_timed_out(self.send_by(data, Deadline::NOW))?.is_some())
    }

    /// Send what fill(view) writes into size bytes, which saves a copy on shared memory.
    ///
    /// The memoryview starts as zeros, and is valid only during that call. If fill returns an
    /// integer, as readinto does, that many bytes are sent, and otherwise all. If it raises, nothing
    /// is sent. If it keeps an array over shared memory, nothing is sent either, and sends raise
    /// BufferError until the array is deleted.
    #[pyo3(signature = (size, fill, timeout = None))]
    fn send_with(
        &self,
        size: Int<usize>,
        fill: &Bound<'_, PyAny>,
        timeout: Option<Float>,
    ) -> Outcome<()> {
        let (Int(size), deadline) = (size, deadline(timeout)?);
        if self._is_in_place(Int(size)) {
            return self.outbox.send_in_place(size, fill, deadline);
        }
        self.send_by(&self._filled(size, fill)?, deadline)
    }

    /// Wait for the next message, and return a copy of it as bytes.
    #[pyo3(signature = (timeout = None))]
    fn recv(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Py<PyAny>> {
        self.inbox.recv(py, Form::Bytes, deadline(timeout)?)
    }

    /// Return the next message if all of it is here now, or else None.
    fn try_recv(&self, py: Python<'_>) -> Outcome<Option<Py<PyAny>>> {
        unless_timed_out(self.inbox.recv(py, Form::Bytes, Deadline::NOW))
    }

    /// Wait for the next message, and return a read-only memoryview of it.
    ///
    /// It is valid for as long as it, or an array over it, is referenced, also after close(). On
    /// shm_ring a long message is not copied, unless several are still held. A forked child gets
    /// a copy of its own.
    #[pyo3(signature = (timeout = None))]
    fn recv_owned(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Py<PyAny>> {
        self.inbox.recv(py, Form::View, deadline(timeout)?)
    }

    /// Send data together with copies of fds, which are numbers or objects with fileno().
    ///
    /// A transport that cannot pass descriptors raises io.UnsupportedOperation.
    #[pyo3(signature = (data, fds, timeout = None))]
    fn send_with_fds(
        &self,
        data: &Bound<'_, PyAny>,
        fds: &Bound<'_, PyAny>,
        timeout: Option<Float>,
    ) -> Outcome<()> {
        self.send_with_fds_by(data, fds, deadline(timeout)?)
    }

    /// Wait for the next message, and return its bytes and a list of its descriptors.
    ///
    /// The caller must close them. Every other way to receive closes them unseen.
    #[pyo3(signature = (timeout = None))]
    fn recv_with_fds(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Py<PyAny>> {
        self.inbox.recv(py, Form::WithFds, deadline(timeout)?)
    }

    /// Return who the peer is, as the kernel reports it.
    ///
    /// A transport whose address is not a path raises io.UnsupportedOperation.
    fn peer_credentials<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        let peer = self.credentials.as_ref().map_err(Error::unsupported)?;
        Ok(call(imports::credentials(py)?, (peer.uid, peer.gid, peer.pid))?)
    }

    /// Close the connection. Calls that wait on other threads raise ClosedError.
    ///
    /// Over TCP it waits until what was sent has left, and raises TimeoutError if the peer takes
    /// nothing for 30 seconds. After that or Ctrl-C, the sending goes on in the background.
    fn close(&self, py: Python<'_>) -> Outcome<()> {
        let Some(mut sender) = self.take_sender(py)? else { return Ok(()) };
        let slice = |until: Deadline| loop {
            match sender.try_close() {
                Ok(false) if until.has_passed() => return Err(Error::timed_out("the peer")),
                Ok(false) => thread::sleep(CLOSE_STEP),
                // As on every transport, a peer may end without reading.
                Ok(true) | Err(Error::Disconnected { .. }) => return Ok(Ok(())),
                Err(error) => return Ok(Err(error)),
            }
        };
        let outcome = in_slices(py, Deadline::NEVER, || Ok(()), slice);
        py.detach(|| drop(sender));
        Ok(outcome??)
    }

    /// Closes it, and leaves what TCP has yet to send to the background.
    fn _close_now(&self, py: Python<'_>) -> Outcome<()> {
        let sender = self.take_sender(py)?;
        py.detach(|| drop(sender));
        Ok(())
    }

    /// Whether it was closed on this side.
    #[getter]
    pub(crate) fn closed(&self) -> bool {
        self.inbox.slot.is_closed()
    }

    /// How many messages it has sent.
    ///
    /// A signal can come just as a message goes, and its handler then raises after the send has
    /// succeeded. This tells that from a send that was interrupted.
    #[getter]
    fn messages_sent(&self) -> u64 {
        self.outbox.sent()
    }

    /// The transport's name, such as "shm_ring".
    #[getter]
    fn transport(&self) -> &'static str {
        self.info.name
    }

    /// Whether `send_with` lends the very memory that the peer reads.
    fn _is_in_place(&self, size: Int<usize>) -> bool {
        self.info.in_place && size.0 <= self.info.in_place_limit
    }

    /// What `fill` writes into a private buffer.
    fn _filled<'py>(&self, size: usize, fill: &Bound<'py, PyAny>) -> Outcome<Bound<'py, PyAny>> {
        self.outbox.slot.check()?;
        Error::check_size(size, self.max_message)?;
        let buffer = fill.py().get_type::<PyByteArray>().call1((size,))?;
        let count = fill::call_with(fill, PyMemoryView::from(&buffer)?)?;
        Ok(PyMemoryView::from(&buffer)?.get_item(PySlice::new(fill.py(), 0, count as _, 1))?)
    }

    /// Sends in place if there is room now, and says whether there was.
    fn _try_send_with(&self, size: Int<usize>, fill: &Bound<'_, PyAny>) -> Outcome<bool> {
        Ok(unless_timed_out(self.outbox.send_in_place(size.0, fill, Deadline::NOW))?.is_some())
    }

    /// Sends with descriptors if there is room now, and says whether there was.
    fn _try_send_with_fds(&self, data: &Bound<'_, PyAny>, fds: &Bound<'_, PyAny>) -> Outcome<bool> {
        Ok(unless_timed_out(self.send_with_fds_by(data, fds, Deadline::NOW))?.is_some())
    }

    /// Sends as much as it can without waiting, and says whether that was all.
    fn _send_step(&self, data: &Bound<'_, PyAny>, first: bool) -> Outcome<bool> {
        let step = if first { SendStep::Start } else { SendStep::Continue };
        with_bytes(data, self.max_message, |message| self.outbox.step(data.py(), message, step))
    }

    /// Gives up the message of the last step.
    fn _abandon(&self, data: &Bound<'_, PyAny>) -> Outcome<bool> {
        let step = SendStep::Abandon;
        with_bytes(data, self.max_message, |message| self.outbox.step(data.py(), message, step))
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Outcome<Option<Py<PyAny>>> {
        self.inbox.next(py, Deadline::NEVER)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> Outcome<()> {
        // An exception, such as Ctrl-C in a send to a peer that has stalled, is not held up.
        if _exception.iter().all(|part| part.is_none()) {
            self.close(_exception.py())
        } else {
            unfinished::abort_if(exit::has_failed(_exception), || self._close_now(_exception.py()))
        }
    }

    fn __repr__(&self) -> String {
        let state = if self.closed() { ", closed" } else { "" };
        format!("<ipc_transports.Connection over {}{state}>", self.info.name)
    }
}
