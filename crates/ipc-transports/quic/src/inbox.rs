//! What has arrived on the stream and has not been read.
//!
//! quinn keeps each packet's bytes as a chunk, and ends a connection that has more than 1,024
//! chunks that it cannot merge. A window of small messages is far more than that. So when the
//! reader falls behind, the bytes move to a backlog here. quinn would take that for reading and let
//! the peer send more, so the connection's window shrinks by what the backlog holds.

use std::collections::VecDeque;
use std::mem;

use ipc_core::{Error, Result};
use quinn_proto::{Connection, ReadError, StreamId, VarInt};

/// The most datagrams whose bytes are left with quinn.
const MOST_DATAGRAMS: u32 = 256;

#[derive(Debug)]
pub(crate) struct Inbox {
    stream: StreamId,
    /// The bytes that come before those which quinn has.
    backlog: VecDeque<u8>,
    /// Datagrams that have arrived since quinn last had nothing to read.
    datagrams: u32,
    /// The connection's window when there is no backlog.
    window: u32,
    /// Whether the peer is to be told of more room.
    has_news: bool,
}

impl Inbox {
    pub(crate) fn new(stream: StreamId, window: u32) -> Self {
        Self { stream, backlog: VecDeque::new(), datagrams: 0, window, has_news: false }
    }

    /// Notes that `connection` has taken a datagram.
    pub(crate) fn note_datagram(&mut self, connection: &mut Connection) {
        self.datagrams = self.datagrams.saturating_add(1);
        if self.datagrams < MOST_DATAGRAMS {
            return;
        }
        let mut backlog = mem::take(&mut self.backlog);
        // The stream's end is met again by the read that follows the backlog.
        self.take(connection, usize::MAX, |bytes| backlog.extend(bytes));
        self.backlog = backlog;
        self.fit_window(connection);
    }

    /// Moves what has arrived into `buffer`, and says how much. The stream's end is an error.
    pub(crate) fn read(&mut self, connection: &mut Connection, buffer: &mut [u8]) -> Result<usize> {
        if !self.backlog.is_empty() {
            let count = self.backlog.as_slices().0.len().min(buffer.len());
            buffer[..count].copy_from_slice(&self.backlog.as_slices().0[..count]);
            self.backlog.drain(..count);
            if self.backlog.is_empty() {
                self.backlog = VecDeque::new();
            }
            self.fit_window(connection);
            return Ok(count);
        }
        let mut filled = 0;
        let ended = self.take(connection, buffer.len(), |bytes| {
            buffer[filled..][..bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        });
        if ended && filled == 0 { Err(Error::disconnected()) } else { Ok(filled) }
    }

    /// Whether reading has given quinn something to send since the last call.
    pub(crate) fn take_news(&mut self) -> bool {
        mem::take(&mut self.has_news)
    }

    /// Hands `keep` up to `most` of quinn's bytes, and says whether the stream has ended.
    fn take(
        &mut self,
        connection: &mut Connection,
        mut most: usize,
        mut keep: impl FnMut(&[u8]),
    ) -> bool {
        let mut stream = connection.recv_stream(self.stream);
        // quinn forgets a stream once its end has been read.
        let Ok(mut chunks) = stream.read(true) else { return true };
        let mut ended = false;
        while most > 0 && !ended {
            match chunks.next(most) {
                Ok(Some(chunk)) => {
                    keep(&chunk.bytes);
                    most -= chunk.bytes.len();
                }
                Err(ReadError::Blocked) => {
                    self.datagrams = 0;
                    break;
                }
                Ok(None) | Err(ReadError::Reset(_)) => ended = true,
            }
        }
        self.has_news |= chunks.finalize().should_transmit();
        ended
    }

    /// quinn cannot take back room that it has granted, and withholds the next instead. So the
    /// backlog can pass one window, but never three.
    fn fit_window(&mut self, connection: &mut Connection) {
        let held = u32::try_from(self.backlog.len()).unwrap_or(u32::MAX);
        connection.set_receive_window(VarInt::from_u32(self.window.saturating_sub(held)));
        self.has_news = true;
    }
}
