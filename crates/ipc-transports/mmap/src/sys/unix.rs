//! A file that has no name.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use ipc_core::Result;
use ipc_sys::Handle;

/// Creates an empty file at `path`, and removes the name.
pub(super) fn temporary_file(path: &Path) -> io::Result<File> {
    // What a crash leaves here is empty. A file with contents is somebody's own.
    if fs::symlink_metadata(path).is_ok_and(|left| left.is_file() && left.len() == 0) {
        fs::remove_file(path)?;
    }
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    fs::remove_file(path)?;
    Ok(file)
}

pub(super) fn to_file(handle: Handle) -> Result<File> {
    Ok(handle.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_crash_left_is_replaced_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.sock.map");
        fs::write(&path, "").unwrap();
        temporary_file(&path).unwrap();
        assert!(!path.exists());

        fs::write(&path, "mine").unwrap();
        assert_eq!(temporary_file(&path).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(fs::read(&path).unwrap(), b"mine");
    }
}
