//! A connection.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ipc_transports::half::{SendHalf, Sends};
use ipc_transports::{AnyTransport, Deadline, Error, Options, Receiver, Result, Sender};
use ipc_transports::{Credentials, ShutdownHandle, Transport, unfinished};
use ipc_wait::Policy;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::{Outcome, unless_timed_out};
use crate::exit::{self, Open};
use crate::fork::PerProcess;
use crate::imports;
use crate::inbox::Inbox;
use crate::interpreter::{Float, call};
use crate::options::deadline;
use crate::receiving::{Form, Reading, Taken};
use crate::sending::{Lengths, Outbox};
use crate::slices::in_slices;
use crate::slot::Slot;
use crate::unpickling::{Access, Arrays};

/// How often `close` checks whether TCP has sent all its output, which the kernel does not signal.
const CLOSE_STEP: Duration = Duration::from_millis(2);

/// A connection, which ends cleanly even if a thread has stopped inside a call on it.
struct Halves {
    sender: Arc<Slot<Sender>>,
    receiver: Arc<Slot<Receiver>>,
    shutdown: PerProcess<Option<ShutdownHandle>>,
}

impl Open for Halves {
    fn mark_closed(&self) {
        self.receiver.mark_closed();
    }

    fn close_by(&self, deadline: Deadline) {
        self.receiver.close_by(deadline);
        self.sender.close_by(deadline);
        self.shutdown.get().into_iter().flatten().for_each(ShutdownHandle::shutdown);
    }
}

/// A connection to one other process. Messages arrive whole, once and in order.
///
/// One thread can send while another receives. Threads that both send, or both receive, take turns.
/// A timeout is in seconds, and None has no limit. When it runs out, the call raises TimeoutError:
/// a receive loses nothing, and a send is not delivered. The same holds when a signal handler
/// raises during a wait, as with Ctrl-C.
///
/// Once the peer has closed or died, calls raise ConnectionResetError; all that it sent is received
/// first. Iteration ends quietly after a close. It raises that error if the peer is known to have
/// died, or to have left its program or `with` block by an exception.
#[pyclass(frozen, weakref, module = "ipc_transports")]
pub(crate) struct Connection {
    pub(crate) outbox: Outbox<Sender>,
    pub(crate) inbox: Inbox<Receiver, Taken>,
    _at_exit: Arc<Halves>,
    pub(crate) policy: Policy,
    pub(crate) reading: Reading,
    /// The transport's name, such as "shm_ring".
    #[pyo3(get)]
    transport: &'static str,
    /// The peer's credentials, or why there are none.
    credentials: Result<Credentials, String>,
}

impl Connection {
    /// Splits `connection`, so that a thread that waits to receive holds up no sender.
    pub(crate) fn new(py: Python<'_>, connection: AnyTransport, options: &Options) -> Result<Self> {
        let info = connection.info();
        let credentials = connection.peer_credentials().map_err(|error| match error {
            Error::Unsupported { reason, .. } => reason,
            other => other.to_string(),
        });
        let arrays =
            if info.name == "shm_ring" { Arrays::Writable } else { Arrays::WritableCopies };
        let reading = Reading {
            access: Access::new(options, arrays),
            peer: credentials.as_ref().ok().map(|peer| peer.uid),
            lossless: if info.passes_fds { Form::WithFds } else { Form::View },
        };
        let shutdown = PerProcess::new(connection.shutdown_handle().ok());
        let (mut sender, receiver) = connection.split()?;
        let lengths = Lengths::of_connection(&mut sender, &info);
        let sender = Slot::unregistered("connection", sender);
        let receiver = Slot::unregistered("connection", receiver);
        let halves = Arc::new(Halves { sender, receiver, shutdown });
        exit::register(py, Arc::<Halves>::downgrade(&halves));
        Ok(Self {
            outbox: Outbox::new(Arc::clone(&halves.sender), lengths),
            inbox: Inbox::new(Arc::clone(&halves.receiver)),
            _at_exit: halves,
            policy: Policy::of(options),
            reading,
            transport: info.name,
            credentials,
        })
    }

    /// Closes both halves, even if the wait for one is interrupted, and returns the sending one.
    fn take_sender(&self, py: Python<'_>) -> Outcome<Option<Box<Sender>>> {
        self.inbox.slot.mark_closed();
        let sender = self.outbox.slot.take(py);
        self.inbox.close(py)?;
        sender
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
        self.outbox.send_with_fds(data, fds, deadline(timeout)?)
    }

    /// Wait for the next message, and return its bytes and a list of its descriptors.
    ///
    /// The caller must close the descriptors. Every other way to receive closes them itself.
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
    /// What was sent still arrives. Over TCP this waits until it has all been transmitted, and
    /// raises TimeoutError if the peer reads nothing for 30 seconds. After that, or after Ctrl-C,
    /// the sending goes on in the background.
    fn close(&self, py: Python<'_>) -> Outcome<()> {
        let Some(mut sender) = self.take_sender(py)? else { return Ok(()) };
        let slice = |until: Deadline| loop {
            match sender.send_half().try_close() {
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

    /// Whether the connection was closed on this side.
    #[getter]
    pub(crate) fn closed(&self) -> bool {
        self.inbox.slot.is_closed()
    }

    /// Sends with descriptors if there is room now, and says whether there was.
    fn _try_send_with_fds(&self, data: &Bound<'_, PyAny>, fds: &Bound<'_, PyAny>) -> Outcome<bool> {
        Ok(unless_timed_out(self.outbox.send_with_fds(data, fds, Deadline::NOW))?.is_some())
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> Outcome<()> {
        // With an exception, do not wait for TCP: it may be Ctrl-C in a send to a stalled peer.
        if _exception.iter().all(|part| part.is_none()) {
            self.close(_exception.py())
        } else {
            unfinished::abort_if(exit::has_failed(_exception), || self._close_now(_exception.py()))
        }
    }

    fn __repr__(&self) -> String {
        let state = if self.closed() { ", closed" } else { "" };
        format!("<ipc_transports.Connection over {}{state}>", self.transport)
    }
}
