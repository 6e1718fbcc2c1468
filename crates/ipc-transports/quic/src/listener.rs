//! The listener of both transports.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use ipc_core::{Deadline, Endpoint, Error, Listener, Result, Transport};

use crate::handshake::{Caller, Host, Stage};
use crate::link::sooner;
use crate::stream::QuicStream;
use crate::tuning::DATAGRAM_SIZE;

/// The most clients in their handshakes. Past it, the oldest is dropped.
const MOST_CALLERS: usize = 1024;

/// Where a listener's clients come from.
pub(crate) trait Entrance: Send {
    /// Sleeps until `deadline` unless a new client or one of `callers` has something to say, and
    /// adds new clients to `callers`. It may return early.
    fn admit(
        &mut self,
        callers: &mut VecDeque<Caller>,
        host: &Host,
        deadline: Deadline,
    ) -> Result<()>;
}

/// A claimed address that accepts QUIC connections. See [`Listener`] for its methods.
pub struct QuicListener<T> {
    endpoint: Endpoint,
    wrap: fn(QuicStream) -> T,
    /// Never locked: it makes the listener `Sync`, as the other transports' listeners are.
    lobby: Mutex<Lobby>,
}

struct Lobby {
    entrance: Box<dyn Entrance>,
    host: Host,
    callers: VecDeque<Caller>,
    buffer: Box<[u8]>,
}

impl<T> QuicListener<T> {
    pub(crate) fn new(
        endpoint: Endpoint,
        entrance: impl Entrance + 'static,
        host: Host,
        wrap: fn(QuicStream) -> T,
    ) -> Self {
        let (entrance, buffer) = (Box::new(entrance), vec![0; DATAGRAM_SIZE].into());
        let lobby = Mutex::new(Lobby { entrance, host, callers: VecDeque::new(), buffer });
        Self { endpoint, wrap, lobby }
    }
}

impl Lobby {
    fn accept_by(&mut self, deadline: Deadline) -> Result<QuicStream> {
        let mut wake = Deadline::NOW;
        loop {
            self.entrance.admit(&mut self.callers, &self.host, wake)?;
            self.callers.drain(..self.callers.len().saturating_sub(MOST_CALLERS));
            if let Some(stream) = self.advance()? {
                return Ok(stream);
            }
            if deadline.has_passed() {
                return Err(Error::timed_out("a client"));
            }
            wake = sooner(deadline, self.callers.iter_mut().map(Caller::next_timer).min());
        }
    }

    /// Gives each client its turn, until one is ready.
    fn advance(&mut self) -> Result<Option<QuicStream>> {
        for _ in 0..self.callers.len() {
            let Some(mut caller) = self.callers.pop_front() else { break };
            match caller.advance(&self.host, &mut self.buffer)? {
                Stage::Pending => self.callers.push_back(caller),
                Stage::Gone => {}
                Stage::Ready => match caller.accept(&self.host.options) {
                    Err(Error::Disconnected { .. }) => {}
                    outcome => return outcome.map(Some),
                },
            }
        }
        Ok(None)
    }
}

impl<T: Transport> Listener for QuicListener<T> {
    type Transport = T;

    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<T> {
        let lobby = self.lobby.get_mut().unwrap_or_else(PoisonError::into_inner);
        lobby.accept_by(deadline).map(self.wrap)
    }
}

impl<T> fmt::Debug for QuicListener<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QuicListener").field(&self.endpoint).finish()
    }
}
