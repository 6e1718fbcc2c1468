//! Listening and connecting.

use std::ffi::OsString;
use std::sync::Arc;

use ipc_transports::readiness::{self, Accepting, Source};
use ipc_transports::{AnyListener, AnyTransport, Deadline, Error, Interest, Options, Readiness};
use ipc_transports::{Listener as _, Result, Transport, registry};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::connection::Connection;
use crate::errors::{Outcome, unless_timed_out};
use crate::inbox::Inbox;
use crate::interpreter::{Float, check_signals};
use crate::options::{self, deadline};
use crate::sleep::sleep_on;
use crate::slices::{SLICE, in_slices};
use crate::slot::Slot;

/// Gives a handshake the `arm` of a [`Source`].
pub(crate) struct Armable(readiness::Connecting<AnyTransport>);

impl Source for Armable {
    fn arm(&mut self, _: Interest) -> Result<Readiness<'_>> {
        self.0.arm()
    }
}

/// Runs without the GIL, because it may have to look a host's name up.
fn start_connect(
    py: Python<'_>,
    endpoint: &str,
    options: &Options,
) -> Result<readiness::Connecting<AnyTransport>> {
    py.detach(|| AnyTransport::start_connect(endpoint, options))
}

/// Return the names of the transports in this build.
#[pyfunction]
pub(crate) fn transports() -> Vec<&'static str> {
    ipc_transports::available().map(|info| info.name).collect()
}

/// Listen at an endpoint written NAME:ADDRESS, such as "shm_ring:app.sock", and return a Listener.
///
/// The keywords are those of Options. A dead listener's address is taken over, and a live one's
/// raises OSError with EADDRINUSE.
#[pyfunction]
#[pyo3(signature = (endpoint, **options))]
pub(crate) fn listen(
    py: Python<'_>,
    endpoint: &str,
    options: Option<&Bound<'_, PyDict>>,
) -> Outcome<Listener> {
    let options = options::prepare(py, options)?;
    let listener = py.detach(|| ipc_transports::listen(endpoint, &options))?;
    Ok(Listener::around(py, listener, options))
}

/// Listen at a free address of this transport, for spawn().
#[pyfunction]
#[pyo3(signature = (transport, **options))]
pub(crate) fn listen_anywhere(
    py: Python<'_>,
    transport: &str,
    options: Option<&Bound<'_, PyDict>>,
) -> Outcome<Listener> {
    let (options, info) = (options::prepare(py, options)?, registry::find(transport)?.info()?);
    let listen = |address: OsString| {
        ipc_transports::listen(&format!("{}:{}", info.name, address.to_string_lossy()), &options)
    };
    let listener = py.detach(|| ipc_transports::listen_anywhere(&info, &options, listen))?;
    Ok(Listener::around(py, listener, options))
}

/// Connect to an endpoint written NAME:ADDRESS, and return a Connection once it is accepted.
///
/// The keywords are those of Options. If nobody listens, this raises ConnectionRefusedError, unless
/// wait_for_listener is true. After connect_timeout it raises TimeoutError. Over QUIC and D-Bus,
/// Ctrl-C takes effect only when the attempt has ended.
#[pyfunction]
#[pyo3(signature = (endpoint, **options))]
pub(crate) fn connect(
    py: Python<'_>,
    endpoint: &str,
    options: Option<&Bound<'_, PyDict>>,
) -> Outcome<Connection> {
    let options = options::prepare(py, options)?;
    let connection = match start_connect(py, endpoint, &options) {
        Ok(mut handshake) => {
            // The handshake's own timeout must not be mistaken for the end of a slice.
            let attempt = |until| loop {
                if let Some(outcome) = handshake.try_finish().transpose() {
                    return Ok(outcome);
                }
                sleep_on(handshake.arm()?, until, "the listener")?;
            };
            in_slices(py, Deadline::NEVER, || Ok(()), attempt)?
        }
        // QUIC and D-Bus can only connect in one call.
        Err(Error::Unsupported { .. }) => py.detach(|| ipc_transports::connect(endpoint, &options)),
        Err(error) => Err(error),
    };
    Ok(Connection::new(py, connection?, &options)?)
}

