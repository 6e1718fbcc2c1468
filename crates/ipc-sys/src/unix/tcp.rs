//! TCP sockets. Their buffers are sized first, because a connection settles its window and the
//! length of its segments as it is made.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use ipc_core::Deadline;
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, AddressFamily, sockopt};

use super::{Socket, flavour};

/// A socket that does not block.
fn open(address: SocketAddr, buffer: Option<usize>) -> io::Result<Socket> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = Socket::adopt(flavour::stream_socket(family)?)?;
    ioctl_fionbio(&socket, true)?;
    // A listener may then have a port that a past connection or a passing client still holds.
    sockopt::set_socket_reuseaddr(&socket, true)?;
    if let Some(bytes) = buffer {
        socket.request_buffers(bytes);
    }
    Ok(socket)
}

/// Listens at `address`, and says which port that is.
pub fn listen_tcp(address: SocketAddr, buffer: Option<usize>) -> io::Result<(Socket, SocketAddr)> {
    let socket = open(address, buffer)?;
    net::bind(&socket, &address)?;
    socket.listen()?;
    let bound = net::getsockname(&socket)?.try_into()?;
    Ok((socket, bound))
}

/// Starts to connect. Call [`finish_tcp`] once the socket is writable.
pub fn start_tcp(peer: SocketAddr, buffer: Option<usize>, _: Deadline) -> io::Result<Socket> {
    let socket = open(peer, buffer)?.ending_on_drop();
    match net::connect(&socket, &peer) {
        Ok(()) | Err(Errno::INPROGRESS | Errno::INTR) => Ok(socket),
        Err(errno) => Err(errno.into()),
    }
}

/// Fails unless the socket has reached a listener.
pub fn finish_tcp(socket: &Socket) -> io::Result<()> {
    sockopt::socket_error(socket)??;
    // The kernel may pick the very port that is called, and TCP then connects the socket to itself.
    if net::getpeername(socket)? == Some(net::getsockname(socket)?) {
        // Closing with a reset frees the port at once.
        sockopt::set_socket_linger(socket, Some(Duration::ZERO))?;
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(ioctl_fionbio(socket, !flavour::BLOCKING_SOCKETS)?)
}
