//! What iceoryx2 leaves undone for its files: permissions, reserved space and close-on-exec.

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::fmt::Debug;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::ptr;

use ipc_core::{Error, Result};
use ipc_sys::check_file_size;
use rustix::fs::{FallocateFlags, Mode, OFlags, fallocate, fstat, statvfs};
use rustix::io::{Errno, FdFlags, fcntl_setfd, retry_on_intr};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use rustix::process::geteuid;

use crate::sample::{SAMPLE, Size};

/// The folder with iceoryx2's files. It is the one that lists its shared memory, which the two
/// sides must have in common anyway, and unlike `TMPDIR` it is always short and plain enough.
pub(crate) const ROOT: &str = if cfg!(target_os = "linux") { "/dev/shm" } else { "/tmp" };

/// The most descriptors that one side's setting up takes.
const DESCRIPTORS: usize = 36;

/// The folder that lists this process's descriptors.
const OPEN_FILES: &str = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };

/// Who, beside this user, may open the files.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Access {
    owner: Option<u32>,
    group: Option<u32>,
}

impl Access {
    pub(crate) fn group(group: Option<u32>) -> Self {
        Self { owner: None, group }
    }

    /// What the listener at `socket` needs: the group that it admits, and, if this client is root,
    /// ownership of the files. An abstract name has no file to tell, so there it is the client's
    /// own `group`.
    pub(crate) fn like(socket: &Path, group: Option<u32>) -> Self {
        let (Ok(socket), user) = (fs::metadata(socket), geteuid()) else {
            return Self::group(group);
        };
        let group = (socket.mode() & 0o060 != 0).then(|| socket.gid());
        if user.is_root() {
            // A listener that bound the path as root may have become a member of the group since.
            Self { owner: Some(socket.uid()), group }
        } else {
            Self::group(group.filter(|_| socket.uid() != user.as_raw()))
        }
    }
}

/// Fails if setting up one side would run into a limit. iceoryx2 would not say which, and would
/// take a `SIGBUS` for want of memory and a `SIGXFSZ` for too large a file.
pub(crate) fn check_supplies(limit: usize) -> Result<()> {
    // More than the size of each publisher's memory. A side maps its own and the peer's.
    let [small, large] = [Size::Small, Size::Large]
        .map(|size| size.capacity(limit).saturating_mul(size.depth()).saturating_add(4 * SAMPLE));
    let (file, mapped) = (small.max(large), small.saturating_add(large).saturating_mul(2));
    check_file_size(file as u64).map_err(|errno| {
        Error::io(format_args!("make iceoryx2's sparse file of {file} bytes"), errno)
    })?;
    check_address_space(mapped).map_err(|errno| {
        Error::io(format_args!("map the {mapped} bytes that iceoryx2 needs"), errno)
    })?;
    if !Path::new(OPEN_FILES).exists() {
        return Err(Error::unsupported("iceoryx2 needs /proc; mount it, or use shm_ring"));
    }
    let reserve = || -> io::Result<u64> {
        let root = File::open(ROOT)?;
        (1..DESCRIPTORS).map(|_| root.try_clone()).collect::<io::Result<Vec<_>>>()?;
        let space = statvfs(ROOT)?;
        // A mount with no limit has no blocks at all.
        Ok(if space.f_blocks == 0 { u64::MAX } else { space.f_bavail * space.f_frsize })
    };
    let free = reserve().map_err(|cause| {
        Error::io(format_args!("open the {DESCRIPTORS} files that iceoryx2 needs in {ROOT}"), cause)
    })?;
    // A page or two of each chunk, and the queues.
    let needed = 2 * Size::Small.depth() * rustix::param::page_size();
    if free < needed as u64 { Err(shortage(needed)) } else { Ok(()) }
}

/// Fails unless `size` more bytes can be mapped.
fn check_address_space(size: usize) -> rustix::io::Result<()> {
    // SAFETY: the kernel picks the address, and nothing refers to the mapping when it is removed.
    unsafe {
        let start = mmap_anonymous(ptr::null_mut(), size, ProtFlags::empty(), MapFlags::PRIVATE)?;
        munmap(start, size)
    }
}

/// The error for not getting `bytes` of shared memory.
pub(crate) fn shortage(bytes: usize) -> Error {
    let action = format!("get {bytes} bytes in {ROOT} (free some, or make the mount larger)");
    Error::io(action, Errno::NOSPC)
}

/// Readies this user's files at and below `paths` for use.
pub(crate) fn settle(paths: &[PathBuf], access: Access) -> io::Result<()> {
    let mut inodes = HashSet::new();
    for path in paths {
        settle_one(path, access, &mut inodes)?;
    }
    close_on_exec(&inodes)
}

fn settle_one(path: &Path, access: Access, inodes: &mut HashSet<(u64, u64)>) -> io::Result<()> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut metadata = fs::symlink_metadata(path)?;
    if metadata.uid() != geteuid().as_raw() {
        return Ok(());
    }
    // Outside Linux such a file only names a shared memory object.
    let is_memory =
        cfg!(target_os = "linux") && metadata.is_file() && path.parent() == Some(Path::new(ROOT));
    if metadata.is_dir() {
        // Its contents come first, while nobody else can enter.
        for entry in fs::read_dir(path)? {
            settle_one(&entry?.path(), access, inodes)?;
        }
    } else if metadata.nlink() > 1 || !metadata.is_file() {
        return Err(ErrorKind::InvalidData.into());
    }
    let mode = if is_memory { OFlags::RDWR } else { OFlags::RDONLY };
    let file = File::from(rustix::fs::open(path, flags | mode, Mode::empty())?);
    metadata = file.metadata()?;
    inodes.insert(identity(&fstat(&file)?));
    // The chunks get their memory as they are used.
    if is_memory && (1..SAMPLE as u64).contains(&metadata.len()) {
        retry_on_intr(|| fallocate(&file, FallocateFlags::empty(), 0, metadata.len()))?;
    }
    let own = metadata.mode() & 0o700;
    let shared = if metadata.is_dir() { 0o050 } else { own >> 3 };
    let mode = if access.group.is_some() { own | shared } else { own };
    fchown(&file, access.owner, access.group)?;
    file.set_permissions(Permissions::from_mode(mode))
}

#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
fn identity(status: &rustix::fs::Stat) -> (u64, u64) {
    (status.st_dev as u64, status.st_ino as u64)
}

/// Keeps this process's descriptors for `inodes` out of its children.
fn close_on_exec(inodes: &HashSet<(u64, u64)>) -> io::Result<()> {
    for entry in fs::read_dir(OPEN_FILES)? {
        let Some(number) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) else {
            continue;
        };
        // SAFETY: another thread may have closed the descriptor, which only makes `fstat` fail. One
        // that leads to our files belongs to the ports that the caller holds, and so stays open.
        let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
        if fstat(descriptor).is_ok_and(|status| inodes.contains(&identity(&status))) {
            fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
        }
    }
    Ok(())
}

/// The error for iceoryx2's failing to do `action`.
#[cold]
pub(crate) fn refusal(action: &str, cause: impl Debug) -> Error {
    let cause = format!("{cause:?}; check that both sides can write to {ROOT}");
    Error::io(format_args!("have iceoryx2 {action}"), io::Error::other(cause))
}
