//! How a client on loopback knows a listener of its own user, with no set-up.
//!
//! The listener keeps its certificate in a file in the temporary folder, named after the end of the
//! certificate's signature. No other user can foresee that name, or make a file that this user
//! owns. The listener holds a lock on the file, so one without a lock was left by a crash, and the
//! next listener removes it.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};

use ipc_core::{Error, Result};
use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::process::geteuid;

const PREFIX: &str = "ipc-quic-";
const SUFFIX: &str = ".der";

/// A published certificate. Dropping it removes the file.
#[derive(Debug)]
pub(crate) struct Voucher {
    path: PathBuf,
    file: File,
}

impl Voucher {
    pub(crate) fn publish(certificate: &[u8]) -> Result<Self> {
        let folder = env::temp_dir();
        sweep(&folder);
        Self::write(&folder, certificate).map_err(|cause| {
            let advice = "set TMPDIR to a writable folder, or use `Options::certificates`";
            Error::io(
                format_args!(
                    "keep a certificate of {} bytes in {}",
                    certificate.len(),
                    folder.display()
                ),
                io::Error::new(cause.kind(), format!("{cause}; {advice}")),
            )
        })
    }

    fn write(folder: &Path, certificate: &[u8]) -> io::Result<Self> {
        let path = path::absolute(folder.join(name(certificate)))?;
        loop {
            let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            let mut voucher = Self { path: path.clone(), file };
            rustix::io::retry_on_intr(|| flock(&voucher.file, FlockOperation::LockExclusive))?;
            // Another listener's sweep may have come between making the file and locking it.
            if voucher.file.metadata()?.nlink() > 0 {
                voucher.file.write_all(certificate)?;
                return Ok(voucher);
            }
        }
    }
}

impl Drop for Voucher {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Whether a listener of this user has published `certificate`, or else why not.
pub(crate) fn check(certificate: &[u8]) -> Result<(), String> {
    let path = env::temp_dir().join(name(certificate));
    let mut found = Vec::new();
    open_own(&path)
        .and_then(|file| file.take(certificate.len() as u64 + 1).read_to_end(&mut found))
        .and_then(|_| if found == certificate { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) })
        .map_err(|cause| {
            format!(
                "it is not known as a listener of this user with this temporary folder ({}: {cause})",
                path.display()
            )
        })
}

fn name(certificate: &[u8]) -> String {
    let end = certificate.last_chunk().map_or(0, |end| u128::from_be_bytes(*end));
    format!("{PREFIX}{end:032x}{SUFFIX}")
}

/// Opens an ordinary file that no other user can have written.
fn open_own(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o077 == 0 {
        return Ok(file);
    }
    Err(io::ErrorKind::PermissionDenied.into())
}

/// Removes the files of this user's listeners that crashed.
fn sweep(folder: &Path) {
    let is_voucher = |name: &str| {
        let middle = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
        middle.is_some_and(|hex| hex.len() == 32 && u128::from_str_radix(hex, 16).is_ok())
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if !entry.file_name().to_str().is_some_and(is_voucher) {
            continue;
        }
        let Ok(file) = open_own(&entry.path()) else { continue };
        let is_stale = flock(&file, FlockOperation::NonBlockingLockExclusive).is_ok();
        if is_stale && file.metadata().is_ok_and(|metadata| metadata.nlink() > 0) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
