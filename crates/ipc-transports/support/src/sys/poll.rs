//! Sleeping until a descriptor is ready. Each call may return early, as after a signal.

use std::time::Duration;

use ipc_core::{Deadline, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::AsFd;

use super::{Interest, Socket, retry};

/// The longest single sleep, which every system's timeout type can hold.
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// Sleeps until `object` is ready or `deadline` passes, and says whether it is ready.
pub fn wait_for(object: &impl AsFd, interest: Interest, deadline: Deadline) -> Result<bool> {
    sleep(&mut [PollFd::new(object, flags(interest))], deadline)
}

/// Like [`wait_for`], and also wakes for input on `lifeline`. Says whether `lifeline` has some.
pub fn wait_for_either(
    object: &impl AsFd,
    interest: Interest,
    lifeline: &impl AsFd,
    deadline: Deadline,
) -> Result<bool> {
    let mut set = [PollFd::new(object, flags(interest)), PollFd::new(lifeline, PollFlags::IN)];
    Ok(sleep(&mut set, deadline)? && !set[1].revents().is_empty())
}

/// Sleeps until one of `sockets` has input or `deadline` passes.
pub fn wait_for_any<'a>(
    sockets: impl Iterator<Item = &'a Socket>,
    deadline: Deadline,
) -> Result<()> {
    let mut set: Vec<_> = sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
    sleep(&mut set, deadline).map(drop)
}

fn flags(interest: Interest) -> PollFlags {
    match interest {
        Interest::Read => PollFlags::IN,
        Interest::Write => PollFlags::OUT,
    }
}

fn sleep(set: &mut [PollFd<'_>], deadline: Deadline) -> Result<bool> {
    let timeout = deadline.remaining().and_then(|left| Timespec::try_from(left.min(LONGEST)).ok());
    Ok(retry("wait", poll(set, timeout.as_ref()))?.is_some_and(|ready| ready > 0))
}
