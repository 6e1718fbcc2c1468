//! The byte by which either side wakes the other.

use std::io::IoSlice;

use ipc_core::{Error, Result};
use ipc_sys::Socket;

/// An error means that the system refused, and that the other side sleeps on.
#[cold]
pub(crate) fn write_wake_up(socket: &Socket) -> Result<()> {
    match socket.send(&[IoSlice::new(&[1])], false) {
        // A write that would block leaves a full socket, which wakes the other side as well.
        Ok(_) | Err(Error::Disconnected { .. }) => Ok(()),
        Err(refusal) => Err(refusal),
    }
}
