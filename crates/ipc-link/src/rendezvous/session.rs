//! What a handshake gives a transport: on the listener's side an arrival, and then a session.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ipc_core::half::Controls;
use ipc_core::{Error, Options, Result};
use ipc_sys::{self as sys, BorrowedHandle, Handle, Socket};

use super::{Detail, Hello};
use crate::shutdown::ControlsBuilder;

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
    /// The socket that carried the handshake.
    pub socket: Arc<Socket>,
    /// Which end this is.
    pub role: Role,
    /// This side's options.
    pub options: Options,
    /// The smaller of the two sides' limits.
    pub max_message: usize,
    /// What the host passed to [`Arrival::welcome`].
    pub detail: Detail,
    /// False if the peer promised to spin.
    pub peer_sleeps: bool,
    /// Whether both hellos offered to pass descriptors.
    pub passes_fds: bool,
    /// Whether the peer is this user or root, or [`Options::trust_peer`] is set.
    pub trusts_peer: bool,
    /// Who the peer is, and how the connection's parts are shut down.
    pub controls: ControlsBuilder,
    pub(super) handles: VecDeque<Handle>,
}

impl Session {
    /// Fails if the transport must trust its peer, and may not. `handles` came with its hello.
    pub(super) fn new(
        socket: Arc<Socket>,
        role: Role,
        options: &Options,
        theirs: &Hello,
        handles: VecDeque<Handle>,
    ) -> Result<Self> {
        let controls = ControlsBuilder::new(&socket);
        let trusts_peer = options.get_trust_peer()
            || sys::trusts_user(controls.credentials) && handles.iter().all(sys::trusts_maker);
        if theirs.must_trust && !trusts_peer {
            return Err(untrusted(theirs.transport, role));
        }
        Ok(Self {
            controls,
            trusts_peer,
            passes_fds: theirs.takes_fds,
            socket,
            role,
            options: options.clone(),
            max_message: theirs.agreed_limit(options),
            detail: theirs.detail,
            peer_sleeps: !theirs.spins,
            handles,
        })
    }

    /// Makes a connection of the session with `join`, and combines it with its controls by `wrap`.
    pub fn build<C, T>(
        self,
        join: impl FnOnce(Self) -> Result<C>,
        wrap: fn(C, Controls) -> T,
    ) -> Result<T> {
        let controls = self.controls.clone();
        Ok(wrap(join(self)?, controls.build()))
    }

    /// On the guest: the next of the handles that the host passed to [`Arrival::welcome`].
    pub fn take_handle(&mut self) -> Result<Handle> {
        self.handles.pop_front().ok_or_else(|| Error::protocol("the listener sent too few handles"))
    }
}

fn untrusted(transport: &str, role: Role) -> Error {
    let (us, peer) =
        if role == Role::Host { ("listener", "client") } else { ("client", "listener") };
    Error::permission_denied(
        format_args!("this {transport} {us}"),
        format_args!(
            "the {peer} runs as another or an unknown user, and could crash the {us}; use shm_ring \
             or unix_stream, or set `Options::trust_peer` on the {us}"
        ),
    )
}

/// A client whose hello is valid, and who waits for the answer.
#[derive(Debug)]
pub struct Arrival {
    pub(super) session: Session,
    pub(super) ours: Hello,
    pub(super) theirs: Hello,
    pub(super) path: PathBuf,
    /// Set once the client has its answer, and so can no longer wait for another try.
    pub(super) answered: Arc<AtomicBool>,
}

impl Arrival {
    /// The smaller of the two sides' limits.
    pub fn max_message(&self) -> usize {
        self.session.max_message
    }

    /// [`Session::build`] for the listener's side.
    pub fn build<C, T>(
        self,
        host: impl FnOnce(Self) -> Result<C>,
        wrap: fn(C, Controls) -> T,
    ) -> Result<T> {
        let controls = self.session.controls.clone();
        Ok(wrap(host(self)?, controls.build()))
    }

    /// See [`Session::trusts_peer`].
    pub fn trusts_peer(&self) -> bool {
        self.session.trusts_peer
    }

    /// The listener's options.
    pub fn options(&self) -> &Options {
        &self.session.options
    }

    /// What the client passed to [`connect_with`](super::connect_with).
    pub fn detail(&self) -> Detail {
        self.session.detail
    }

    /// The client's socket.
    pub fn socket(&self) -> &Arc<Socket> {
        &self.session.socket
    }

    /// Whether the client has given up, or has sent bytes before its answer.
    pub fn has_left(&self) -> bool {
        !matches!(self.session.socket.recv(&mut [0], false), Ok(None))
    }

    /// A name beside the listener's path that is this listener's to use, for a file that is made,
    /// opened and unlinked at once. What a crash leaves there is the next listener's to replace.
    pub fn sibling_path(&self, suffix: &str) -> PathBuf {
        sys::sibling(&self.path, suffix)
    }

    /// What [`welcome`](Self::welcome) will return, but with the client's detail.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Answers the client, passing it `detail` and `handles`. This does not block.
    pub fn welcome(self, detail: Detail, handles: &[BorrowedHandle<'_>]) -> Result<Session> {
        self.answer(detail, handles).map(|()| Session { detail, ..self.session })
    }

    /// [`welcome`](Self::welcome), for a caller that tries again after a failure.
    pub fn answer(&self, detail: Detail, handles: &[BorrowedHandle<'_>]) -> Result<()> {
        let mut ours = self.ours;
        ours.detail = detail;
        self.session.socket.send_handles(&ours.encode(), handles)?;
        self.answered.store(true, Relaxed);
        Ok(())
    }
}

/// The error for failing to `action` at an [`Arrival::sibling_path`].
pub fn sibling_failed(action: impl Display, cause: io::Error) -> Error {
    if cause.kind() != io::ErrorKind::PermissionDenied {
        return Error::io(action, cause);
    }
    let advice = "this transport's listener must be able to write to the folder of its path, also \
                  after `setuid`; give its user that folder, or use shm_ring or unix_stream";
    Error::io(action, io::Error::new(cause.kind(), format!("{cause}; {advice}")))
}
