//! Creating and opening the file.

#![allow(unsafe_code)]

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::fs::File;
use std::io::ErrorKind;
use std::ptr::NonNull;

use ipc_classic::Memory;
use ipc_core::{Error, Result};
use ipc_link::rendezvous::{Arrival, Session, sibling_failed};
use ipc_sys::{self as sys, Handle};
use memmap2::{MmapOptions, MmapRaw};

#[cfg(unix)]
use self::unix::{temporary_file, to_file};
#[cfg(windows)]
use self::windows::{temporary_file, to_file};

/// The mapping of a file that goes when its last user does.
#[derive(Debug)]
pub(crate) struct MappedFile(MmapRaw);

impl MappedFile {
    fn map(file: &File, size: usize) -> Result<Self> {
        let failed = |cause| Error::io(format_args!("map {size} bytes of a file"), cause);
        let found = file.metadata().map_err(failed)?.len();
        if found < size as u64 {
            return Err(Error::protocol(format_args!(
                "the peer's file has {found} bytes, where {size} are needed"
            )));
        }
        MmapOptions::new().len(size).map_raw(file).map(Self).map_err(failed)
    }
}

// SAFETY: `map` maps `size` bytes from the start of the file, which is a page boundary, and an
// `MmapRaw` keeps them until it is dropped and makes no reference to them.
unsafe impl Memory for MappedFile {
    fn create(arrival: &Arrival, size: usize) -> Result<(Self, Handle)> {
        let path = arrival.sibling_path("map");
        let file = temporary_file(&path)
            .map_err(|cause| sibling_failed(format_args!("create {}", path.display()), cause))?;
        sys::reserve(&file, size).map_err(|cause| {
            let remedy = match cause.kind() {
                ErrorKind::FileTooLarge => "lower `max_message` below 1 MiB",
                _ => "make room there, or lower `max_message` below 1 MiB",
            };
            Error::io(format_args!("reserve {size} bytes for {} ({remedy})", path.display()), cause)
        })?;
        Ok((Self::map(&file, size)?, file.into()))
    }

    fn open(session: &mut Session, size: usize) -> Result<Self> {
        Self::map(&to_file(session.take_handle()?)?, size)
    }

    fn start(&self) -> NonNull<u8> {
        NonNull::new(self.0.as_mut_ptr()).expect("a mapping is never at address 0")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_file_is_refused() {
        let file = tempfile::tempfile().unwrap();
        sys::reserve(&file, 300_000).unwrap();
        assert!(MappedFile::map(&file, 300_000).is_ok());
        assert!(matches!(MappedFile::map(&file, 300_001), Err(Error::Protocol { .. })));
    }
}
