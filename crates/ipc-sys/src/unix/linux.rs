//! What Linux offers beyond the other Unix systems.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::io::{BufRead, BufReader, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::fs::{self, FallocateFlags, MemfdFlags, Mode, OFlags, SealFlags};
use rustix::io::{Errno, ReadWriteFlags, Result};
use rustix::mm::{self, Advice, MlockFlags, MremapFlags, madvise};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

/// Whether [`Mapping::create`](super::Mapping::create) makes memory that the peer cannot shrink.
pub const SEALS: bool = true;
/// Whether [`remap`] can change the size of a mapping.
pub(super) const REMAPS: bool = true;
/// The most bytes in a socket's path.
pub(super) const PATH_LIMIT: usize = 107;
/// Whether a socket can stay in blocking mode, with a flag on each call that must not block.
pub(super) const BLOCKING_SOCKETS: bool = true;
pub(super) const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
pub(super) const RECV_HANDLE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
/// Whether a read with no room for descriptors closes them. Elsewhere they would leak.
pub const PLAIN_READS_CLOSE_FDS: bool = true;
/// Whether a read that only peeks gets copies of the descriptors, and leaves them queued.
pub(super) const PEEKS_FDS: bool = true;
/// Whether a listener with a full backlog refuses a client, just as a dead one does.
pub(super) const REFUSES_WHEN_BUSY: bool = false;
/// How long a wait on a pipe may sleep, if the pipe's end might not wake it.
pub(super) const LONGEST_PIPE_SLEEP: Option<Duration> = None;

/// Keeps a descriptor from `accept`, `recvmsg` or the like out of children. On Linux the call's
/// close-on-exec flag has already done so.
pub(super) fn keep_from_children(_: BorrowedFd<'_>) -> Result<()> {
    Ok(())
}

/// Makes `target` refer to `file`, and keeps it out of programs that are started.
pub(super) fn duplicate_onto(file: BorrowedFd<'_>, target: &mut OwnedFd) -> Result<()> {
    rustix::io::dup3(file, target, rustix::io::DupFlags::CLOEXEC)
}

/// Writes to a pipe so that its closed end raises no signal. `None` before Linux 6.18.
#[inline]
pub(super) fn write_quietly(pipe: BorrowedFd<'_>, parts: &[IoSlice<'_>]) -> Option<Result<usize>> {
    const RWF_NOSIGNAL: ReadWriteFlags = ReadWriteFlags::from_bits_retain(0x100);
    match rustix::io::pwritev2(pipe, parts, u64::MAX, RWF_NOSIGNAL) {
        // A sandbox may refuse a call that it does not know with `EPERM`.
        Err(Errno::NOTSUP | Errno::NOSYS | Errno::PERM) => None,
        outcome => Some(outcome),
    }
}

/// The `poll` event which says that a peer sends no more, though input may be left to read.
pub(super) const HUNG_UP: PollFlags = PollFlags::RDHUP;

/// Whether this process has about as many mappings as `vm.max_map_count` allows.
pub(super) fn has_most_mappings() -> bool {
    let most = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
    let (Ok(most), Ok(maps)) = (most.trim().parse::<usize>(), File::open("/proc/self/maps")) else {
        return false;
    };
    // Moving a mapping needs a few to spare.
    BufReader::new(maps).split(b'\n').map_while(|line| line.ok()).count() + 8 >= most
}

pub(super) fn allocate(file: BorrowedFd<'_>, start: u64, len: u64) -> Result<()> {
    fs::fallocate(file, FallocateFlags::empty(), start, len)
}

/// A socket that does not block.
pub(super) fn stream_socket(family: AddressFamily) -> Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    net::socket_with(family, SocketType::STREAM, flags, None)
}

pub(super) fn socket_pair(kind: SocketType) -> Result<(OwnedFd, OwnedFd)> {
    net::socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)
}

pub(super) fn accept(listener: BorrowedFd<'_>) -> Result<OwnedFd> {
    net::accept_with(listener, SocketFlags::CLOEXEC)
}

pub(super) fn is_listening(socket: &OwnedFd) -> bool {
    net::sockopt::socket_acceptconn(socket) == Ok(true)
}

/// The address of an abstract name, or `None` where the system has no such names.
pub(super) fn abstract_address(name: &[u8]) -> Option<Result<SocketAddrUnix>> {
    Some(SocketAddrUnix::new_abstract_name(name))
}

/// A path, or a NUL byte and an abstract name.
pub(super) fn address_bytes(address: &SocketAddrUnix) -> Vec<u8> {
    match address.abstract_name() {
        Some(name) => [&[0], name].concat(),
        None => address.path_bytes().unwrap_or_default().to_vec(),
    }
}

