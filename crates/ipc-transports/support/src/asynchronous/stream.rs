//! Frames over a stream socket.

use std::sync::Arc;
use std::time::Duration;

use ipc_core::{AsyncReceiver, AsyncSender, Deadline, Error, Result};
use tokio::io::Interest;

use super::{Watch, reactor_failed, take_turns, watch};
use crate::rendezvous::Session;
use crate::stream::frame::Encoder;
use crate::stream::{FrameReader, FrameWriter, SocketSink, SocketSource, not_ended, socket};

/// Messages over a stream socket, with the methods that
/// [`forward_async_transport!`](crate::forward_async_transport) calls.
#[derive(Debug)]
pub struct AsyncStream {
    sender: AsyncFrameWriter,
    receiver: AsyncFrameReader,
}

#[allow(missing_docs, reason = "these are the methods of `AsyncTransport`")]
impl AsyncStream {
    /// Carries messages over the socket that the handshake used.
    pub fn new(session: Session) -> Result<Self> {
        let watch = Arc::new(watch(&session.socket, Interest::READABLE | Interest::WRITABLE)?);
        // A drop must not block the runtime, so only `close` lingers.
        let stream = socket::over_socket_lingering(session, Duration::ZERO);
        Ok(Self {
            sender: AsyncFrameWriter { watch: Arc::clone(&watch), frames: stream.sender },
            receiver: AsyncFrameReader { watch, frames: stream.receiver },
        })
    }

    pub fn max_message(&self) -> usize {
        self.sender.max_message()
    }

    pub async fn send(&mut self, message: &[u8]) -> Result<()> {
        self.sender.send(message).await
    }

    pub async fn send_with(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) + Send,
    ) -> Result<()> {
        self.sender.send_with(len, fill).await
    }

    pub async fn recv(&mut self) -> Result<&[u8]> {
        self.receiver.recv().await
    }

    pub async fn close(self) -> Result<()> {
        let deadline = Deadline::after(socket::CLOSE_LINGER);
        loop {
            match socket::linger(self.sender.watch.get_ref(), Deadline::NOW) {
                Err(Error::TimedOut { .. }) if !deadline.has_passed() => {
                    tokio::time::sleep(socket::LINGER_STEP).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub fn split(self) -> (AsyncFrameWriter, AsyncFrameReader) {
        (self.sender, self.receiver)
    }
}

/// The sending half of a stream socket. See [`AsyncSender`] for its methods.
#[derive(Debug)]
pub struct AsyncFrameWriter {
    watch: Arc<Watch>,
    frames: FrameWriter<SocketSink>,
}

impl AsyncSender for AsyncFrameWriter {
    fn max_message(&self) -> usize {
        self.frames.limit
    }

    async fn send(&mut self, message: &[u8]) -> Result<()> {
        Error::check_size(message.len(), self.frames.limit)?;
        write_frame(&self.watch, &mut self.frames.encoder, message).await
    }

    async fn send_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) + Send) -> Result<()> {
        let FrameWriter { encoder, scratch, limit, .. } = &mut self.frames;
        let message = scratch.fill(len, *limit, |bytes| {
            fill(bytes);
            Some(len)
        })?;
        write_frame(&self.watch, encoder, message.unwrap_or_default()).await
    }
}

async fn write_frame(watch: &Watch, encoder: &mut Encoder, message: &[u8]) -> Result<()> {
    let mut sending = encoder.begin(message);
    loop {
        take_turns().await;
        match watch.get_ref().send(&sending.parts(), false)? {
            Some(written) if sending.advance(written) => return Ok(()),
            Some(_) => {}
            None => watch.writable().await.map_err(reactor_failed)?.clear_ready(),
        }
    }
}

/// The receiving half of a stream socket. See [`AsyncReceiver`] for its methods.
#[derive(Debug)]
pub struct AsyncFrameReader {
    watch: Arc<Watch>,
    frames: FrameReader<SocketSource>,
}

impl AsyncReceiver for AsyncFrameReader {
    async fn recv(&mut self) -> Result<&[u8]> {
        let decoder = &mut self.frames.decoder;
        take_turns().await;
        while !decoder.advance()? {
            let mut guard = self.watch.readable().await.map_err(reactor_failed)?;
            let spare = decoder.spare();
            let read = self.watch.get_ref().recv(spare, false)?;
            // A short read has emptied the socket, which saves the call that would say so.
            if read.is_none_or(|read| read < spare.len()) {
                guard.clear_ready();
            }
            if let Some(read) = read {
                decoder.filled(not_ended(read)?);
            }
            take_turns().await;
        }
        Ok(decoder.message())
    }
}
