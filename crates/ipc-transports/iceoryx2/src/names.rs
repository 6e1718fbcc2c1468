//! The names that iceoryx2 makes for one connection, and their removal.
//!
//! All start with `ipct_TOKEN_`: shared memory, and a folder for each side's files. They are needed
//! only until both sides have attached, and meanwhile the guest's folder is locked. So names whose
//! folder is gone or unlocked can be removed by anybody, with no need for process ids.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process;
use std::time::SystemTime;

use iceoryx2::prelude::SemanticString;
use iceoryx2_bb_posix::shared_memory::SharedMemory;
use ipc_core::{Error, Result};
use ipc_link::bell::Bells;
use ipc_link::rendezvous::{Detail, Role};
use rustix::fs::{Mode, OFlags};
use rustix::process::geteuid;

use crate::sys::ROOT;

const STEM: &str = "ipct_";

/// One connection's names. Dropping this removes those that this user may remove.
#[derive(Debug)]
pub struct Names(Token);

/// Keeps [`sweep`] away from the names.
#[derive(Debug)]
pub(crate) struct Lock {
    _folder: File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Token(u64);

impl Names {
    /// New names, for the guest.
    pub(crate) fn create() -> Result<(Self, Lock)> {
        loop {
            let token = Token(RandomState::new().hash_one((process::id(), SystemTime::now())));
            let names = token.make_folder(Role::Guest).map_err(failure)?;
            // Another process's sweep may remove the folder before it is locked.
            if let Some(lock) = token.lock().map_err(failure)? {
                return Ok((names, lock));
            }
        }
    }

    /// The names that a guest's hello tells of, for the host, or `None` if they are not there
    /// or are private. `are_shared` says that the guest meant to let other users reach them.
    pub(crate) fn adopt(detail: Detail, are_shared: bool) -> Result<Option<(Self, Lock)>> {
        let token = Token((u128::from_le_bytes(detail) >> 32) as u64);
        let adopt = || {
            let Some(lock) = token.lock()? else { return Ok(None) };
            Ok(Some((token.make_folder(Role::Host)?, lock)))
        };
        adopt().or_else(|cause: io::Error| match cause.kind() {
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => Ok(None),
            ErrorKind::PermissionDenied if !are_shared => Ok(None),
            ErrorKind::PermissionDenied => {
                let advice = "a client shares its files only with the owner and the group of the \
                              path, so after `setuid` the listener must be in `Options::group`";
                Err(failure(io::Error::new(cause.kind(), format!("{cause}; {advice}"))))
            }
            _ => Err(failure(cause)),
        })
    }

    /// What the guest's hello carries.
    pub(crate) fn detail(&self) -> Detail {
        (u128::from_le_bytes(Bells::DETAIL) | u128::from(self.0.0) << 32).to_le_bytes()
    }

    /// What each name starts with.
    pub(crate) fn prefix(&self) -> String {
        self.0.prefix()
    }

    /// The name of one side's folder in [`ROOT`].
    pub(crate) fn folder(&self, role: Role) -> String {
        self.0.folder(role)
    }

    /// Whether the guest has finished connecting, has given up or has died.
    pub(crate) fn are_unused(&self) -> bool {
        self.0.if_unused(|| ()).is_some()
    }

    /// The paths of this connection's names that exist in [`ROOT`].
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let ours = listing().filter(|name| Token::of(name.as_bytes()) == Some(self.0));
        ours.map(|name| Path::new(ROOT).join(name)).collect()
    }
}

impl Drop for Names {
    fn drop(&mut self) {
        // What stays is another user's, or is gone already.
        for name in SharedMemory::list() {
            if Token::of(name.as_bytes()) == Some(self.0) {
                let _ = SharedMemory::remove(&name);
            }
        }
        for role in [Role::Host, Role::Guest] {
            let _ = fs::remove_dir_all(self.0.path(role));
        }
    }
}

/// Removes what processes have left that were killed while they connected.
pub(crate) fn sweep() {
    let mut tokens: Vec<_> = listing().filter_map(|name| Token::of(name.as_bytes())).collect();
    tokens.sort_unstable();
    tokens.dedup();
    for token in tokens {
        token.if_unused(|| drop(Names(token)));
    }
}

impl Token {
    fn of(name: &[u8]) -> Option<Self> {
        let (digits, _) = str::from_utf8(name).ok()?.strip_prefix(STEM)?.split_once('_')?;
        u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 16).map(Self)
    }

    fn prefix(self) -> String {
        format!("{STEM}{:016x}_", self.0)
    }

    fn folder(self, role: Role) -> String {
        self.prefix() + if role == Role::Host { "host" } else { "guest" }
    }

    fn path(self, role: Role) -> PathBuf {
        Path::new(ROOT).join(self.folder(role))
    }

    fn make_folder(self, role: Role) -> io::Result<Names> {
        DirBuilder::new().mode(0o700).create(self.path(role))?;
        let names = Names(self);
        // The umask may have taken away the owner's own rights. iceoryx2 puts them back on its own
        // folders too, but must be able to read one to do so.
        let path = self.path(role);
        let restore = || {
            if fs::symlink_metadata(&path)?.mode() & 0o400 == 0 && !geteuid().is_root() {
                let cause = "the umask takes away the owner's right to read; use `umask 077`";
                return Err(io::Error::other(cause));
            }
            fs::set_permissions(&path, Permissions::from_mode(0o700))
        };
        match restore() {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
            // A sweep may have come first, which the lock then shows.
            _ => Ok(names),
        }
    }

    fn open(self) -> io::Result<File> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(rustix::fs::open(self.path(Role::Guest), flags, Mode::empty())?.into())
    }

    /// Calls `action` if nobody has a [`Lock`], and keeps them from getting one meanwhile.
    fn if_unused(self, action: impl FnOnce()) -> Option<()> {
        let folder = self.open();
        let is_unused = match &folder {
            Ok(folder) => folder.try_lock().is_ok(),
            Err(cause) => cause.kind() == ErrorKind::NotFound,
        };
        is_unused.then(action)
    }

    /// `None` if the guest's folder is gone, or about to be.
    fn lock(self) -> io::Result<Option<Lock>> {
        let folder = match self.open() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            outcome => outcome?,
        };
        match folder.try_lock_shared() {
            Ok(()) => Ok((folder.metadata()?.nlink() > 0).then_some(Lock { _folder: folder })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }
}

/// The names in [`ROOT`]. If it cannot be read, `check_supplies` says so.
fn listing() -> impl Iterator<Item = String> {
    let entries = fs::read_dir(ROOT).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

fn failure(cause: io::Error) -> Error {
    Error::io(format_args!("use a folder in {ROOT} for iceoryx2"), cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_removes_names_only_once_they_are_unlocked() {
        let (names, lock) = Names::create().unwrap();
        sweep();
        assert_eq!(names.paths().len(), 1);
        drop(lock);
        // Another test's sweep may have the folder locked for a moment.
        let deadline = ipc_core::Deadline::after(std::time::Duration::from_secs(20));
        while !names.paths().is_empty() && !deadline.has_passed() {
            sweep();
        }
        assert_eq!(names.paths(), [] as [PathBuf; 0]);
    }

    #[test]
    fn other_names_have_no_token() {
        assert_eq!(Token::of(b"ipct_00000000000000ff_guest"), Some(Token(255)));
        for name in ["ipct_ff_guest", "ipct_00000000000000ff", "iox2_00000000000000ff_guest"] {
            assert_eq!(Token::of(name.as_bytes()), None);
        }
    }
}
