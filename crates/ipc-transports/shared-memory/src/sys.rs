//! Creating and opening the shared memory.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use ipc_classic::Memory;
use ipc_core::Result;
use ipc_link::rendezvous::{Arrival, Session};
use ipc_sys::{Handle, Mapping};

/// What the memory and the flags are made of.
pub(crate) const MECHANISM: &str = if cfg!(windows) {
    "a section of the paging file, raw_sync events"
} else {
    "POSIX shared memory, raw_sync events"
};

/// A mapped shared memory object.
#[derive(Debug)]
pub(crate) struct Segment(Mapping);

// SAFETY: a `Mapping` is page-aligned, has the size that it was opened with until it is dropped,
// and makes no reference to its bytes.
unsafe impl Memory for Segment {
    fn create(_: &Arrival, size: usize) -> Result<(Self, Handle)> {
        create(size).map(|(mapping, handle)| (Self(mapping), handle))
    }

    fn open(session: &mut Session, size: usize) -> Result<Self> {
        open(&session.take_handle()?, size).map(Self)
    }

    fn start(&self) -> NonNull<u8> {
        self.0.start()
    }
}

#[cfg(unix)]
fn create(size: usize) -> Result<(Mapping, Handle)> {
    use ipc_core::Error;
    use ipc_sys as sys;

    let object = sys::unnamed_shared_memory()
        .map_err(|errno| Error::io("create a POSIX shared memory object", errno))?;
    let failed = |remedy: &str, cause| {
        Error::io(format_args!("reserve {size} bytes of shared memory ({remedy})"), cause)
    };
    let lower = "lower `max_message` below 1 MiB";
    sys::check_file_size(size as u64).map_err(|errno| failed(lower, errno.into()))?;
    // Outside Linux the object is plain memory, with no mount that could fill up.
    if cfg!(target_os = "linux") {
        sys::reserve(&object, size)
            .map_err(|cause| failed(&format!("make room in /dev/shm, or {lower}"), cause))?;
    } else {
        object.set_len(size as u64).map_err(|cause| failed(lower, cause))?;
    }
    Ok((Mapping::open_unsealed(&object, size)?, object.into()))
}

#[cfg(unix)]
fn open(object: &Handle, size: usize) -> Result<Mapping> {
    Mapping::open_unsealed(object, size)
}

#[cfg(windows)]
fn create(size: usize) -> Result<(Mapping, Handle)> {
    Mapping::create(size)
}

#[cfg(windows)]
fn open(section: &Handle, size: usize) -> Result<Mapping> {
    Mapping::open(section, size)
}
