//! All that differs between platforms.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(unix))]
mod other;
#[cfg(unix)]
pub(crate) mod signals;
#[cfg(unix)]
mod unix;

#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(crate) use not_linux::*;
#[cfg(not(unix))]
pub(crate) use other::*;
#[cfg(unix)]
pub(crate) use unix::*;

#[cfg(not(target_os = "linux"))]
mod not_linux {
    use std::io;
    use std::net::Ipv4Addr;

    /// Not offered here: a peer ends when its control socket closes, or with its group.
    pub(crate) fn die_with_parent() {}

    pub(crate) fn mount_own_shared_memory(_options: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn loopback() -> Ipv4Addr {
        Ipv4Addr::LOCALHOST
    }
}
