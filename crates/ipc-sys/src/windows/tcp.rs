//! TCP sockets. Their buffers are sized first, because a connection settles its window as it is
//! made.

#![allow(unsafe_code)]

use std::io;
use std::net::SocketAddr;
use std::os::windows::io::AsRawSocket;
use std::ptr;
use std::time::Duration;

use ipc_core::Deadline;
use socket2::{Domain, Type};
use windows_sys::Win32::Networking::WinSock::{IOC_IN, IOC_VENDOR, SOCKET, WSAIoctl};

use super::Socket;
use super::socket::{Origin, request_buffers};

/// Asks for the longest backlog that the system thinks reasonable. Only a socket's first `listen`
/// sets it.
const BACKLOG: i32 = i32::MAX;

fn open(address: SocketAddr, buffer: Option<usize>) -> io::Result<socket2::Socket> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if let Some(bytes) = buffer {
        request_buffers(&socket, bytes);
    }
    Ok(socket)
}

/// Listens at `address`, and says which port that is.
pub fn listen_tcp(address: SocketAddr, buffer: Option<usize>) -> io::Result<(Socket, SocketAddr)> {
    listen_as(Origin::Plain, address, buffer)
}

pub(super) fn listen_as(
    origin: Origin,
    address: SocketAddr,
    buffer: Option<usize>,
) -> io::Result<(Socket, SocketAddr)> {
    let socket = open(address, buffer)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    let bound = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidData)?;
    Ok((Socket::new(socket.into(), origin)?, bound))
}

/// Connects. Unlike on Unix this blocks, so [`finish_tcp`] has nothing left to do.
pub fn start_tcp(
    peer: SocketAddr,
    buffer: Option<usize>,
    deadline: Deadline,
) -> io::Result<Socket> {
    let socket = open(peer, buffer)?;
    if peer.ip().to_canonical().is_loopback() {
        take_first_refusal(&socket);
    }
    let connected = match deadline.remaining() {
        Some(left) => socket.connect_timeout(&peer.into(), left.max(Duration::from_millis(1))),
        None => socket.connect(&peer.into()),
    };
    connected.map_err(|cause| match cause.kind() {
        // This is socket2's word for a connection that was made, and hung up at once.
        io::ErrorKind::Other => io::ErrorKind::ConnectionReset.into(),
        _ => cause,
    })?;
    // The system may pick the very port that is called, and TCP then connects the socket to itself.
    if socket.local_addr()? == socket.peer_addr()? {
        // Closing with a reset frees the port at once.
        socket.set_linger(Some(Duration::ZERO))?;
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Socket::new(socket.into(), Origin::Plain)
}

/// Does nothing, because [`start_tcp`] has already connected.
pub fn finish_tcp(_: &Socket) -> io::Result<()> {
    Ok(())
}

/// Windows answers a refusal by trying again for two seconds. Loopback loses nothing, so there one
/// try is enough. A system that lacks the setting only takes those seconds, so a failure is
/// ignored.
fn take_first_refusal(socket: &socket2::Socket) {
    const SIO_TCP_INITIAL_RTO: u32 = IOC_IN | IOC_VENDOR | 17;
    /// `TCP_INITIAL_RTO_PARAMETERS` of `<mstcpip.h>`.
    #[repr(C)]
    struct Parameters {
        round_trip: u16,
        retransmissions: u8,
    }
    // The header's values for "unspecified" and "none".
    let parameters = Parameters { round_trip: u16::MAX, retransmissions: u8::MAX - 1 };
    let mut returned = 0;
    // SAFETY: the socket is open, the input has the length that is given, there is no output, and
    // the call is not overlapped, so it keeps no pointer.
    unsafe {
        WSAIoctl(
            socket.as_raw_socket() as SOCKET,
            SIO_TCP_INITIAL_RTO,
            (&raw const parameters).cast(),
            size_of::<Parameters>() as u32,
            ptr::null_mut(),
            0,
            &raw mut returned,
            ptr::null_mut(),
            None,
        )
    };
}
