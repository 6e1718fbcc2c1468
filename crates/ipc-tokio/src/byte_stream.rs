//! A connection as `AsyncRead` and `AsyncWrite`.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use ipc_core::driving::{self, AsyncSends};
use ipc_core::{AsyncSender, AsyncTransport, ByteStream, Deadline, Error};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

use crate::end::{AsyncRecvHalf, AsyncSendHalf};
use crate::message_stream::closed;
use crate::read_size::ReadSize;
use crate::reader::Reader;

/// A connection as a stream of bytes, for code that wants tokio's `AsyncRead` and `AsyncWrite`. It
/// talks to a blocking [`ByteStream`].
///
/// A read copies straight from the message as it was [lent](ipc_core::Transport::recv). Each write,
/// also a vectored one, sends one message and keeps nothing back, so there is no need to flush.
/// Shutting down ends the sending direction, and reading goes on. The peer's close is the end of
/// the stream, and an [abrupt](Error::Disconnected) end is an error of the kind `ConnectionReset`.
///
/// Each runtime gets one extra task, which spins on behalf of all the byte streams that are read on
/// it.
#[derive(Debug)]
pub struct AsyncByteStream {
    /// `None` once it is shut down.
    sender: Option<AsyncSendHalf>,
    reader: Reader,
    read_size: ReadSize,
}

impl AsyncByteStream {
    /// Wraps an async connection.
    pub fn new(
        connection: impl AsyncTransport<Sender = AsyncSendHalf, Receiver = AsyncRecvHalf>,
    ) -> Self {
        let (sender, receiver) = connection.split();
        Self { sender: Some(sender), reader: Reader::new(receiver), read_size: ReadSize::default() }
    }

    /// The sender, and how many of `len` bytes one write takes.
    fn begin_write(&mut self, len: usize) -> io::Result<(&mut AsyncSendHalf, usize)> {
        self.read_size.has_written();
        let sender = self.sender.as_mut().ok_or_else(closed)?;
        let count = len.min(sender.max_message()).min(ByteStream::CHUNK);
        Ok((sender, count))
    }
}

impl AsyncBufRead for AsyncByteStream {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let reader = &mut self.get_mut().reader;
        ready!(reader.poll_fill(context)).or_else(Error::into_end_of_stream)?;
        Poll::Ready(Ok(reader.unread()))
    }

    fn consume(mut self: Pin<&mut Self>, count: usize) {
        self.reader.consume(count);
    }
}

impl AsyncRead for AsyncByteStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if ready!(self.as_mut().poll_fill_buf(context))?.is_empty() {
            return Poll::Ready(Ok(()));
        }
        let Self { reader, read_size, .. } = self.get_mut();
        let mut room = buffer.remaining().min(read_size.most());
        while room > 0 && reader.try_fill() {
            let count = reader.unread().len().min(room);
            buffer.put_slice(&reader.unread()[..count]);
            reader.consume(count);
            read_size.has_read(count);
            room -= count;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for AsyncByteStream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let (sender, count) = self.get_mut().begin_write(bytes.len())?;
        if count > 0 {
            ready!(driving::poll_send_once(sender.sending(), context, &[&bytes[..count]]))?;
        }
        Poll::Ready(Ok(count))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let len = parts.iter().fold(0, |sum: usize, part| sum.saturating_add(part.len()));
        if let Some(only) = parts.iter().find(|part| part.len() == len) {
            return self.poll_write(context, only);
        }
        let (sender, count) = self.get_mut().begin_write(len)?;
        if count > 0 {
            ready!(driving::poll_retry_send(sender.sending(), context, count, |end| {
                // A slice takes what fits, and does not fail.
                let gather = |mut room: &mut [u8]| io::Write::write_vectored(&mut room, parts).ok();
                end.send_up_to_by(count, Deadline::NOW, gather)
            }))?;
        }
        Poll::Ready(Ok(count))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().sender = None;
        Poll::Ready(Ok(()))
    }
}
