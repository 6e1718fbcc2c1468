//! A memory file that grows, and this process's mappings of it.
//!
//! The file is mapped in segments, each as long as all before it, when they are first touched. So
//! no mapping ever moves, and a small queue takes little address space.

#![allow(unsafe_code)]

use std::mem;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use ipc_core::{Error, Result};
use ipc_sys::fork::Owner;
use ipc_sys::{self as sys, Mapping};
use rustix::fs::{self, MemfdFlags, SealFlags};

use crate::layout::{CLASSES, UNIT};

const SEGMENTS: usize = CLASSES as usize + 2;

#[derive(Debug)]
pub(crate) struct Space {
    pub(crate) file: Arc<OwnedFd>,
    header: NonNull<u8>,
    segments: [OnceLock<Mapping>; SEGMENTS],
    process: Owner,
}

// SAFETY: `header` points into the first mapping, which is `Send`.
unsafe impl Send for Space {}
// SAFETY: as above, and only atomics are reached through it.
unsafe impl Sync for Space {}

fn segment_of(offset: u64) -> usize {
    (u64::BITS - (offset / UNIT).leading_zeros()) as usize
}

/// The part of the file that is mapped together with `offset`.
pub(crate) fn segment_around(offset: u64) -> Range<u64> {
    match segment_of(offset).min(SEGMENTS) {
        0 => 0..UNIT,
        index => UNIT << (index - 1)..UNIT << index,
    }
}

pub(crate) fn damaged() -> Error {
    Error::protocol("a member has overwritten the queue's memory")
}

/// Makes a file that holds a header of zeros, and cannot shrink.
pub(crate) fn create_file() -> Result<OwnedFd> {
    let create = || {
        let file = fs::memfd_create("ipc-queue", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        sys::move_above(file)
    };
    let file = create().map_err(|errno| Error::io("create a queue's memory", errno))?;
    extend(&file, UNIT).map(|()| file)
}

/// Makes `file` at least `size` bytes long, which takes no memory.
pub(crate) fn extend(file: &OwnedFd, size: u64) -> Result<()> {
    let extend = || {
        if fs::fstat(file)?.st_size as u64 >= size {
            return Ok(());
        }
        sys::check_file_size(size).and_then(|()| fs::ftruncate(file, size))
    };
    extend().map_err(|errno| Error::io(format_args!("grow a queue to {size} bytes"), errno))
}

fn map(file: &OwnedFd, range: Range<u64>) -> Result<Mapping> {
    let end = usize::try_from(range.end).map_err(|_| Error::out_of_memory(usize::MAX))?;
    let mut mapping = Mapping::open_resizable(file, range.start as usize..end)?;
    // SAFETY: the file has all of the range, and nothing points into the new mapping.
    unsafe { mapping.resize(end - range.start as usize) }.map(|()| mapping)
}

impl Space {
    pub(crate) fn open(file: Arc<OwnedFd>) -> Result<Self> {
        let first = map(&file, 0..UNIT)?;
        let (header, mut segments) = (first.start(), [const { OnceLock::new() }; SEGMENTS]);
        segments[0] = first.into();
        Ok(Self { file, header, segments, process: Owner::new() })
    }

    /// False in a forked child, which has to open its own.
    #[inline]
    pub(crate) fn is_here(&self) -> bool {
        self.process.is_here()
    }

    /// A word of the header.
    #[inline]
    pub(crate) fn header(&self, offset: u64) -> &AtomicU64 {
        assert!(offset < UNIT && offset % 8 == 0);
        // SAFETY: it is aligned and within the first mapping, which lives as long as `self`.
        unsafe { self.header.add(offset as usize).cast().as_ref() }
    }

    /// Any word.
    #[inline]
    pub(crate) fn word(&self, offset: u64) -> Result<&AtomicU64> {
        match offset {
            _ if offset % 8 != 0 => Err(damaged()),
            ..UNIT => Ok(self.header(offset)),
            // SAFETY: it is aligned and within a mapping, which lives as long as `self`.
            _ => Ok(unsafe { self.bytes(offset, 8)?.cast().as_ref() }),
        }
    }

    /// The `len` bytes at `offset`, which stay mapped for as long as `self` lives.
    #[inline]
    pub(crate) fn bytes(&self, offset: u64, len: usize) -> Result<NonNull<[u8]>> {
        let (mapping, range) = self.find(offset, len)?;
        // SAFETY: `find` gives a range within the mapping.
        Ok(NonNull::slice_from_raw_parts(unsafe { mapping.start().add(range.start) }, len))
    }

    /// Puts memory behind these bytes, so that a shortage is an error and not a signal later.
    pub(crate) fn populate(&self, offset: u64, len: usize) -> Result<()> {
        let (mapping, range) = self.find(offset, len)?;
        mapping.populate(range)
    }

    /// Gives the memory behind these bytes back to the system, without mapping them.
    pub(crate) fn discard(&self, offset: u64, len: u64) {
        let flags = fs::FallocateFlags::PUNCH_HOLE | fs::FallocateFlags::KEEP_SIZE;
        // If this fails, the memory just stays allocated.
        let _ = rustix::io::retry_on_intr(|| fs::fallocate(&*self.file, flags, offset, len));
    }

    #[inline]
    fn find(&self, offset: u64, len: usize) -> Result<(&Mapping, Range<usize>)> {
        let segment = self.segments.get(segment_of(offset)).ok_or_else(damaged)?;
        let range = segment_around(offset);
        if len as u64 > range.end - offset {
            return Err(damaged());
        }
        let mapping = match segment.get() {
            Some(mapping) => mapping,
            None => {
                map(&self.file, range.clone()).map(|mapping| segment.get_or_init(|| mapping))?
            }
        };
        let start = (offset - range.start) as usize;
        Ok((mapping, start..start + len))
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        self.process.claim();
        if !self.process.is_here() {
            // This child was not given the mappings, and may have other things at their addresses.
            self.segments.iter_mut().for_each(|segment| mem::forget(segment.take()));
        }
    }
}
