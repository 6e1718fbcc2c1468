//! Stand-ins for what only Unix has: descriptors with messages, credentials and abstract names.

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

impl Socket {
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
