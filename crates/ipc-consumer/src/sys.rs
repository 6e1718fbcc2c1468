//! What a process has cost and where it runs, from the operating system.

#![allow(unsafe_code)]

/// The CPU time in nanoseconds, and the context switches where the system counts them.
#[cfg(unix)]
pub(crate) fn usage() -> (u64, Option<u64>) {
    // These calls fail only for a bad pointer or an unknown constant.
    // SAFETY: both structures are plain integers, for which zero is valid, and each call writes
    // only to the one that it is given.
    let (time, usage) = unsafe {
        let (mut time, mut usage): (libc::timespec, libc::rusage) = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time);
        (time, usage)
    };
    let cpu_ns = time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64;
    (cpu_ns, Some((usage.ru_nvcsw + usage.ru_nivcsw) as u64))
}

#[cfg(windows)]
pub(crate) fn usage() -> (u64, Option<u64>) {
    use windows_sys::Win32::Foundation::FILETIME;
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessTimes};

    let [mut start, mut exit, mut kernel, mut user] = [FILETIME::default(); 4];
    // The call fails only for a bad handle.
    // SAFETY: the handle of the current process is always valid, and so are the four pointers.
    unsafe { GetProcessTimes(GetCurrentProcess(), &mut start, &mut exit, &mut kernel, &mut user) };
    let ticks = |t: FILETIME| u64::from(t.dwHighDateTime) << 32 | u64::from(t.dwLowDateTime);
    ((ticks(kernel) + ticks(user)) * 100, None)
}

/// Lets this thread run on any of `cpus`.
#[cfg(target_os = "linux")]
pub(crate) fn run_on(cpus: &[usize]) {
    // A system that refuses this has refused to pin the thread too.
    // SAFETY: a set of zeros is empty, `CPU_SET` checks its index, and the size is the set's own.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}

/// Elsewhere, a new thread does not inherit a pin.
#[cfg(not(target_os = "linux"))]
pub(crate) fn run_on(_: &[usize]) {}
