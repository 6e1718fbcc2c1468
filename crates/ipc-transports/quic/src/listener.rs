//! The listener of both transports.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use ipc_core::{Deadline, Endpoint, Error, Listener, Result, ShutdownHandle, Transport};
use ipc_sys::fork::Owner;

use crate::handshake::{Host, PendingClient, Stage};
use crate::link::sooner;
use crate::stream::QuicStream;
use crate::tuning::DATAGRAM_SIZE;

/// Where a listener's clients come from.
pub(crate) trait ClientSource: Send {
    /// Sleeps until `deadline` unless a new client or one of `pending` has something to say, and
    /// adds new clients to `pending`. It may return early.
    fn admit(
        &mut self,
        pending: &mut VecDeque<PendingClient>,
        host: &Host,
        deadline: Deadline,
    ) -> Result<()>;

    /// See [`Listener::shutdown_handle`].
    fn shutdown_handle(&self) -> Result<ShutdownHandle>;
}

/// A claimed address that accepts QUIC connections. See [`Listener`] for its methods.
pub struct QuicListener<T> {
    endpoint: Endpoint,
    wrap: fn(QuicStream) -> T,
    /// The mutex makes the listener `Sync`, as the other transports' listeners are.
    lobby: Mutex<Lobby>,
}

struct Lobby {
    source: Box<dyn ClientSource>,
    host: Host,
    pending: VecDeque<PendingClient>,
    /// The process that has been reading from the pending clients.
    user: Owner,
    buffer: Box<[u8]>,
}

impl<T> QuicListener<T> {
    pub(crate) fn new(
        endpoint: Endpoint,
        source: impl ClientSource + 'static,
        host: Host,
        wrap: fn(QuicStream) -> T,
    ) -> Self {
        let (source, buffer) = (Box::new(source), vec![0; DATAGRAM_SIZE].into());
        let (pending, user) = (VecDeque::new(), Owner::new());
        let lobby = Mutex::new(Lobby { source, host, pending, user, buffer });
        Self { endpoint, wrap, lobby }
    }
}

impl Lobby {
    fn accept_by(&mut self, deadline: Deadline) -> Result<QuicStream> {
        if !self.user.is_here() {
            self.user.claim();
            self.pending.clear();
        }
        let mut wake = Deadline::NOW;
        loop {
            self.source.admit(&mut self.pending, &self.host, wake)?;
            PendingClient::make_room(&mut self.pending, &self.host);
            if let Some(stream) = self.advance()? {
                return Ok(stream);
            }
            if deadline.has_passed() {
                return Err(Error::timed_out("a client"));
            }
            wake = sooner(deadline, self.pending.iter_mut().map(PendingClient::next_timer).min());
        }
    }

    /// Gives each client its turn, until one is ready.
    fn advance(&mut self) -> Result<Option<QuicStream>> {
        for _ in 0..self.pending.len() {
            let Some(mut client) = self.pending.pop_front() else { break };
            let stage = client.advance(&self.host, &mut self.buffer);
            if client.is_put_back && stage.is_err() {
                self.pending.push_back(client);
                return stage.map(|_| None);
            }
            match stage? {
                Stage::Pending => self.pending.push_back(client),
                Stage::Gone => {}
                Stage::Ready => match client.accept(&self.host.options) {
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

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.lobby.lock().unwrap_or_else(PoisonError::into_inner).source.shutdown_handle()
    }
}

impl<T> fmt::Debug for QuicListener<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QuicListener").field(&self.endpoint).finish()
    }
}
