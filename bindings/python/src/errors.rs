//! Rust's errors as Python's exceptions.

use std::io::ErrorKind;

use ipc_transports::Error;
use pyo3::PyErr;
use pyo3::exceptions::{PyConnectionError, PyConnectionResetError};
use pyo3::exceptions::{PyMemoryError, PyOSError, PyTimeoutError, PyValueError};

use crate::imports::UnsupportedOperation;

/// Why a call failed. Rust's error stays as it is until the call returns, because making an
/// exception and asking for its type is slow, and fails while the interpreter exits.
pub(crate) enum Failure {
    Rust(Error),
    Python(PyErr),
}

pub(crate) type Outcome<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Rust(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Rust(error) => exception(error),
            Failure::Python(error) => error,
        }
    }
}

/// The text of `error`, with each Rust setting named as the Python keyword of the same name.
pub(crate) fn python_words(error: &Error) -> String {
    error.to_string().replace("`Options::", "`").replace("`Limits::", "`")
}

/// The exception for `error`, with its message. `OSError` picks its subclass by the number.
#[cold]
fn exception(error: Error) -> PyErr {
    let message = python_words(&error);
    let number = match error {
        Error::TimedOut { .. } => return PyTimeoutError::new_err(message),
        Error::TooLarge { .. } | Error::InvalidAddress { .. } | Error::Codec { .. } => {
            return PyValueError::new_err(message);
        }
        Error::Unsupported { .. } => return UnsupportedOperation::new_err(message),
        Error::Protocol { .. } => return PyConnectionError::new_err((libc::EPROTO, message)),
        Error::Disconnected { .. } => {
            return PyConnectionResetError::new_err((libc::ECONNRESET, message));
        }
        Error::AddrInUse { .. } => Some(libc::EADDRINUSE),
        Error::NoListener { .. } => Some(libc::ECONNREFUSED),
        Error::PermissionDenied { .. } => Some(libc::EACCES),
        Error::Io { cause, .. } if cause.kind() == ErrorKind::OutOfMemory => {
            return PyMemoryError::new_err(message);
        }
        Error::Io { cause, .. } => cause.raw_os_error(),
        _ => None,
    };
    match number {
        Some(number) => PyOSError::new_err((number, message)),
        None => PyOSError::new_err(message),
    }
}

/// Turns a timeout into `None`, for the `try_` calls.
pub(crate) fn unless_timed_out<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(Failure::Rust(Error::TimedOut { .. })) => Ok(None),
        outcome => outcome.map(Some),
    }
}
