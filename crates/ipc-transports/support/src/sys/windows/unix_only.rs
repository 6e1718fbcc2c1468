//! Stand-ins for what only Unix has: descriptors with messages, credentials, abstract names and forks.

use std::ffi::OsStr;
use std::io::IoSlice;

use ipc_core::{Credentials, Deadline, Error, Options, Result};

use super::{BorrowedHandle, Handle, Socket};

pub(crate) const PLAIN_READS_CLOSE_FDS: bool = true;

/// The descriptors that came with one read, which here are never any.
#[derive(Debug)]
pub struct Passed {
    pub(crate) handles: Vec<Handle>,
    pub(crate) is_whole: bool,
}

pub(crate) fn too_many_open(_action: &str) -> Error {
    Error::cannot_pass_fds()
}

/// Nothing forks here.
pub mod fork {
    /// The process that a thing belongs to, which is always this one.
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
pub(crate) struct Uncancellable;

impl Uncancellable {
    pub(crate) fn begin() -> Self {
        Self
    }
}

/// Nothing lingers here.
pub(crate) fn at_exit(_: extern "C" fn()) {}

/// Handles never take the place of a standard stream.
pub fn above_standard_streams<T>(open: impl FnOnce() -> T) -> T {
    open()
}

pub(crate) fn has_room_in_flight(_: &[BorrowedHandle<'_>]) -> bool {
    true
}

/// Only its owner can read the secret at a path.
pub(crate) fn trusts_user(_: Option<Credentials>) -> bool {
    true
}

pub(crate) fn trusts_maker(_: &Handle) -> bool {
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

    /// Windows would drop what the peer has yet to read.
    pub(crate) fn reset(&self) {}

    pub(crate) fn has_hung_up(&self) -> bool {
        false
    }

    /// Sockets here never block.
    pub(crate) fn limit_sends_to(&self, _: std::time::Duration) -> Result<()> {
        Ok(())
    }

    pub(crate) fn peer_credentials(&self) -> Option<Credentials> {
        None
    }

    pub(crate) fn send_fds_by(
        &self,
        _: &[IoSlice<'_>],
        _: &[BorrowedHandle<'_>],
        _: Deadline,
    ) -> Result<Option<usize>> {
        Err(Error::cannot_pass_fds())
    }

    pub(crate) fn recv_fds_by(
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
pub(crate) struct AbstractName;

impl AbstractName {
    pub(crate) fn of(address: &OsStr, options: &Options) -> Option<Self> {
        let first = *address.as_encoded_bytes().first()?;
        (first == 0 || first == b'@' && options.get_at_is_abstract()).then_some(Self)
    }

    pub(crate) fn listen(&self) -> Result<Socket> {
        Err(Error::unsupported("only Linux has abstract names; use a file path"))
    }

    pub(crate) fn dial(&self) -> Result<Option<Socket>> {
        self.listen().map(Some)
    }

    pub(crate) fn check(&self, _role: &str, _: &Socket) -> Result<()> {
        self.listen().map(drop)
    }
}
