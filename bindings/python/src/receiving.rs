//! Receiving, for a connection or a subscriber.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;

use ipc_transports::half::{Receives, RecvHalf};
use ipc_transports::readiness::Hint;
use ipc_transports::{Deadline, Error, Receiver, Result, broadcast};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

use crate::buffers::{Lent, bytes_of, view_of_part};
use crate::data::with_room;
use crate::errors::{Failure, Outcome};
use crate::inbox::Inbox;
use crate::owned::Owned;
use crate::slices::SLICE;
use crate::slot::Held;
use crate::unpickling::{Access, unpack};

/// An end that receives.
pub(crate) trait Incoming: Receives + Send {
    /// The user who sent the last message, if that can change and is known.
    fn sender(&self) -> Option<u32> {
        None
    }
}

impl Incoming for Receiver {}

impl Incoming for broadcast::Subscriber {
    fn sender(&self) -> Option<u32> {
        self.origin()?.uid
    }
}

/// What a receive returns.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Bytes,
    View,
    WithFds,
}

/// How an end's messages may be read.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) access: Access,
    /// The user at the other end, if there is one and it is known.
    pub(crate) peer: Option<u32>,
    /// The form from which any receive can return all of a message.
    pub(crate) lossless: Form,
}

enum Body {
    Lent(Lent),
    Copied(Py<PyAny>),
    Owned(Arc<Owned>),
}

/// A message that has left its transport. Any form of receive can return it.
pub(crate) struct Taken {
    body: Body,
    fds: Vec<OwnedFd>,
    sender: Option<u32>,
}

impl Taken {
    #[inline]
    fn from(source: &mut impl Incoming, form: Form, until: Deadline) -> Result<Self> {
        let mut fds = Vec::new();
        let body = match form {
            Form::Bytes => Body::Lent(Lent::new(source.recv_by(until)?)),
            Form::View => Body::Owned(Owned::new(source.recv_owned_by(until)?)),
            Form::WithFds => Body::Lent(Lent::new(source.recv_with_fds_by(&mut fds, until)?)),
        };
        Ok(Self { body, fds, sender: source.sender() })
    }

    /// The message to keep. Once this has succeeded, it no longer needs its source.
    ///
    /// # Safety
    /// As for [`result`](Self::result).
    #[inline]
    unsafe fn keep(&mut self, py: Python<'_>) -> Outcome<Arc<Owned>> {
        let copy = match &self.body {
            Body::Owned(message) => return Ok(Arc::clone(message)),
            // SAFETY: the caller promises that the loan has not ended.
            Body::Lent(lent) => Owned::copy_of(unsafe { lent.get() })?,
            Body::Copied(bytes) => {
                Owned::copy_of(bytes.bind(py).cast::<PyBytes>().map_err(PyErr::from)?.as_bytes())?
            }
        };
        self.body = Body::Owned(Arc::clone(&copy));
        Ok(copy)
    }

    /// The result of a receive. Once this has succeeded, the message no longer needs its source.
    ///
    /// # Safety
    /// Nothing has received from the source, armed it or dropped it since the message was taken.
    #[inline]
    unsafe fn result(&mut self, py: Python<'_>, form: Form) -> PyResult<Py<PyAny>> {
        let bytes = match &self.body {
            Body::Lent(lent) => {
                // SAFETY: the caller promises that the loan has not ended.
                let bytes = bytes_of(py, unsafe { lent.get() })?;
                self.body = Body::Copied(bytes.clone_ref(py));
                bytes
            }
            Body::Copied(bytes) => bytes.clone_ref(py),
            Body::Owned(message) if form == Form::View => {
                return view_of_part(py, message, 0..message.bytes().len(), false);
            }
            Body::Owned(message) => bytes_of(py, message.bytes())?,
        };
        match form {
            Form::Bytes => Ok(bytes),
            Form::View => PyMemoryView::from(bytes.bind(py))?.into_py_any(py),
            Form::WithFds => {
                (bytes, Vec::from_iter(self.fds.iter().map(AsRawFd::as_raw_fd))).into_py_any(py)
            }
        }
    }
}

impl<T: Incoming> Inbox<T, Taken> {
    /// Waits for a message, and keeps the GIL if one is there already.
    #[inline]
    fn take(
        &self,
        py: Python<'_>,
        form: Form,
        deadline: Deadline,
    ) -> Outcome<(Held<'_, T>, Taken)> {
        self.slot.in_turns(py, deadline, |mut held| {
            if let Some(taken) = self.pop(py) {
                return Ok((held, taken));
            }
            if held.get().recv_half().ready_hint() == Hint::Ready {
                match Taken::from(held.get(), form, Deadline::NOW) {
                    Err(Error::TimedOut { .. }) => {}
                    outcome => return outcome.map(|taken| (held, taken)),
                }
            }
            py.detach(move || {
                Taken::from(held.get(), form, deadline.within(SLICE)).map(|taken| (held, taken))
            })
        })
    }

