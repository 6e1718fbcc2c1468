//! The listener of every transport whose handshake runs over a stream socket.

use std::fmt;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ipc_core::{
    Deadline, Endpoint, Error, Info, Listener, Options, Result, ShutdownHandle, Transport,
};
use ipc_sys::{self as sys, Socket};

use super::Arrival;
use super::listening::{ListeningSocket, Place};
use crate::is_shortage;

/// A claimed address that accepts connections of type `T`. See [`Listener`] for its methods.
pub struct Acceptor<T> {
    listening: ListeningSocket,
    host: Box<dyn FnMut(Arrival) -> Result<T> + Send + Sync>,
}

impl<T> Acceptor<T> {
    /// Listens at a path or at `HOST:PORT`, as `info` says. `host` turns each client into a
    /// connection, and must not wait for the client.
    #[doc(hidden)]
    pub fn open<'a>(
        info: &Info,
        place: impl Into<Place<'a>>,
        options: &Options,
        host: impl FnMut(Arrival) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self {
            listening: ListeningSocket::open(info, place.into(), options)?,
            host: Box::new(host),
        })
    }

    /// [`Listener::accept_by`], for a `T` that is only a step towards a connection.
    #[doc(hidden)]
    pub fn next_by(&mut self, deadline: Deadline) -> Result<T> {
        loop {
            if let Some(connection) = self.try_next()? {
                return Ok(connection);
            }
            if deadline.has_passed() {
                return Err(Error::timed_out("a client"));
            }
            sys::wait_for_any(self.sockets(), deadline)?;
        }
    }

    /// [`Listener::arm`], for a `T` that is only a step towards a connection.
    #[cfg(unix)]
    #[doc(hidden)]
    pub fn arm_next(&mut self) -> Result<ipc_core::Readiness<'_>> {
        self.listening.arm()
    }

    /// [`Listener::endpoint`], for a `T` that is only a step towards a connection.
    #[doc(hidden)]
    pub fn place(&self) -> &Endpoint {
        &self.listening.endpoint
    }

    /// [`Listener::shutdown_handle`], for a `T` that is only a step towards a connection.
    #[doc(hidden)]
    pub fn stopper(&self) -> Result<ShutdownHandle> {
        self.listening.shutdown_handle()
    }

    /// The sockets on which input may bring the next client.
    #[doc(hidden)]
    pub fn sockets(&self) -> impl Iterator<Item = &Socket> {
        self.listening.sockets()
    }

    /// Tells the client on `socket`, which has had no answer yet, why it is turned away.
    #[doc(hidden)]
    pub fn refuse(&self, socket: &Socket, reason: &str) {
        self.listening.refuse(socket, reason);
    }

    /// The next connection, if a client is ready now.
    fn try_next(&mut self) -> Result<Option<T>> {
        while let Some(arrival) = self.listening.next()? {
            let socket = Arc::clone(&arrival.session.socket);
            let (theirs, answered) = (arrival.theirs, Arc::clone(&arrival.answered));
            match sys::above_standard_streams(|| (self.host)(arrival)) {
                Ok(connection) => return Ok(Some(connection)),
                // The client gave up while it waited.
                Err(Error::Disconnected { .. }) => {}
                // The client is from a release that this one cannot talk to.
                Err(error @ Error::Protocol { .. }) => {
                    self.listening.report_refusal(&error);
                    self.listening.refuse(&socket, &error.to_string());
                }
                Err(error) if is_shortage(&error) && !answered.load(Relaxed) => {
                    self.listening.put_back(socket, &theirs, error.to_string());
                    return Err(error);
                }
                Err(error) => {
                    self.listening.refuse(&socket, &error.to_string());
                    return Err(error);
                }
            }
        }
        Ok(None)
    }
}

impl<T: Transport> Listener for Acceptor<T> {
    type Transport = T;

    fn endpoint(&self) -> &Endpoint {
        &self.listening.endpoint
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<T> {
        self.next_by(deadline)
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.stopper()
    }

    #[cfg(unix)]
    fn arm(&mut self) -> Result<ipc_core::Readiness<'_>> {
        self.arm_next()
    }
}

impl<T> fmt::Debug for Acceptor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Acceptor").field(&self.listening.endpoint).finish()
    }
}
