//! Memory that is shared with the peer. Each system's `mapping` module makes and unmaps it.

#![allow(unsafe_code)]

use std::ptr::NonNull;

/// A page-aligned, shared mapping, writable unless it was opened only for reading. It holds no
/// handle.
#[derive(Debug)]
pub struct Mapping {
    pub(super) start: NonNull<u8>,
    pub(super) size: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread, and hands out only a raw pointer.
unsafe impl Send for Mapping {}
// SAFETY: a shared reference only gives out that raw pointer and the size.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// The first byte.
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// The length in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }
}
