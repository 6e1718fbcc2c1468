//! This process's mappings of a connection's memory, and its claims on the buffers there.
//!
//! The buffers and the overflows are mapped on first use, so a fresh connection needs little
//! address space and `mlockall` has little to fill. No value from the peer can lead outside a
//! mapping.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::iter;
use std::ops::Range;
use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ipc_core::Result;
use ipc_sys::{Mapping, SharedBytes, SharedBytesMut, fork};

use crate::layout::{self, BUFFERS, Control, Geometry, MEDIUM, MEDIUM_BUFFERS, STAGGER};
use crate::word::{Area, BufferId};

/// A handle on the mappings, one for each half of a connection.
#[derive(Clone, Debug)]
pub(crate) struct Memory {
    entries: NonNull<[Entry; 2 * BUFFERS]>,
    owner: Arc<Owner>,
    /// `None` for a kept message. The halves share it.
    _connection: Option<Arc<Connection>>,
}

/// Lives as long as either half. The system keeps all of the shared memory while any part is
/// mapped, so when the connection is dropped, the kept messages are copied to private memory.
#[derive(Debug)]
struct Connection {
    owner: Arc<Owner>,
    process: fork::Owner,
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: `owner` keeps the entries.
        let entries = unsafe { self.owner.entries.as_ref() };
        let kept = |entry: &Entry| entry.kept.load(Acquire);
        let kept_bytes: usize = entries.iter().map(kept).sum();
        let extents =
            [0, BUFFERS].into_iter().flat_map(|first| &entries[first].counters().extents.0);
        let backed: u64 = extents.map(|extent| u64::from(extent.load(Acquire))).sum();
        // A copy is not worth it for messages that are most of the memory.
        if kept_bytes == 0 || backed <= 2 * kept_bytes as u64 || !self.process.is_here() {
            return;
        }
        for group in entries.chunk_by(|one, next| Arc::ptr_eq(&one.mapping, &next.mapping)) {
            let ranges = group.iter().map(|entry| entry.offset()..entry.offset() + kept(entry));
            // SAFETY: the halves have dropped their claims, and kept messages only read their
            // bytes.
            unsafe { group[0].mapping().make_private(ranges.filter(|range| !range.is_empty())) };
        }
        // SAFETY: only the halves used the overflows.
        unsafe { lock(&self.owner.overflows).make_private(iter::empty()) };
        // SAFETY: only the atomics are still used, and they now concern nobody else.
        unsafe { self.owner.front.make_private(iter::once(0..size_of::<Control>())) };
    }
}

/// Keeps the entries for as long as a [`Memory`] or a [`Claim`] exists. A claim is made for every
/// message in a buffer, so it holds no `Arc`: the entry's `claimed` flag stands in for a reference
/// count.
#[derive(Debug)]
struct Owner {
    entries: NonNull<[Entry; 2 * BUFFERS]>,
    /// The control page and the rings.
    front: Arc<Mapping>,
    /// The mapping of both sides' overflows. It is resized only to its full size, and so never
    /// moves once it is in use.
    overflows: Mutex<Mapping>,
    overflow_size: u32,
}

fn lock(mapping: &Mutex<Mapping>) -> MutexGuard<'_, Mapping> {
    mapping.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What this process knows of one buffer.
#[derive(Debug)]
struct Entry {
    claimed: AtomicBool,
    /// The length of the message that is kept in it, or 0.
    kept: AtomicUsize,
    id: BufferId,
    /// Belongs to the holder of the claim.
    view: UnsafeCell<View>,
    front: Arc<Mapping>,
    /// A large buffer has a mapping to itself. A side's medium buffers share one, which is resized
    /// only to its full size, and so never moves once one of them has a view.
    mapping: Arc<Mutex<Mapping>>,
    full_size: usize,
}

impl Entry {
    fn mapping(&self) -> MutexGuard<'_, Mapping> {
        lock(&self.mapping)
    }

    #[inline(always)]
    fn counters(&self) -> &layout::Counters {
        // SAFETY: the mapping is page-aligned and starts with a `Control`, which is all atomics,
        // so any contents are valid.
        let control: &Control = unsafe { self.front.start().cast().as_ref() };
        &control.counters[self.id.home()]
    }

    #[inline(always)]
    fn extent(&self) -> &AtomicU32 {
        &self.counters().extents.0[self.id.index()]
    }

    /// Where the buffer starts in its mapping.
    fn offset(&self) -> usize {
        STAGGER + if self.id.is_medium() { self.id.index() * layout::MEDIUM_STRIDE } else { 0 }
    }
}

/// The part of a buffer that is mapped.
#[derive(Debug)]
struct View {
    start: NonNull<u8>,
    len: usize,
    /// See [`Claim::has_grown`].
    grown: bool,
}

// A panic drops the claim on a view, and leaves the view as it was.
impl std::panic::RefUnwindSafe for Entry {}

