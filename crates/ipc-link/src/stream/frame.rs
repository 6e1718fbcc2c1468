//! The frame format, with no I/O.
//!
//! A frame is the payload's length (`u32`, little-endian), the payload, and a mark: 1 to deliver
//! it, 0 to discard it. A send that gives up half-way leaves its frame open, and the next send
//! fills that frame with zeros, mark included. If both hellos offer it, two more marks pass
//! [descriptors](crate::fds).

use std::fmt;
use std::io::IoSlice;
use std::ops::Range;
use std::time::Duration;

use ipc_core::{ALIGNMENT, Error, Result};
use ipc_sys::heap;

use crate::past_limit;
use crate::sent_prefix::SentPrefix;
use crate::trim::{LARGE, SendBuffers, Timer, Trim};

const HEADER: usize = 4;
/// The bytes that a frame adds to its payload.
pub const OVERHEAD: usize = HEADER + 1;
pub(super) const COMMIT: u8 = 1;
const VOID: u8 = 0;
/// Delivers the frame together with the descriptors that came with its bytes.
#[cfg(unix)]
pub(super) const WITH_FDS: u8 = 2;
/// Discards the frame, and announces that descriptors will follow.
pub(super) const ANNOUNCEMENT: u8 = 3;

/// The first byte of a frame that is never finished. A sender that panics writes it last if there
/// is room, so that its peer sees an abrupt end.
pub const UNFINISHED: &[u8] = &[0];
static ZEROS: [u8; 64 << 10] = [VOID; 64 << 10];

/// Frames on their way out, in `PARTS` slices.
pub trait Outgoing<const PARTS: usize> {
    /// The bytes to write next.
    fn parts(&self) -> [IoSlice<'_>; PARTS];

    /// Notes that `count` bytes of [`parts`](Self::parts) were written, and says whether all is
    /// now sent.
    fn advance(&mut self, count: usize) -> bool;
}

/// The sending side's state between messages.
#[derive(Debug, Default)]
pub struct Encoder {
    /// The open frame's header.
    header: [u8; HEADER],
    /// How much of the open frame is written; 0 between frames.
    written: usize,
    /// Whether the open frame is being filled with zeros.
    void: bool,
    pub(super) abandoned: SentPrefix,
}

impl Encoder {
    /// The copy of an abandoned message is kept in `buffers`.
    pub fn new(buffers: &SendBuffers) -> Self {
        Self { header: [0; HEADER], written: 0, void: false, abandoned: SentPrefix::new(buffers) }
    }

    /// Starts to send `message`, which the caller has checked against the limit. Dropping the
    /// result early abandons the message.
    #[inline]
    pub fn begin<'a>(&'a mut self, message: &'a [u8]) -> Sending<'a> {
        if self.written == 0 {
            self.open(message);
        } else if !self.void && !self.abandoned.matches(message) {
            self.void = true;
            self.abandoned.forget();
        }
        Sending { encoder: self, message }
    }

    /// Whether a send has been given up half-way, and its frame not closed since.
    pub(super) fn has_open_frame(&self) -> bool {
        self.written > 0
    }

    /// Notes that a frame is complete.
    #[inline]
    pub(super) fn sent(&mut self) {
        self.written = 0;
        self.abandoned.forget();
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

#[cfg(unix)]
impl Sending<'_> {
    /// Whether all but the mark is written.
    pub(super) fn lacks_only_mark(&self) -> bool {
        !self.encoder.void && self.encoder.written == HEADER + self.message.len()
    }
}

impl Outgoing<3> for Sending<'_> {
    #[inline]
    fn parts(&self) -> [IoSlice<'_>; 3] {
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

    #[inline]
    fn advance(&mut self, count: usize) -> bool {
        let encoder = &mut *self.encoder;
        encoder.written += count;
        if encoder.written < encoder.payload_len() + OVERHEAD {
            return false;
        }
        encoder.sent();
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

/// How much one read can take ahead, whatever the limit. The pages cost nothing until they are
/// used.
const READ_AHEAD: usize = 64 << 10;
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
    /// The highest mark that is allowed.
    pub(super) last_mark: u8,
    limit: usize,
    /// The size that the buffer starts with, and is trimmed to.
    least: usize,
    timer: Timer,
}

impl Decoder {
    /// For messages of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self::reading_ahead(READ_AHEAD, limit)
    }

    /// Like [`new`](Self::new), with a buffer that starts with room for a message of `bytes`.
    pub fn reading_ahead(bytes: usize, limit: usize) -> Self {
        let (least, timer) = (bytes + OVERHEAD + ALIGN, Timer::default());
        let buffer = vec![0; least];
        Self {
            buffer,
            unread: 0..0,
            wanted: HEADER,
            message: 0..0,
            last_mark: COMMIT,
            limit,
            least,
            timer,
        }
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
            if mark > self.last_mark {
                return Err(Error::protocol(format_args!("a frame has the unknown mark {mark}")));
            }
            let start = self.unread.start + HEADER;
            self.unread.start += self.wanted;
            self.note_use();
            if mark != VOID {
                self.message = start..start + len;
                return Ok(true);
            }
        }
    }

