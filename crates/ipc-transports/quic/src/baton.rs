//! Which copy of a connection may go on after a `fork`.
//!
//! A connection's keys and packet numbers are in private memory. If two copies both sent, they
//! would use one number twice, which breaks the encryption and loses data. So the first to send
//! after a fork keeps the connection, and the other copies fall silent.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use ipc_core::{Error, Result};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

const SIZE: usize = size_of::<AtomicU64>();

/// Counts of the packets that were sent. Use it under the connection's lock.
#[derive(Debug)]
pub(crate) struct Baton {
    /// The packets sent by every copy, in memory that a fork shares.
    by_all: AtomicPtr<AtomicU64>,
    /// The packets sent by this copy, and by its ancestors before they forked it.
    by_us: AtomicU64,
}

impl Baton {
    pub(crate) fn new() -> Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let page = unsafe { mmap_anonymous(ptr::null_mut(), SIZE, access, MapFlags::SHARED) }
            .map_err(|errno| Error::io("map a page for a QUIC connection", errno))?;
        Ok(Self { by_all: AtomicPtr::new(page.cast()), by_us: AtomicU64::new(0) })
    }

    fn by_all(&self) -> &AtomicU64 {
        // SAFETY: the page is aligned, starts as zeros, and stays mapped until the drop.
        unsafe { &*self.by_all.load(Relaxed) }
    }

    /// Whether no other copy has sent since the fork.
    pub(crate) fn is_ours(&self) -> bool {
        self.by_all().load(Relaxed) == self.by_us.load(Relaxed)
    }

    /// Counts a packet, and says whether it may be sent.
    pub(crate) fn take(&self) -> bool {
        let sent = self.by_us.load(Relaxed);
        let is_ours = self.by_all().compare_exchange(sent, sent + 1, Relaxed, Relaxed).is_ok();
        self.by_us.store(sent + u64::from(is_ours), Relaxed);
        is_ours
    }
}

impl Drop for Baton {
    fn drop(&mut self) {
        // SAFETY: `new` mapped this page, and nothing refers to it any more.
        let _ = unsafe { munmap(self.by_all.get_mut().cast(), SIZE) };
    }
}

/// The error of a copy that cannot go on.
#[cold]
pub(crate) fn superseded() -> Error {
    Error::unsupported(
        "another process has used this QUIC connection during or since a `fork`, and only one can; \
         connect after the fork, or have the parent exit at once",
    )
}
