//! Sleeping until a descriptor is ready. Each call may return early, as after a signal.

use std::time::Duration;

use ipc_core::{Deadline, Readiness, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::{AsFd, BorrowedFd};

use super::{Interest, retry};

/// The longest single sleep, which every system's timeout type can hold.
#[cfg(unix)]
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);
/// Shutting a socket down wakes no thread that sleeps on it, so the sleeper has to poll again.
#[cfg(windows)]
const LONGEST: Duration = Duration::from_millis(50);

/// The descriptor of `object`, or on Windows its socket.
pub fn fd(object: &impl AsFd) -> BorrowedFd<'_> {
    object.as_fd()
}

/// Sleeps as `readiness` says, and says whether a descriptor is ready.
pub fn sleep_on(readiness: Readiness<'_>) -> Result<bool> {
    let Readiness::Wait { recheck_at, .. } = readiness else { return Ok(true) };
    poll_descriptors(readiness, recheck_at)
}

/// Asks the kernel about the descriptors in `readiness`, and makes it `Ready` if one is.
pub fn check_now(readiness: Readiness<'_>) -> Result<Readiness<'_>> {
    Ok(if poll_descriptors(readiness, Deadline::NOW)? { Readiness::Ready } else { readiness })
}

fn poll_descriptors(readiness: Readiness<'_>, deadline: Deadline) -> Result<bool> {
    let Readiness::Wait { descriptors, .. } = readiness else { return Ok(true) };
    let mut polled =
        descriptors.into_iter().map(|(fd, interest)| PollFd::from_borrowed_fd(fd, flags(interest)));
    match (polled.next(), polled.next()) {
        (Some(one), Some(other)) => sleep(&mut [one, other], deadline),
        (Some(one), None) => sleep(&mut [one], deadline),
        _ => {
            // Windows cannot poll an empty set.
            std::thread::sleep(deadline.remaining().unwrap_or(LONGEST));
            Ok(false)
        }
    }
}

/// Sleeps until `object` is ready or `deadline` passes, and says whether it is ready.
pub fn wait_for(object: &impl AsFd, interest: Interest, deadline: Deadline) -> Result<bool> {
    sleep(&mut [PollFd::new(object, flags(interest))], deadline)
}

/// Whether `socket` has something to read now. If polling it fails, the answer is false.
pub fn has_input(socket: &impl AsFd) -> bool {
    wait_for(socket, Interest::Recv, Deadline::NOW).unwrap_or(false)
}

/// Sleeps until one of two sockets has input or `deadline` passes, and says which have.
pub fn wait_for_either<S: AsFd>(one: &S, other: &S, deadline: Deadline) -> Result<[bool; 2]> {
    let mut set = [one, other].map(|socket| PollFd::new(socket, PollFlags::IN));
    sleep(&mut set, deadline)?;
    Ok(set.map(|polled| !polled.revents().is_empty()))
}

/// Sleeps until one of `sockets` has input or `deadline` passes, and says whether one has.
pub fn wait_for_any<'a, S: AsFd + 'a>(
    sockets: impl Iterator<Item = &'a S>,
    deadline: Deadline,
) -> Result<bool> {
    let mut set: Vec<_> = sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
    sleep(&mut set, deadline)
}

/// Sleeps until one of `sockets` has input or `deadline` passes, and says for each whether it has.
pub fn which_have_input<'a, S: AsFd + 'a>(
    sockets: impl Iterator<Item = &'a S>,
    deadline: Deadline,
) -> Result<Vec<bool>> {
    let mut set = Vec::from_iter(sockets.map(|socket| PollFd::new(socket, PollFlags::IN)));
    sleep(&mut set, deadline)?;
    Ok(set.iter().map(|polled| !polled.revents().is_empty()).collect())
}

fn flags(interest: Interest) -> PollFlags {
    match interest {
        Interest::Recv => PollFlags::IN,
        Interest::Send => PollFlags::OUT,
    }
}

fn sleep(set: &mut [PollFd<'_>], deadline: Deadline) -> Result<bool> {
    let left = deadline.remaining().or(cfg!(windows).then_some(LONGEST));
    let timeout = left.and_then(|left| Timespec::try_from(left.min(LONGEST)).ok());
    Ok(retry("wait", poll(set, timeout.as_ref()))?.is_some_and(|ready| ready > 0))
}
