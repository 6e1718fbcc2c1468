//! A connection as `std::io::Read` and `Write`.

use std::io::{self, BufRead, Read, Write};

use crate::half::{Receives, Sends};

/// Presents a connection, half, publisher or subscriber as a stream of bytes, for code that wants
/// [`Read`] or [`Write`].
///
/// Each write sends one message of at most [`ByteStream::CHUNK`] bytes at once, so wrap it in a
/// `BufWriter` if your writes are tiny. Reading joins the messages, and the peer's close is the
/// end of the stream. An [abrupt](crate::Error::Disconnected) end is an error of the kind
/// `ConnectionReset`.
///
/// # Examples
/// ```
/// use ipc_core::{ByteStream, Transport};
///
/// fn upload(mut file: std::fs::File, server: impl Transport) -> std::io::Result<u64> {
///     std::io::copy(&mut file, &mut ByteStream::new(server))
/// }
/// ```
#[derive(Debug)]
pub struct ByteStream<T> {
    inner: T,
    message: Vec<u8>,
    /// How much of `message` has been read.
    read: usize,
}

impl ByteStream<()> {
    /// The most bytes that one write takes.
    pub const CHUNK: usize = 256 << 10;
}

impl<T> ByteStream<T> {
    /// Wraps a connection, a half, a publisher or a subscriber.
    pub fn new(inner: T) -> Self {
        Self { inner, message: Vec::new(), read: 0 }
    }

    /// What has been received and not yet read.
    pub fn buffer(&self) -> &[u8] {
        &self.message[self.read..]
    }

    /// Returns the underlying connection. Unread bytes in [`buffer`](Self::buffer) are lost.
    pub fn into_inner(self) -> T {
        self.inner
    }
}

impl<T: Receives> BufRead for ByteStream<T> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.read == self.message.len() {
            self.message.clear();
            self.message.shrink_to(ByteStream::CHUNK);
            self.read = 0;
            if let Err(error) = self.inner.recv_into(&mut self.message) {
                error.into_end_of_stream()?;
                break;
            }
        }
        Ok(&self.message[self.read..])
    }

    fn consume(&mut self, count: usize) {
        self.read = self.message.len().min(self.read.saturating_add(count));
    }
}

impl<T: Receives> Read for ByteStream<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = if buffer.is_empty() { 0 } else { self.fill_buf()?.read(buffer)? };
        self.consume(count);
        Ok(count)
    }
}

impl<T: Sends> Write for ByteStream<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(self.inner.max_message()).min(ByteStream::CHUNK);
        if count > 0 {
            self.inner.send(&bytes[..count])?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
