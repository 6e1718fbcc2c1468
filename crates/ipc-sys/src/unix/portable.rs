//! What every Unix offers, within the limits of macOS. `linux.rs` documents the items.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io::IoSlice;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::io::{Errno, FdFlags, Result, fcntl_setfd, ioctl_fionbio};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

/// Whether [`Mapping::create`](super::Mapping::create) makes memory that the peer cannot shrink.
pub const SEALS: bool = false;
pub(super) const REMAPS: bool = false;
pub(super) const PATH_LIMIT: usize = 103;
/// macOS ignores `MSG_DONTWAIT` on a send.
pub(super) const BLOCKING_SOCKETS: bool = false;
pub(super) const SEND_FLAGS: SendFlags = SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as _);
pub(super) const RECV_HANDLE_FLAGS: RecvFlags = RecvFlags::empty();
/// Whether a read with no room for descriptors closes them.
pub const PLAIN_READS_CLOSE_FDS: bool = false;
pub(super) const PEEKS_FDS: bool = false;
pub(super) const HUNG_UP: PollFlags = PollFlags::HUP;
pub(super) const REFUSES_WHEN_BUSY: bool = true;
/// On macOS, `poll` sleeps through the closing of a FIFO's other end.
pub(super) const LONGEST_PIPE_SLEEP: Option<Duration> = Some(Duration::from_millis(20));

/// A child that another thread starts just before this call does inherit the descriptor.
pub(super) fn keep_from_children(descriptor: BorrowedFd<'_>) -> Result<()> {
    fcntl_setfd(descriptor, FdFlags::CLOEXEC)
}

fn private(descriptor: OwnedFd) -> Result<OwnedFd> {
    keep_from_children(descriptor.as_fd()).map(|()| descriptor)
}

pub(super) fn duplicate_onto(file: BorrowedFd<'_>, target: &mut OwnedFd) -> Result<()> {
    rustix::io::dup2(file, target).and_then(|()| keep_from_children(target.as_fd()))
}

pub(super) fn write_quietly(_: BorrowedFd<'_>, _: &[IoSlice<'_>]) -> Option<Result<usize>> {
    None
}

pub(super) fn has_most_mappings() -> bool {
    false
}

pub(super) fn allocate(_file: BorrowedFd<'_>, _start: u64, _len: u64) -> Result<()> {
    Err(Errno::NOTSUP)
}

pub(super) fn stream_socket(family: AddressFamily) -> Result<OwnedFd> {
    let socket = private(net::socket(family, SocketType::STREAM, None)?)?;
    ioctl_fionbio(&socket, true).map(|()| socket)
}

pub(super) fn socket_pair(kind: SocketType) -> Result<(OwnedFd, OwnedFd)> {
    let (one, other) = net::socketpair(AddressFamily::UNIX, kind, SocketFlags::empty(), None)?;
    Ok((private(one)?, private(other)?))
}

pub(super) fn accept(listener: BorrowedFd<'_>) -> Result<OwnedFd> {
    private(net::accept(listener)?)
}

/// macOS does not answer `SO_ACCEPTCONN`, so this only checks that the socket is not connected.
pub(super) fn is_listening(socket: &OwnedFd) -> bool {
    net::getpeername(socket).is_err()
}

pub(super) fn abstract_address(_name: &[u8]) -> Option<Result<SocketAddrUnix>> {
    None
}

pub(super) fn address_bytes(address: &SocketAddrUnix) -> Vec<u8> {
    address.path_bytes().unwrap_or_default().to_vec()
}

pub(super) fn shorten(_path: &Path) -> Result<(PathBuf, OwnedFd)> {
    Err(Errno::NAMETOOLONG)
}

/// The kernel sizes a pipe by itself.
pub(super) fn resize_pipe(_pipe: BorrowedFd<'_>, _bytes: usize) {}

pub(super) fn skip_access_times(_: BorrowedFd<'_>) {}

/// The CPU that this thread runs on, where the system tells.
pub fn current_cpu() -> Option<u32> {
    None
}

/// An unlinked POSIX shared memory object. macOS lets its size be set once, in whole pages.
pub(super) fn anonymous_memory(size: u64) -> Result<OwnedFd> {
    let memory = super::unnamed_shared_memory()?;
    let size = size.checked_next_multiple_of(rustix::param::page_size() as u64);
    let size = size.ok_or(Errno::FBIG)?;
    super::check_file_size(size)?;
    rustix::fs::ftruncate(&memory, size)?;
    Ok(memory.into())
}

/// There are no seals to ask for, so the peer is trusted.
pub(super) fn lacks_seal(_memory: BorrowedFd<'_>) -> bool {
    false
}

/// Does nothing: `madvise` has no portable flag for this.
pub(super) unsafe fn skip_in_dumps(_start: *mut c_void, _len: usize) {}

/// Does nothing: `madvise` has no portable flag for this.
pub(super) unsafe fn skip_in_children(_start: *mut c_void, _len: usize) {}

/// The pages come as they are touched.
pub(super) unsafe fn populate(_start: *mut c_void, _len: usize) -> Result<()> {
    Ok(())
}

/// A shared object's pages stay until it is closed.
pub(super) unsafe fn discard(_start: *mut c_void, _len: usize, _whole: (*mut c_void, usize)) {}

pub(super) unsafe fn remap(_start: *mut c_void, _len: usize, _new: usize) -> Result<*mut c_void> {
    Err(Errno::NOTSUP)
}

pub(super) unsafe fn move_over(_from: *mut c_void, _to: *mut c_void, _len: usize) -> Result<()> {
    Err(Errno::NOTSUP)
}
