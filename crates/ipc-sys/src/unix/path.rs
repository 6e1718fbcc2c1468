//! Unix sockets at a path: claiming one, taking over a dead one, and connecting.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use ipc_core::{Error, Result};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketType};
use rustix::process::geteuid;

use super::fork::{Descriptor, Owner};
use super::{Socket, flavour};
use crate::sibling;

/// A file that is removed on drop, unless another has taken its place.
#[derive(Debug)]
pub struct PathClaim {
    path: PathBuf,
    identity: (u64, u64),
    maker: Owner,
    /// A lock that is kept on systems where a refused connection does not prove that a listener is
    /// dead, and released after the path.
    _lock: Option<Box<Lock>>,
}

impl PathClaim {
    fn new(path: PathBuf, identity: (u64, u64)) -> Self {
        Self { path, identity, maker: Owner::new(), _lock: None }
    }

    /// Listens at `address`, which only its owner and `group` may then connect to.
    pub fn listen(address: &Path, group: Option<u32>) -> Result<(Socket, Self)> {
        claim(address, group).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => invalid(address, "its folder does not exist; create it first"),
            ErrorKind::AlreadyExists => invalid(
                address,
                "a file that is not a socket is there; remove it, or choose another path",
            ),
            ErrorKind::PermissionDenied => denial(address),
            _ => failure("listen at", address, cause),
        })
    }

    /// The absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// In a forked child: a guard that removes the path if nobody listens there when it is dropped,
    /// as when the child is a daemon. Drop it after the socket.
    pub fn into_inherited(self) -> Option<InheritedPath> {
        (!self.maker.is_here()).then_some(InheritedPath(self))
    }

    fn holds(&self) -> bool {
        fs::symlink_metadata(&self.path).is_ok_and(|now| identity(&now) == self.identity)
    }
}

