//! The shared memory: one file that only the publisher can write to, and a page for each
//! subscriber.
//!
//! ```text
//! 0        the header
//! 4 KiB    the slots
//! then     the pool, which grows with the messages that are in use
//! ```

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ipc_core::{Error, Result};
use ipc_sys::fork::Descriptor;
use ipc_sys::{self as sys, Mapping, SharedBytes, SharedBytesMut};

use crate::layout::{Header, Page, Ring, Slot};
use crate::settings::MOST_SLOTS;

const SLOTS_AT: usize = 4 << 10;
/// Where in a page the pool starts. Allocators put large blocks near the start of a page, and
/// copying between equal page offsets makes loads wait for unrelated stores.
const STAGGER: usize = 2 << 10;
/// The file grows in multiples of this, which every page size in use divides.
const GROWTH: usize = 64 << 10;

/// The offset of the pool behind a ring of `slots`.
pub(crate) fn pool_start(slots: usize) -> usize {
    (SLOTS_AT + slots * size_of::<Slot>()).next_multiple_of(4 << 10) + STAGGER
}

/// A mapping of the start of the publisher's file, with all of its ring. It may reach past the
/// file's end.
#[derive(Debug)]
pub(crate) struct View {
    mapping: Mapping,
    slots: usize,
}

impl View {
    /// The file must be long enough for `slots`, and unable to shrink.
    fn new(mapping: Mapping, slots: usize) -> Self {
        assert!(slots.is_power_of_two() && mapping.size() >= pool_start(slots));
        Self { mapping, slots }
    }

    #[inline(always)]
    pub(crate) fn ring(&self) -> Ring<'_> {
        let start = self.mapping.start();
        // SAFETY: the mapping is page-aligned, and both it and the file cover the header and the
        // slots. They are all atomics, so any contents are valid. A subscriber only loads from
        // them, with instructions that do not write.
        unsafe {
            let slots = slice::from_raw_parts(start.add(SLOTS_AT).cast().as_ptr(), self.slots);
            Ring { header: start.cast().as_ref(), slots }
        }
    }

    /// The bytes of a pinned message, which [`ReadOnlyMemory::reach`] has checked.
    #[inline]
    pub(crate) fn bytes(&self, range: Range<usize>) -> SharedBytes<'_> {
        assert!(range.start <= range.end && range.end <= self.mapping.size());
        // SAFETY: the range is within the mapping, and the publisher leaves pinned bytes alone.
        unsafe { SharedBytes::new(self.mapping.start().add(range.start).as_ptr(), range.len()) }
    }

    /// Moves the `kept` ranges to memory of this process's own, at the same addresses, and lets go
    /// of the file. The ring and all other bytes then read as zeros. Says whether it could.
    ///
    /// # Safety
    /// No other bytes are lent.
    pub(crate) unsafe fn make_private(&self, kept: impl Iterator<Item = Range<usize>>) -> bool {
        // SAFETY: the publisher leaves pinned bytes alone, and the caller promises the rest.
        unsafe { self.mapping.make_private(kept) }
    }
}

/// The publisher's descriptors of its file.
#[derive(Clone, Debug)]
pub(crate) struct Files {
    file: Arc<Descriptor>,
    /// The same file, opened only for reading.
    read_only: Option<Arc<Descriptor>>,
}

impl Files {
    /// The descriptor to pass to a subscriber. One that was opened for writing cannot change a
    /// byte, but can add memory to the file, so it goes only to a subscriber that `is_trusted`.
    pub(crate) fn for_subscriber(&self, is_trusted: bool) -> Result<&Descriptor> {
        self.read_only.as_deref().or(is_trusted.then_some(&self.file)).ok_or_else(|| {
            let advice = "the subscriber runs as another or an unknown user, and the publisher needs \
                          /proc to give it read-only memory; mount /proc before `bind`, or set \
                          `Options::trust_peer` on the publisher";
            Error::permission_denied("this publisher", advice)
        })
    }

    /// The size of the file.
    pub(crate) fn size(&self) -> u64 {
        covered(&self.file, 0).unwrap_or(0) as u64
    }

    /// Whether these descriptors can be passed to every subscriber that the `earlier` ones could.
    pub(crate) fn can_replace(&self, earlier: &Self) -> bool {
        self.read_only.is_some() || earlier.read_only.is_none()
    }

    /// Maps the ring for reading, at an address that stays when the file grows.
    pub(crate) fn map(&self) -> Result<ReadOnlyMemory> {
        ReadOnlyMemory::open(&SealedFile(Arc::clone(&self.file)))
    }
}

/// The file as the publisher has it. All of its view is backed by memory.
#[derive(Debug)]
pub(crate) struct WritableMemory {
    view: View,
    files: Files,
}

