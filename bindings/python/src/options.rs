//! Keyword options and timeouts.

use std::ffi::c_int;
use std::io::Write;
use std::ops::RangeInclusive;
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use ipc_transports::{Deadline, Options, Wait};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::python_words;
use crate::imports::{RangeError, report_refusals};
use crate::interpreter::{Float, Path, call, index_of, is_true};

const NAMES: &str = "wait, spin_limit, capacity, max_message, connect_timeout, wait_for_listener, \
                     at_is_abstract, group, trust_peer, socket_buffer, certificates and on_refusal";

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

/// As `multiprocessing` reads a timeout: a negative one is 0.
#[inline]
pub(crate) fn lenient_deadline(timeout: Option<Float>) -> PyResult<Deadline> {
    deadline(timeout.map(|Float(seconds)| Float(seconds.max(0.0))))
}

/// The first step of every call that opens something.
pub(crate) fn prepare(py: Python<'_>, keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Options> {
    crate::exit::prepare(py)?;
    keywords.into_iter().flatten().try_fold(Options::default(), |options, (name, value)| {
        let name: String = name.extract()?;
        set(options, &name, &value).inspect_err(|error| {
            // If the note cannot be added, the exception is still useful.
            let _ = error.add_note(py, format!("while processing '{name}'"));
        })
    })
}

fn set(options: Options, name: &str, value: &Bound<'_, PyAny>) -> PyResult<Options> {
    Ok(match name {
        "wait" => options.wait(wait_mode(&value.extract::<String>()?)?),
        "spin_limit" => options.spin_limit(spin_limit(value.extract()?)?),
        "capacity" if value.is_none() => options,
        "capacity" => options.capacity(within(0..=Options::MESSAGE_CEILING, name, value)?),
        "max_message" => options.max_message(within(0..=Options::MESSAGE_CEILING, name, value)?),
        "connect_timeout" => options.connect_timeout(duration(value.extract()?)?),
        "wait_for_listener" => options.wait_for_listener(is_true(value)?),
        "at_is_abstract" => options.at_is_abstract(is_true(value)?),
        "group" | "socket_buffer" | "certificates" | "on_refusal" if value.is_none() => options,
        // The highest id means "no change" to the system.
        "group" => options.group(within(0..=u32::MAX as usize - 1, name, value)? as u32),
        "trust_peer" => options.trust_peer(is_true(value)?),
        "socket_buffer" => options.socket_buffer(within(0..=c_int::MAX as usize, name, value)?),
        "certificates" => options.certificates(value.extract::<Path>()?.0),
        "on_refusal" => on_refusal(options, value)?,
        _ => {
            let message = format!("no option is called '{name}'; the options are {NAMES}");
            return Err(PyTypeError::new_err(message));
        }
    })
}

/// Checks that the `value` of the keyword `name` is in `range`. The Rust API would clamp it.
pub(crate) fn within(
    range: RangeInclusive<usize>,
    name: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<usize> {
    let number = index_of(value)?;
    number.extract().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        RangeError::new_err(format!("{name} must be from {least} to {most}, not {number}"))
    })
}

fn on_refusal(options: Options, report: &Bound<'_, PyAny>) -> PyResult<Options> {
    if !report.is_callable() {
        return Err(PyTypeError::new_err(
            "on_refusal must be a function that takes a str, or None",
        ));
    }
    let (reasons, theirs) = UnixStream::pair()?;
    reasons.set_nonblocking(true)?;
    call(report_refusals(report.py())?, (theirs.into_raw_fd(), report))?;
    Ok(options.on_refusal(move |reason| {
        // The write fails, and drops this reason, if hundreds of others are still unreported.
        let _ = (&reasons).write_all((python_words(reason).replace('\n', " ") + "\n").as_bytes());
    }))
}

fn spin_limit(Float(seconds): Float) -> PyResult<Duration> {
    match seconds {
        0.0..=1.0 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(PyValueError::new_err(format!(
            "spin_limit must be from 0 to 1 seconds, such as 100e-6, not {seconds}"
        ))),
    }
}

fn wait_mode(name: &str) -> PyResult<Wait> {
    Wait::ALL.iter().copied().find(|mode| mode.name() == name).ok_or_else(|| {
        PyValueError::new_err(format!("wait must be 'adaptive', 'spin' or 'block', not '{name}'"))
    })
}
