//! Meeting at an address.
//!
//! The client connects a stream socket and sends a [`Hello`]. The listener checks it, sets up what
//! the transport needs, and answers with its own hello and any descriptors in one message. It
//! never waits for one client, so a silent one holds nobody up. The socket then carries the
//! messages, or stays open as the lifeline.

mod acceptor;
mod client;
pub(crate) mod door;
mod hello;
pub mod inet;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ipc_core::{Error, Options, Result};

pub use self::acceptor::Acceptor;
pub use self::client::{ACCEPT, connect, connect_with, refusal};
#[cfg(all(feature = "tokio", unix))]
pub(crate) use self::client::{BACKLOG_RETRY, Greeting};
pub use self::hello::{Detail, Hello};
use crate::sys::{BorrowedHandle, Handle, Socket};

/// Which end of a connection this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The side that accepted.
    Host = 0,
    /// The side that connected.
    Guest = 1,
}

impl Role {
    /// The peer's role.
    #[inline]
    #[must_use]
    pub fn other(self) -> Self {
        if self == Self::Host { Self::Guest } else { Self::Host }
    }
}

/// A finished handshake.
#[derive(Debug)]
pub struct Session {
    /// The socket that carried it.
    pub socket: Arc<Socket>,
    /// Which end this is.
    pub role: Role,
    /// This side's options.
    pub options: Options,
    /// The smaller of the two sides' limits.
    pub max_message: usize,
    /// What the host passed to [`Arrival::welcome`].
    pub detail: Detail,
    pub(crate) peer_sleeps: bool,
    handles: VecDeque<Handle>,
}

impl Session {
    fn new(socket: Arc<Socket>, role: Role, options: &Options, theirs: &Hello) -> Self {
        Self {
            socket,
            role,
            options: options.clone(),
            max_message: theirs.agreed_limit(options),
            detail: theirs.detail,
            peer_sleeps: !theirs.spins,
            handles: VecDeque::new(),
        }
    }

    /// On the guest: the next of the handles that the host passed to [`Arrival::welcome`].
    pub fn take_handle(&mut self) -> Result<Handle> {
        self.handles.pop_front().ok_or_else(|| Error::protocol("the listener sent too few handles"))
    }
}

/// A client whose hello is good, and who waits for the answer.
#[derive(Debug)]
pub struct Arrival {
    session: Session,
    ours: Hello,
    path: PathBuf,
}

impl Arrival {
    /// The smaller of the two sides' limits.
    pub fn max_message(&self) -> usize {
        self.session.max_message
    }

    /// The listener's options.
    pub fn options(&self) -> &Options {
        &self.session.options
    }

    /// What the client passed to [`connect_with`].
    pub fn detail(&self) -> Detail {
        self.session.detail
    }

    /// Whether the client has given up, or has spoken out of turn.
    pub fn has_left(&self) -> bool {
        !matches!(self.session.socket.recv(&mut [0], false), Ok(None))
    }

    /// A name beside the listener's path that is this listener's to use, for a file that is made,
    /// opened and unlinked at once. What a crash leaves there is the next listener's to replace.
    pub fn sibling_path(&self, suffix: &str) -> PathBuf {
        sibling(&self.path, suffix)
    }

    /// Answers the client, passing it `detail` and `handles`. This does not block.
    pub fn welcome(self, detail: Detail, handles: &[BorrowedHandle<'_>]) -> Result<Session> {
        let mut ours = self.ours;
        ours.detail = detail;
        self.session.socket.send_handles(&ours.encode(), handles)?;
        Ok(Session { detail, ..self.session })
    }
}

/// `path` with `.suffix` added.
pub(crate) fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".");
    name.push(suffix);
    name.into()
}
