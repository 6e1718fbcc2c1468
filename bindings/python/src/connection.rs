//! A connection.

use std::os::fd::{AsFd, IntoRawFd, RawFd};

use ipc_transports::readiness::SendStep;
use ipc_transports::{AnyTransport, Deadline, Error, Info, Options, Receiver, Sender};
use ipc_transports::{Credentials, Transport, Wait};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyMemoryView, PyTuple};

use crate::buffers::with_bytes;
use crate::descriptors::duplicates_of;
use crate::errors::{Outcome, unless_timed_out};
use crate::interpreter::{Float, Int, call};
use crate::options::deadline;
use crate::slot::Slot;
use crate::{imports, receiving, sending};

/// A connection to one other process. Messages arrive whole, once and in order.
///
/// One thread can send while another receives, and threads that do the same take turns. A timeout
/// is in seconds, and None has no limit. When it runs out, the call raises TimeoutError and nothing
/// is lost or delivered. Once the peer has closed or died, calls raise ConnectionResetError, and
/// iteration ends; all that it sent is received first.
#[pyclass(frozen, weakref, module = "ipc_transports")]
pub(crate) struct Connection {
    pub(crate) sender: Slot<Sender>,
    pub(crate) receiver: Slot<Receiver>,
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
    pub(crate) fn new(connection: AnyTransport, options: &Options) -> Outcome<Self> {
        let (info, max_message) = (connection.info(), connection.max_message());
        let credentials = connection.peer_credentials().map_err(|error| match error {
            Error::Unsupported { reason, .. } => reason,
            other => other.to_string(),
        });
        let (sender, receiver) = connection.split()?;
        Ok(Self {
            sender: Slot::new("connection", sender),
            receiver: Slot::new("connection", receiver),
            wait: options.get_wait(),
            info,
            credentials,
            max_message,
        })
    }

    #[inline]
    fn send_by(&self, data: &Bound<'_, PyAny>, deadline: Deadline) -> Outcome<()> {
        with_bytes(data, |message| {
            if message.len() > SendStep::BYTES
                && self.info.pollable
                && deadline != Deadline::NOW
                && !self._is_in_place(message.len())
            {
                return sending::send_in_steps(data.py(), &self.sender, message, deadline);
            }
            sending::send(data.py(), &self.sender, message, deadline)
        })
    }
}

impl Drop for Connection {
    /// Closing releases the GIL, whereas dropping the halves would keep it while TCP waits.
    fn drop(&mut self) {
        // It can fail only if it has to wait for a call, and none is going on.
        let _ = Python::try_attach(|py| self.close(py));
    }
}

#[pymethods]
impl Connection {
    /// Send any contiguous buffer as one message, waiting for room.
    ///
    /// The bytes go in the order in which they lie in memory. A message past max_message raises
    /// ValueError.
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

    /// Send size bytes that fill(view) writes, which saves a copy on shared memory.
    ///
    /// The memoryview may hold earlier messages, and is valid only during that call. If fill
    /// raises, nothing is sent. If it keeps an array over shared memory, nothing is sent either,
    /// and sends raise BufferError until the array is deleted.
    #[pyo3(signature = (size, fill, timeout = None))]
    fn send_with(
        &self,
        size: Int<usize>,
        fill: &Bound<'_, PyAny>,
        timeout: Option<Float>,
    ) -> Outcome<()> {
        let (Int(size), deadline) = (size, deadline(timeout)?);
        if self._is_in_place(size) {
            return sending::send_in_place(&self.sender, size, fill, deadline);
        }
        self.send_by(&self._filled(size, fill)?, deadline)
    }

