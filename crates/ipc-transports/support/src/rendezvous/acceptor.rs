//! The listener of every transport that meets over a stream socket.

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;

use ipc_core::{Deadline, Endpoint, Error, Info, Listener, Options, Result, Transport};

use super::Arrival;
use super::door::Door;
use crate::sys;

/// A claimed address that accepts connections of type `T`. See [`Listener`] for its methods.
pub struct Acceptor<T> {
    pub(crate) door: Door,
    host: Box<dyn FnMut(Arrival) -> Result<T> + Send + Sync>,
}

impl<T> Acceptor<T> {
    /// Listens at a path or at `HOST:PORT`, as `info` says. `host` turns each client into a
    /// connection, and must not wait for the client.
    #[doc(hidden)]
    pub fn open(
        info: &Info,
        address: impl AsRef<OsStr>,
        options: &Options,
        host: impl FnMut(Arrival) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self { door: Door::open(info, address.as_ref(), options)?, host: Box::new(host) })
    }

    /// [`Listener::accept_by`], for a `T` that is only a step towards a connection.
    #[doc(hidden)]
    pub fn next_by(&mut self, deadline: Deadline) -> Result<T> {
        loop {
            if let Some(connection) = self.try_accept()? {
                return Ok(connection);
            }
            if deadline.has_passed() {
                return Err(Error::timed_out("a client"));
            }
            let callers = self.door.callers.iter().map(|caller| &*caller.socket);
            sys::wait_for_any(callers.chain([&*self.door.socket]), deadline)?;
        }
    }

    /// The next connection, if a client is ready now.
    pub(crate) fn try_accept(&mut self) -> Result<Option<T>> {
        // A failure is mostly a want of descriptors, which silent clients would keep for ever.
        self.host_next().inspect_err(|_| self.door.shed_slow_callers())
    }

    fn host_next(&mut self) -> Result<Option<T>> {
        while let Some(arrival) = self.door.next()? {
            let socket = Arc::clone(&arrival.session.socket);
            match (self.host)(arrival) {
                Ok(connection) => return Ok(Some(connection)),
                // The client gave up while it waited.
                Err(Error::Disconnected { .. }) => {}
                Err(error) => {
                    self.door.refuse(&socket, &error.to_string());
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
        &self.door.endpoint
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<T> {
        self.next_by(deadline)
    }
}

impl<T> fmt::Debug for Acceptor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Acceptor").field(&self.door.endpoint).finish()
    }
}
