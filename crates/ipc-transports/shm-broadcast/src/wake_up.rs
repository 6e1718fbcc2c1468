//! What the two sides write to their socket after the hello.

use std::io::IoSlice;

use ipc_core::{Error, Result};
use ipc_sys::Socket;

/// Either side wakes the other with this byte.
pub(crate) const WAKE_UP: u8 = 1;
/// Warns that a later byte comes with the descriptor of the publisher's new memory. A plain read
/// would close that descriptor. So this is sent [`LONGEST_READ`] times, which no read can pass
/// over, and a subscriber that has read one changes to `recvmsg`.
pub(crate) const MEMORY_FOLLOWS: u8 = 2;
/// The byte that comes with the descriptor of the new memory.
pub(crate) const MEMORY: u8 = 3;
/// The most bytes that a subscriber reads at once.
pub(crate) const LONGEST_READ: usize = 64;

/// Wakes the other side. An error means that the system refused, and that the other side is still
/// asleep.
#[cold]
pub(crate) fn write_wake_up(socket: &Socket) -> Result<()> {
    match socket.send(&[IoSlice::new(&[WAKE_UP])], false) {
        // A write that would block leaves a full socket, which wakes the other side as well.
        Ok(_) | Err(Error::Disconnected { .. }) => Ok(()),
        Err(refusal) => Err(refusal),
    }
}
