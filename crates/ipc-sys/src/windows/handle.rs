//! Kernel objects and sockets as one type, as they are on Unix.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::os::windows::io::{self, AsHandle, AsSocket, BorrowedSocket, OwnedHandle, OwnedSocket};

use ipc_core::{Error, Result};

/// An open kernel object that can be passed to the peer.
#[derive(Debug)]
pub enum Handle {
    /// A file, a section or a pipe.
    Object(OwnedHandle),
    /// A socket.
    Socket(OwnedSocket),
}

/// A borrowed [`Handle`].
#[derive(Clone, Copy, Debug)]
pub enum BorrowedHandle<'a> {
    /// A file, a section or a pipe.
    Object(io::BorrowedHandle<'a>),
    /// A socket.
    Socket(BorrowedSocket<'a>),
}

/// Borrows the handle of a file, socket or pipe.
pub fn borrow<'a>(object: impl Into<BorrowedHandle<'a>>) -> BorrowedHandle<'a> {
    object.into()
}

impl Handle {
    /// The file or pipe that this is.
    pub fn into_file(self) -> Result<File> {
        match self {
            Self::Object(object) => Ok(object.into()),
            Self::Socket(_) => Err(wrong_kind()),
        }
    }
}

pub(super) fn wrong_kind() -> Error {
    Error::protocol("the listener sent another kind of handle than was due")
}

impl From<File> for Handle {
    fn from(file: File) -> Self {
        Self::Object(file.into())
    }
}

impl From<TcpListener> for Handle {
    fn from(socket: TcpListener) -> Self {
        Self::Socket(socket.into())
    }
}

impl From<TcpStream> for Handle {
    fn from(socket: TcpStream) -> Self {
        Self::Socket(socket.into())
    }
}

impl<'a> From<&'a Handle> for BorrowedHandle<'a> {
    fn from(handle: &'a Handle) -> Self {
        match handle {
            Handle::Object(object) => Self::Object(object.as_handle()),
            Handle::Socket(socket) => Self::Socket(socket.as_socket()),
        }
    }
}
