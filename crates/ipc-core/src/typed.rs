//! Messages as Rust values, through serde.
//!
//! [`Typed`] wraps a blocking connection or one of its halves, and [`AsyncTyped`] an async one.
//! Both keep a buffer of up to 4 MiB, so a message allocates only what its type does. They decode
//! from a private copy, which the peer cannot rewrite; a decoded value may borrow from it until the
//! next call. A message that does not decode gets [`Error::Codec`], and the next one still arrives.
//!
//! ```
//! # #[cfg(feature = "json")] {
//! use ipc_core::typed::{Json, Typed};
//! use ipc_core::{Error, Transport};
//!
//! fn sum(connection: impl Transport) -> Result<u32, Error> {
//!     let mut server = Typed::new(connection, Json);
//!     server.send(&("sum", [1, 2, 3]))?;
//!     server.recv()
//! }
//! # }
//! ```

mod asynchronous;
mod codec;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use asynchronous::{AsyncTyped, AsyncTypedReceiver, AsyncTypedSender};
use codec::Buffered;
pub use codec::Codec;
#[cfg(feature = "json")]
pub use codec::Json;
#[cfg(feature = "postcard")]
pub use codec::Postcard;

#[cfg(doc)]
use crate::Error;
use crate::error::unless_timed_out;
use crate::half::{Receives, Sends};
use crate::readiness::{self, Hint, Interest, Readiness};
use crate::{Deadline, Receiver, Result, Sender, Transport};

/// Wraps a connection, half, publisher or subscriber, and sends and receives serde values encoded
/// with the [`Codec`] `C`.
///
/// It reuses one buffer for all messages, and frees that buffer after a message that grew it beyond
/// 4 MiB. A received value may borrow from the buffer until the next call. A message that does not
/// decode fails with [`Error::Codec`], and the next one still arrives.
#[derive(Debug)]
pub struct Typed<T, C> {
    inner: T,
    codec: Buffered<C>,
}

impl<T, C: Codec> Typed<T, C> {
    /// Wraps a connection or one of its halves. Both sides must use the same codec.
    pub fn new(inner: T, codec: C) -> Self {
        Self { inner, codec: Buffered::new(codec) }
    }

    /// Returns the underlying connection, to send or receive plain bytes.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.inner
    }

    /// Returns the underlying connection.
    pub fn into_inner(self) -> T {
        self.inner
    }
}

impl<T: Sends, C: Codec> Typed<T, C> {
    /// Sends `value`, waiting for room for as long as it takes.
    ///
    /// # Errors
    /// As for [`Transport::send`], and [`Error::Codec`] if `value` cannot be encoded.
    pub fn send<M: Serialize + ?Sized>(&mut self, value: &M) -> Result<()> {
        self.send_by(value, Deadline::NEVER)
    }

    /// Like [`send`](Self::send), waiting for room until `deadline`.
    pub fn send_by<M: Serialize + ?Sized>(&mut self, value: &M, deadline: Deadline) -> Result<()> {
        let message = self.codec.encode(value)?;
        self.inner.send_by(message.bytes(), deadline)
    }

    /// Like [`send`](Self::send), waiting for room for at most `timeout`.
    pub fn send_timeout<M: Serialize + ?Sized>(
        &mut self,
        value: &M,
        timeout: Duration,
    ) -> Result<()> {
        self.send_by(value, Deadline::after(timeout))
    }

    /// Sends `value` if there is room now, and returns whether it was sent.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    pub fn try_send<M: Serialize + ?Sized>(&mut self, value: &M) -> Result<bool> {
        Ok(unless_timed_out(self.send_by(value, Deadline::NOW))?.is_some())
    }
}

impl<T: Receives, C: Codec> Typed<T, C> {
    /// Waits for the next message, and decodes it as an `M`.
    ///
    /// # Errors
    /// As for [`Transport::recv`], and [`Error::Codec`] if this message is not an `M`.
    pub fn recv<'a, M: Deserialize<'a>>(&'a mut self) -> Result<M> {
        self.recv_by(Deadline::NEVER)
    }

    /// Like [`recv`](Self::recv), waiting until `deadline`.
    pub fn recv_by<'a, M: Deserialize<'a>>(&'a mut self, deadline: Deadline) -> Result<M> {
        self.inner.recv_into_by(self.codec.recycle(), deadline)?;
        self.codec.decode()
    }

    /// Like [`recv`](Self::recv), waiting for at most `timeout`.
    pub fn recv_timeout<'a, M: Deserialize<'a>>(&'a mut self, timeout: Duration) -> Result<M> {
        self.recv_by(Deadline::after(timeout))
    }

    /// Like [`recv`](Self::recv), but returns `None` instead of waiting if no complete message has
    /// arrived.
    pub fn try_recv<'a, M: Deserialize<'a>>(&'a mut self) -> Result<Option<M>> {
        unless_timed_out(self.recv_by(Deadline::NOW))
    }
}

impl<T: Transport, C: Codec> Typed<T, C> {
    /// Closes the connection, as [`Transport::close`] does.
    pub fn close(self) -> Result<()> {
        self.inner.close()
    }

    /// Splits the connection, as [`Transport::split`] does.
    pub fn split(self) -> Result<(Typed<Sender, C>, Typed<Receiver, C>)> {
        let (sender, receiver) = self.inner.split()?;
        let codec = self.codec.format();
        Ok((Typed::new(sender, codec.clone()), Typed::new(receiver, codec)))
    }
}

#[deny(clippy::missing_trait_methods)]
impl<T: readiness::Source, C> readiness::Source for Typed<T, C> {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        self.inner.arm(interest)
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        self.inner.ready_hint(interest)
    }

    fn receives(&self) -> bool {
        self.inner.receives()
    }
}
