//! The *line*: the queued messages, as records in a chain of the smallest blocks.
//!
//! A record starts with a word that holds the message's length. A [`SHORT`] message follows, padded
//! to 8 bytes. For a longer one, a word follows that names its own block.

#![allow(unsafe_code)]

use ipc_core::{Result, gather};
use ipc_sys::SharedBytes;

use crate::blocks::Block;
use crate::layout::node::{BACKED, NEXT, START};
use crate::layout::{BYTES, HEAD, HEAD_AT, SENT, SHORT, TAIL, TAIL_AT, TAKEN, UNIT};
use crate::turn::Turn;

/// In place of a length: the records go on in the next block.
const GOES_ON: u64 = u64::MAX;

fn record_size(len: usize) -> u64 {
    8 + if len <= SHORT { len.next_multiple_of(8) as u64 } else { 8 }
}

impl Turn<'_> {
    /// How many messages wait.
    #[inline]
    pub(crate) fn count(&self) -> u64 {
        self.header(SENT).wrapping_sub(self.header(TAKEN))
    }

    /// Adds the record of a message of `len` bytes, and returns where the rest of it goes.
    #[inline]
    fn append(&mut self, len: usize) -> Result<u64> {
        let size = record_size(len);
        if self.header(TAIL) == 0 || self.header(TAIL_AT) + size + 8 > UNIT {
            self.lengthen()?;
        }
        let at = self.get(self.header(TAIL) + START)? + self.header(TAIL_AT);
        self.scribble(at, len as u64)?;
        self.add(TAIL_AT, size)?;
        self.add(BYTES, len.max(1) as u64)?;
        self.add(SENT, 1).map(|()| at + 8)
    }

    #[cold]
    fn lengthen(&mut self) -> Result<()> {
        let (last, block) = (self.header(TAIL), self.allocate(0)?);
        if self.get(block + BACKED)? < UNIT {
            self.space().populate(self.get(block + START)?, UNIT as usize)?;
            self.set(block + BACKED, UNIT)?;
        }
        if last != 0 {
            self.scribble(self.get(last + START)? + self.header(TAIL_AT), GOES_ON)?;
        }
        self.set(if last == 0 { HEAD } else { last + NEXT }, block)?;
        self.set(TAIL, block)?;
        self.set(TAIL_AT, 0)
    }

    /// Adds a [`SHORT`] message, whose `parts` have `len` bytes.
    #[inline]
    pub(crate) fn append_short(&mut self, parts: &[&[u8]], len: usize) -> Result<()> {
        let mut bytes = self.space().bytes(self.append(len)?, len)?;
        // SAFETY: they lie past the last record, where only the holder of the lock reads or writes.
        gather(parts, unsafe { bytes.as_mut() });
        Ok(())
    }

    /// Adds the longer message of `len` bytes that lies in `block`.
    pub(crate) fn append_long(&mut self, block: Block, len: usize) -> Result<()> {
        let at = self.append(len)?;
        self.scribble(at, block)
    }

    /// Removes the oldest message. It copies a short one to `copy`, and returns the block and the
    /// length of a longer one.
    #[inline]
    pub(crate) fn remove(&mut self, copy: &mut Vec<u8>) -> Result<Option<(Block, usize)>> {
        let mut at = self.get(self.header(HEAD) + START)? + self.header(HEAD_AT);
        if self.get(at)? == GOES_ON {
            let spent = self.header(HEAD);
            self.set(HEAD, self.get(spent + NEXT)?)?;
            self.set(HEAD_AT, 0)?;
            self.free(spent)?;
            at = self.get(self.header(HEAD) + START)?;
        }
        let len = self.get(at)? as usize;
        self.subtract(BYTES, len.max(1) as u64)?;
        self.add(TAKEN, 1)?;
        if self.count() > 0 {
            self.add(HEAD_AT, record_size(len))?;
        } else {
            // A queue that keeps up stays within a few cache lines.
            self.set(HEAD_AT, 0)?;
            self.set(TAIL_AT, 0)?;
        }
        if len > SHORT {
            return Ok(Some((self.get(at + 8)?, len)));
        }
        let bytes = self.space().bytes(at + 8, len)?;
        // SAFETY: they stay mapped, and nobody writes to a record while this turn lasts.
        unsafe { SharedBytes::new(bytes.as_ptr().cast(), len) }.copy_into(copy).map(|()| None)
    }
}
