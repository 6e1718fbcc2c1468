//! Conditions that a case puts one of its own processes under, on Linux.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::net::{TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{io, mem, ptr};

use rustix::fs::Mode;
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::process::{self, Resource, Rlimit};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Condition {
    /// `ulimit -f`, in bytes.
    FileSize(u64),
    /// `ulimit -v`, at this many bytes more than are in use.
    AddressSpace(u64),
    /// `mlockall(MCL_FUTURE)`, under a `ulimit -l` of this many bytes.
    LockedMemory(u64),
    /// `ulimit -u 1`.
    NoMoreThreads,
    Umask(u32),
    /// Keeps this many sockets connected to an address, and says nothing on them.
    SilentClients(String, u64),
    /// Goes on in a forked child.
    Daemon,
    /// A new user namespace, in which nobody has an id.
    UserNamespace,
    ClosedStandardStreams,
    /// `O_NONBLOCK` on each socket and pipe but the one for orders, as an event loop may set it.
    NonBlocking,
}

/// The first descriptor that a peer opens.
const FOR_ORDERS: i32 = 3;

impl Condition {
    /// Says whether this process was allowed to do it.
    pub(crate) fn impose(&self) -> bool {
        let limit = |resource, most| {
            process::setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })
                .is_ok()
        };
        match self {
            Self::FileSize(bytes) => limit(Resource::Fsize, *bytes),
            Self::AddressSpace(spare) => {
                limit(Resource::As, super::status("VmSize") * 1024 + spare)
            }
            Self::LockedMemory(bytes) => {
                limit(Resource::Memlock, *bytes) && mlockall(MlockAllFlags::FUTURE).is_ok()
            }
            Self::Daemon => {
                super::fork::become_daemon();
                true
            }
            // SAFETY: the call takes a number.
            Self::UserNamespace => unsafe { libc::unshare(libc::CLONE_NEWUSER) == 0 },
            // SAFETY: the standard library allows for these to be closed.
            Self::ClosedStandardStreams => (0..3).all(|fd| unsafe { libc::close(fd) } == 0),
            Self::NonBlocking => {
                for fd in FOR_ORDERS + 1..100 {
                    // SAFETY: the call changes only a flag, and fails for a number that is not open.
                    unsafe { libc::ioctl(fd, libc::FIONBIO, &1) };
                }
                true
            }
            Self::NoMoreThreads => limit(Resource::Nproc, 1),
            Self::Umask(mask) => {
                process::umask(Mode::from_raw_mode(*mask));
                true
            }
            Self::SilentClients(address, count) => {
                let allowed = limit(Resource::Nofile, count + 100);
                if allowed {
                    (0..*count).for_each(|_| mem::forget(silent_client(address).unwrap()));
                }
                allowed
            }
        }
    }
}

fn silent_client(address: &str) -> io::Result<OwnedFd> {
    if address.starts_with('/') {
        return UnixStream::connect(address).map(Into::into);
    }
    // UDP has no connections, so there the nearest thing is an empty datagram.
    TcpStream::connect(address).map(Into::into).or_else(|_| {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.send_to(&[], address).map(|_| socket.into())
    })
}

/// Lowers this process's limit on descriptors, in a way that a child can undo.
pub(crate) fn limit_soft_descriptors(count: usize) {
    let limit = Rlimit { current: Some(count as u64), ..process::getrlimit(Resource::Nofile) };
    process::setrlimit(Resource::Nofile, limit).expect("a lower limit");
}

/// Calls `body` while this process can map only `spare` more bytes.
pub(crate) fn with_address_space<T>(spare: usize, body: impl FnOnce() -> T) -> T {
    let before = process::getrlimit(Resource::As);
    let current = Some(super::status("VmSize") * 1024 + spare as u64);
    process::setrlimit(Resource::As, Rlimit { current, ..before }).expect("a lower limit");
    let outcome = body();
    process::setrlimit(Resource::As, before).expect("the old limit");
    outcome
}

/// Gives the process that `command` starts all the descriptors that it may have.
pub(crate) fn lift_soft_descriptors(command: &mut Command) {
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    let limit = Rlimit { current: maximum, maximum };
    // SAFETY: the closure makes one system call, which is safe between `fork` and `exec`.
    unsafe { command.pre_exec(move || Ok(process::setrlimit(Resource::Nofile, limit)?)) };
}

/// Moves this thread, and what it starts, to a new network that has only loopback. Says whether
/// that was allowed.
pub(crate) fn enter_own_network() -> bool {
    // SAFETY: the call takes a number.
    let entered = unsafe { libc::unshare(libc::CLONE_NEWNET) } == 0;
    let raise = || Command::new("ip").args(["link", "set", "lo", "up"]).output();
    entered && raise().is_ok_and(|output| output.status.success())
}

/// Leaves this thread, and what it starts, only `/proc` to read the auxiliary vector from, as before
/// Linux 6.4. It does nothing on a system without seccomp filters.
pub(crate) fn refuse_auxiliary_vector() {
    const PR_GET_AUXV: u32 = u32::from_be_bytes(*b"AUXV");
    super::seccomp::refuse(libc::SYS_prctl, (0, PR_GET_AUXV), libc::EINVAL);
}

/// Shows `source` in place of `target`, in a new mount namespace for this thread and what it
/// starts. Says whether that was allowed.
pub(crate) fn mount_over(source: &Path, target: &str) -> bool {
    let source = CString::new(source.as_os_str().as_bytes()).expect("a path");
    let target = CString::new(target).expect("a path");
    let private = libc::MS_REC | libc::MS_PRIVATE;
    // SAFETY: each pointer is null where that is allowed, or to a string that outlives the call.
    unsafe {
        libc::unshare(libc::CLONE_NEWNS) == 0
            && libc::mount(ptr::null(), c"/".as_ptr(), ptr::null(), private, ptr::null()) == 0
            && libc::mount(
                source.as_ptr(),
                target.as_ptr(),
                ptr::null(),
                libc::MS_BIND,
                ptr::null(),
            ) == 0
    }
}
