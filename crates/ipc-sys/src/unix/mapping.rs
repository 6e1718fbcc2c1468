//! Memory that is shared with the peer.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};

use ipc_core::{Error, Result};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use super::flavour;
use crate::Mapping;

/// Makes `size` bytes of zeros that take memory only once they are used.
pub fn create_memory(size: usize) -> Result<OwnedFd> {
    flavour::anonymous_memory(size as u64).map_err(|errno| {
        let hint = "`shm_ring` needs less with a lower `Options::max_message`";
        Error::io(format_args!("create {size} bytes of shared memory ({hint})"), errno)
    })
}

/// Refuses memory from the peer that could shrink, where the system has [seals](super::SEALS).
pub fn check_sealed(memory: &OwnedFd) -> Result<()> {
    if flavour::lacks_seal(memory.as_fd()) {
        return Err(Error::protocol("the peer's memory is not sealed against shrinking"));
    }
    Ok(())
}

impl Mapping {
    /// Maps new memory from [`create_memory`], and returns a handle for the peer too.
    pub fn create(size: usize) -> Result<(Self, OwnedFd)> {
        let memory = create_memory(size)?;
        Ok((Self::open_unsealed(&memory, size)?, memory))
    }

    /// Maps what the peer made with [`create`](Self::create), after [`check_sealed`].
    pub fn open(memory: &OwnedFd, size: usize) -> Result<Self> {
        check_sealed(memory)?;
        Self::open_unsealed(memory, size)
    }

    /// Maps the first `size` bytes of a file that the peer is trusted not to shrink.
    pub fn open_unsealed(memory: &impl AsFd, size: usize) -> Result<Self> {
        Self::map(memory.as_fd(), 0..size, size)
    }

    /// Maps as little of the page-aligned `range` as lets [`resize`](Self::resize) reach all of it
    /// later, with no handle: one page on Linux, and elsewhere the whole range.
    pub fn open_resizable(memory: &impl AsFd, range: Range<usize>) -> Result<Self> {
        let size = if flavour::REMAPS { rustix::param::page_size() } else { range.len() };
        Self::map(memory.as_fd(), range, size)
    }

    /// [`open_unsealed`](Self::open_unsealed) for the first `size` bytes, a whole number of pages,
    /// and [`open_resizable`](Self::open_resizable) for the next `more`. Until the second is
    /// resized, the system counts them as one mapping.
    pub fn open_with_resizable(
        memory: &impl AsFd,
        size: usize,
        more: usize,
    ) -> Result<(Self, Self)> {
        let mapped = if flavour::REMAPS { rustix::param::page_size() } else { more };
        let mut first = Self::map(memory.as_fd(), 0..size + more, size + mapped)?;
        first.size = size;
        // SAFETY: `mapped` more bytes follow these.
        let start = unsafe { first.start.add(size) };
        Ok((first, Self { start, size: mapped }))
    }

    /// Maps the first `size` bytes of `range`, all of which the file must have.
    fn map(memory: BorrowedFd<'_>, range: Range<usize>, size: usize) -> Result<Self> {
        let found = rustix::fs::fstat(memory).map_err(|errno| cannot_map(size, errno))?.st_size;
        if u64::try_from(found).unwrap_or(0) < range.end as u64 {
            return Err(Error::protocol(format_args!(
                "the peer's memory has {found} bytes, where {} are needed",
                range.end
            )));
        }
        let mapping = Self::new(memory, range.start, size, ProtFlags::READ | ProtFlags::WRITE)?;
        // SAFETY: this is the mapping that was just made.
        unsafe { flavour::skip_in_dumps(mapping.start.as_ptr().cast(), size) };
        Ok(mapping)
    }

    /// Maps the first `size` bytes of a file for reading. The mapping may reach past the file's
    /// end, where a read raises `SIGBUS` until the file has grown.
    pub fn open_read_only(file: &impl AsFd, size: usize) -> Result<Self> {
        Self::new(file.as_fd(), 0, size, ProtFlags::READ)
    }

    /// Maps the first `size` bytes of a file of ours, to [`grow`](Self::grow) with it. The file is
    /// not sparse, so core dumps include it.
    pub fn open_growable(file: &impl AsFd, size: usize) -> Result<Self> {
        Self::new(file.as_fd(), 0, size, ProtFlags::READ | ProtFlags::WRITE)
    }

    fn new(file: BorrowedFd<'_>, offset: usize, size: usize, access: ProtFlags) -> Result<Self> {
        let failed = |errno| cannot_map(size, errno);
        // SAFETY: the kernel picks the address, so nothing that exists is replaced.
        let start =
            unsafe { mmap(ptr::null_mut(), size, access, MapFlags::SHARED, file, offset as u64) }
                .map_err(failed)?;
        // SAFETY: this is the mapping that was just made.
        unsafe { super::fork::skip_in_children(start, size) };
        let start = NonNull::new(start.cast()).ok_or_else(|| failed(Errno::NOMEM))?;
        Ok(Self { start, size })
    }

