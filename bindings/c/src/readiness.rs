//! What an event loop sleeps on.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use ipc_transports::{Interest, Readiness};
use libc::pollfd;

use crate::arguments::required;
use crate::status::{Result, guarded, ipc_status};

/// What to poll in your own event loop, as the `arm` calls fill it in. Arming a handle asks the
/// peer for a wake-up. Arm before every sleep, and again after any other call on the handle:
/// without that, a message may arrive and leave the descriptors unready.
///
/// Readiness can be spurious, so follow it with a call whose timeout is 0. The end of the
/// connection counts as ready.
#[repr(C)]
pub struct ipc_readiness {
    /// True if the call should be tried now, without sleeping. `count` and `timeout_ms` are then 0.
    pub ready: bool,
    /// How many of `fds` are in use.
    pub count: usize,
    /// Sleep until one of these descriptors has its `events`, then arm again. They are the same
    /// each time, and may be registered as edge-triggered. Never read, write or close them.
    pub fds: [pollfd; 2],
    /// Arm again after this long at the latest, unless it is IPC_FOREVER.
    pub timeout_ms: c_int,
}

/// The body of a function that arms a handle.
pub(crate) fn describe<'a>(
    place: Option<&mut MaybeUninit<ipc_readiness>>,
    arm: impl FnOnce() -> Result<Readiness<'a>>,
) -> ipc_status {
    guarded(|| {
        let fds = [pollfd { fd: -1, events: 0, revents: 0 }; 2];
        let ready = ipc_readiness { ready: true, count: 0, fds, timeout_ms: 0 };
        let place = required(place, "readiness")?.write(ready);
        let Readiness::Wait { descriptors, recheck_at, .. } = arm()? else { return Ok(()) };
        place.ready = false;
        for (entry, (fd, interest)) in place.fds.iter_mut().zip(descriptors) {
            entry.fd = fd.as_raw_fd();
            entry.events = if interest == Interest::Recv { libc::POLLIN } else { libc::POLLOUT };
            place.count += 1;
        }
        let milliseconds = recheck_at.remaining().map(|left| left.as_nanos().div_ceil(1_000_000));
        place.timeout_ms = milliseconds.map_or(-1, |time| time.try_into().unwrap_or(c_int::MAX));
        Ok(())
    })
}
