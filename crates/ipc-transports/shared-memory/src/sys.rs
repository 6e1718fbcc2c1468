//! Creating and opening the shared memory.

#![allow(unsafe_code)]

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ptr::NonNull;

use ipc_core::{Error, Result};
use ipc_transport_support::classic::Memory;
use ipc_transport_support::rendezvous::{Arrival, Session};
use ipc_transport_support::sys::{self, Handle, Mapping};
use rustix::io::Errno;
use rustix::shm::{self, Mode, OFlags};

/// A mapped POSIX shared memory object.
#[derive(Debug)]
pub(crate) struct Segment(Mapping);

// SAFETY: a `Mapping` is page-aligned, has the size that it was opened with until it is dropped,
// and makes no reference to its bytes.
unsafe impl Memory for Segment {
    fn create(_: &Arrival, size: usize) -> Result<(Self, Handle)> {
        let object = reserved_object(size).map_err(|cause| {
            let remedy = "make room in /dev/shm, or lower `max_message` below 1 MiB";
            Error::io(format_args!("reserve {size} bytes of shared memory ({remedy})"), cause)
        })?;
        Ok((Self(Mapping::open_unsealed(&object, size)?), object.into()))
    }

    fn open(session: &mut Session, size: usize) -> Result<Self> {
        Mapping::open_unsealed(&session.take_handle()?, size).map(Self)
    }

    fn start(&self) -> NonNull<u8> {
        self.0.start()
    }
}

fn reserved_object(size: usize) -> io::Result<File> {
    // One name serves all of a user's connections, so the next one clears away what a crash left.
    // A random name steps in for that once, and when another process has the usual one.
    let usual = format!("/ipc-transport-{}", rustix::process::geteuid().as_raw());
    let object = match unnamed_object(&usual) {
        Err(Errno::EXIST) => {
            unnamed_object(&format!("/ipc-{:016x}", RandomState::new().hash_one(usual)))
        }
        outcome => outcome,
    }?;
    if cfg!(target_os = "linux") {
        sys::reserve(&object, size)?;
    } else {
        // Elsewhere the object is plain memory, with no mount that could fill up.
        object.set_len(size as u64)?;
    }
    Ok(object)
}

/// Creates an empty object, and removes `name` whoever made it: its maker needs only a descriptor.
fn unnamed_object(name: &str) -> Result<File, Errno> {
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR;
    let object = shm::open(name, flags, Mode::RUSR | Mode::WUSR);
    let _ = shm::unlink(name);
    object.map(File::from)
}
