//! Descriptors beside shared memory. They travel on the socket that carries the wake-ups for
//! messages.
//!
//! The sender writes them once room is reserved for their message, and then publishes the message
//! with a flag. So they arrive in the order of the flagged messages, and each set before its
//! message.

use std::io::IoSlice;
use std::mem;
use std::sync::Arc;

use ipc_core::{Deadline, Error, Result};
use ipc_sys::{BorrowedHandle, Handle};

use super::Bell;
use super::input::{ANNOUNCEMENT, WAKE_UP};
use crate::ROOM;
use crate::fds::FdSender;

impl Bell {
    /// Fails unless `count` descriptors can go with one message.
    pub fn check_fds(&self, count: usize) -> Result<()> {
        self.fd_sender.check(count)
    }

    /// Passes the descriptors of the next message, which must then be published without fail.
    pub fn send_fds(&mut self, fds: &[BorrowedHandle<'_>], deadline: Deadline) -> Result<()> {
        if !self.fd_sender.announced {
            self.write_fds(ANNOUNCEMENT, &fds[..1], deadline)?;
            self.fd_sender.announced = true;
        }
        self.write_fds(WAKE_UP, fds, deadline)
    }

    /// The receiver rings whenever it takes descriptors, so this waits as for any other room.
    fn write_fds(
        &mut self,
        byte: u8,
        fds: &[BorrowedHandle<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        let (output, mut sender) = (Arc::clone(&self.output), mem::take(&mut self.fd_sender));
        let outcome = loop {
            let write =
                || sender.send(&output, &[IoSlice::new(&[byte])], fds, Deadline::NOW).transpose();
            // Nobody rings when descriptors of other connections are received.
            match self.wait(deadline.within(FdSender::RETRY), ROOM, write) {
                Err(Error::TimedOut { .. }) if !deadline.has_passed() => {}
                outcome => break outcome,
            }
        };
        self.fd_sender = sender;
        self.output_is_full = matches!(outcome, Err(Error::TimedOut { .. }));
        outcome?.map(drop)
    }

    /// Whether the last descriptors found no room, and [`arm`](Self::arm) has seen none since.
    #[inline]
    pub fn lacks_room_for_fds(&self) -> bool {
        self.output_is_full
    }

    /// Before a message with descriptors is taken: fails if they are `wanted` and cannot be opened.
    pub fn fetch_fds(&mut self, wanted: bool) -> Result<()> {
        let read = self.input.read_up_to_fds(wanted);
        self.ring_or_owe();
        match read {
            // If the socket has ended without them, `take_fds` says so.
            Err(Error::Disconnected { .. }) => Ok(()),
            outcome => outcome,
        }
    }

    /// After a message with descriptors is taken: moves the descriptors to `fds`, or closes them.
    pub fn take_fds(&mut self, fds: Option<&mut Vec<Handle>>) -> Result<()> {
        self.input.fds.take(fds)
    }
}
