//! Typed messages over an async connection.

use serde::{Deserialize, Serialize};

use super::{Buffered, Codec};
use crate::{AsyncReceiver, AsyncSender, AsyncTransport, Result};

/// An async connection that carries serde values in the format of `C`.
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

impl<T: AsyncTransport, C: Codec> AsyncTyped<T, C> {
    /// Wraps a connection. Both sides must use the same codec.
    pub fn new(inner: T, codec: C) -> Self {
        Self { inner, codec: Buffered::new(codec) }
    }

    /// The connection beneath, to send or receive plain bytes.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.inner
    }

    /// Gives the connection back.
    pub fn into_inner(self) -> T {
        self.inner
    }

    /// Closes the connection, as [`AsyncTransport::close`] does.
    pub async fn close(self) -> Result<()> {
        self.inner.close().await
    }

    /// Sends `value`.
    ///
    /// # Errors
    /// As for [`Typed::send`](super::Typed::send).
    ///
    /// # Cancel safety
    /// If this is cancelled, the value is never delivered.
    pub async fn send<M: Serialize + ?Sized>(&mut self, value: &M) -> Result<()> {
        self.inner.send(self.codec.encode(value)?.bytes()).await
    }

    /// Waits for the next message, and decodes it as an `M`.
    ///
    /// # Errors
    /// As for [`Typed::recv`](super::Typed::recv).
    ///
    /// # Cancel safety
    /// Cancelling this loses nothing.
    pub async fn recv<'a, M: Deserialize<'a>>(&'a mut self) -> Result<M> {
        self.inner.recv_into(self.codec.recycle()).await?;
        self.codec.decode()
    }

    /// Splits the connection, as [`AsyncTransport::split`] does.
    pub fn split(self) -> (AsyncTypedSender<T::Sender, C>, AsyncTypedReceiver<T::Receiver, C>) {
        let (sender, receiver) = self.inner.split();
        let second = Buffered::new(self.codec.format());
        (AsyncTypedSender(sender, second), AsyncTypedReceiver(receiver, self.codec))
    }
}

/// The sending half of an [`AsyncTyped`], or a typed async publisher.
#[derive(Debug)]
pub struct AsyncTypedSender<S, C>(S, Buffered<C>);

impl<S: AsyncSender, C: Codec> AsyncTypedSender<S, C> {
    /// Wraps a sender. Both sides must use the same codec.
    pub fn new(sender: S, codec: C) -> Self {
        Self(sender, Buffered::new(codec))
    }

    /// The sender beneath.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.0
    }

    /// See [`AsyncTyped::send`].
    pub async fn send<M: Serialize + ?Sized>(&mut self, value: &M) -> Result<()> {
        self.0.send(self.1.encode(value)?.bytes()).await
    }
}

/// The receiving half of an [`AsyncTyped`], or a typed async subscriber.
#[derive(Debug)]
pub struct AsyncTypedReceiver<R, C>(R, Buffered<C>);

impl<R: AsyncReceiver, C: Codec> AsyncTypedReceiver<R, C> {
    /// Wraps a receiver. Both sides must use the same codec.
    pub fn new(receiver: R, codec: C) -> Self {
        Self(receiver, Buffered::new(codec))
    }

    /// The receiver beneath.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.0
    }

    /// See [`AsyncTyped::recv`].
    pub async fn recv<'a, M: Deserialize<'a>>(&'a mut self) -> Result<M> {
        self.0.recv_into(self.1.recycle()).await?;
        self.1.decode()
    }
}
