//! What a process has cost, from the operating system.

#![allow(unsafe_code)]

use crate::cpu::Usage;

#[cfg(unix)]
pub(crate) fn usage() -> Usage {
    // SAFETY: both structures are plain integers, for which zero is valid, and each call writes
    // only to the one that it is given.
    let (time, usage) = unsafe {
        let (mut time, mut usage): (libc::timespec, libc::rusage) = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time);
        (time, usage)
    };
    Usage {
        cpu_ns: time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64,
        switches: Some((usage.ru_nvcsw + usage.ru_nivcsw) as u64),
        ..Usage::default()
    }
}

#[cfg(windows)]
pub(crate) fn usage() -> Usage {
    use windows_sys::Win32::Foundation::FILETIME;
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessTimes};

    let [mut start, mut exit, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle of the current process is always valid, and so are the four pointers.
    unsafe { GetProcessTimes(GetCurrentProcess(), &mut start, &mut exit, &mut kernel, &mut user) };
    let ticks = |t: FILETIME| u64::from(t.dwHighDateTime) << 32 | u64::from(t.dwLowDateTime);
    Usage { cpu_ns: (ticks(kernel) + ticks(user)) * 100, ..Usage::default() }
}