impl WritableMemory {
    /// A ring of `slots` for the publisher with this `id`, and at least `pool` bytes behind it.
    pub(crate) fn create(id: u64, slots: usize, pool: usize) -> Result<Self> {
        let failed = |cause| Error::io("create shared memory", cause);
        let len = (pool_start(slots) + pool).next_multiple_of(GROWTH);
        let (file, read_only) = sys::above_standard_streams(system::create_file).map_err(failed)?;
        let share = |file: File| Descriptor::new(file.into()).map(Arc::new);
        let (file, read_only) = (share(file)?, read_only.map(share).transpose()?);
        extend(&file, 0..len)?;
        let view = View::new(Mapping::open_growable(&file, len)?, slots);
        system::forbid_other_writers(&file).map_err(failed)?;
        let facts = &view.ring().header.facts.0;
        facts.slots.store(slots as u64, Relaxed);
        facts.id.store(id, Relaxed);
        Ok(Self { view, files: Files { file, read_only } })
    }

    pub(crate) fn files(&self) -> &Files {
        &self.files
    }

    /// The bytes of a message that was published.
    pub(crate) fn bytes(&self, range: Range<usize>) -> SharedBytes<'_> {
        self.view.bytes(range)
    }

    pub(crate) fn size(&self) -> usize {
        self.view.mapping.size()
    }

    #[inline(always)]
    pub(crate) fn ring(&self) -> Ring<'_> {
        self.view.ring()
    }

    /// The `len` bytes at `offset` of the pool, which no message uses. The file grows to hold them.
    #[inline]
    pub(crate) fn bytes_mut(&mut self, offset: usize, len: usize) -> Result<SharedBytesMut<'_>> {
        let end = offset.saturating_add(len);
        if end > self.size() {
            self.grow(end)?;
        }
        // SAFETY: the range is within the mapping, which `self` lends exclusively. No subscriber
        // can write there, and one that keeps the protocol reads only published messages.
        Ok(unsafe { SharedBytesMut::new(self.view.mapping.start().add(offset).as_ptr(), len) })
    }

    #[cold]
    fn grow(&mut self, end: usize) -> Result<()> {
        let len = end.checked_next_multiple_of(GROWTH).ok_or_else(|| Error::out_of_memory(end))?;
        extend(&self.files.file, self.size()..len)?;
        // SAFETY: the file has just got that size, and the exclusive borrow shows that nothing
        // refers to the mapping.
        unsafe { self.view.mapping.grow(&self.files.file, len) }
    }
}

fn extend(file: &Descriptor, range: Range<usize>) -> Result<()> {
    let wanted = range.end;
    // SAFETY: the descriptor stays open for this call, and is not closed here.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(file.as_fd().as_raw_fd()) });
    sys::extend(&file, range).map_err(|cause| {
        let hint = "a lower `Limits::backlog_bytes` needs less";
        Error::io(format_args!("get {wanted} bytes of shared memory ({hint})"), cause)
    })
}

/// Memory from the publisher that cannot shrink, where the system has seals.
#[derive(Debug)]
pub(crate) struct SealedFile(Arc<Descriptor>);

impl SealedFile {
    pub(crate) fn check(file: OwnedFd) -> Result<Self> {
        sys::check_sealed(&file)?;
        Descriptor::new(file).map(Arc::new).map(Self)
    }
}

/// The file as a subscriber has it.
#[derive(Debug)]
pub(crate) struct ReadOnlyMemory {
    /// Owned messages keep a view alive after a larger one has replaced it.
    view: Arc<View>,
    /// How much of the view the file is known to cover.
    readable: usize,
    file: Arc<Descriptor>,
}

impl ReadOnlyMemory {
    /// Maps the ring of a publisher's file.
    pub(crate) fn open(file: &SealedFile) -> Result<Self> {
        // A file that is too short leaves the count at 0.
        let mut word = [0; 8];
        rustix::io::pread(&*file.0, &mut word, std::mem::offset_of!(Header, facts) as u64)
            .map_err(|errno| Error::io("examine shared memory", errno))?;
        let slots = u64::from_ne_bytes(word);
        if !slots.is_power_of_two() || slots > MOST_SLOTS as u64 {
            return Err(Error::protocol(format_args!("the publisher announces {slots} slots")));
        }
        let slots = slots as usize;
        let (file, readable) = (Arc::clone(&file.0), pool_start(slots));
        covered(&file, readable)?;
        let view = Arc::new(View::new(Mapping::open_read_only(&file, readable)?, slots));
        Ok(Self { view, readable, file })
    }

    #[inline(always)]
    pub(crate) fn view(&self) -> &Arc<View> {
        &self.view
    }

