//! `HOST:PORT` addresses, and TCP sockets at them.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, panic};

use ipc_core::{Error, Options, Result};
use ipc_sys::{self as sys, Socket};
use rustix::io::Errno;

/// What a client waits for before it has reached a listener's socket.
pub(super) const HOST: &str = "the host to answer";
/// One segment on loopback. With less, TCP keeps waiting for its timers, 40 to 200 ms at a time.
const LEAST_BUFFER: usize = 64 << 10;

/// The addresses of a host, which may still be being looked up.
#[derive(Debug)]
pub struct Lookup {
    found: Vec<SocketAddr>,
    thread: Option<JoinHandle<Result<Vec<SocketAddr>>>>,
}

impl Lookup {
    /// How soon to ask again whether it has finished.
    pub const RETRY: Duration = Duration::from_millis(1);

    /// Blocks until the addresses are known.
    pub fn now(address: &OsStr) -> Result<Self> {
        Ok(Self { found: resolve(address)?, thread: None })
    }

    /// Does not block. The system has only a blocking call for a name, so that gets a thread.
    pub fn start(address: &OsStr) -> Result<Self> {
        if address.to_string_lossy().parse::<SocketAddr>().is_ok() {
            return Self::now(address);
        }
        let name = address.to_owned();
        let thread =
            thread::Builder::new().name("ipc-look-up".into()).spawn(move || resolve(&name));
        let thread = thread.map_err(|cause| Error::io("start a thread to look up the host", cause));
        Ok(Self { found: Vec::new(), thread: Some(thread?) })
    }

    /// Hands over the addresses, once they are known.
    pub fn try_finish(&mut self) -> Result<Option<Vec<SocketAddr>>> {
        if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
            self.found = thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
        }
        Ok(self.thread.is_none().then(|| std::mem::take(&mut self.found)))
    }
}

/// The socket addresses to try for a listener at `address`: at least one.
pub fn resolve(address: &OsStr) -> Result<Vec<SocketAddr>> {
    let usable = usable(address)?;
    if usable.is_empty() {
        return Err(cannot_connect(address, io::ErrorKind::ConnectionRefused.into()));
    }
    Ok(usable)
}

/// The socket address to listen at: the first that `address` resolves to, since falling back would
/// let two listeners have one name.
pub fn resolve_own(address: &OsStr) -> Result<SocketAddr> {
    usable(address)?.first().copied().ok_or_else(|| {
        let reason = "this host has no IPv6; use an IPv4 address, such as 127.0.0.1";
        Error::invalid_address(address.to_string_lossy(), reason)
    })
}

/// What `address` names, less the IPv6 addresses that this host cannot reach. If that leaves none,
/// those of other hosts stay in, so that trying them gives the reason.
fn usable(address: &OsStr) -> Result<Vec<SocketAddr>> {
    let text = address.to_string_lossy();
    let found = text.to_socket_addrs().map(Vec::from_iter).and_then(|found| {
        if found.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(found) }
    });
    let found = found.map_err(|cause| {
        if cause.raw_os_error().is_some_and(|_| cfg!(unix)) {
            // The system failed, as for want of descriptors, and the name may well be right.
            return Error::io(format_args!("look up {text}"), cause);
        }
        let reason = format!("{cause}; write it as HOST:PORT, such as 127.0.0.1:7000");
        Error::invalid_address(text, reason)
    })?;
    let (mut missing, reachable): (Vec<_>, Vec<_>) = found.into_iter().partition(lacks_ipv6_route);
    missing.retain(|address| !address.ip().is_loopback());
    Ok(if reachable.is_empty() { missing } else { reachable })
}

fn lacks_ipv6_route(address: &SocketAddr) -> bool {
    if address.is_ipv4() || address.ip().is_unspecified() {
        return false;
    }
    // Connecting a UDP socket looks the route up and sends nothing. The port must not be 0.
    let mut target = *address;
    target.set_port(1);
    let outcome = UdpSocket::bind(any_local(target)).and_then(|socket| socket.connect(target));
    // Any other failure comes again when the address is used.
    let errno = outcome.err().as_ref().and_then(Errno::from_io_error);
    matches!(errno, Some(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL | Errno::NETUNREACH))
}

/// What to bind a socket to that is to reach `peer`, leaving the choice to the kernel.
pub fn any_local(peer: SocketAddr) -> SocketAddr {
    if peer.is_ipv4() {
        (Ipv4Addr::UNSPECIFIED, 0).into()
    } else {
        (Ipv6Addr::UNSPECIFIED, 0).into()
    }
}

/// The error for failing to bind `address`.
pub fn cannot_listen(address: &OsStr, cause: io::Error) -> Error {
    let address = address.to_string_lossy();
    if cause.kind() == io::ErrorKind::PermissionDenied {
        return Error::permission_denied(address, "choose a port from 1024 up, or run as root");
    }
    Error::at_address("listen at", address, cause)
}

/// The error for failing to make a TCP connection to `address`.
pub(crate) fn cannot_connect(address: &OsStr, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::TimedOut => Error::timed_out(HOST),
        _ => Error::at_address("connect to", address.to_string_lossy(), cause),
    }
}

/// The socket buffer size to ask for. There is none unless `options` has one, because setting it
/// turns off TCP's own tuning.
pub(crate) fn tcp_buffer(options: &Options) -> Option<usize> {
    options.get_socket_buffer().map(|bytes| bytes.max(LEAST_BUFFER))
}

pub(super) fn listen(address: &OsStr, options: &Options) -> Result<(Socket, SocketAddr)> {
    sys::listen_tcp(resolve_own(address)?, tcp_buffer(options))
        .map_err(|cause| cannot_listen(address, cause))
}
