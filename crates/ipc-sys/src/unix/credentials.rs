//! Asking the kernel who is at the other end of a Unix socket.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};

use ipc_core::Credentials;

/// Reads a socket option that is a list of 32-bit numbers, and returns those that there were.
#[cfg(target_os = "linux")]
fn read_numbers<'a>(socket: BorrowedFd<'_>, option: i32, room: &'a mut [u32]) -> Option<&'a [u32]> {
    let (start, mut len) = (room.as_mut_ptr().cast(), size_of_val(room) as libc::socklen_t);
    // SAFETY: the kernel writes at most `len` bytes, and any bytes are valid numbers.
    let outcome =
        unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, option, start, &mut len) };
    room.get(..len as usize / 4).filter(|_| outcome == 0)
}

/// `None` unless it is a Unix socket. rustix's call cannot report the process id 0, which stands
/// for a peer in another PID namespace.
#[cfg(target_os = "linux")]
pub(super) fn peer_credentials(socket: BorrowedFd<'_>) -> Option<Credentials> {
    let &[pid, uid, gid] = read_numbers(socket, libc::SO_PEERCRED, &mut [0; 3])? else {
        return None;
    };
    // The portable flavour stands in for systems that do not tell the process.
    let pid = (pid != 0 && cfg!(not(ipc_portable))).then_some(pid);
    (uid != u32::MAX).then(|| Credentials::new(uid, gid, pid))
}

/// Whether `gid` is among the peer's supplementary groups.
#[cfg(target_os = "linux")]
pub(super) fn peer_has_group(socket: BorrowedFd<'_>, gid: u32) -> bool {
    const MOST_GROUPS: usize = 65_536;
    let room = &mut vec![0; MOST_GROUPS];
    read_numbers(socket, libc::SO_PEERGROUPS, room).is_some_and(|groups| groups.contains(&gid))
}

/// `None` unless it is a Unix socket.
#[cfg(not(target_os = "linux"))]
pub(super) fn peer_credentials(socket: BorrowedFd<'_>) -> Option<Credentials> {
    use rustix::net::{AddressFamily, getsockname};

    let (mut uid, mut gid) = (0, 0);
    let is_unix = getsockname(socket).ok()?.address_family() == AddressFamily::UNIX;
    // SAFETY: the call writes one id to each of the two places.
    let found = is_unix && unsafe { libc::getpeereid(socket.as_raw_fd(), &mut uid, &mut gid) } == 0;
    found.then(|| Credentials::new(uid, gid, None))
}

/// Only abstract names need the peer's groups, and only Linux has such names.
#[cfg(not(target_os = "linux"))]
pub(super) fn peer_has_group(_socket: BorrowedFd<'_>, _gid: u32) -> bool {
    false
}
