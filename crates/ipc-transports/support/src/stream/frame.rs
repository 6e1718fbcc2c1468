//! The frame format, with no I/O.
//!
//! A frame is the payload's length (`u32`, little-endian), the payload, and a mark: 1 to deliver
//! it, 0 to discard it. A send that gives up half-way leaves its frame open, and the next send
//! fills that frame with zeros, mark included.

use std::fmt;
use std::io::IoSlice;
use std::ops::Range;

use ipc_core::{Error, Result};

use super::past_limit;
use crate::sent_prefix::SentPrefix;

const HEADER: usize = 4;
/// The bytes that a frame adds to its payload.
pub const OVERHEAD: usize = HEADER + 1;
const COMMIT: u8 = 1;
const VOID: u8 = 0;

static ZEROS: [u8; 64 << 10] = [VOID; 64 << 10];

/// The sending side's state between messages.
#[derive(Debug, Default)]
pub struct Encoder {
    /// The open frame's header.
    header: [u8; HEADER],
    /// How much of the open frame is written; 0 between frames.
    written: usize,
    /// Whether the open frame is being filled with zeros.
    void: bool,
    abandoned: SentPrefix,
}

impl Encoder {
    /// Starts to send `message`, which the caller has checked against the limit. Dropping the
    /// result early abandons the message.
    #[inline]
    pub fn begin<'a>(&'a mut self, message: &'a [u8]) -> Sending<'a> {
        if self.written == 0 {
            self.open(message);
        } else if !self.abandoned.matches(message) {
            self.void = true;
        }
        Sending { encoder: self, message }
    }

    #[inline]
    fn open(&mut self, message: &[u8]) {
        self.header = (message.len() as u32).to_le_bytes();
    }

    #[inline]
    fn payload_len(&self) -> usize {
        u32::from_le_bytes(self.header) as usize
    }

    #[inline]
    fn payload_written(&self) -> usize {
        self.written.saturating_sub(HEADER)
    }
}

/// A message on its way out.
#[derive(Debug)]
pub struct Sending<'a> {
    encoder: &'a mut Encoder,
    message: &'a [u8],
}

impl Sending<'_> {
    /// The bytes to write next.
    #[inline]
    pub fn parts(&self) -> [IoSlice<'_>; 3] {
        let encoder = &*self.encoder;
        let header = &encoder.header[encoder.written.min(HEADER)..];
        let done = encoder.payload_written();
        if encoder.void {
            let zeros = (encoder.payload_len() + 1 - done).min(ZEROS.len());
            [header, &ZEROS[..zeros], &[]].map(IoSlice::new)
        } else {
            [header, &self.message[done..], &[COMMIT]].map(IoSlice::new)
        }
    }

    /// Notes that `count` bytes of [`parts`](Self::parts) were written, and says whether the
    /// message is now sent.
    #[inline]
    pub fn advance(&mut self, count: usize) -> bool {
        let encoder = &mut *self.encoder;
        encoder.written += count;
        if encoder.written < encoder.payload_len() + OVERHEAD {
            return false;
        }
        encoder.written = 0;
        encoder.abandoned.forget();
        encoder.open(self.message);
        !std::mem::take(&mut encoder.void)
    }
}

impl Drop for Sending<'_> {
    #[inline]
    fn drop(&mut self) {
        let encoder = &mut *self.encoder;
        if encoder.written > 0 && !encoder.void {
            encoder.abandoned.keep(self.message, encoder.payload_written());
        }
    }
}

/// The first size of a receive buffer. Its pages cost nothing until they are used.
const FIRST_SIZE: usize = 64 << 10;
/// The alignment of a payload that is read into an empty buffer.
const ALIGN: usize = 64;

/// The receiving side's buffer. It grows with the bytes that arrive, not with what is announced.
pub struct Decoder {
    buffer: Vec<u8>,
    /// What has been read and not yet decoded.
    unread: Range<usize>,
    /// The length of the frame that `unread` starts with, once its header is here.
    wanted: usize,
    message: Range<usize>,
    limit: usize,
}

impl Decoder {
    /// For messages of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let buffer = vec![0; FIRST_SIZE.min(limit) + OVERHEAD + ALIGN];
        Self { buffer, unread: 0..0, wanted: HEADER, message: 0..0, limit }
    }

    /// Moves on to the next message, and says whether all of it is here.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            let unread = &self.buffer[self.unread.clone()];
            let Some(header) = unread.first_chunk() else {
                self.wanted = HEADER;
                return Ok(false);
            };
            let len = u32::from_le_bytes(*header) as usize;
            if len > self.limit {
                return Err(past_limit(len, self.limit));
            }
            self.wanted = len + OVERHEAD;
            let Some(&mark) = unread.get(HEADER + len) else { return Ok(false) };
            if mark != COMMIT && mark != VOID {
                return Err(Error::protocol(format_args!("a frame ends in {mark}, not 0 or 1")));
            }
            let start = self.unread.start + HEADER;
            self.unread.start += self.wanted;
            if mark == COMMIT {
                self.message = start..start + len;
                return Ok(true);
            }
        }
    }

    /// The message that [`advance`](Self::advance) found.
    #[inline]
    pub fn message(&self) -> &[u8] {
        &self.buffer[self.message.clone()]
    }

    /// Room to read into, after [`advance`](Self::advance) said no. It is never empty.
    #[inline]
    pub fn spare(&mut self) -> &mut [u8] {
        if self.unread.is_empty() {
            self.unread = self.front()..self.front();
        } else if self.unread.start + self.wanted > self.buffer.len() {
            self.make_room();
        }
        &mut self.buffer[self.unread.end..]
    }

    /// Notes that `count` bytes were read into [`spare`](Self::spare).
    #[inline]
    pub fn filled(&mut self, count: usize) {
        self.unread.end += count;
    }

    /// Where a frame starts whose payload is aligned.
    #[inline]
    fn front(&self) -> usize {
        (self.buffer.as_ptr().addr() + HEADER).wrapping_neg() % ALIGN
    }

    fn make_room(&mut self) {
        let (front, len) = (self.front(), self.unread.len());
        if self.unread.start >= ALIGN {
            self.buffer.copy_within(self.unread.clone(), front);
            self.unread = front..front + len;
        }
        if self.unread.end == self.buffer.len() {
            let size = (4 * self.buffer.len()).min(self.wanted + ALIGN);
            self.buffer.reserve_exact(size - self.buffer.len());
            self.buffer.resize(size, 0);
        }
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Decoder({} bytes unread)", self.unread.len())
    }
}