/// Connect to the program that started this process with spawn(), and return a Connection.
///
/// For asyncio, pass the result to aio.Connection().
#[pyfunction]
#[pyo3(signature = (**options))]
pub(crate) fn connect_parent(
    py: Python<'_>,
    options: Option<&Bound<'_, PyDict>>,
) -> Outcome<Py<Connection>> {
    /// The connection that an interrupted call made. It is kept for the next call, since a parent
    /// accepts only once. Locked only with the GIL.
    static PENDING: Mutex<Option<Py<Connection>>> = Mutex::new(None);
    let (options, pending) = (options::prepare(py, options)?, PENDING.lock().take());
    let connection = match pending.filter(|connection| !connection.get().closed()) {
        Some(connection) => connection,
        None => {
            let connection = py.detach(|| ipc_transports::connect_parent(&options))?;
            Py::new(py, Connection::new(py, connection, &options)?)?
        }
    };
    check_signals(py).inspect_err(|_| *PENDING.lock() = Some(connection.clone_ref(py)))?;
    Ok(connection)
}

/// A bound address that clients connect to. The connections that it accepts outlive it.
#[pyclass(frozen, weakref, module = "ipc_transports")]
pub(crate) struct Listener {
    pub(crate) inbox: Inbox<Accepting<AnyListener>, Py<Connection>>,
    options: Options,
    /// The endpoint that clients connect to, with the port that was bound.
    #[pyo3(get)]
    endpoint: String,
}

impl Listener {
    fn around(py: Python<'_>, listener: AnyListener, options: Options) -> Self {
        let endpoint = listener.endpoint().to_string();
        // The thread that reports refusals ends with the last copy of the hook, and so at `close`.
        let options = options.on_refusal(|_| ());
        Self {
            inbox: Inbox::new(Slot::new(py, "listener", Accepting(listener))),
            endpoint,
            options,
        }
    }

    /// Waits for a client. If a signal handler raises, the client is left for the next call.
    pub(crate) fn accept_by(&self, py: Python<'_>, deadline: Deadline) -> Outcome<Py<Connection>> {
        let client = self.inbox.slot.in_turns(py, deadline, |mut held| {
            if let Some(client) = self.inbox.pop(py) {
                return Ok(Ok(client));
            }
            let client = py.detach(move || held.get().0.accept_by(deadline.within(SLICE)))?;
            Ok(Py::new(py, Connection::new(py, client, &self.options)?))
        })??;
        Ok(self.inbox.unless_interrupted(py, client)?)
    }
}

#[pymethods]
impl Listener {
    /// Wait for the next client, and return its Connection.
    #[pyo3(signature = (timeout = None))]
    fn accept(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Py<Connection>> {
        self.accept_by(py, deadline(timeout)?)
    }

    /// Return the next client if it has finished its handshake by now, or else None.
    fn try_accept(&self, py: Python<'_>) -> Outcome<Option<Py<Connection>>> {
        unless_timed_out(self.accept_by(py, Deadline::NOW))
    }

    /// Leaves `client` for the next call.
    fn _put_back(&self, py: Python<'_>, client: Py<Connection>) {
        self.inbox.put_back(py, client);
    }

    /// Free the address. Calls that wait on other threads raise ClosedError.
    fn close(&self, py: Python<'_>) -> Outcome<()> {
        self.inbox.close(py)
    }

    /// Whether the listener was closed.
    #[getter]
    fn closed(&self) -> bool {
        self.inbox.slot.is_closed()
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
        format!("<ipc_transports.Listener at {}{state}>", self.endpoint)
    }
}

/// A connection that an event loop is making.
#[pyclass(frozen, module = "ipc_transports._native")]
pub(crate) struct Connecting {
    pub(crate) slot: Arc<Slot<Armable>>,
    options: Options,
}

#[pymethods]
impl Connecting {
    #[new]
    #[pyo3(signature = (endpoint, **options))]
    fn new(py: Python<'_>, endpoint: &str, options: Option<&Bound<'_, PyDict>>) -> Outcome<Self> {
        let options = options::prepare(py, options)?;
        let handshake = start_connect(py, endpoint, &options)?;
        Ok(Self { slot: Slot::new(py, "handshake", Armable(handshake)), options })
    }

    /// Do what can be done without waiting, and return the Connection once there is one.
    fn try_finish(&self, py: Python<'_>) -> Outcome<Option<Connection>> {
        let mut held = self.slot.hold(py, Deadline::NOW)?;
        let Some(outcome) = held.get().0.try_finish().transpose() else { return Ok(None) };
        self.slot.mark_closed();
        Ok(Some(Connection::new(py, outcome?, &self.options)?))
    }

    /// Whether it has finished or was given up.
    #[getter]
    fn closed(&self) -> bool {
        self.slot.is_closed()
    }

    /// Give the attempt up.
    fn close(&self, py: Python<'_>) -> Outcome<()> {
        self.slot.close(py)
    }
}
