//! A UDP socket that knows about forks, and keeps off the numbers of the standard streams.

#![allow(unsafe_code)]

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::ops::Deref;
#[cfg(unix)]
use std::{mem::ManuallyDrop, os::fd::AsFd, os::fd::AsRawFd, os::fd::FromRawFd};

#[cfg(unix)]
use ipc_sys::above_standard_streams;
#[cfg(unix)]
use ipc_sys::fork::Descriptor;

/// A bound socket. Its drop frees the port, even if a forked child has a copy that it has not used.
#[derive(Debug)]
pub(crate) struct Port {
    /// A view of `descriptor`, which is the one that closes it.
    #[cfg(unix)]
    socket: ManuallyDrop<UdpSocket>,
    #[cfg(unix)]
    descriptor: Descriptor,
    #[cfg(not(unix))]
    socket: UdpSocket,
}

impl Port {
    /// A socket at `address` that does not block.
    pub(crate) fn open(address: SocketAddr) -> io::Result<Self> {
        let port = Self::bind(address)?;
        port.set_nonblocking(true)?;
        Ok(port)
    }
}

#[cfg(unix)]
impl Port {
    fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = above_standard_streams(|| UdpSocket::bind(address))?;
        let descriptor = Descriptor::new(socket.into())?;
        descriptor.make_revocable();
        // SAFETY: the descriptor is open for as long as the view exists, which never closes it.
        let socket = unsafe { UdpSocket::from_raw_fd(descriptor.as_fd().as_raw_fd()) };
        Ok(Self { socket: ManuallyDrop::new(socket), descriptor })
    }

    /// False in a forked child that has not used it.
    pub(crate) fn is_owned(&self) -> bool {
        self.descriptor.is_owned()
    }
}

#[cfg(not(unix))]
impl Port {
    fn bind(address: SocketAddr) -> io::Result<Self> {
        UdpSocket::bind(address).map(|socket| Self { socket })
    }

    pub(crate) fn is_owned(&self) -> bool {
        true
    }
}

impl Deref for Port {
    type Target = UdpSocket;

    /// In a forked child, this takes the socket over.
    #[inline]
    fn deref(&self) -> &UdpSocket {
        #[cfg(unix)]
        let _ = self.descriptor.as_fd();
        &self.socket
    }
}
