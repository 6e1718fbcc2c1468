//! Receiving, for a connection or a subscriber.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;

use ipc_transports::half::{Receives, RecvHalf};
use ipc_transports::readiness::Hint;
use ipc_transports::{Deadline, Error, Result};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

use crate::buffers::{Lent, bytes_of, view_of_message};
use crate::errors::{Failure, Outcome};
use crate::inbox::Inbox;
use crate::owned::Owned;
use crate::slices::SLICE;
use crate::slot::Held;

/// What a receive returns.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Bytes,
    View,
    WithFds,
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
}

impl Taken {
    #[inline]
    fn from(source: &mut impl Receives, form: Form, until: Deadline) -> Result<Self> {
        let mut fds = Vec::new();
        let body = match form {
            Form::Bytes => Body::Lent(Lent::new(source.recv_by(until)?)),
            Form::View => Body::Owned(Owned::new(source.recv_owned_by(until)?)),
            Form::WithFds => Body::Lent(Lent::new(source.recv_with_fds_by(&mut fds, until)?)),
        };
        Ok(Self { body, fds })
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
            Body::Owned(message) if form == Form::View => return view_of_message(py, message),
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

impl<T: Receives + Send> Inbox<T, Taken> {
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

    /// Waits for a message and returns it. After any exception it is left for the next call.
    #[inline]
    pub(crate) fn recv(
        &self,
        py: Python<'_>,
        form: Form,
        deadline: Deadline,
    ) -> Outcome<Py<PyAny>> {
        let (held, mut taken) = self.take(py, form, deadline)?;
        // SAFETY: the message was taken in this turn, or has been pending since the turn that took
        // it. Either keeps everybody from the source, and a turn means that it is still open.
        let result = match unsafe { taken.result(py, form) } {
            Ok(result) => result,
            Err(error) => {
                self.put_back(py, taken);
                return Err(error.into());
            }
        };
        drop(held);
        let taken = self.unless_interrupted(py, taken)?;
        if form == Form::WithFds {
            taken.fds.into_iter().for_each(|fd| _ = fd.into_raw_fd());
        }
        Ok(result)
    }

    /// Makes a message pending, or times out if none is here now.
    pub(crate) fn fetch(&self, py: Python<'_>, form: Form) -> Outcome<()> {
        let (_held, taken) = self.take(py, form, Deadline::NOW)?;
        self.put_back(py, taken);
        Ok(())
    }

    /// The next message, or `None` after a clean end.
    pub(crate) fn next(&self, py: Python<'_>, deadline: Deadline) -> Outcome<Option<Py<PyAny>>> {
        match self.recv(py, Form::Bytes, deadline) {
            Err(Failure::Rust(Error::Disconnected { abrupt: false, .. })) => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
