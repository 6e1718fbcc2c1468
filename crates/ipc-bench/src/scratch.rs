//! A temporary folder for the sockets and files of one connection.

use std::path::Path;
use std::{fs, io};

use tempfile::TempDir;

/// Dropping it removes the folder, and the shared memory that is named after it.
#[derive(Debug)]
pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn new() -> io::Result<Self> {
        tempfile::tempdir_in(ipc_core::temporary_folder()?).map(Self)
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }
}

/// What the names of the shared memory that belongs to `folder` start with.
pub(crate) fn memory_prefix(folder: &Path) -> Vec<u8> {
    [b"ipc-bench", folder.file_name().unwrap_or_default().as_encoded_bytes()].concat()
}

impl Drop for Scratch {
    /// iceoryx2 keeps some memory even after its last node has gone.
    fn drop(&mut self) {
        let prefix = memory_prefix(self.path());
        for entry in fs::read_dir("/dev/shm").into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(&prefix) {
                // What cannot be removed stays as it would after a crash.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