    /// Makes a mapping from [`open_growable`](Self::open_growable) cover `size` bytes. It may move.
    /// On Linux this works even after the file has been sealed against new writers.
    ///
    /// # Safety
    /// `file` is the one that was opened, and has `size` bytes. No pointer into the mapping is used
    /// again.
    pub unsafe fn grow(&mut self, file: &impl AsFd, size: usize) -> Result<()> {
        if flavour::REMAPS {
            // SAFETY: the caller's promise.
            return unsafe { self.resize(size) };
        }
        *self = Self::open_growable(file, size)?;
        Ok(())
    }

    /// Makes a mapping from [`open_resizable`](Self::open_resizable) cover at least `size` bytes,
    /// and where the system allows, no more. It may move.
    ///
    /// # Safety
    /// The file has `size` bytes from the mapping's start, and no pointer into the mapping is used
    /// again.
    pub unsafe fn resize(&mut self, size: usize) -> Result<()> {
        let size = size.max(1).next_multiple_of(rustix::param::page_size());
        if flavour::REMAPS && size != self.size {
            // SAFETY: this is our mapping, and the caller promises that it may move.
            let start = unsafe { flavour::remap(self.start.as_ptr().cast(), self.size, size) }
                .map_err(|errno| cannot_map(size, errno))?;
            self.start =
                NonNull::new(start.cast()).ok_or_else(|| cannot_map(size, Errno::NOMEM))?;
            self.size = size;
        }
        Ok(())
    }

    /// Replaces the memory with this process's own, which has the same bytes in the `kept` ranges,
    /// and zeros elsewhere. A thread that reads those meanwhile notices nothing. If the system
    /// cannot, the mapping stays as it is, and this returns false.
    ///
    /// # Safety
    /// No reference to other bytes exists, except to atomics, and nothing writes to the kept ones.
    pub unsafe fn make_private(&self, kept: impl Iterator<Item = Range<usize>>) -> bool {
        if !flavour::REMAPS {
            return false;
        }
        let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED);
        // SAFETY: the kernel picks the address. The memory is shared with nobody, and is of the
        // kind that `discard` and `resize` work on.
        let Ok(start) = (unsafe { mmap_anonymous(ptr::null_mut(), self.size, protection, flags) })
        else {
            return false;
        };
        let Some(start) = NonNull::new(start.cast()) else { return false };
        let copy = Self { start, size: self.size };
        for range in kept.map(|range| range.start.min(self.size)..range.end.min(self.size)) {
            if copy.populate(range.clone()).is_err() {
                return false;
            }
            // SAFETY: the range lies within both mappings, which are apart.
            unsafe { self.start.add(range.start).copy_to(start.add(range.start), range.len()) };
        }
        // SAFETY: both are whole mappings of ours, and what is borrowed stays the same.
        let moved = unsafe {
            flavour::move_over(start.as_ptr().cast(), self.start.as_ptr().cast(), self.size)
        };
        moved.map(|()| mem::forget(copy)).is_ok()
    }

    /// A view of memory that a wrapped library has mapped, and will unmap.
    ///
    /// # Safety
    /// `start` is page-aligned, and the range lies in a shared, writable mapping that outlives
    /// every use of the view.
    pub unsafe fn foreign(start: NonNull<u8>, size: usize) -> ManuallyDrop<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            flavour::skip_in_dumps(start.as_ptr().cast(), size);
            super::fork::skip_in_children(start.as_ptr().cast(), size);
        }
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
        unsafe { flavour::discard(start, len, (self.start.as_ptr().cast(), self.size)) }
    }

    /// Like [`discard`](Self::discard), but only for the pages that lie wholly within `range`.
    ///
    /// # Safety
    /// No reference into `range` exists.
    pub unsafe fn discard_within(&self, range: Range<usize>) {
        let page = rustix::param::page_size();
        let pages = range.start.next_multiple_of(page)..range.end - range.end % page;
        if !pages.is_empty() {
            // SAFETY: the caller's promise.
            unsafe { self.discard(pages) };
        }
    }

    fn pages(&self, range: Range<usize>) -> (*mut c_void, usize) {
        assert!(range.start <= range.end && range.end <= self.size);
        let first = range.start - range.start % rustix::param::page_size();
        (self.start.as_ptr().wrapping_add(first).cast(), range.end - first)
    }
}

/// The error for failing to map `size` bytes. Too many mappings look like too little memory.
fn cannot_map(size: usize, errno: Errno) -> Error {
    let action = format!("map {size} bytes of shared memory");
    if errno == Errno::NOMEM && flavour::has_most_mappings() {
        let cause = "this process has as many mappings as Linux allows; close some connections, \
                     or raise the limit with `sysctl vm.max_map_count`";
        return Error::io(action, io::Error::new(io::ErrorKind::QuotaExceeded, cause));
    }
    Error::io(action, errno)
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is our mapping, and whoever holds a pointer into it also holds `self`.
        // Unmapping a whole mapping cannot fail.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.size) };
    }
}
