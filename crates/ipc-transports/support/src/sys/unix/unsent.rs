//! Asking whether a TCP socket still has output queued, which each system does in its own way.

#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd};

/// Whether a TCP socket holds bytes that it has not sent yet. False for any other socket.
#[cfg(target_os = "linux")]
pub(crate) fn has_unsent(socket: &impl AsFd) -> bool {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open, and this request writes one `c_int`.
    let outcome =
        unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::SIOCOUTQNSD as _, &raw mut bytes) };
    // The end of the stream counts as one byte.
    outcome == 0 && bytes > 1
}

/// Whether a TCP socket holds bytes that the peer has not acknowledged. A Unix socket holds none:
/// its bytes go straight to the peer's buffer.
#[cfg(target_vendor = "apple")]
pub(crate) fn has_unsent(socket: &impl AsFd) -> bool {
    let (mut bytes, mut len): (libc::c_int, _) = (0, size_of::<libc::c_int>() as libc::socklen_t);
    let (socket, value) = (socket.as_fd().as_raw_fd(), (&raw mut bytes).cast());
    // SAFETY: the descriptor is open, and `value` has room for the `len` bytes that are written.
    let outcome =
        unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_NWRITE, value, &raw mut len) };
    outcome == 0 && bytes > 0
}

/// No way to ask is known here, so a closing socket does not wait.
#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
pub(crate) fn has_unsent(_: &(impl AsFd + AsRawFd)) -> bool {
    false
}
