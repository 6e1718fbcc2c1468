//! `HOST:PORT` addresses, and TCP sockets at them.

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use ipc_core::{Deadline, Error, Options, Result};

use super::client::ACCEPT;
use crate::sys::Socket;

/// The socket addresses that `address` names: at least one.
pub fn resolve(address: &OsStr) -> Result<Vec<SocketAddr>> {
    let text = address.to_string_lossy();
    let found = text.to_socket_addrs().map(Vec::from_iter).and_then(|found| {
        if found.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(found) }
    });
    found.map_err(|cause| {
        let reason = format!("{cause}; write it as HOST:PORT, such as 127.0.0.1:7000");
        Error::invalid_address(text, reason)
    })
}

/// The one to listen at: the first, since falling back would let two listeners have one name.
pub fn resolve_own(address: &OsStr) -> Result<SocketAddr> {
    Ok(resolve(address)?[0])
}

/// What to bind a socket to that is to reach `peer`, leaving the choice to the kernel.
pub fn any_local(peer: SocketAddr) -> SocketAddr {
    if peer.is_ipv4() {
        (Ipv4Addr::UNSPECIFIED, 0).into()
    } else {
        (Ipv6Addr::UNSPECIFIED, 0).into()
    }
}

pub(super) fn listen(address: &OsStr, options: &Options) -> Result<(Socket, SocketAddr)> {
    let failed = |cause| Error::at_address("listen at", address.to_string_lossy(), cause);
    let listener = TcpListener::bind(resolve_own(address)?).map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    let socket = Socket::adopt(listener)?;
    size_buffers(&socket, options);
    socket.listen().map_err(failed)?;
    Ok((socket, bound))
}

pub(super) fn connect(address: &OsStr, options: &Options, deadline: Deadline) -> Result<Socket> {
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for candidate in resolve(address)? {
        outcome = match deadline.remaining() {
            Some(left) => {
                TcpStream::connect_timeout(&candidate, left.max(Duration::from_millis(1)))
            }
            None => TcpStream::connect(candidate),
        };
        if outcome.is_ok() {
            break;
        }
    }
    connected(outcome, address, options)
}

/// The socket, or the error, for the outcome of connecting to `address`.
pub(crate) fn connected(
    outcome: io::Result<TcpStream>,
    address: &OsStr,
    options: &Options,
) -> Result<Socket> {
    let socket = Socket::adopt(outcome.map_err(|cause| match cause.kind() {
        io::ErrorKind::TimedOut => Error::timed_out(ACCEPT),
        _ => Error::at_address("connect to", address.to_string_lossy(), cause),
    })?)?;
    size_buffers(&socket, options);
    Ok(socket)
}

/// Leaves the sizes alone unless asked: setting them turns off TCP's own tuning.
fn size_buffers(socket: &Socket, options: &Options) {
    if let Some(bytes) = options.get_socket_buffer() {
        socket.request_buffers(bytes);
    }
}
