//! Keyword options and timeouts.

use std::time::Duration;

use ipc_transports::{Deadline, Options, Wait};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::interpreter::{Float, Int, Path, is_true};

const NAMES: &str = "wait, max_message, connect_timeout, wait_for_listener, at_is_abstract, group, \
                     socket_buffer and certificates";

/// `None` and infinity both mean no limit.
fn duration(seconds: Option<Float>) -> PyResult<Duration> {
    match seconds.map_or(f64::INFINITY, |seconds| seconds.0) {
        seconds @ 0.0.. => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        seconds => Err(PyValueError::new_err(format!(
            "a timeout must be 0 or more seconds, or None for no limit, not {seconds}"
        ))),
    }
}

#[inline]
pub(crate) fn deadline(timeout: Option<Float>) -> PyResult<Deadline> {
    Ok(match timeout {
        None => Deadline::NEVER,
        Some(Float(0.0)) => Deadline::NOW,
        Some(_) => Deadline::after(duration(timeout)?),
    })
}

pub(crate) fn parse(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Options> {
    keywords.into_iter().flatten().try_fold(Options::default(), |options, (name, value)| {
        let name: String = name.extract()?;
        set(options, &name, &value).inspect_err(|error| {
            // The exception is of use without its note.
            let _ = error.add_note(value.py(), format!("while processing '{name}'"));
        })
    })
}

fn set(options: Options, name: &str, value: &Bound<'_, PyAny>) -> PyResult<Options> {
    Ok(match name {
        "wait" => options.wait(wait_mode(&value.extract::<String>()?)?),
        "max_message" => options.max_message(value.extract::<Int<_>>()?.0),
        "connect_timeout" => options.connect_timeout(duration(value.extract()?)?),
        "wait_for_listener" => options.wait_for_listener(is_true(value)?),
        "at_is_abstract" => options.at_is_abstract(is_true(value)?),
        "group" | "socket_buffer" | "certificates" if value.is_none() => options,
        "group" => options.group(value.extract::<Int<_>>()?.0),
        "socket_buffer" => options.socket_buffer(value.extract::<Int<_>>()?.0),
        "certificates" => options.certificates(value.extract::<Path>()?.0),
        _ => {
            let message = format!("no option is called '{name}'; the options are {NAMES}");
            return Err(PyTypeError::new_err(message));
        }
    })
}

fn wait_mode(name: &str) -> PyResult<Wait> {
    Wait::ALL.iter().copied().find(|mode| mode.name() == name).ok_or_else(|| {
        PyValueError::new_err(format!("wait must be 'adaptive', 'spin' or 'block', not '{name}'"))
    })
}