    /// Whether [`advance`](Self::advance) has a whole frame to decode, or a bad header.
    #[inline]
    pub fn has_frame(&self) -> bool {
        self.buffer[self.unread.clone()].first_chunk().is_some_and(|header| {
            let len = u32::from_le_bytes(*header) as usize;
            len > self.limit || len + OVERHEAD <= self.unread.len()
        })
    }

    /// Whether part of a frame is here, after [`advance`](Self::advance) returned false.
    pub(super) fn is_within_frame(&self) -> bool {
        !self.unread.is_empty()
    }

    /// How many bytes of the unfinished frame's payload have yet to come, if its header is here.
    pub(super) fn payload_to_come(&self) -> usize {
        if self.unread.len() < HEADER {
            0
        } else {
            (self.wanted - 1).saturating_sub(self.unread.len())
        }
    }

    /// Makes [`advance`](Self::advance) find the same message again.
    pub(super) fn put_back(&mut self) {
        self.unread.start = self.message.start - HEADER;
    }

    /// The message that [`advance`](Self::advance) found.
    #[inline]
    pub fn message(&self) -> &[u8] {
        &self.buffer[self.message.clone()]
    }

    /// [`message`](Self::message), moved over its header if need be, to a multiple of
    /// [`ALIGNMENT`]. Only one that was read together with an earlier one has to move. Call nothing
    /// but `advance` afterwards.
    #[inline]
    pub(super) fn aligned_message(&mut self) -> &[u8] {
        let Range { start, end } = self.message;
        let shift = ((self.buffer.as_ptr().addr() + start) % ALIGNMENT).min(start);
        if shift > 0 {
            self.buffer.copy_within(start..end, start - shift);
        }
        &self.buffer[start - shift..end - shift]
    }

    /// The mark of the message that [`advance`](Self::advance) found.
    #[inline]
    pub(super) fn mark(&self) -> u8 {
        self.buffer[self.message.end]
    }

    /// Room to read into, after [`advance`](Self::advance) returned false. It is never empty.
    #[inline]
    pub fn spare(&mut self) -> Result<&mut [u8]> {
        if self.unread.is_empty() {
            self.unread = self.front()..self.front();
        } else if self.unread.start + self.wanted > self.buffer.len() || self.is_cheap_to_align() {
            self.make_room()?;
        }
        Ok(&mut self.buffer[self.unread.end..])
    }

    /// Notes that `count` bytes were read into [`spare`](Self::spare).
    #[inline]
    pub fn filled(&mut self, count: usize) {
        self.unread.end += count;
        self.note_use();
    }

    #[inline]
    fn note_use(&mut self) {
        if self.wanted > LARGE + OVERHEAD {
            self.timer.restart();
        }
    }

    /// Trims the buffer now. Call it only after [`advance`](Self::advance) returned false.
    #[cold]
    pub fn shrink(&mut self) {
        self.move_to_front();
        self.message = 0..0;
        heap::shrink(&mut self.buffer, self.least.max(self.unread.end));
    }

    /// The offset at which a frame must start for its payload to be aligned.
    #[inline]
    fn front(&self) -> usize {
        (self.buffer.as_ptr().addr() + HEADER).wrapping_neg() % ALIGN
    }

    /// Whether a frame is not aligned, and less of it is here than would have to move later.
    #[inline]
    fn is_cheap_to_align(&self) -> bool {
        2 * self.unread.len() < self.wanted
            && self.unread.start % ALIGNMENT != self.front() % ALIGNMENT
    }

    fn move_to_front(&mut self) {
        let (front, len) = (self.front(), self.unread.len());
        if self.unread.start >= ALIGN {
            self.buffer.copy_within(self.unread.clone(), front);
            self.unread = front..front + len;
        }
    }

    fn make_room(&mut self) -> Result<()> {
        self.move_to_front();
        if self.unread.end == self.buffer.len() {
            let size = (4 * self.buffer.len()).min(self.wanted + ALIGN);
            heap::grow_zeroed(&mut self.buffer, size)?;
        }
        Ok(())
    }
}

/// Call it only after [`advance`](Decoder::advance) returned false. The start of an unfinished
/// frame is kept, since its sender may carry on.
impl Trim for Decoder {
    #[inline]
    fn trim(&mut self) -> Option<Duration> {
        let mut due = false;
        let left = self.timer.check(|| due = true);
        if due {
            self.shrink();
        }
        left
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Decoder({} bytes unread)", self.unread.len())
    }
}
