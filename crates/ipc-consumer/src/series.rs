//! The bytes of a message: writing them, and checking them.
//!
//! A message is the seeded payload with a 32-bit sequence number added to its first four bytes.
//! One of more than 64 bytes repeats that stamp in its last four, so that a buffer which is stale
//! at either end fails the check.

use ipc_core::payload;

use crate::Fault;
use crate::draws::Draws;

const SEED: u64 = 1;
const STAMP: usize = size_of::<u32>();
/// Up to this length, a few word moves are quicker than a call to `memcpy` or `memcmp`.
const SHORT: usize = 64;
const PAGE: usize = 4096;
/// Copies between buffers at the same page offset run slowly, and transports tend to start theirs
/// near the start of a page. So ours start a third and two thirds of the way in.
const REQUEST_OFFSET: usize = 21 * 64;
const RESPONSE_OFFSET: usize = 42 * 64;

/// The series of messages in one direction. Each call moves on to the next message.
#[derive(Debug)]
pub struct Series {
    /// Padding up to `start`, then the payload.
    buffer: Vec<u8>,
    start: usize,
    first_stamp: u32,
    stamp: u32,
    lengths: Draws,
    stamper: Stamper,
}

impl Series {
    /// What a producer sends.
    pub fn requests(len: usize) -> Self {
        Self::new(&payload::request(SEED, len), REQUEST_OFFSET)
    }

    /// What a consumer answers.
    pub fn responses(len: usize) -> Self {
        Self::new(&payload::response(SEED, len), RESPONSE_OFFSET)
    }

    fn new(payload: &[u8], page_offset: usize) -> Self {
        let mut buffer = Vec::<u8>::with_capacity(PAGE + payload.len());
        let start = page_offset.wrapping_sub(buffer.as_ptr().addr()) % PAGE;
        buffer.resize(start, 0);
        buffer.extend_from_slice(payload);
        let stamp = payload.iter().take(STAMP).rfold(0, |word, &byte| word << 8 | u32::from(byte));
        let (lengths, stamper) = (Draws::fixed(payload.len()), Stamper::default());
        Self { buffer, start, first_stamp: stamp, stamp, lengths, stamper }
    }

    /// From now on, the lengths are drawn with `seed`, up to the size.
    pub(crate) fn vary(&mut self, seed: u64) {
        self.lengths = Draws::lengths(seed, self.size());
    }

    /// The sequence number of the next message.
    #[inline(always)]
    pub(crate) fn sequence(&self) -> u32 {
        self.stamp.wrapping_sub(self.first_stamp)
    }

    /// Makes the next message the one with this sequence number.
    #[inline(always)]
    pub fn seek(&mut self, sequence: u32) {
        self.stamp = self.first_stamp.wrapping_add(sequence);
    }

    /// The sequence number that `message` claims, if it is long enough to show all of it.
    #[inline(always)]
    pub fn sequence_of(&self, message: &[u8]) -> Option<u32> {
        Some(u32::from_le_bytes(*message.first_chunk()?).wrapping_sub(self.first_stamp))
    }

    /// Moves on to the next message, and returns the sequence number of this one.
    pub(crate) fn skip(&mut self) -> u32 {
        self.advance();
        self.sequence().wrapping_sub(1)
    }

    /// Whether the lengths vary.
    #[inline]
    pub(crate) fn varies(&self) -> bool {
        !self.lengths.is_fixed()
    }

    /// Bytes in the next message.
    #[inline(always)]
    pub(crate) fn next_len(&self) -> usize {
        self.lengths.at(self.sequence()) as usize
    }

