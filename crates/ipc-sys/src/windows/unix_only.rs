//! Stand-ins for what only Unix has: descriptors with messages, credentials, abstract names and
//! forks.

#![allow(missing_docs, reason = "the Unix forms have the documentation")]

use std::ffi::OsStr;
use std::io::IoSlice;

use ipc_core::{Credentials, Deadline, Error, Options, Result};

use super::{BorrowedHandle, Handle, Socket};

pub const PLAIN_READS_CLOSE_FDS: bool = true;

/// The descriptors that came with one read, which here are never any.
#[derive(Debug)]
pub struct Passed {
    pub handles: Vec<Handle>,
    pub is_whole: bool,
}

pub fn too_many_open(_action: &str) -> Error {
    Error::cannot_pass_fds()
}

/// Nothing forks here.
pub mod fork {
    /// The process that a connection or listener belongs to, which is always this one.
    #[derive(Debug, Default)]
    pub struct Owner(());

    #[allow(missing_docs, reason = "see the Unix form")]
    impl Owner {
        pub fn new() -> Self {
            Self(())
        }

        pub fn is_here(&self) -> bool {
            true
        }

        pub fn claim(&self) {}
    }
}

pub(crate) fn generation() -> u32 {
    0
}

/// No thread is cancelled here.
#[derive(Debug)]
pub struct Uncancellable;

impl Uncancellable {
    pub fn begin() -> Self {
        Self
    }
}

/// Does nothing: on Windows no thread finishes a close, so the exit has none to wait for.
pub(crate) fn at_exit(_: extern "C" fn()) {}

/// Handles never take the place of a standard stream.
pub fn above_standard_streams<T>(open: impl FnOnce() -> T) -> T {
    open()
}

pub fn has_room_in_flight(_: &[BorrowedHandle<'_>]) -> bool {
    true
}

/// Always true: only a path's owner can read its secret, and so connect.
pub fn trusts_user(_: Option<Credentials>) -> bool {
    true
}

pub fn trusts_maker(_: &Handle) -> bool {
    true
}

#[allow(missing_docs, reason = "see the Unix form")]
impl Socket {
    #[must_use]
    pub fn ending_on_drop(self) -> Self {
        self
    }

    pub fn make_revocable(&self) {}

    pub fn is_owned(&self) -> bool {
        true
    }

    /// Does nothing: after a reset, Windows would drop what the peer has yet to read.
    pub fn reset(&self) {}

    pub fn has_hung_up(&self) -> bool {
        false
    }

    /// Sockets here never block.
    pub fn limit_sends_to(&self, _: std::time::Duration) -> Result<()> {
        Ok(())
    }

    pub fn peer_credentials(&self) -> Option<Credentials> {
        None
    }

    pub fn send_fds_by(
        &self,
        _: &[IoSlice<'_>],
        _: &[BorrowedHandle<'_>],
        _: Deadline,
    ) -> Result<Option<usize>> {
        Err(Error::cannot_pass_fds())
    }

    pub fn recv_fds_by(
        &self,
        _: &mut [u8],
        _wanted: bool,
        _: Deadline,
    ) -> Result<Option<(usize, Option<Passed>)>> {
        Err(Error::cannot_pass_fds())
    }
}

/// An address that asks for an abstract name, which gives `Unsupported`.
#[derive(Clone, Debug)]
pub struct AbstractName;

impl AbstractName {
    pub fn of(address: &OsStr, options: &Options) -> Option<Self> {
        let first = *address.as_encoded_bytes().first()?;
        (first == 0 || first == b'@' && options.get_at_is_abstract()).then_some(Self)
    }

    pub fn listen(&self) -> Result<Socket> {
        Err(Error::unsupported("only Linux has abstract names; use a file path"))
    }

    pub fn dial(&self) -> Result<Option<Socket>> {
        self.listen().map(Some)
    }

    pub fn check(&self, _role: &str, _: &Socket) -> Result<()> {
        self.listen().map(drop)
    }
}

/// Windows does not tell what is unsent, and goes on sending it after a close.
pub fn undelivered(_: &Socket) -> Option<usize> {
    Some(0)
}

/// Windows does not tell whether a reset has discarded output.
pub fn has_lost_output(_: &Socket) -> bool {
    false
}
