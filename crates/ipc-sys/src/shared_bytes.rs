//! Reading and writing memory that the peer can write to.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::slice;

use ipc_core::{Error, Result};

/// Bytes in shared memory. Copying them makes no reference to them, so a peer that rewrites them
/// meanwhile can only change what the copy holds.
#[derive(Clone, Copy, Debug)]
pub struct SharedBytes<'a> {
    start: *const u8,
    len: usize,
    mapping: PhantomData<&'a [u8]>,
}

impl<'a> SharedBytes<'a> {
    /// The `len` bytes at `start`.
    ///
    /// # Safety
    /// For `'a`, they stay mapped and this process does not write to them.
    #[inline(always)]
    pub unsafe fn new(start: *const u8, len: usize) -> Self {
        Self { start, len, mapping: PhantomData }
    }

    /// The number of bytes.
    #[inline(always)]
    #[allow(clippy::len_without_is_empty, reason = "no caller asks")]
    pub fn len(self) -> usize {
        self.len
    }

    /// Copies the bytes to `target`, which has the same length.
    #[inline]
    pub fn copy_to(self, target: &mut [u8]) {
        assert_eq!(target.len(), self.len);
        // SAFETY: both ranges have `len` bytes, and nothing in this process writes to the source.
        unsafe { self.start.copy_to_nonoverlapping(target.as_mut_ptr(), self.len) }
    }

    /// Replaces the contents of `buffer` with the bytes.
    #[inline]
    pub fn copy_into(self, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.clear();
        self.append_to(buffer)
    }

    /// Adds the bytes to the end of `buffer`.
    #[inline]
    pub fn append_to(self, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.try_reserve(self.len).map_err(|_| Error::out_of_memory(self.len))?;
        // SAFETY: `buffer` has room for `len` more bytes, which the copy initialises.
        unsafe {
            self.start.copy_to_nonoverlapping(buffer.as_mut_ptr().add(buffer.len()), self.len);
            buffer.set_len(buffer.len() + self.len);
        }
        Ok(())
    }

    /// Lends the bytes as a slice, for the calls that trust the peer to leave them alone.
    #[inline(always)]
    pub fn lend(self) -> &'a [u8] {
        // SAFETY: they are mapped for `'a`, and a peer that keeps the protocol does not write to
        // a message until it is handed back.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

impl<'a> From<&'a [u8]> for SharedBytes<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), mapping: PhantomData }
    }
}

/// Bytes in shared memory that are this side's to write. Copying to them makes no reference.
#[derive(Debug)]
pub struct SharedBytesMut<'a> {
    start: *mut u8,
    len: usize,
    mapping: PhantomData<&'a mut [u8]>,
}

impl<'a> SharedBytesMut<'a> {
    /// The `len` bytes at `start`.
    ///
    /// # Safety
    /// For `'a`, they stay mapped and nothing else in this process touches them.
    #[inline(always)]
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len, mapping: PhantomData }
    }

    /// Overwrites the bytes with `source`, which has the same length.
    #[inline(always)]
    pub fn copy_from(self, source: &[u8]) {
        assert!(source.len() == self.len);
        // SAFETY: both ranges have `len` bytes, and no reference in this process leads to ours.
        unsafe { self.start.copy_from_nonoverlapping(source.as_ptr(), self.len) }
    }

    /// Lends the bytes as a slice, for the calls that trust the peer to leave them alone.
    #[inline(always)]
    pub fn lend(self) -> &'a mut [u8] {
        // SAFETY: they are mapped for `'a`, and a peer that keeps the protocol does not touch a
        // message until it is published.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}
