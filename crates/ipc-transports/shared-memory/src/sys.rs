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
use rustix::process::geteuid;
use rustix::shm::{self, Mode, OFlags};

/// A mapped POSIX shared memory object.
#[derive(Debug)]
pub(crate) struct Segment(Mapping);

// SAFETY: a `Mapping` is page-aligned, has the size that it was opened with until it is dropped,
// and makes no reference to its bytes.
unsafe impl Memory for Segment {
    fn create(_: &Arrival, size: usize) -> Result<(Self, Handle)> {
        let object = empty_object(&format!("/ipc-transport-{}", geteuid().as_raw()))
            .map_err(|errno| Error::io("create a POSIX shared memory object", errno))?;
        reserve(&object, size).map_err(|cause| {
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

/// Creates an empty object. One name serves all of a user's connections, so each clears away what a
/// crash left there. A random name steps in whenever the usual one is taken.
fn empty_object(usual: &str) -> Result<File, Errno> {
    match unnamed_object(usual) {
        Err(Errno::EXIST) => {
            unnamed_object(&format!("/ipc-{:016x}", RandomState::new().hash_one(usual)))
        }
        outcome => outcome,
    }
}

/// Creates an empty object, and removes `name` whoever made it: its maker needs only a descriptor.
fn unnamed_object(name: &str) -> Result<File, Errno> {
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR;
    let object = shm::open(name, flags, Mode::RUSR | Mode::WUSR);
    let _ = shm::unlink(name);
    object.map(File::from)
}

fn reserve(object: &File, size: usize) -> io::Result<()> {
    // Outside Linux the object is plain memory, with no mount that could fill up.
    if cfg!(target_os = "linux") { sys::reserve(object, size) } else { object.set_len(size as u64) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_crash_left_is_cleared_away() {
        let name = format!("/ipc-test-{}", std::process::id());
        shm::open(&name, OFlags::CREATE | OFlags::RDWR, Mode::RUSR | Mode::WUSR).unwrap();
        empty_object(&name).unwrap();
        assert_eq!(shm::unlink(&name), Err(Errno::NOENT));
    }
}
