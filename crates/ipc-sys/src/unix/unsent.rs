//! What a TCP socket has yet to deliver, which each system tells in its own way.
#![allow(unsafe_code)]

use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, RawFd};

use rustix::net::{getpeername, getsockname};

/// How many bytes of a TCP socket's output a reset would now destroy, its end included. `None` once
/// the connection has been reset.
pub fn undelivered(socket: &impl AsFd) -> Option<usize> {
    let peer = SocketAddr::try_from(getpeername(socket).ok()??).ok()?.ip();
    let own = SocketAddr::try_from(getsockname(socket).ok()?).ok()?.ip();
    let is_local = peer == own || peer.to_canonical().is_loopback();
    Some(queued(socket.as_fd().as_raw_fd(), is_local).try_into().unwrap_or(0))
}

/// After a reset: whether some of the output had not been sent. The end counts as one byte.
pub fn has_lost_output(socket: &impl AsFd) -> bool {
    queued(socket.as_fd().as_raw_fd(), true) > 1
}

/// For a peer on this machine, counts only unsent bytes: what is sent has arrived, and its
/// acknowledgement can take 40 ms. For any other peer, counts unacknowledged bytes too.
#[cfg(target_os = "linux")]
fn queued(socket: RawFd, is_local: bool) -> libc::c_int {
    let (request, mut bytes) = (if is_local { libc::SIOCOUTQNSD as _ } else { libc::TIOCOUTQ }, 0);
    // SAFETY: the descriptor is open, and these requests write one `c_int` or nothing.
    unsafe { libc::ioctl(socket, request, &raw mut bytes) };
    bytes
}

#[cfg(target_vendor = "apple")]
fn queued(socket: RawFd, _is_local: bool) -> libc::c_int {
    let (mut bytes, mut len): (libc::c_int, _) = (0, size_of::<libc::c_int>() as libc::socklen_t);
    let value = (&raw mut bytes).cast();
    // SAFETY: the descriptor is open, and `value` has room for the `len` bytes that are written.
    unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_NWRITE, value, &raw mut len) };
    bytes
}

/// No way to ask is known here, so a closing socket does not wait.
#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn queued(_socket: RawFd, _is_local: bool) -> libc::c_int {
    0
}

/// Has the process call `finish` when it exits normally.
pub(crate) fn at_exit(finish: extern "C" fn()) {
    // SAFETY: the function takes no arguments. Only a lack of memory makes the call fail, and the
    // exit then does not wait.
    unsafe { libc::atexit(finish) };
}