    /// Bytes in the longest message.
    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.buffer.len() - self.start
    }

    /// The longest message, with no sequence number.
    #[inline(always)]
    pub(crate) fn unstamped(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// The next message of a series whose lengths do not vary, stamped in the series' own buffer.
    #[inline(always)]
    pub fn stamped(&mut self) -> &[u8] {
        let stamp = self.advance();
        let bytes = &mut self.buffer[self.start..];
        apply_stamp(bytes, stamp);
        bytes
    }

    /// Like [`stamped`](Self::stamped), for a message of `len` bytes.
    #[inline(always)]
    pub(crate) fn stamped_to(&mut self, len: usize) -> &[u8] {
        let stamp = self.advance();
        self.stamper.finish(&mut self.buffer[self.start..], len, stamp)
    }

    /// Writes every byte of the next message into `out`, which has its length.
    #[inline(always)]
    pub fn write(&mut self, out: &mut [u8]) {
        let stamp = self.advance();
        if out.len() > STAMP {
            let payload = &self.unstamped()[..out.len()];
            match out.len() {
                ..8 => copy_ends::<4>(out, payload),
                8..16 => copy_ends::<8>(out, payload),
                16..32 => copy_ends::<16>(out, payload),
                32..=SHORT => copy_ends::<32>(out, payload),
                _ => out.copy_from_slice(payload),
            }
        }
        apply_stamp(out, stamp);
    }

    /// Calls [`write`](Self::write) if `writes` is set. Otherwise it skips the message, and leaves
    /// `out` alone.
    #[inline(always)]
    pub(crate) fn fill(&mut self, out: &mut [u8], writes: bool) {
        if writes {
            self.write(out);
        } else {
            self.advance();
        }
    }

    /// Checks `message` against the next one, which has `len` bytes: every byte if it `reads`, and
    /// otherwise the length.
    #[inline(always)]
    pub(crate) fn check(&mut self, len: usize, message: &[u8], reads: bool) -> Result<(), Fault> {
        let good = if reads {
            self.matches_to(len, message)
        } else {
            self.advance();
            message.len() == len
        };
        if good { Ok(()) } else { Err(self.complaint(message)) }
    }

    /// Whether every byte of `message` is that of the next message.
    #[inline(always)]
    pub fn matches(&mut self, message: &[u8]) -> bool {
        self.matches_to(self.size(), message)
    }

    /// Like [`matches`](Self::matches), but reads the payload from `sample`, which is any message of
    /// this series. Several processes can share that.
    #[inline(always)]
    pub fn matches_with(&mut self, sample: &[u8], message: &[u8]) -> bool {
        let stamp = self.advance();
        message.len() == sample.len() && same_message(message, sample, stamp)
    }

    /// Like [`matches`](Self::matches), when the next message has `len` bytes.
    #[inline(always)]
    pub(crate) fn matches_to(&mut self, len: usize, message: &[u8]) -> bool {
        let stamp = self.advance();
        message.len() == len && same_message(message, self.unstamped(), stamp)
    }

    /// Says how `message`, which has just been refused, differs from the one that was due.
    #[cold]
    #[inline(never)]
    pub fn complaint(&self, message: &[u8]) -> Fault {
        let len = self.lengths.at(self.sequence().wrapping_sub(1)) as usize;
        let mut due = self.unstamped()[..len].to_vec();
        apply_stamp(&mut due, self.stamp.wrapping_sub(1).to_le_bytes());
        difference(&due, message.len(), 0, message)
    }

    /// Moves on to the next message, and returns the stamp of this one.
    #[inline(always)]
    pub(crate) fn advance(&mut self) -> [u8; STAMP] {
        let stamp = self.stamp;
        self.stamp = stamp.wrapping_add(1);
        stamp.to_le_bytes()
    }
}

/// Whether `message` is the start of `payload` with `stamp`.
#[inline(always)]
fn same_message(message: &[u8], payload: &[u8], stamp: [u8; STAMP]) -> bool {
    let Some((head, body)) = message.split_first_chunk::<STAMP>() else {
        return message.iter().zip(stamp).all(|(&byte, due)| byte == due);
    };
    *head == stamp && (body.is_empty() || same_body(body, &payload[STAMP..message.len()], stamp))
}

/// Says how a message of `got` bytes, which has `piece` at `offset`, differs from `due`.
#[cold]
pub(crate) fn difference(due: &[u8], got: usize, offset: usize, piece: &[u8]) -> Fault {
    if let Some(reported) = Fault::reported_in(piece) {
        return reported;
    }
    let size = due.len();
    let mut pairs = due.iter().enumerate().skip(offset).zip(piece);
    Fault::Wrong(match pairs.find(|((_, due), byte)| due != byte) {
        _ if got != size => format!("a message has {got} bytes where {size} were due"),
        Some(((at, due), byte)) => format!(
            "wrong byte at offset {at} of a {size}-byte message: {byte:#04x} where {due:#04x} was \
             due"
        ),
        None => "a message changed while it was being checked".to_owned(),
    })
}

/// Stamps messages of any length in one copy of the payload.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stamper {
    /// Where the last message's second stamp lies, and the payload beneath it.
    covered: Option<(usize, [u8; STAMP])>,
}

