//! A Unix socket that tells how much has been written to it. tonic writes from a task, so only this
//! shows that a message has left, and that the runtime may stop running.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tonic::transport::server::Connected;

use crate::adapter::SOCKET_BUFFER;

pub struct CountingSocket {
    stream: UnixStream,
    written: usize,
    flushed: watch::Sender<usize>,
}

impl CountingSocket {
    /// Also returns a count of bytes that have been written and flushed. Call it in a runtime.
    pub fn new(
        stream: std::os::unix::net::UnixStream,
    ) -> io::Result<(Self, watch::Receiver<usize>)> {
        stream.set_nonblocking(true)?;
        socket2::SockRef::from(&stream).set_send_buffer_size(SOCKET_BUFFER)?;
        let (flushed, count) = watch::channel(0);
        Ok((Self { stream: UnixStream::from_std(stream)?, written: 0, flushed }, count))
    }
}

impl AsyncRead for CountingSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for CountingSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        if let Poll::Ready(Ok(count)) = poll {
            self.written += count;
        }
        poll
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.flushed
            .send_if_modified(|flushed| std::mem::replace(flushed, self.written) < self.written);
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Connected for CountingSocket {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}