    /// Waits for a message, and has `detach` make it independent of its source before the slot is
    /// released. If that fails, or a signal handler raises, the message is left for the next call.
    /// When `detach` runs, nothing has used the source since the message was taken.
    #[inline]
    fn take_detached<R>(
        &self,
        py: Python<'_>,
        form: Form,
        deadline: Deadline,
        detach: impl FnOnce(&mut Taken) -> Outcome<R>,
    ) -> Outcome<(Taken, R)> {
        // The message was taken in this turn, or has been pending since the turn that took it. Either
        // keeps everybody from the source, and a turn means that it is still open.
        let (held, mut taken) = self.take(py, form, deadline)?;
        match detach(&mut taken) {
            Ok(result) => {
                drop(held);
                Ok((self.unless_interrupted(py, taken)?, result))
            }
            Err(error) => {
                self.put_back(py, taken);
                Err(error)
            }
        }
    }

    /// Waits for a message and returns it. After any exception it is left for the next call.
    #[inline]
    pub(crate) fn recv(
        &self,
        py: Python<'_>,
        form: Form,
        deadline: Deadline,
    ) -> Outcome<Py<PyAny>> {
        // SAFETY: `take_detached` promises that.
        let result = |taken: &mut Taken| Ok(unsafe { taken.result(py, form) }?);
        let (taken, result) = self.take_detached(py, form, deadline, result)?;
        if form == Form::WithFds {
            taken.fds.into_iter().for_each(|fd| _ = fd.into_raw_fd());
        }
        Ok(result)
    }

    /// Waits for a message, and returns what `read` makes of it and its sender once the turn has ended.
    /// It is left for the next call if a signal's handler raises, or if `read` fails and says so.
    #[inline]
    fn recv_kept<R>(
        &self,
        py: Python<'_>,
        deadline: Deadline,
        read: impl FnOnce(&Arc<Owned>, Option<u32>) -> Result<R, (Failure, bool)>,
    ) -> Outcome<R> {
        // SAFETY: `take_detached` promises that.
        let keep = |taken: &mut Taken| unsafe { taken.keep(py) };
        // Signal handlers run before `read`: an exception from one inside `read` could be mistaken
        // for a fault of the message.
        let (taken, message) = self.take_detached(py, Form::View, deadline, keep)?;
        match read(&message, taken.sender) {
            Ok(result) => Ok(self.unless_interrupted(py, taken).map(|_| result)?),
            Err((error, stays)) => {
                if stays {
                    self.put_back(py, taken);
                }
                Err(error)
            }
        }
    }

    /// Waits for a message and unpickles it. A message that cannot be unpickled is discarded, so
    /// that the next one can be received.
    #[inline]
    pub(crate) fn recv_object(
        &self,
        py: Python<'_>,
        reading: Reading,
        deadline: Deadline,
    ) -> Outcome<Py<PyAny>> {
        self.recv_kept(py, deadline, |message, sender| {
            reading.access.check(sender.or(reading.peer)).map_err(|error| (error.into(), true))?;
            unpack(py, message, reading.access.arrays).map_err(|error| {
                let error = PyErr::from(error);
                let stays = error.is_instance_of::<PyKeyboardInterrupt>(py)
                    || error.is_instance_of::<PyMemoryError>(py);
                (error.into(), stays)
            })
        })
    }

    /// Waits for a message, copies it to the start of `buffer`, and returns its length.
    pub(crate) fn recv_into(
        &self,
        buffer: &Bound<'_, PyAny>,
        deadline: Deadline,
    ) -> Outcome<usize> {
        with_room(buffer, |room| {
            self.recv_kept(buffer.py(), deadline, |message, _| {
let (bytes, size) = (message.bytes(), room.len());
if bytes.len() > size {
let len = bytes.len();
let cause = format!("the message has {len} bytes and the buffer {size}; receive it into a longer one");
return Err((PyValueError::new_err(cause).into(), true));
}
// SAFETY: the buffer is exported, writable and long enough.
unsafe { bytes.as_ptr().copy_to(room.as_ptr().cast(), bytes.len()) };
Ok(bytes.len())
})
        })
    }

    /// Makes a message pending, waiting for one until `deadline`.
    pub(crate) fn fetch(&self, py: Python<'_>, form: Form, deadline: Deadline) -> Outcome<()> {
        let (_held, taken) = self.take(py, form, deadline)?;
        self.put_back(py, taken);
        Ok(())
    }

    /// Waits until a receive would not wait, and says whether that is so. `form` must lose nothing.
    pub(crate) fn poll(&self, py: Python<'_>, form: Form, deadline: Deadline) -> Outcome<bool> {
        match self.fetch(py, form, deadline) {
            Err(Failure::Rust(Error::TimedOut { .. })) => Ok(false),
            // The end is permanent, so the next receive reports it.
            Err(Failure::Rust(Error::Disconnected { .. })) => Ok(true),
            outcome => outcome.map(|()| true),
        }
    }

    /// The next message, or `None` after a clean end.
    pub(crate) fn next(&self, py: Python<'_>, deadline: Deadline) -> Outcome<Option<Py<PyAny>>> {
        match self.recv(py, Form::Bytes, deadline) {
            Err(Failure::Rust(Error::Disconnected { abrupt: false, .. })) => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
