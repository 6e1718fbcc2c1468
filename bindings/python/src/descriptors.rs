//! Python's file descriptors.

#![allow(unsafe_code)]

use std::os::fd::BorrowedFd;

use ipc_transports::Error;
use ipc_transports::fork::Descriptor;
use pyo3::prelude::*;

use crate::errors::Outcome;
use crate::interpreter::{descriptor_of, items_of};

/// Duplicates of the descriptors of `objects`, which another thread cannot close during a send.
pub(crate) fn duplicates_of(objects: &Bound<'_, PyAny>) -> Outcome<Vec<Descriptor>> {
    let duplicate = |object| {
        let fd = descriptor_of(&object)?;
        // SAFETY: it is only duplicated, which fails with `EBADF` if it is not open.
        let copy = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned();
        let copy = copy.map_err(|cause| Error::io(format_args!("copy descriptor {fd}"), cause))?;
        Ok(Descriptor::new(copy)?)
    };
    items_of(objects)?.iter().map(duplicate).collect()
}
