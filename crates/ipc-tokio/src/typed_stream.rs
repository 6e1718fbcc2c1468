//! A connection as `Stream` and `Sink` of serde values.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use futures_sink::Sink;
use ipc_core::typed::Codec;
use ipc_core::{AsyncTransport, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::end::{AsyncRecvHalf, AsyncSendHalf};
use crate::message_stream::MessageStream;

/// A [`MessageStream`] that yields values of type `In` and takes values of type `Out`, in the format
/// of `C`. This is what tarpc calls a transport.
///
/// A message that does not decode is yielded as [`Error::Codec`], and the stream goes on.
pub struct TypedStream<In, Out, C> {
    messages: MessageStream,
    codec: C,
    values: PhantomData<fn(Out) -> In>,
}

impl<In, Out, C: Codec> TypedStream<In, Out, C> {
    /// Wraps an async connection. Both sides must use the same codec.
    pub fn new(
        connection: impl AsyncTransport<Sender = AsyncSendHalf, Receiver = AsyncRecvHalf>,
        codec: C,
    ) -> Self {
        Self { messages: MessageStream::new(connection), codec, values: PhantomData }
    }

    fn messages(self: Pin<&mut Self>) -> Pin<&mut MessageStream> {
        Pin::new(&mut self.get_mut().messages)
    }
}

impl<In, Out, C> Unpin for TypedStream<In, Out, C> {}

impl<In: DeserializeOwned, Out, C: Codec> Stream for TypedStream<In, Out, C> {
    type Item = Result<In>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<In>>> {
        let next = self.as_mut().messages().poll_next(context);
        next.map(|next| next.map(|message| self.codec.decode(&message?).map_err(Error::codec)))
    }
}

impl<In, Out: Serialize, C: Codec> Sink<Out> for TypedStream<In, Out, C> {
    type Error = Error;

    fn poll_ready(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.messages().poll_ready(context)
    }

    fn start_send(self: Pin<&mut Self>, value: Out) -> Result<()> {
        let mut message = Vec::with_capacity(128);
        self.codec.encode(&value, &mut message).map_err(Error::codec)?;
        self.messages().start_send(message)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.messages().poll_flush(context)
    }

    fn poll_close(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.messages().poll_close(context)
    }
}

impl<In, Out, C> fmt::Debug for TypedStream<In, Out, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedStream").finish_non_exhaustive()
    }
}
