//! Listening sockets that a service manager has passed to this process.

#![allow(unsafe_code)]

use std::env;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, PoisonError};

use ipc_core::{AddressKind, Error, Info, Result};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{self, SocketAddrUnix, SocketType, sockopt};

use super::{Socket, flavour};

/// The descriptor of the first socket, as sd_listen_fds(3) has it.
const FIRST: RawFd = 3;
/// More descriptors than Linux gives a process by default.
const TOO_MANY: usize = 1 << 20;

/// Takes the sockets that systemd's socket activation has passed to this process, in the order of
/// the socket unit, for `listen_on`. They become close-on-exec. There are none if the process was
/// started in another way, on a second call, or after the process has taken them and then executed
/// a program.
///
/// # Errors
/// [`Error::Io`] if `LISTEN_FDS` is not a count, or only some of the descriptors that it counts
/// were inherited. No descriptor is then closed or changed.
pub fn inherited_sockets() -> Result<Vec<OwnedFd>> {
    take(|_| Ok(())).map(|(sockets, ())| sockets)
}

/// Like [`inherited_sockets`], with each socket's `FileDescriptorName=`. The names are `unknown` if
/// the service manager gives none. Only the first call of either function gets the sockets.
///
/// # Errors
/// Also [`Error::Io`] if `LISTEN_FDNAMES` does not have one name for each socket.
pub fn inherited_sockets_with_names() -> Result<Vec<(String, OwnedFd)>> {
    let (sockets, names) = take(|count| {
        let Some(names) = env::var_os("LISTEN_FDNAMES") else {
            return Ok(vec!["unknown".to_owned(); count]);
        };
        let names = Vec::from_iter(names.to_string_lossy().split(':').map(str::to_owned));
        if names.len() != count {
            return Err(misconfigured(format!("LISTEN_FDNAMES does not have {count} names")));
        }
        Ok(names)
    })?;
    Ok(names.into_iter().zip(sockets).collect())
}

/// Takes all the sockets or none. `describe` is given their number, and can still refuse them.
fn take<T: Default>(describe: impl FnOnce(usize) -> Result<T>) -> Result<(Vec<OwnedFd>, T)> {
    static TAKEN: Mutex<bool> = Mutex::new(false);
    if number("LISTEN_PID")? != Some(std::process::id() as usize) {
        return Ok(Default::default());
    }
    let mut taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
    let count = if *taken { 0 } else { number("LISTEN_FDS")?.unwrap_or(0) };
    if count > TOO_MANY {
        return Err(misconfigured(format!("LISTEN_FDS is {count}, which is too many")));
    }
    let counted = (FIRST..).take(count);
    // No safe function can unset the variables, so they outlast an `exec`. The sockets do not.
    if !counted.clone().any(is_inherited) {
        *taken = true;
        return Ok(Default::default());
    }
    if let Some(raw) = counted.clone().find(|&raw| !is_inherited(raw)) {
        return Err(misconfigured(format!(
            "LISTEN_FDS counts descriptor {raw}, which was not passed"
        )));
    }
    let description = describe(count)?;
    *taken = true;
    let own = |raw| {
        // SAFETY: it is open, the environment says that it was passed for this use, and `TAKEN`
        // lets it be taken once.
        let socket = unsafe { OwnedFd::from_raw_fd(raw) };
        // This fails only for a descriptor that is not open.
        let _ = fcntl_setfd(&socket, FdFlags::CLOEXEC);
        socket
    };
    Ok((counted.map(own).collect(), description))
}

/// What this process has opened for itself is close-on-exec, and what it inherited is not.
fn is_inherited(raw: RawFd) -> bool {
    // SAFETY: the call only reads the flags, and fails for a descriptor that is not open.
    unsafe { libc::fcntl(raw, libc::F_GETFD) == 0 }
}

/// The value of the environment's variable `name`, if it is set.
fn number(name: &str) -> Result<Option<usize>> {
    let Some(text) = env::var_os(name) else { return Ok(None) };
    let number = text.to_str().and_then(|text| text.trim().parse().ok());
    number.map(Some).ok_or_else(|| misconfigured(format!("{name} is {text:?}, not a number")))
}

fn misconfigured(fault: String) -> Error {
    let cause = std::io::Error::other(fault + "; check how the service starts");
    Error::io("take the inherited sockets", cause)
}

/// Checks that `socket` listens as the transport's own would, and returns it with its address.
pub fn adopt_listener(socket: OwnedFd, info: &Info) -> Result<(Socket, OsString)> {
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