/// A short name for a path in a deep folder, valid while the descriptor is open.
pub(super) fn shorten(path: &Path) -> Result<(PathBuf, OwnedFd)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::NAMETOOLONG)?;
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let folder =
        fs::open(folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let short = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
    if !short.exists() {
        return Err(Errno::NAMETOOLONG);
    }
    Ok((short.join(name), folder))
}

pub(super) fn resize_pipe(pipe: BorrowedFd<'_>, bytes: usize) {
    // A refusal leaves the default size, which only costs speed.
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
}

/// Each read of a FIFO would update its access time, which takes a tenth of a round trip.
pub(super) fn skip_access_times(pipe: BorrowedFd<'_>) {
    // Only the owner may ask, and a refusal only costs speed.
    let _ = fs::fcntl_getfl(pipe).and_then(|flags| fs::fcntl_setfl(pipe, flags | OFlags::NOATIME));
}

/// The CPU that this thread runs on, where the system tells.
pub fn current_cpu() -> Option<u32> {
    // SAFETY: the call has no preconditions.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

/// Memory with no name that can neither shrink nor grow. It is not in any mount, so a full
/// `/dev/shm` does not matter, and it goes when its last user does.
pub(super) fn anonymous_memory(size: u64) -> Result<OwnedFd> {
    super::check_file_size(size)?;
    let memory =
        fs::memfd_create("ipc-transport", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&memory, size)?;
    fs::fcntl_add_seals(&memory, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(memory)
}

/// Whether the peer could make a mapping of `memory` fault, by shrinking it or by choosing huge
/// pages that may run out.
pub(super) fn lacks_seal(memory: BorrowedFd<'_>) -> bool {
    !fs::fcntl_get_seals(memory).is_ok_and(|seals| seals.contains(SealFlags::SHRINK))
        || !fs::fstatfs(memory).is_ok_and(|system| system.f_type == libc::TMPFS_MAGIC as fs::FsWord)
}

/// Keeps a sparse mapping out of core dumps, which would fill all of it in.
///
/// # Safety
/// The range is a mapping of ours.
pub(super) unsafe fn skip_in_dumps(start: *mut c_void, len: usize) {
    // SAFETY: the caller's promise; the contents do not change.
    // A refusal only makes a dump larger.
    let _ = unsafe { madvise(start, len, Advice::LinuxDontDump) };
}

/// Leaves a hole in place of a mapping in forked children.
///
/// # Safety
/// The range is a mapping of ours, which no child uses.
pub(super) unsafe fn skip_in_children(start: *mut c_void, len: usize) {
    // SAFETY: the caller's promise. After a refusal, a child only holds the memory for longer.
    let _ = unsafe { madvise(start, len, Advice::LinuxDontFork) };
}

/// Faults pages in, in one call and with an error where touching them would raise `SIGBUS`.
///
/// # Safety
/// The range is page-aligned and within a mapping of ours.
pub(super) unsafe fn populate(start: *mut c_void, len: usize) -> Result<()> {
    // SAFETY: the caller's promise; the contents do not change.
    match unsafe { madvise(start, len, Advice::LinuxPopulateWrite) } {
        Err(errno @ (Errno::NOMEM | Errno::FAULT)) => Err(errno),
        // Kernels before 5.14 lack the call. The pages then come as they are touched.
        _ => Ok(()),
    }
}

/// Gives pages back to the system, for both sides. `whole` is the mapping that they are in.
///
/// # Safety
/// The range is page-aligned, within `whole`, a shared mapping of ours, and not borrowed.
pub(super) unsafe fn discard(start: *mut c_void, len: usize, whole: (*mut c_void, usize)) {
    // SAFETY: the caller's promise; locking changes no contents.
    unsafe {
        let remove = || madvise(start, len, Advice::LinuxRemove);
        // After `mlockall` the pages must be unlocked first. Unlocking only these would split the
        // mapping, which could then not be resized. A refusal leaves the memory in use, no more.
        if remove() == Err(Errno::INVAL) && mm::munlock(whole.0, whole.1).is_ok() {
            let _ = remove();
            let _ = mm::mlock_with(whole.0, whole.1, MlockFlags::ONFAULT);
        }
    }
}

/// Changes the size of a mapping, and returns where it now starts.
///
/// # Safety
/// The range is a whole mapping of ours, and no pointer into it is used again.
pub(super) unsafe fn remap(start: *mut c_void, len: usize, new_len: usize) -> Result<*mut c_void> {
    // SAFETY: the caller's promise.
    unsafe { mm::mremap(start, len, new_len, MremapFlags::MAYMOVE) }
}

/// Moves a mapping to the place of another of the same size, in one step.
///
/// # Safety
/// Both ranges are whole mappings of ours, and no pointer into the first is used again.
pub(super) unsafe fn move_over(from: *mut c_void, to: *mut c_void, len: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { mm::mremap_fixed(from, len, len, MremapFlags::MAYMOVE, to) }.map(drop)
}