    #[inline(always)]
    pub(crate) fn ring(&self) -> Ring<'_> {
        self.view.ring()
    }

    /// Whether the bytes up to `end` can be read.
    #[inline(always)]
    pub(crate) fn covers(&self, end: usize) -> bool {
        end <= self.readable
    }

    /// Makes the view cover the bytes up to `end`, if the file has them.
    #[inline]
    pub(crate) fn reach(&mut self, end: usize) -> Result<()> {
        if self.covers(end) { Ok(()) } else { self.grow(end) }
    }

    #[cold]
    fn grow(&mut self, end: usize) -> Result<()> {
        let size = covered(&self.file, end)?;
        if end > self.view.mapping.size() {
            let mapping = Mapping::open_read_only(&self.file, end.saturating_mul(2))?;
            self.view = Arc::new(View::new(mapping, self.view.slots));
        }
        self.readable = size.min(self.view.mapping.size());
        Ok(())
    }
}

/// The size of `file`, which must be at least `needed`.
fn covered(file: &Descriptor, needed: usize) -> Result<usize> {
    let status =
        rustix::fs::fstat(file).map_err(|errno| Error::io("examine shared memory", errno))?;
    let size = u64::try_from(status.st_size).unwrap_or(0);
    if size < needed as u64 {
        return Err(Error::protocol(format_args!(
            "the publisher's memory has {size} bytes, where {needed} are needed"
        )));
    }
    Ok(size.try_into().unwrap_or(usize::MAX))
}

/// One subscriber's [`Page`].
#[derive(Debug)]
pub(crate) struct SharedPage(Mapping);

impl SharedPage {
    /// A new page, and its descriptor for the subscriber.
    pub(crate) fn create() -> Result<(Self, Descriptor)> {
        let (mapping, file) = sys::above_standard_streams(|| Mapping::create(size_of::<Page>()))?;
        Ok((Self(mapping), Descriptor::new(file)?))
    }

    pub(crate) fn open(file: &SealedFile) -> Result<Self> {
        Mapping::open_unsealed(&file.0, size_of::<Page>()).map(Self)
    }
}

impl Deref for SharedPage {
    type Target = Page;

    #[inline(always)]
    fn deref(&self) -> &Page {
        // SAFETY: the mapping is page-aligned and long enough, and a `Page` is all atomics, for
        // which every bit pattern is valid whatever the other side writes.
        unsafe { self.0.start().cast().as_ref() }
    }
}

/// On Linux the file is a memfd, and seals leave the publisher's mapping as the only way to write.
#[cfg(all(target_os = "linux", not(ipc_portable)))]
mod system {
    use rustix::fs::{MemfdFlags, Mode, SealFlags, fchmod, fcntl_add_seals, memfd_create};

    use super::{AsRawFd, Descriptor, File, io};

    /// Creates the file, and a read-only descriptor of it. That can be opened only through `/proc`,
    /// and is `None` without it.
    pub(super) fn create_file() -> io::Result<(File, Option<File>)> {
        let file = memfd_create("ipc-broadcast", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        // Otherwise any subscriber could reopen it through `/proc` for writing.
        fchmod(&file, Mode::RUSR)?;
        let read_only = match File::open(format!("/proc/thread-self/fd/{}", file.as_raw_fd())) {
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                ) =>
            {
                None
            }
            outcome => Some(outcome?),
        };
        Ok((file.into(), read_only))
    }

    pub(super) fn forbid_other_writers(file: &Descriptor) -> io::Result<()> {
        Ok(fcntl_add_seals(file, SealFlags::FUTURE_WRITE | SealFlags::SHRINK | SealFlags::SEAL)?)
    }
}

/// Elsewhere shared memory can neither grow nor be sealed. So the file is an unlinked temporary
/// one, and subscribers get a descriptor that was opened for reading.
#[cfg(any(not(target_os = "linux"), ipc_portable))]
mod system {
    use std::fs;
    use std::hash::{BuildHasher, RandomState};
    use std::os::unix::fs::OpenOptionsExt;

    use super::{Descriptor, File, io};

    pub(super) fn create_file() -> io::Result<(File, Option<File>)> {
        let name = format!("ipc-broadcast-{:016x}", RandomState::new().hash_one(()));
        let path = ipc_core::temporary_folder()?.join(name);
        let file =
            File::options().read(true).write(true).create_new(true).mode(0o400).open(&path)?;
        let read_only = File::open(&path);
        fs::remove_file(&path)?;
        Ok((file, Some(read_only?)))
    }

    pub(super) fn forbid_other_writers(_: &Descriptor) -> io::Result<()> {
        Ok(())
    }
}
