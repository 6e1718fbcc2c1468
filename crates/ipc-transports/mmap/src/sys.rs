//! Creating and opening the file.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::ptr::NonNull;

use ipc_core::{Error, Result};
use ipc_transport_support::classic::Memory;
use ipc_transport_support::rendezvous::{Arrival, Session};
use ipc_transport_support::sys::{self, Handle};
use memmap2::{MmapOptions, MmapRaw};

/// The mapping of a file that has no name.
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
        let file = unnamed_file(&path)
            .map_err(|cause| Error::io(format_args!("create {}", path.display()), cause))?;
        sys::reserve(&file, size).map_err(|cause| {
            let remedy = "make room there, or lower `max_message` below 1 MiB";
            Error::io(format_args!("reserve {size} bytes for {} ({remedy})", path.display()), cause)
        })?;
        Ok((Self::map(&file, size)?, file.into()))
    }

    fn open(session: &mut Session, size: usize) -> Result<Self> {
        Self::map(&session.take_handle()?.into(), size)
    }

    fn start(&self) -> NonNull<u8> {
        NonNull::new(self.0.as_mut_ptr()).expect("a mapping is never at address 0")
    }
}

/// Creates an empty file at `path`, and removes the name.
fn unnamed_file(path: &Path) -> io::Result<File> {
    // What a crash leaves here is empty. A file with contents is somebody's own.
    if fs::symlink_metadata(path).is_ok_and(|left| left.is_file() && left.len() == 0) {
        fs::remove_file(path)?;
    }
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    fs::remove_file(path)?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_crash_left_is_replaced_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.sock.map");
        fs::write(&path, "").unwrap();
        unnamed_file(&path).unwrap();
        assert!(!path.exists());

        fs::write(&path, "mine").unwrap();
        assert_eq!(unnamed_file(&path).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(fs::read(&path).unwrap(), b"mine");
    }

    #[test]
    fn a_short_file_is_refused() {
        let file = tempfile::tempfile().unwrap();
        sys::reserve(&file, 300_000).unwrap();
        assert!(MappedFile::map(&file, 300_000).is_ok());
        assert!(matches!(MappedFile::map(&file, 300_001), Err(Error::Protocol { .. })));
    }
}
