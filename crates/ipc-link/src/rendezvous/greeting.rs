//! The client's hello, and the listener's answer to it.

use std::io;
use std::sync::Arc;

use ipc_core::{Error, Options, Result};
use ipc_sys::{Handle, Socket};

use super::{Hello, Role, Session};
use crate::not_ended;

/// The most of a listener's reason for refusing that is read.
const REASON_SIZE: usize = 1024;

/// The cause to report when a listener gives `reason` for refusing.
pub fn refusal(reason: &[u8]) -> io::Error {
    let reason = String::from_utf8_lossy(&reason[..reason.len().min(REASON_SIZE)]);
    io::Error::other(format!("the listener reports: {}", reason.replace(char::is_control, " ")))
}

/// A hello that was sent, and what has come of the answer. Nothing here blocks.
#[derive(Debug)]
pub struct Greeting {
    /// Where the answer will come.
    pub socket: Arc<Socket>,
    ours: Hello,
    received: [u8; Hello::SIZE],
    filled: usize,
    handles: Vec<Handle>,
}

impl Greeting {
    /// Sends our hello on a socket that has just connected.
    pub fn send(socket: Socket, ours: Hello) -> Result<Self> {
        socket.send_handles(&ours.encode(), &[])?;
        Ok(Self::expect(socket, ours))
    }

    /// For a peer that answers a hello such as `ours` without being asked.
    pub fn expect(socket: Socket, ours: Hello) -> Self {
        let (socket, received) = (Arc::new(socket), [0; Hello::SIZE]);
        Self { socket, ours, received, filled: 0, handles: Vec::new() }
    }

    /// The session, or `None` once the socket has nothing more to read for now.
    pub fn answer(&mut self, options: &Options) -> Result<Option<Session>> {
        loop {
            let rest = &mut self.received[self.filled..];
            let Some(read) = self.socket.recv_handles(rest, &mut self.handles)? else {
                return Ok(None);
            };
            self.filled += not_ended(read)?;
            let Some(theirs) = self.ours.decode_peer(&self.received[..self.filled])? else {
                continue;
            };
            if theirs.refused {
                return Err(self.refusal());
            }
            let (socket, handles) = (Arc::clone(&self.socket), self.handles.drain(..).collect());
            return Session::new(socket, Role::Guest, options, &theirs, handles).map(Some);
        }
    }

    fn refusal(&self) -> Error {
        let mut reason = [0; REASON_SIZE];
        // The refusal is an error with or without its reason.
        let read = self.socket.recv(&mut reason, false).ok().flatten().unwrap_or(0);
        let cause = refusal(&reason[..read]);
        // The listener sends the text of its own error, so turn a "permission denied" back into its
        // own variant.
        let text = cause.to_string();
        match text
            .split_once(": permission denied for ")
            .and_then(|(_, rest)| rest.split_once("; "))
        {
            Some((address, advice)) => Error::permission_denied(address, advice),
            None => Error::io("connect", cause),
        }
    }
}
