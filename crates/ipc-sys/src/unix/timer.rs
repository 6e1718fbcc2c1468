//! A descriptor that becomes readable at an exact moment. Only Linux has one.

use std::os::fd::OwnedFd;
use std::time::Duration;

#[cfg(all(target_os = "linux", not(ipc_portable)))]
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

/// A timer that is not set, if the system has one to give.
pub fn create() -> Option<OwnedFd> {
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    return super::above_standard_streams(|| {
        time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)
    })
    .ok();
    #[cfg(any(not(target_os = "linux"), ipc_portable))]
    None
}

/// Makes `timer` unreadable until `after` has passed, which must not be zero.
#[cfg_attr(any(not(target_os = "linux"), ipc_portable), allow(unused_variables))]
pub fn set(timer: &OwnedFd, after: Duration) {
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    if let Ok(it_value) = after.try_into() {
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        // It fails only for another kind of descriptor.
        let _ = time::timerfd_settime(timer, TimerfdTimerFlags::empty(), &once);
    }
}
