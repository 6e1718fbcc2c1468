//! Namespaces and `/proc`.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::net::Ipv4Addr;
use std::time::Duration;
use std::{fs, io, process, ptr, thread};

use rustix::process::Signal;

/// Has this process killed when the thread that started it ends.
pub(crate) fn die_with_parent() {
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
}

/// Mounts an empty `/dev/shm` that only this thread and what it starts can see.
pub(crate) fn mount_own_shared_memory(options: &str) -> io::Result<()> {
    let (options, tmpfs) = (CString::new(options)?, c"tmpfs".as_ptr());
    let private = libc::MS_REC | libc::MS_PRIVATE;
    // SAFETY: each pointer is null where that is allowed, or to a string that outlives the call.
    let mounted = unsafe {
        libc::unshare(libc::CLONE_NEWNS) == 0
            && libc::mount(ptr::null(), c"/".as_ptr(), ptr::null(), private, ptr::null()) == 0
            && libc::mount(tmpfs, c"/dev/shm".as_ptr(), tmpfs, 0, options.as_ptr().cast()) == 0
    };
    if mounted { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A loopback address of this process's own, so that no other case takes a port that it has freed.
pub(crate) fn loopback() -> Ipv4Addr {
    Ipv4Addr::from_bits(0x7f40_0000 + process::id())
}

/// The number that `/proc/self/status` gives for `field`.
pub(crate) fn status(field: &str) -> u64 {
    status_of("self", field).parse().expect("a number")
}

/// The bytes of a process that are in memory.
pub(crate) fn resident(process: u32) -> u64 {
    status_of(process, "VmRSS").parse::<u64>().expect("a number") * 1024
}

/// Whether `bytes` lie in memory that another process could have mapped.
pub(crate) fn is_shared(bytes: &[u8]) -> bool {
    fs::read_to_string("/proc/self/maps").expect("/proc").lines().any(|line| {
        let fields = Vec::from_iter(line.split(['-', ' ']).take(2));
        let [start, end] =
            [0, 1].map(|at| usize::from_str_radix(fields[at], 16).expect("an address"));
        (start..end).contains(&bytes.as_ptr().addr())
            && line.split(' ').nth(1).is_some_and(|it| it.ends_with('s'))
    })
}

/// Waits until each thread of a process has been blocked in the kernel, and so has started.
pub(crate) fn wait_until_asleep(process: u32) {
    for thread in fs::read_dir(format!("/proc/{process}/task")).expect("/proc").flatten() {
        let path = thread.path().join("status");
        // A thread that has ended has no status.
        while fs::read_to_string(&path).is_ok_and(|status| !status.contains("State:\tS")) {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Waits until a process is asleep and past any brief wait on a shared futex, so that only a byte
/// on a socket wakes it.
pub(crate) fn wait_until_fast_asleep(process: u32) {
    let is_awake_or_dozes = |call: String| {
        let words = Vec::from_iter(call.split_whitespace());
        let futex = libc::SYS_futex.to_string();
        matches!(words[..], ["running"]) || matches!(words[..], [it, _, "0x0", ..] if it == futex)
    };
    wait_until_asleep(process);
    for thread in fs::read_dir(format!("/proc/{process}/task")).expect("/proc").flatten() {
        while fs::read_to_string(thread.path().join("syscall")).is_ok_and(is_awake_or_dozes) {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn status_of(process: impl std::fmt::Display, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{process}/status")).expect("/proc");
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.and_then(|line| line.split_whitespace().next()).expect("the field").into()
}
