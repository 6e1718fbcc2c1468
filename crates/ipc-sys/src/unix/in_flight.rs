//! Linux's limit on descriptors that are sent and not yet received.
//!
//! All the descriptors that a user has in flight count against the sender's `ulimit -n`, except
//! root's. The kernel lets one message pass the limit, and then refuses every other, the handshake
//! of a new connection too. It does not tell the count. So a sender first tries a batch on a socket
//! of its own, and goes on only if one more would fit behind that.

use std::io::IoSlice;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ipc_core::MAX_FDS;
use rustix::io::{Errno, Result};
use rustix::net::{SendFlags, SocketType};

use super::{flavour, handle_limit, passing};

/// The fewest descriptors that one trial sends, so that most messages need no trial.
const BATCH: usize = 64;
/// What the handshakes of a few connections have in flight.
const SPARE: usize = 16;

/// How many more this process may send before the next trial.
static CREDIT: AtomicUsize = AtomicUsize::new(0);

/// Whether `fds` can be sent now and leave room for a handshake.
pub fn has_room_in_flight(fds: &[BorrowedFd<'_>]) -> bool {
    let spend = |credit: usize| credit.checked_sub(fds.len());
    if !cfg!(target_os = "linux") || CREDIT.fetch_update(Relaxed, Relaxed, spend).is_ok() {
        return true;
    }
    // Under a low limit, a message must still pass when nothing else is in flight.
    let batch = fds.len().max(BATCH).min(handle_limit() / 2).min(MAX_FDS);
    // Any other failure says nothing about the limit.
    let has_room = try_sending(fds[0], [batch, SPARE.min(batch / 2), 1]) != Err(Errno::TOOMANYREFS);
    CREDIT.store(if has_room { batch.saturating_sub(fds.len()) } else { 0 }, Relaxed);
    has_room
}

fn try_sending(fd: BorrowedFd<'_>, counts: [usize; 3]) -> Result<()> {
    let (sending, _receiving) = flavour::socket_pair(SocketType::DGRAM)?;
    counts.into_iter().try_for_each(|count| {
        let byte = [IoSlice::new(&[0])];
        passing::send(sending.as_fd(), &byte, &vec![fd; count], SendFlags::DONTWAIT).map(drop)
    })
}
