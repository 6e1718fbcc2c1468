//! Memory that is shared with the peer.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::{self, NonNull};

use ipc_core::{Error, Result};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::flavour;
use crate::sys::Mapping;

impl Mapping {
    /// `size` bytes of zeros that take memory only once they are used, and a handle for the peer.
    pub fn create(size: usize) -> Result<(Self, OwnedFd)> {
        let memory = flavour::anonymous_memory(size as u64).map_err(|errno| {
            Error::io(format_args!("create {size} bytes of shared memory"), errno)
        })?;
        Ok((Self::open_unsealed(&memory, size)?, memory))
    }

    /// Maps what the peer made with [`create`](Self::create), refusing memory that could shrink
    /// where the system has [seals](super::SEALS).
    pub fn open(memory: &OwnedFd, size: usize) -> Result<Self> {
        if flavour::lacks_seal(memory.as_fd()) {
            return Err(Error::protocol("the peer's memory is not sealed against shrinking"));
        }
        Self::open_unsealed(memory, size)
    }

    /// Maps the first `size` bytes of a file that the peer is trusted not to shrink.
    pub fn open_unsealed(memory: &impl AsFd, size: usize) -> Result<Self> {
        let failed = |errno| {
            let action =
                format!("map {size} bytes of shared memory (a lower `max_message` needs less)");
            Error::io(action, errno)
        };
        let found = rustix::fs::fstat(memory).map_err(failed)?.st_size;
        if u64::try_from(found).unwrap_or(0) < size as u64 {
            return Err(Error::protocol(format_args!(
                "the peer's memory has {found} bytes, where {size} are needed"
            )));
        }
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so nothing that exists is replaced.
        let start = unsafe { mmap(ptr::null_mut(), size, protection, MapFlags::SHARED, memory, 0) }
            .map_err(failed)?;
        // SAFETY: this is the mapping that was just made.
        unsafe { flavour::skip_in_dumps(start, size) };
        let start = NonNull::new(start.cast()).ok_or_else(|| failed(Errno::NOMEM))?;
        Ok(Self { start, size })
    }

    /// A view of memory that a wrapped library has mapped, and will unmap.
    ///
    /// # Safety
    /// `start` is page-aligned, and the range lies in a shared, writable mapping that outlives
    /// every use of the view.
    pub unsafe fn foreign(start: NonNull<u8>, size: usize) -> ManuallyDrop<Self> {
        // SAFETY: the caller's promise.
        unsafe { flavour::skip_in_dumps(start.as_ptr().cast(), size) };
        ManuallyDrop::new(Self { start, size })
    }

    /// Backs `range` with memory now, so that a shortage is an error and not a signal later.
    pub fn populate(&self, range: Range<usize>) -> Result<()> {
        let wanted = range.len();
        let (start, len) = self.pages(range);
        // SAFETY: `pages` gives an aligned range within this mapping.
        unsafe { flavour::populate(start, len) }.map_err(|_| {
            Error::io(format_args!("get {wanted} bytes of shared memory"), Errno::NOMEM)
        })
    }

    /// Gives the memory behind the pages that `range` touches back to the system. Their contents
    /// are lost.
    ///
    /// # Safety
    /// No reference into those pages exists.
    pub unsafe fn discard(&self, range: Range<usize>) {
        let (start, len) = self.pages(range);
        // SAFETY: `pages` gives an aligned range within this mapping, and the caller promises that
        // it is not borrowed.
        unsafe { flavour::discard(start, len) }
    }

    fn pages(&self, range: Range<usize>) -> (*mut c_void, usize) {
        assert!(range.start <= range.end && range.end <= self.size);
        let first = range.start - range.start % rustix::param::page_size();
        (self.start.as_ptr().wrapping_add(first).cast(), range.end - first)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is our mapping, and whoever holds a pointer into it also holds `self`.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.size) };
    }
}
