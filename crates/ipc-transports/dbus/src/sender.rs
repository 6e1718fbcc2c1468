//! Sending messages as signals.

use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Waker};

use ipc_core::{Deadline, Result};
use ipc_link::fragment::Piece;
use ipc_link::packets::PacketSink;
use ipc_link::stream::{ByteSink, SocketSink};
use ipc_sys::Socket;
use zbus::connection::socket::WriteHalf;
use zbus::{Connection, Message};

use crate::signal::{self, CAPACITY, COMMIT, VOID};

/// The writing half of the socket, as zbus sees it. It never waits, and counts what it takes.
#[derive(Clone, Debug)]
pub(crate) struct SocketWriter {
    socket: Arc<Socket>,
    written: Arc<AtomicUsize>,
}

impl SocketWriter {
    pub(crate) fn new(socket: Arc<Socket>) -> Self {
        Self { socket, written: Arc::default() }
    }
}

#[async_trait::async_trait]
impl WriteHalf for SocketWriter {
    async fn sendmsg(&mut self, bytes: &[u8], _: &[BorrowedFd<'_>]) -> io::Result<usize> {
        let sent = self.socket.send(&[IoSlice::new(bytes)], false)?;
        let count = sent.ok_or(io::ErrorKind::WouldBlock)?;
        self.written.fetch_add(count, Ordering::Relaxed);
        Ok(count)
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends pieces. One that times out half-way stays open, with its last byte still to be chosen.
#[derive(Debug)]
pub struct SignalSender {
    connection: Connection,
    writer: SocketWriter,
    sink: SocketSink,
    /// A signal, and how much of it is written.
    open: Option<(Message, usize)>,
}

impl PacketSink for SignalSender {
    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn put(&mut self, piece: Piece, bytes: &[u8], deadline: Deadline) -> Result<()> {
        if let Some((open, _)) = &self.open {
            if signal::decode(&open.body())? == Some((piece, bytes)) {
                return self.finish(COMMIT, deadline);
            }
            self.finish(VOID, deadline)?;
        }
        let signal = signal::encode(piece, bytes)?;
        {
            // Nothing in this waits, provided that the caller's tokio task is not made to yield.
            // `finish` writes whatever this leaves unwritten because the socket is full or broken.
            let sending = pin!(tokio::task::unconstrained(self.connection.send(&signal)));
            let _ = sending.poll(&mut Context::from_waker(Waker::noop()));
        }
        self.open = Some((signal, self.writer.written.swap(0, Ordering::Relaxed)));
        self.finish(COMMIT, deadline)
    }
}

impl SignalSender {
    pub(crate) fn new(connection: Connection, writer: SocketWriter, sink: SocketSink) -> Self {
        Self { connection, writer, sink, open: None }
    }

    /// Writes the rest of the open signal, with `mark` as its last byte.
    fn finish(&mut self, mark: u8, deadline: Deadline) -> Result<()> {
        let Some((signal, written)) = &mut self.open else { return Ok(()) };
        let (bytes, mark) = (signal.data(), [mark]);
        while *written < bytes.len() {
            let parts = [&bytes[*written..bytes.len() - 1], &mark].map(IoSlice::new);
            *written += self.sink.write(&parts, deadline)?;
        }
        self.open = None;
        Ok(())
    }
}