impl Drop for PathClaim {
    fn drop(&mut self) {
        if self.maker.is_here() && self.holds() {
            // A file that cannot be removed, as after a change of user, is taken over like one left
            // by a crash.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// See [`PathClaim::into_inherited`].
#[derive(Debug)]
pub struct InheritedPath(PathClaim);

impl Drop for InheritedPath {
    fn drop(&mut self) {
        // A parent that still listens holds the lock as well.
        self.0._lock = None;
        if self.0.holds() {
            remove_if_abandoned(&self.0.path);
        }
    }
}

/// Whether `path` is a socket on which nobody listens. A listener there notices nothing, since the
/// question comes from a socket of another type.
pub fn is_abandoned(path: &Path) -> bool {
    let is_refused = || {
        let (socket, _other) = flavour::socket_pair(SocketType::DGRAM).ok()?;
        Some(
            with_address(path, |address| net::connect(&socket, address)) == Err(Errno::CONNREFUSED),
        )
    };
    is_refused() == Some(true) && is_socket(path).unwrap_or(false)
}

/// Removes the socket at `path` if it [is abandoned](is_abandoned), and says whether it has.
pub fn remove_if_abandoned(path: &Path) -> bool {
    // Checking first avoids making a lock file beside a live listener. A socket that stays is taken
    // over like one left by a crash.
    let Some(Ok(_lock)) = is_abandoned(path).then(|| Lock::take(sibling(path, "lock"))) else {
        return false;
    };
    is_abandoned(path) && fs::remove_file(path).is_ok()
}

/// The error for a listener that may not have `address`.
fn denial(address: &Path) -> Error {
    let theirs = [address.to_owned(), sibling(address, "lock")].into_iter().find_map(|path| {
        // A file that cannot be looked at is in a folder that is closed to this user.
        let owner = fs::symlink_metadata(&path).ok()?.uid();
        (owner != geteuid().as_raw()).then_some((path, owner))
    });
    let advice = match theirs {
        Some((path, owner)) => format!(
            "{} belongs to user {owner}; if that user's listener has ended, \
             remove it as that user or root, or else choose another path",
            path.display()
        ),
        None => "a listener must be able to write to its folder; choose another path".into(),
    };
    Error::permission_denied(address.display(), advice)
}

fn identity(metadata: &fs::Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn claim(address: &Path, group: Option<u32>) -> io::Result<(Socket, PathClaim)> {
    let path = std::path::absolute(address)?;
    // Check before making the lock file as well, so that nothing is written beside somebody's file.
    is_socket(&path)?;
    let lock = Lock::take(sibling(&path, "lock"))?;
    if is_socket(&path)? {
        match try_connect(address) {
            Err(Errno::CONNREFUSED) => fs::remove_file(&path).or_else(unless_missing)?,
            Err(Errno::NOENT) => {}
            Ok(_) | Err(Errno::AGAIN | Errno::PROTOTYPE) => return Err(ErrorKind::AddrInUse.into()),
            Err(errno) => return Err(errno.into()),
        }
    }
    let socket = flavour::stream_socket(AddressFamily::UNIX)?;
    with_address(address, |address| net::bind(&socket, address))?;
    let identity = identity(&fs::symlink_metadata(&path)?);
    let mut claim = PathClaim::new(path, identity);
    // Nobody can connect before `listen`, so the path is never open to more than it should be.
    if let Some(group) = group {
        lchown(&claim.path, None, Some(group)).map_err(|cause| {
            io::Error::other(format!("cannot admit group {group} ({cause}); join it first"))
        })?;
    }
    let mode = if group.is_some() { 0o660 } else { 0o600 };
    fs::set_permissions(&claim.path, fs::Permissions::from_mode(mode))?;
    let socket = Socket::adopt(socket)?;
    socket.listen()?;
    claim._lock = flavour::REFUSES_WHEN_BUSY.then(|| Box::new(lock));
    Ok((socket, claim))
}

/// Whether a socket is at `path`. Anything else there is `AlreadyExists`.
fn is_socket(path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.file_type().is_socket() => Ok(true),
        Ok(_) => Err(ErrorKind::AlreadyExists.into()),
        Err(cause) => unless_missing(cause).map(|()| false),
    }
}

fn unless_missing(cause: io::Error) -> io::Result<()> {
    if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) }
}

/// Held from probing a path to listening at it, so that of two racing listeners one wins.
#[derive(Debug)]
struct Lock {
    /// Removed before the file is closed. `None` for a file with contents, which is somebody's own.
    _claim: Option<PathClaim>,
    _file: Descriptor,
}

impl Lock {
    fn take(path: PathBuf) -> io::Result<Self> {
        let mut options = fs::File::options();
        options.write(true).create(true).mode(0o600);
        options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        loop {
            let file = options.open(&path)?;
            match flock(&file, FlockOperation::NonBlockingLockExclusive) {
                // Its holder is about to listen, or to find that somebody does.
                Err(Errno::WOULDBLOCK) => return Err(ErrorKind::AddrInUse.into()),
                outcome => outcome?,
            }
            let metadata = file.metadata()?;
            // The last holder may have removed the file between our opening and locking it.
            if metadata.nlink() > 0 {
                let ours = metadata.is_file() && metadata.len() == 0;
                if ours && metadata.mode() & 0o200 == 0 {
                    // The umask has taken away the right that the next listener opens it with.
                    file.set_permissions(fs::Permissions::from_mode(0o600))?;
                }
                let claim = ours.then(|| PathClaim::new(path, identity(&metadata)));
                return Ok(Self { _claim: claim, _file: Descriptor::new(file.into())? });
            }
        }
    }
}

/// Connects without blocking. `None` means that the listener's backlog is full.
pub fn dial(address: &Path) -> Result<Option<Socket>> {
    match try_connect(address) {
        Ok(socket) => Ok(Some(Socket::adopt(socket)?.ending_on_drop())),
        Err(Errno::AGAIN) => Ok(None),
        Err(Errno::NOENT | Errno::NOTSOCK) => {
            Err(failure("connect to", address, Errno::CONNREFUSED))
        }
        Err(errno) => Err(failure("connect to", address, errno)),
    }
}

fn try_connect(address: &Path) -> rustix::io::Result<OwnedFd> {
    let socket = flavour::stream_socket(AddressFamily::UNIX)?;
    with_address(address, |address| net::connect(&socket, address))?;
    Ok(socket)
}

fn with_address(
    path: &Path,
    call: impl FnOnce(&SocketAddrUnix) -> rustix::io::Result<()>,
) -> rustix::io::Result<()> {
    if path.as_os_str().len() <= flavour::PATH_LIMIT {
        return call(&SocketAddrUnix::new(path)?);
    }
    let (short, _folder) = flavour::shorten(path)?;
    call(&SocketAddrUnix::new(short)?)
}

fn failure(action: &str, address: &Path, cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    match Errno::from_io_error(&cause) {
        Some(Errno::NAMETOOLONG) => invalid(
            address,
            format_args!(
                "it has {} bytes, and a socket's path holds {}; choose a shorter one",
                address.as_os_str().len(),
                flavour::PATH_LIMIT
            ),
        ),
        Some(Errno::NOTDIR) => invalid(address, "part of it is not a folder; check the path"),
        _ if cause.kind() == ErrorKind::InvalidInput => {
            invalid(address, "it is not a file path; use one such as app.sock")
        }
        _ => Error::at_address(action, address.display(), cause),
    }
}

fn invalid(address: &Path, reason: impl std::fmt::Display) -> Error {
    Error::invalid_address(address.display(), reason)
}
