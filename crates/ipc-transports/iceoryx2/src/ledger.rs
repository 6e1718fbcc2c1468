//! Flow control.
//!
//! iceoryx2 bounds a queue by its number of samples. Small messages stream best through a deep
//! one, but large ones would then outgrow the caches and `/dev/shm`. So each sample has a cost, and
//! the sender stays at most a window ahead of what the receiver has reported as released. That also
//! tells the sender that there is room before it lends a sample out.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ipc_link::rendezvous::Role;
use ipc_sys::Mapping;

use crate::sample::Size;

/// A sender waits once this much cost is sent and not yet released.
pub(crate) const WINDOW: u64 = 4 << 20;
/// The receiver reports in steps, so that a waiting sender is not woken for each sample.
pub(crate) const STEP: u64 = WINDOW / 4;

/// The size of the shared memory.
pub(crate) const SIZE: usize = size_of::<[Page; 2]>();

/// What a sample of `len` bytes counts for.
#[inline]
pub(crate) fn cost(size: Size, len: usize) -> u64 {
    match size {
        Size::Small => (len as u64).max(WINDOW / Size::Small.depth() as u64),
        Size::Large => WINDOW / Size::Large.depth() as u64,
    }
}

/// What one direction's receiver tells its sender.
#[repr(C, align(128))]
struct Page {
    released: AtomicU64,
    attached: AtomicU64,
}

/// One direction's flow-control counters, in shared memory.
#[derive(Clone, Debug)]
pub(crate) struct Ledger {
    mapping: Arc<Mapping>,
    sender: Role,
}

impl Ledger {
    pub(crate) fn new(mapping: &Arc<Mapping>, sender: Role) -> Self {
        assert!(mapping.size() >= SIZE);
        Self { mapping: Arc::clone(mapping), sender }
    }

    #[inline]
    fn page(&self) -> &Page {
        // SAFETY: the mapping is page-aligned and long enough, and a page is all atomics, for which
        // every bit pattern is valid.
        let pages: &[Page; 2] = unsafe { self.mapping.start().cast().as_ref() };
        &pages[self.sender as usize]
    }

    /// Reports the cost of all the samples that have been dropped so far.
    #[inline]
    pub(crate) fn report(&self, released: u64) {
        self.page().released.store(released, Ordering::Release);
    }

    /// The last report. Those samples have been read, and can be loaned again.
    #[inline]
    pub(crate) fn released(&self) -> u64 {
        self.page().released.load(Ordering::Acquire)
    }

    /// Says that the subscriber has mapped the publisher's memory.
    pub(crate) fn attach(&self) {
        self.page().attached.store(1, Ordering::Release);
    }

    pub(crate) fn is_attached(&self) -> bool {
        self.page().attached.load(Ordering::Acquire) != 0
    }
}
