//! A file that Windows deletes when its last handle is closed, after a crash too.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

use ipc_core::Result;
use ipc_sys::{self as sys, Handle};

/// Creates an empty file beside `path`. It keeps its name while it is open, so each has its own.
pub(super) fn temporary_file(path: &Path) -> io::Result<File> {
    let unique = format!("{:016x}.map", RandomState::new().hash_one(path));
    sys::private_file(&path.with_extension(unique))
}

pub(super) fn to_file(handle: Handle) -> Result<File> {
    handle.into_file()
}
