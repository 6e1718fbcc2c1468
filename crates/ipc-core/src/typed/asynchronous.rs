//! Typed messages over an async connection.

use std::future::poll_fn;

use serde::{Deserialize, Serialize};

use super::{Buffered, Codec};
use crate::driving::{self, AsyncReceives, AsyncSends};
use crate::half::{Receives, Sends};
use crate::{AsyncTransport, Deadline, Result, unless_timed_out};

/// An async connection, half, publisher or subscriber that carries serde values in the format of
/// `C`.
///
/// # Examples
/// ```
/// use ipc_core::typed::{AsyncTyped, Codec};
/// use ipc_core::{AsyncTransport, Error};
///
/// async fn sum(connection: impl AsyncTransport, codec: impl Codec) -> Result<u32, Error> {
///     let mut server = AsyncTyped::new(connection, codec);
///     server.send(&[1, 2, 3]).await?;
///     server.recv().await
/// }
/// ```
#[derive(Debug)]
pub struct AsyncTyped<T, C> {
    inner: T,
    codec: Buffered<C>,
}

/// The sending half of an [`AsyncTyped`], or a typed async publisher.
pub type AsyncTypedSender<S, C> = AsyncTyped<S, C>;

/// The receiving half of an [`AsyncTyped`], or a typed async subscriber.
pub type AsyncTypedReceiver<R, C> = AsyncTyped<R, C>;

impl<T, C: Codec> AsyncTyped<T, C> {
    /// Wraps an async connection, half, publisher or subscriber. Both sides must use the same
    /// codec.
    pub fn new(inner: T, codec: C) -> Self {
        Self { inner, codec: Buffered::new(codec) }
    }

    /// Returns the underlying connection or half, to send or receive plain bytes.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.inner
    }

    /// Returns the underlying connection or half.
    pub fn into_inner(self) -> T {
        self.inner
    }
}

impl<T: AsyncSends, C: Codec> AsyncTyped<T, C> {
    /// Sends `value`, as [`Typed::send`](super::Typed::send) does.
    ///
    /// # Cancel safety
    /// If this is cancelled, the value is never delivered.
    pub async fn send<M: Serialize + ?Sized>(&mut self, value: &M) -> Result<()> {
        driving::send(self.inner.sending(), &[self.codec.encode(value)?.bytes()]).await
    }

    /// Sends `value` if there is room now, and returns whether it was sent.
    pub fn try_send<M: Serialize + ?Sized>(&mut self, value: &M) -> Result<bool> {
        self.inner.sending().1.try_send(self.codec.encode(value)?.bytes())
    }
}

impl<T: AsyncReceives, C: Codec> AsyncTyped<T, C> {
    /// Waits for the next message and decodes it, as [`Typed::recv`](super::Typed::recv) does.
    ///
    /// # Cancel safety
    /// Cancelling this loses nothing.
    pub async fn recv<'a, M: Deserialize<'a>>(&'a mut self) -> Result<M> {
        let (inner, buffer) = (&mut self.inner, self.codec.recycle());
        poll_fn(|context| driving::poll_recv_into(inner, context, buffer)).await?;
        self.codec.decode()
    }

    /// Like [`recv`](Self::recv), but returns `None` instead of waiting if no complete message has
    /// arrived.
    pub fn try_recv<'a, M: Deserialize<'a>>(&'a mut self) -> Result<Option<M>> {
        let outcome = self.inner.receiving().1.recv_into_by(self.codec.recycle(), Deadline::NOW);
        unless_timed_out(outcome)?.map(|()| self.codec.decode()).transpose()
    }
}

impl<T: AsyncTransport, C: Codec> AsyncTyped<T, C> {
    /// Closes the connection, as [`AsyncTransport::close`] does.
    pub async fn close(self) -> Result<()> {
        self.inner.close().await
    }

    /// Splits the connection, as [`AsyncTransport::split`] does.
    pub fn split(self) -> (AsyncTyped<T::Sender, C>, AsyncTyped<T::Receiver, C>) {
        let (sender, receiver) = self.inner.split();
        let sender = AsyncTyped::new(sender, self.codec.format());
        (sender, AsyncTyped { inner: receiver, codec: self.codec })
    }
}