    /// Wait for the next message, and return a copy of it as bytes.
    #[pyo3(signature = (timeout = None))]
    fn recv(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Py<PyAny>> {
        receiving::recv(py, &self.receiver, deadline(timeout)?)
    }

    /// Return the next message if all of it is here now, or else None.
    fn try_recv(&self, py: Python<'_>) -> Outcome<Option<Py<PyAny>>> {
        unless_timed_out(receiving::recv(py, &self.receiver, Deadline::NOW))
    }

    /// Wait for the next message, and return a read-only memoryview of it.
    ///
    /// It is valid for as long as it, or an array over it, is referenced, also after close(). On
    /// shm_ring a long message is not copied, unless several are still held. A forked child's view
    /// changes once the parent deletes its own, so give a child a copy.
    #[pyo3(signature = (timeout = None))]
    fn recv_owned(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Py<PyMemoryView>> {
        receiving::recv_owned(py, &self.receiver, deadline(timeout)?)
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
        let (py, deadline, fds) = (data.py(), deadline(timeout)?, duplicates_of(fds)?);
        let fds = Vec::from_iter(fds.iter().map(AsFd::as_fd));
        with_bytes(data, |message| {
            let mut held = self.sender.hold(py, deadline)?;
            held.wait(py, deadline, |sender, until| sender.send_with_fds_by(message, &fds, until))
        })
    }

    /// Wait for the next message, and return its bytes and a list of its descriptors.
    ///
    /// The caller must close them. Every other way to receive closes them unseen.
    #[pyo3(signature = (timeout = None))]
    fn recv_with_fds(
        &self,
        py: Python<'_>,
        timeout: Option<Float>,
    ) -> Outcome<(Py<PyAny>, Vec<RawFd>)> {
        let mut fds = Vec::new();
        let message = receiving::copy_of(py, &self.receiver, deadline(timeout)?, |from, until| {
            from.recv_with_fds_by(&mut fds, until)
        })?;
        Ok((message, fds.into_iter().map(IntoRawFd::into_raw_fd).collect()))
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
    /// Over TCP it waits up to a second for a peer that is behind.
    fn close(&self, py: Python<'_>) -> Outcome<()> {
        self.receiver.mark_closed();
        self.sender.close(py)?;
        self.receiver.close(py)
    }

    /// Whether it was closed on this side.
    #[getter]
    fn closed(&self) -> bool {
        self.sender.is_closed()
    }

    /// The transport's name, such as "shm_ring".
    #[getter]
    fn transport(&self) -> &'static str {
        self.info.name
    }

    /// Whether `send_with` lends the very memory that the peer reads.
    fn _is_in_place(&self, size: usize) -> bool {
        self.info.in_place && size <= self.info.in_place_limit
    }

    /// What `fill` writes into a private buffer.
    fn _filled<'py>(&self, size: usize, fill: &Bound<'py, PyAny>) -> Outcome<Bound<'py, PyAny>> {
        self.sender.check()?;
        Error::check_size(size, self.max_message)?;
        let buffer = fill.py().get_type::<PyByteArray>().call1((size,))?;
        sending::call_with(fill, PyMemoryView::from(&buffer)?)?;
        Ok(buffer)
    }

    /// Sends as much as it can without waiting, and says whether that was all.
    fn _send_step(&self, data: &Bound<'_, PyAny>, first: bool) -> Outcome<bool> {
        let step = if first { SendStep::Start } else { SendStep::Continue };
        with_bytes(data, |message| sending::step(data.py(), &self.sender, message, step))
    }

    /// Gives up the message of the last step.
    fn _abandon(&self, data: &Bound<'_, PyAny>) -> Outcome<bool> {
        let step = SendStep::Abandon;
        with_bytes(data, |message| sending::step(data.py(), &self.sender, message, step))
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Outcome<Option<Py<PyAny>>> {
        receiving::next(py, &self.receiver)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> Outcome<()> {
        self.close(_exception.py())
    }

    fn __repr__(&self) -> String {
        let state = if self.closed() { ", closed" } else { "" };
        format!("<ipc_transports.Connection over {}{state}>", self.info.name)
    }
}
