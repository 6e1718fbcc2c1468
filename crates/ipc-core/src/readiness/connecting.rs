//! A connection that is being made.

use std::fmt;

use crate::{Readiness, Result};

/// A transport's non-blocking handshake. [`Connecting`] wraps it and forwards these methods.
pub trait Handshake<T>: Send {
    /// See [`Connecting::try_finish`].
    fn try_finish(&mut self) -> Result<Option<T>>;

    /// See [`Connecting::arm`].
    fn arm(&mut self) -> Result<Readiness<'_>>;
}

/// A connection attempt in progress, from
/// [`Transport::start_connect`](crate::Transport::start_connect). Dropping it abandons the attempt.
pub struct Connecting<T>(Box<dyn Handshake<T>>);

impl<T> Connecting<T> {
    /// Wraps a transport's own handshake.
    pub fn new(handshake: impl Handshake<T> + 'static) -> Self {
        Self(Box::new(handshake))
    }

    /// Advances the handshake without blocking, and returns the connection once it is established.
    ///
    /// # Errors
    /// The errors of `connect`, including its timeout. Drop this value once it has returned an
    /// error or a connection.
    pub fn try_finish(&mut self) -> Result<Option<T>> {
        self.0.try_finish()
    }

    /// Returns the file descriptors to sleep on after [`try_finish`](Self::try_finish) returned
    /// `None`. Unlike those of an established connection, they can change from one call to the
    /// next.
    pub fn arm(&mut self) -> Result<Readiness<'_>> {
        self.0.arm()
    }

    /// Passes the connection through `convert` once it is made.
    pub fn map<U: 'static>(self, convert: fn(T) -> U) -> Connecting<U>
    where
        T: 'static,
    {
        Connecting::new(Mapped(self, convert))
    }
}

struct Mapped<T, U>(Connecting<T>, fn(T) -> U);

impl<T, U> Handshake<U> for Mapped<T, U> {
    fn try_finish(&mut self) -> Result<Option<U>> {
        Ok(self.0.try_finish()?.map(self.1))
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.0.arm()
    }
}

impl<T> fmt::Debug for Connecting<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connecting").finish_non_exhaustive()
    }
}