// SAFETY: mappings belong to the process and not to a thread, and `claimed` guards each view.
unsafe impl Send for Owner {}
// SAFETY: as above.
unsafe impl Sync for Owner {}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: only this frees them.
        let entries = unsafe { self.entries.as_ref() };
        // Every holder drops its claim before its `Memory`. If one did not, the mappings leak.
        if !entries.iter().any(|entry| entry.claimed.load(Acquire)) {
            // SAFETY: they came from a box, and neither a handle nor a claim is left.
            drop(unsafe { Box::from_raw(self.entries.as_ptr()) });
        }
    }
}

impl Memory {
    /// Maps `file`, which must not shrink. Its handle is not needed afterwards.
    pub(crate) fn map(file: &impl AsFd, geometry: Geometry) -> Result<Self> {
        let (front, overflows) =
            Mapping::open_with_resizable(file, layout::FRONT, 2 * geometry.overflow())?;
        let front = Arc::new(front);
        let open = |range: Range<usize>| -> Result<_> {
            Ok((range.len(), Arc::new(Mutex::new(Mapping::open_resizable(file, range)?))))
        };
        let mut entries = Vec::with_capacity(2 * BUFFERS);
        for side in 0..2 {
            let medium = open(geometry.medium(side))?;
            for index in 0..BUFFERS {
                let (full_size, mapping) = match index.checked_sub(MEDIUM_BUFFERS) {
                    None => medium.clone(),
                    Some(nth) => open(geometry.large(side, nth))?,
                };
                let view = View { start: NonNull::<u64>::dangling().cast(), len: 0, grown: false };
                entries.push(Entry {
                    claimed: AtomicBool::new(false),
                    kept: AtomicUsize::new(0),
                    id: BufferId::new(side, index),
                    view: UnsafeCell::new(view),
                    front: Arc::clone(&front),
                    mapping,
                    full_size,
                });
            }
        }
        let entries = NonNull::from(Box::leak(entries.into_boxed_slice())).cast();
        let owner = Arc::new(Owner {
            entries,
            front,
            overflows: Mutex::new(overflows),
            overflow_size: geometry.overflow() as u32,
        });
        let connection = Connection { owner: Arc::clone(&owner), process: fork::Owner::new() };
        Ok(Self { entries, owner, _connection: Some(Arc::new(connection)) })
    }

    /// A handle for a kept message, which can outlive the connection.
    pub(crate) fn share(&self) -> Self {
        Self { entries: self.entries, owner: Arc::clone(&self.owner), _connection: None }
    }

    /// The start of the control page and the rings, which are `layout::FRONT` bytes in all.
    pub(crate) fn front(&self) -> NonNull<u8> {
        self.owner.front.start()
    }

    /// The size of each side's overflow.
    pub(crate) fn overflow_size(&self) -> u32 {
        self.owner.overflow_size
    }

    /// Where these bytes of `side`'s overflow are in their mapping.
    fn in_overflows(&self, side: usize, range: Range<u32>) -> Range<usize> {
        let start = (side & 1) * self.overflow_size() as usize;
        start + range.start as usize..start + range.end as usize
    }

    /// The start of `side`'s overflow, which stays mapped from then on.
    pub(crate) fn map_overflow(&self, side: usize) -> Result<NonNull<u8>> {
        let mut mapping = lock(&self.owner.overflows);
        // SAFETY: this is the size that was opened, and it has that already if any pointer leads
        // there.
        unsafe { mapping.resize(2 * self.overflow_size() as usize)? };
        // SAFETY: both overflows are mapped.
        Ok(unsafe { mapping.start().add(self.in_overflows(side, 0..0).start) })
    }

    /// Backs bytes of `side`'s mapped overflow with memory.
    pub(crate) fn populate_overflow(&self, side: usize, range: Range<u32>) -> Result<()> {
        lock(&self.owner.overflows).populate(self.in_overflows(side, range))
    }

    /// Gives back the whole pages within these bytes of a mapped `area` of `side`.
    ///
    /// # Safety
    /// The range is within the area, and none of it is lent.
    pub(crate) unsafe fn discard(&self, side: usize, area: Area, range: Range<u32>) {
        let ring = layout::ring_at(side);
        // SAFETY: the caller's promise.
        unsafe {
            match area {
                Area::Ring => {
                    self.owner
                        .front
                        .discard_within(ring + range.start as usize..ring + range.end as usize);
                }
                Area::Overflow => {
                    lock(&self.owner.overflows).discard_within(self.in_overflows(side, range))
                }
            }
        }
    }

    /// Claims a buffer, unless this process has a claim on it already.
    #[inline(always)]
    pub(crate) fn claim(&self, id: BufferId) -> Option<Claim> {
        // SAFETY: `owner` keeps the entries.
        let entry = &unsafe { self.entries.as_ref() }[id.home() * BUFFERS + id.index()];
        (!entry.claimed.swap(true, Acquire)).then(|| Claim(entry.into()))
    }
}

