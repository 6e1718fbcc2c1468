//! How a client on loopback knows a listener of its own user, with no set-up.
//!
//! The listener keeps its certificate in a file in the temporary folder, named after the end of the
//! certificate's signature. No other user can foresee that name, or make a file that this user
//! owns. The listener holds a lock on the file, so one without a lock was left by a crash, and the
//! next listener removes it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ipc_core::{Error, Result, temporary_folder};
use ipc_sys as sys;
use ipc_sys::fork::Descriptor;
use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::process::geteuid;

const PREFIX: &str = "ipc-quic-";
const SUFFIX: &str = ".der";

/// A published certificate. Dropping it removes the file.
#[derive(Debug)]
pub(crate) struct PublishedCert {
    path: PathBuf,
    certificate: Vec<u8>,
    file: Descriptor,
}

impl PublishedCert {
    pub(crate) fn publish(certificate: &[u8]) -> Result<Self> {
        let folder = temporary_folder()?;
        sweep(&folder);
        let path = folder.join(name(certificate));
        let file = write(&path, certificate)?;
        Ok(Self { path, certificate: certificate.into(), file })
    }

    /// In a forked child, makes the file this process's to remove.
    pub(crate) fn claim(&self) {
        let _ = sys::fd(&self.file);
    }

    /// Writes the file again if it has gone, as when the temporary folder is cleaned.
    pub(crate) fn renew(&mut self) -> Result<()> {
        if matches!(self.path.try_exists(), Ok(false)) {
            self.file = write(&self.path, &self.certificate)?;
        }
        Ok(())
    }
}

impl Drop for PublishedCert {
    fn drop(&mut self) {
        if self.file.is_owned() {
            // A file that stays loses its lock, so the next listener of its user removes it.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Makes a file with `certificate` in it, and locks it.
fn write(path: &Path, certificate: &[u8]) -> Result<Descriptor> {
    let attempt = || {
        sys::check_file_size(certificate.len() as u64)?;
        loop {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            rustix::io::retry_on_intr(|| flock(&file, FlockOperation::LockExclusive))?;
            // Another listener's sweep may have come between making the file and locking it.
            if file.metadata()?.nlink() > 0 {
                // The umask may have taken away the owner's right to read.
                let written = file.set_permissions(Permissions::from_mode(0o600));
                return match written.and_then(|()| file.write_all(certificate)) {
                    Ok(()) => Ok(file),
                    Err(cause) => fs::remove_file(path).and(Err(cause)),
                };
            }
        }
    };
    let file = sys::above_standard_streams(attempt).map_err(|cause: io::Error| {
        let folder = path.parent().unwrap_or(path).display();
        let advice = "TMPDIR chooses the folder, and `Options::certificates` needs none";
        let size = certificate.len();
        Error::io(format_args!("keep a certificate of {size} bytes in {folder} ({advice})"), cause)
    })?;
    Descriptor::new(file.into())
}

/// Whether a listener of this user has published `certificate`, or else why not and what to do.
pub(crate) fn check(certificate: &[u8]) -> Result<(), String> {
    let path = temporary_folder().map_err(|error| error.to_string())?.join(name(certificate));
    let mut found = Vec::new();
    let most = certificate.len() as u64 + 1;
    match open_own(&path).and_then(|file| file.take(most).read_to_end(&mut found)) {
        Ok(_) if found == certificate => Ok(()),
        Err(cause)
            if !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
        {
            Err(Error::io(format_args!("read {}", path.display()), cause).to_string())
        }
        _ => Err(format!(
            "it is not known as a listener of this user, who would have written {}; run both sides \
             as one user with one absolute TMPDIR, or give both `Options::certificates`",
            path.display()
        )),
    }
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
    Err(ErrorKind::PermissionDenied.into())
}

/// Removes the files of this user's listeners that crashed. Any that stay do no harm.
fn sweep(folder: &Path) {
    let is_published = |name: &str| {
        let middle = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
        middle.is_some_and(|hex| hex.len() == 32 && u128::from_str_radix(hex, 16).is_ok())
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if !entry.file_name().to_str().is_some_and(is_published) {
            continue;
        }
        let Ok(file) = open_own(&entry.path()) else { continue };
        let is_stale = flock(&file, FlockOperation::NonBlockingLockExclusive).is_ok();
        if is_stale && file.metadata().is_ok_and(|metadata| metadata.nlink() > 0) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
