//! A clock that is quick to read.

use std::time::Duration;

/// The time since a moment that all processes share, to the kernel's last tick.
#[cfg(all(target_os = "linux", not(ipc_portable)))]
#[allow(unsafe_code)]
#[inline]
pub fn coarse_now() -> Duration {
    let mut now = std::mem::MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the call writes only to `now`, for which zeros are valid too. It cannot fail: every
    // supported kernel has this clock.
    let now = unsafe {
        libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, now.as_mut_ptr());
        now.assume_init()
    };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// The time since a moment that all processes share, to the last millisecond.
#[cfg(all(unix, any(not(target_os = "linux"), ipc_portable)))]
pub fn coarse_now() -> Duration {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32 / 1_000_000 * 1_000_000)
}

/// The time since some fixed moment, to the last millisecond.
#[cfg(not(unix))]
pub fn coarse_now() -> Duration {
    static START: std::sync::LazyLock<std::time::Instant> =
        std::sync::LazyLock::new(std::time::Instant::now);
    Duration::from_millis(START.elapsed().as_millis() as u64)
}