/// This process's exclusive access to one buffer, whatever the peer writes in the shared words.
#[derive(Debug)]
pub(crate) struct Claim(NonNull<Entry>);

// SAFETY: as for `Owner`. A shared reference only reads.
unsafe impl Send for Claim {}
// SAFETY: as above.
unsafe impl Sync for Claim {}

impl Claim {
    #[inline(always)]
    fn entry(&self) -> &Entry {
        // SAFETY: the `Owner` leaves it in place while this claim's flag is set.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    fn view(&self) -> &View {
        // SAFETY: the claim makes it ours.
        unsafe { &*self.entry().view.get() }
    }

    #[inline(always)]
    fn view_mut(&mut self) -> &mut View {
        // SAFETY: as above.
        unsafe { &mut *self.entry().view.get() }
    }

    #[inline(always)]
    pub(crate) fn id(&self) -> BufferId {
        self.entry().id
    }

    /// The word with this buffer's `in_use` bit.
    #[inline(always)]
    pub(crate) fn in_use(&self) -> &AtomicU32 {
        &self.entry().counters().in_use.0
    }

    /// How many of its bytes are backed by memory.
    #[inline(always)]
    pub(crate) fn extent(&self) -> &AtomicU32 {
        self.entry().extent()
    }

    /// Notes that the buffer has a kept message of `len` bytes, or with 0, that it has none.
    pub(crate) fn set_kept(&self, len: usize) {
        self.entry().kept.store(len, Release);
    }

    /// Whether the first `len` bytes are mapped.
    #[inline(always)]
    pub(crate) fn reaches(&self, len: usize) -> bool {
        len <= self.view().len
    }

    /// Maps the first `len` bytes, as far as the buffer goes, and unmaps the rest of a large
    /// buffer.
    #[cold]
    pub(crate) fn remap(&mut self, len: usize) -> Result<()> {
        let (full_size, medium) = (self.entry().full_size, self.id().is_medium());
        let mut mapping = self.entry().mapping();
        // SAFETY: the size is within what was opened. A medium buffer's mapping has that size
        // already if any view leads into it. The only view into a large one is replaced below, and
        // `&mut self` shows that none of it is lent.
        unsafe { mapping.resize(if medium { full_size } else { full_size.min(STAGGER + len) })? };
        // SAFETY: the medium buffers are mapped whole, and a large one has at least a page.
        let start = unsafe { mapping.start().add(self.entry().offset()) };
        let len = if medium { MEDIUM } else { mapping.size() - STAGGER };
        drop(mapping);
        let view = self.view_mut();
        (view.start, view.len) = (start, len);
        Ok(())
    }

    /// Where the buffer is, to prefetch it.
    #[inline(always)]
    pub(crate) fn address(&self) -> usize {
        self.view().start.addr().get()
    }

    /// Bytes that the peer has written, among those that are mapped.
    #[inline(always)]
    pub(crate) fn bytes(&self, range: Range<usize>) -> SharedBytes<'_> {
        assert!(range.start <= range.end && self.reaches(range.end));
        // SAFETY: the range is mapped, and only `&mut self` can move it or write to it.
        unsafe { SharedBytes::new(self.view().start.add(range.start).as_ptr(), range.len()) }
    }

    /// Mapped bytes of the buffer, to write to.
    #[inline(always)]
    pub(crate) fn bytes_mut(&mut self, range: Range<usize>) -> SharedBytesMut<'_> {
        assert!(range.start <= range.end && self.reaches(range.end));
        // SAFETY: the range is mapped, and the claim keeps the rest of this process away from it.
        unsafe { SharedBytesMut::new(self.view().start.add(range.start).as_ptr(), range.len()) }
    }

    /// Backs mapped bytes with memory.
    pub(crate) fn populate(&mut self, range: Range<usize>) -> Result<()> {
        self.view_mut().grown = true;
        let at = self.entry().offset();
        self.entry().mapping().populate(at + range.start..at + range.end)
    }

    /// Whether [`populate`](Self::populate) was called since the last
    /// [`forget_growth`](Self::forget_growth).
    #[inline(always)]
    pub(crate) fn has_grown(&self) -> bool {
        self.view().grown
    }

    #[inline(always)]
    pub(crate) fn forget_growth(&mut self) {
        self.view_mut().grown = false;
    }

    /// Gives back the memory behind those of the first `len` bytes that are mapped.
    pub(crate) fn discard(&mut self, len: usize) {
        let (at, len) = (self.entry().offset(), len.min(self.view().len));
        if len > 0 {
            // SAFETY: the buffer shares no page with another, and `&mut self` shows that none of
            // it is lent.
            unsafe { self.entry().mapping().discard(at..at + len) };
        }
    }
}

impl Drop for Claim {
    #[inline(always)]
    fn drop(&mut self) {
        self.entry().claimed.store(false, Release);
    }
}
