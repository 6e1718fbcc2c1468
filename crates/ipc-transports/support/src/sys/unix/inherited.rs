//! Listening sockets that a service manager has passed to this process.

#![allow(unsafe_code)]

use std::env;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};

use ipc_core::{AddressKind, Error, Info, Result};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{self, SocketAddrUnix, SocketType, sockopt};

use super::{Socket, flavour};

/// The descriptor of the first socket, as sd_listen_fds(3) has it.
const FIRST: RawFd = 3;

/// Takes the sockets that systemd's socket activation has passed to this process, in the order of
/// the socket unit, for `listen_on`. There are none if the process was started in another way, or
/// on a second call.
///
/// # Errors
/// [`Error::Io`] if `LISTEN_FDS` counts a descriptor that was not inherited.
pub fn inherited_sockets() -> Result<Vec<OwnedFd>> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    let number = |name| env::var(name).ok()?.trim().parse::<u32>().ok();
    if number("LISTEN_PID") != Some(std::process::id()) || TAKEN.swap(true, Ordering::Relaxed) {
        return Ok(Vec::new());
    }
    (FIRST..).take(number("LISTEN_FDS").unwrap_or(0) as usize).map(take).collect()
}

fn take(raw: RawFd) -> Result<OwnedFd> {
    let action = format!("take descriptor {raw}");
    // SAFETY: the call only reads the flags, and fails for a descriptor that is not open.
    // What this process has opened for itself is close-on-exec, and what it inherited is not.
    if unsafe { libc::fcntl(raw, libc::F_GETFD) } != 0 {
        let cause = "LISTEN_FDS counts it, but it was not inherited; check how the service starts";
        return Err(Error::io(action, std::io::Error::other(cause)));
    }
    // SAFETY: it is open, the environment says that it was passed for this use, and it is taken once.
    let socket = unsafe { OwnedFd::from_raw_fd(raw) };
    fcntl_setfd(&socket, FdFlags::CLOEXEC).map_err(|errno| Error::io(action, errno))?;
    Ok(socket)
}

/// Checks that `socket` listens as the transport's own would, and returns it with its address.
pub(crate) fn adopt_listener(socket: OwnedFd, info: &Info) -> Result<(Socket, OsString)> {
    let (name, is_tcp) = (info.name, info.address == AddressKind::HostPort);
    let wrong = |found: &str| {
        let wanted = if is_tcp { "TCP" } else { "Unix stream" };
        Error::invalid_address(
            format_args!("in descriptor {}", socket.as_raw_fd()),
            format_args!(
                "it {found}, and {name} needs a listening {wanted} socket; \
                 with systemd, use ListenStream= and Accept=no"
            ),
        )
    };
    if sockopt::socket_type(&socket).map_err(|_| wrong("is not a socket"))? != SocketType::STREAM {
        return Err(wrong("is not a stream socket"));
    }
    if !flavour::is_listening(&socket) {
        return Err(wrong("does not listen"));
    }
    let failed = |errno| Error::io("take over a listening socket", errno);
    let bound = net::getsockname(&socket).map_err(failed)?;
    let address = if is_tcp {
        SocketAddr::try_from(bound).map_err(|_| wrong("is not a TCP socket"))?.to_string().into()
    } else {
        let bound = SocketAddrUnix::try_from(bound).map_err(|_| wrong("is not a Unix socket"))?;
        OsStr::from_bytes(&flavour::address_bytes(&bound)).to_owned()
    };
    fcntl_setfd(&socket, FdFlags::CLOEXEC).map_err(failed)?;
    // Other processes may accept on it meanwhile, so it must not block even for a moment.
    Ok((Socket::adopt_as(socket, false)?, address))
}
