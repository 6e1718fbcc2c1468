//! Keeping a socket open while it is on its way to the peer.
//!
//! Whenever a Unix socket is closed anywhere, macOS looks for sockets that only a message still
//! holds, takes them for garbage and shuts them. So the sender must keep a copy until the peer has
//! its own, and no longer, or the peer's death would not close the socket. A listener may not wait
//! for a client, so a thread does. The sockets travel with a *receipt*, the writing end of a pipe,
//! which closes when the peer has them or is gone.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;
use std::{io, thread};

use ipc_core::Deadline;
use rustix::fs::{FileType, fstat};

use super::flavour;
use crate::{Interest, wait_for};

/// How long the copies are kept for a peer that does not read.
const PATIENCE: Duration = Duration::from_secs(30);

/// Whether a receipt follows `handles`, or is the last of them. Both sides ask this.
pub(super) fn is_needed(handles: &[impl AsFd]) -> bool {
    cfg!(any(not(target_os = "linux"), ipc_portable)) && handles.iter().any(is_socket)
}

fn is_socket(handle: &impl AsFd) -> bool {
    fstat(handle).is_ok_and(|status| FileType::from_raw_mode(status.st_mode).is_socket())
}

/// Keeps the sockets among `handles` open until every copy of the receipt that it returns is
/// closed.
pub(super) fn start(handles: &[BorrowedFd<'_>]) -> io::Result<OwnedFd> {
    let (watched, receipt) = rustix::pipe::pipe()?;
    for end in [&watched, &receipt] {
        flavour::keep_from_children(end.as_fd())?;
    }
    let sockets = handles.iter().filter(is_socket);
    let copies: Vec<_> = sockets.map(BorrowedFd::try_clone_to_owned).collect::<io::Result<_>>()?;
    thread::Builder::new().name("ipc-fd_keepalive".into()).spawn(move || {
        let deadline = Deadline::after(PATIENCE);
        while matches!(wait_for(&watched, Interest::Recv, deadline), Ok(false))
            && !deadline.has_passed()
        {}
        drop(copies);
    })?;
    Ok(receipt)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Socket;

    #[test]
    fn a_socket_stays_open_for_as_long_as_its_receipt() {
        let (ours, theirs) = Socket::pair().unwrap();
        let receipt = start(&[theirs.as_fd()]).unwrap();
        drop(theirs);
        let read_within = |time| ours.recv_by(&mut [0], Deadline::after(time)).unwrap();
        assert_eq!(read_within(Duration::from_millis(20)), None);
        drop(receipt);
        assert_eq!(read_within(PATIENCE / 2), Some(0));
    }
}
