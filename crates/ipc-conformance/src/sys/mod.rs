//! All that differs between platforms.

#[cfg(target_os = "linux")]
pub(crate) mod condition;
#[cfg(target_os = "linux")]
pub(crate) mod fork;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(unix))]
mod other;
#[cfg(target_os = "linux")]
pub(crate) mod seccomp;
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

/// Runs `accept`. The system layer of macOS holds the client's sockets on a thread until just after
/// that, so on Linux this also waits for the thread's end.
#[cfg(all(target_os = "linux", ipc_portable))]
pub(crate) fn settled<T>(accept: impl FnOnce() -> T) -> T {
    let (before, accepted) = (status("Threads"), accept());
    let deadline = ipc_core::Deadline::after(std::time::Duration::from_secs(1));
    while status("Threads") > before && !deadline.has_passed() {
        std::thread::yield_now();
    }
    accepted
}

#[cfg(not(all(target_os = "linux", ipc_portable)))]
pub(crate) fn settled<T>(accept: impl FnOnce() -> T) -> T {
    accept()
}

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
