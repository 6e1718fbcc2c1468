//! The socket that a bell reads: wake-ups, descriptors and the other end's death.

use std::sync::Arc;

use ipc_core::{Deadline, Error, Result};
use ipc_sys::Socket;

use crate::fds::{FdReceiver, lacks_descriptors};
use crate::not_ended;
use crate::rendezvous::Session;

/// The byte that wakes the other end, with or without descriptors.
pub(super) const WAKE_UP: u8 = 1;
/// The byte that announces [descriptors](crate::fds).
pub(super) const ANNOUNCEMENT: u8 = 3;
/// The most reads in one drain. Only a misbehaving peer writes more wake-ups than these can take.
const MOST_READS: usize = 16;

#[derive(Debug)]
pub(super) struct Input {
    pub(super) socket: Arc<Socket>,
    pub(super) fds: FdReceiver,
}

impl Input {
    /// Boxed, to keep what a bell's fast path reads close together.
    pub(super) fn new(socket: &Arc<Socket>, session: &Session) -> Box<Self> {
        Box::new(Self { socket: Arc::clone(socket), fds: FdReceiver::new(session) })
    }

    /// Reads once, sleeping at most until `deadline`, and says whether anything came.
    fn read(&mut self, wanted: bool, deadline: Deadline) -> Result<bool> {
        let mut bytes = [0; 64];
        let Some(read) = self.fds.read(&self.socket, &mut bytes, wanted, deadline)? else {
            return Ok(false);
        };
        if bytes[..not_ended(read)?].contains(&ANNOUNCEMENT) {
            self.fds.announced();
        }
        Ok(true)
    }

    /// Takes the bytes that have come, waiting for one until `deadline`.
    pub(super) fn listen(&mut self, deadline: Deadline) -> Result<()> {
        let outcome = self.read(true, deadline).map(drop);
        self.pass_over_shortage(outcome)
    }

    /// Ignores a shortage of descriptors. Those that cannot be opened stay in the socket until
    /// their message is received, and that message is about to be published unless its sender has
    /// died.
    fn pass_over_shortage<T: Default>(&self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if lacks_descriptors(&error) && self.socket.has_hung_up() => {
                Err(Error::disconnected())
            }
            Err(error) if lacks_descriptors(&error) => Ok(T::default()),
            outcome => outcome,
        }
    }

    /// As [`drain`] does, but it stops at new descriptors, whose message is about to be published.
    pub(super) fn drain(&mut self) -> Result<bool> {
        let before = self.fds.sets_ahead();
        let outcome = self.read_while(true, |fds| fds.sets_ahead() <= before);
        self.pass_over_shortage(outcome)
    }

    /// Reads until a message's descriptors are here, or nothing more has come.
    pub(super) fn read_up_to_fds(&mut self, wanted: bool) -> Result<()> {
        self.read_while(wanted, |fds| fds.sets_ahead() == 0).map(drop)
    }

    /// Reads for as long as `goes_on` allows. Says whether it stopped because the socket was empty.
    fn read_while(&mut self, wanted: bool, goes_on: impl Fn(&FdReceiver) -> bool) -> Result<bool> {
        for _ in 0..MOST_READS {
            if !goes_on(&self.fds) {
                break;
            }
            if !self.read(wanted, Deadline::NOW)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Reads `input` until it is empty, and says whether that happened. An edge-triggered loop would
/// miss an end-of-file behind a byte otherwise. Only a bad peer writes enough to make this give up.
pub fn drain(input: &Socket) -> Result<bool> {
    for _ in 0..MOST_READS {
        let Some(read) = input.recv(&mut [0; 64], false)? else { return Ok(true) };
        not_ended(read)?;
    }
    Ok(false)
}
