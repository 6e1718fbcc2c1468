//! A connection as `AsyncRead` and `AsyncWrite`.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use ipc_core::driving::{self, AsyncSends};
use ipc_core::{AsyncSender, AsyncTransport, ByteStream};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

use crate::end::{AsyncRecvHalf, AsyncSendHalf};
use crate::message_stream::closed;

/// A connection as a stream of bytes, for code that wants tokio's `AsyncRead` and `AsyncWrite`. It
/// talks to a blocking [`ByteStream`].
///
/// Each write sends one message and keeps nothing back, so there is no need to flush. Shutting down
/// ends the sending direction, and reading goes on. The peer's close is the end of the stream, and an
/// [abrupt](ipc_core::Error::Disconnected) end is an error of the kind `ConnectionReset`.
#[derive(Debug)]
pub struct AsyncByteStream {
    /// `None` once it is shut down.
    sender: Option<AsyncSendHalf>,
    receiver: AsyncRecvHalf,
    message: Vec<u8>,
    /// How much of `message` has been read.
    read: usize,
}

impl AsyncByteStream {
    /// Wraps an async connection.
    pub fn new(
        connection: impl AsyncTransport<Sender = AsyncSendHalf, Receiver = AsyncRecvHalf>,
    ) -> Self {
        let (sender, receiver) = connection.split();
        Self { sender: Some(sender), receiver, message: Vec::new(), read: 0 }
    }
}

impl AsyncBufRead for AsyncByteStream {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let Self { receiver, message, read, .. } = self.get_mut();
        while *read == message.len() {
            message.clear();
            message.shrink_to(ByteStream::CHUNK);
            *read = 0;
            if let Err(error) = ready!(driving::poll_recv_into(receiver, context, message)) {
                error.into_end_of_stream()?;
                break;
            }
        }
        Poll::Ready(Ok(&message[*read..]))
    }

    fn consume(mut self: Pin<&mut Self>, count: usize) {
        self.read = self.message.len().min(self.read.saturating_add(count));
    }
}

impl AsyncRead for AsyncByteStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let bytes = ready!(self.as_mut().poll_fill_buf(context))?;
        let count = bytes.len().min(buffer.remaining());
        buffer.put_slice(&bytes[..count]);
        self.consume(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for AsyncByteStream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let sender = self.get_mut().sender.as_mut().ok_or_else(closed)?;
        let count = bytes.len().min(sender.max_message()).min(ByteStream::CHUNK);
        if count > 0 {
            ready!(driving::poll_send_once(sender.sending(), context, &[&bytes[..count]]))?;
        }
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().sender = None;
        Poll::Ready(Ok(()))
    }
}
