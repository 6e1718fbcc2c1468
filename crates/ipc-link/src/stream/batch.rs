//! Several frames in one write, with no I/O.

use std::io::IoSlice;

use super::frame::{COMMIT, Encoder, OVERHEAD, Outgoing};

/// The most bytes that are put together for one write.
const MOST: usize = 128 << 10;
/// A longer message is written from where it is: a copy would cost more than the call it saves.
const LONGEST: usize = 32 << 10;

/// Messages that are being sent in one write. Dropping it early abandons the one that was cut
/// short, and sends none after it.
#[derive(Debug)]
pub struct Group<'a> {
    encoder: &'a mut Encoder,
    messages: &'a [&'a [u8]],
    frames: &'a [u8],
    written: usize,
}

impl<'a> Group<'a> {
    /// Copies the frames of as many of the first `messages` as suit one write to `frames`. Returns
    /// `None` if the first should go alone, through [`Encoder::begin`].
    ///
    /// The caller has checked the messages against the limit.
    pub fn begin(
        encoder: &'a mut Encoder,
        frames: &'a mut Vec<u8>,
        messages: &'a [&'a [u8]],
    ) -> Option<Self> {
        let (mut count, mut bytes) = (0, 0);
        for message in messages {
            if message.len() > LONGEST || bytes + message.len() + OVERHEAD > MOST {
                break;
            }
            (count, bytes) = (count + 1, bytes + message.len() + OVERHEAD);
        }
        if count < 2 || encoder.has_open_frame() {
            return None;
        }
        frames.clear();
        frames.reserve(bytes.next_power_of_two());
        for message in &messages[..count] {
            frames.extend_from_slice(&(message.len() as u32).to_le_bytes());
            frames.extend_from_slice(message);
            frames.push(COMMIT);
        }
        Some(Self { encoder, messages: &messages[..count], frames, written: 0 })
    }

    /// How many messages it has.
    pub fn count(&self) -> usize {
        self.messages.len()
    }

    /// How many of them have been written whole, and how many bytes of the next.
    pub fn progress(&self) -> (usize, usize) {
        let mut left = self.written;
        for (done, message) in self.messages.iter().enumerate() {
            let Some(after) = left.checked_sub(message.len() + OVERHEAD) else {
                return (done, left);
            };
            left = after;
        }
        (self.count(), 0)
    }
}

impl Outgoing<1> for Group<'_> {
    #[inline]
    fn parts(&self) -> [IoSlice<'_>; 1] {
        [IoSlice::new(&self.frames[self.written..])]
    }

    #[inline]
    fn advance(&mut self, count: usize) -> bool {
        self.written += count;
        self.written == self.frames.len()
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        if self.written == self.frames.len() {
            return self.encoder.sent();
        }
        let (done, written) = self.progress();
        self.encoder.begin(self.messages[done]).advance(written);
    }
}