impl Stamper {
    #[inline(always)]
    pub(crate) fn finish<'a>(
        &mut self,
        payload: &'a mut [u8],
        len: usize,
        stamp: [u8; STAMP],
    ) -> &'a [u8] {
        if let Some((at, bytes)) = self.covered {
            payload[at..at + STAMP].copy_from_slice(&bytes);
        }
        let message = &mut payload[..len];
        self.covered = message.last_chunk().filter(|_| len > SHORT).map(|end| (len - STAMP, *end));
        apply_stamp(message, stamp);
        message
    }
}

#[inline(always)]
pub(crate) fn apply_stamp(bytes: &mut [u8], stamp: [u8; STAMP]) {
    let len = bytes.len();
    match bytes.first_chunk_mut() {
        Some(head) => *head = stamp,
        None => bytes.copy_from_slice(&stamp[..len]),
    }
    if len > SHORT {
        bytes[len - STAMP..].copy_from_slice(&stamp);
    }
}

/// Compares what follows the first stamp.
#[inline(always)]
fn same_body(body: &[u8], due: &[u8], stamp: [u8; STAMP]) -> bool {
    let len = body.len();
    if len + STAMP > SHORT {
        let end = len - STAMP;
        return body[..end] == due[..end] && body[end..] == stamp;
    }
    match len {
        ..4 => body.iter().zip(due).all(|(a, b)| a == b),
        4..8 => same_ends::<4>(body, due),
        8..16 => same_ends::<8>(body, due),
        16..32 => same_ends::<16>(body, due),
        32.. => same_ends::<32>(body, due),
    }
}

/// Copies `N` to `2 * N` bytes as two moves that may overlap.
#[inline(always)]
fn copy_ends<const N: usize>(out: &mut [u8], from: &[u8]) {
    let last = out.len() - N;
    out[..N].copy_from_slice(&from[..N]);
    out[last..].copy_from_slice(&from[last..last + N]);
}

/// Compares `N` to `2 * N` bytes as two words that may overlap.
#[inline(always)]
fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
    a.first_chunk::<N>() == b.first_chunk::<N>() && a.last_chunk::<N>() == b.last_chunk::<N>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(sender: &mut Series) -> Vec<u8> {
        let mut message = vec![0; sender.size()];
        sender.write(&mut message);
        message
    }

    #[test]
    fn writing_and_stamping_give_the_bytes_that_the_check_wants() {
        for len in 0..=130 {
            let [mut writer, mut stamper, mut checker] = [len; 3].map(Series::requests);
            for _ in 0..3 {
                let message = next(&mut writer);
                assert_eq!(message, stamper.stamped(), "{len} bytes");
                assert!(checker.matches(&message), "{len} bytes");
            }
        }
    }

    #[test]
    fn varied_messages_leave_no_stamp_in_the_next() {
        let [mut writer, mut stamper, mut checker] = [300; 3].map(Series::requests);
        for series in [&mut writer, &mut stamper, &mut checker] {
            series.vary(1);
        }
        let mut lengths = std::collections::BTreeSet::new();
        for _ in 0..500 {
            let len = writer.next_len();
            let mut message = vec![0; len];
            writer.write(&mut message);
            assert_eq!(message, stamper.stamped_to(len));
            assert!(checker.matches_to(checker.next_len(), &message));
            lengths.insert(len);
        }
        assert!(lengths.len() > 100);
    }

    #[test]
    fn any_wrong_byte_is_found_and_named() {
        for len in 1..=130 {
            let [mut sender, mut checker] = [len; 2].map(Series::responses);
            for at in 0..len {
                let mut message = next(&mut sender);
                message[at] ^= 0x80;
                assert!(!checker.matches(&message), "byte {at} of {len}");
                let complaint = checker.complaint(&message).to_string();
                assert!(complaint.contains(&format!("offset {at} of")), "{complaint}");
            }
        }
    }

    #[test]
    fn a_stale_or_short_message_is_refused() {
        for len in [1, 4, 64, 1024] {
            let [mut sender, mut checker] = [len; 2].map(Series::requests);
            let first = next(&mut sender);
            assert!(checker.matches(&first));
            assert!(!checker.matches(&first));
            checker.seek(0);
            assert!(!checker.matches(&first[..len - 1]));
        }
    }

    #[test]
    fn the_buffers_are_staggered() {
        let offset = |pattern: Series| pattern.unstamped().as_ptr().addr() % PAGE;
        assert_eq!(offset(Series::requests(1 << 16)), REQUEST_OFFSET);
        assert_eq!(offset(Series::responses(1 << 16)), RESPONSE_OFFSET);
    }
}
