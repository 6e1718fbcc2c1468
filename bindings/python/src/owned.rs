//! Messages that Python keeps, and that stay the same in a forked child.
//!
//! Such a message may lie in shared memory, which is reused once the parent has dropped it. That
//! can happen before the child first runs. So each one is copied just before a fork, and the child
//! maps private memory with the copy at the same address. The same is done for a frame that is
//! being filled. On Linux a child inherits none of the shared memory itself.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{io, mem, ptr, slice};

use ipc_transports::{Error, Message};
use libc::{MAP_ANON, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, PROT_READ, PROT_WRITE};
use pyo3::Python;

use crate::fork::{PerProcess, at_fork};

/// Messages and their lengths, keyed by the address of the [`Owned`].
type Messages = BTreeMap<usize, (Weak<Owned>, usize)>;

/// The messages of this process that lie in shared memory.
static SHARED: Mutex<Messages> = Mutex::new(BTreeMap::new());

/// The most messages that [`Owned::within_bounds`] leaves in shared memory. Each costs every fork a
/// copy, and may keep the descriptors of a closed queue open.
const MOST_SHARED: usize = 64;
const MOST_SHARED_BYTES: usize = 256 << 20;

fn shared() -> MutexGuard<'static, Messages> {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The lengths of the frames that Python has been lent, by their addresses.
type Frames = BTreeMap<usize, usize>;

static FRAMES: Mutex<Frames> = Mutex::new(BTreeMap::new());

fn frames() -> MutexGuard<'static, Frames> {
    FRAMES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While it lives, a forked child gets its own copy of the frame at this address.
pub(crate) struct CopiedAtForks(usize);

impl CopiedAtForks {
    /// # Safety
    /// `frame` stays mapped until this is dropped.
    pub(crate) unsafe fn new(frame: NonNull<[u8]>) -> Self {
        let address = frame.as_ptr().expose_provenance();
        frames().insert(address, frame.len());
        Self(address)
    }
}

impl Drop for CopiedAtForks {
    fn drop(&mut self) {
        frames().remove(&self.0);
    }
}

/// A received message. A forked child never drops it, so its memory stays mapped there.
pub(crate) struct Owned {
    bytes: *const [u8],
    is_shared: bool,
    _message: PerProcess<Message>,
}

// SAFETY: the pointer stands for the message's own `&[u8]`.
unsafe impl Send for Owned {}
// SAFETY: as for `Send`.
unsafe impl Sync for Owned {}

impl Owned {
    pub(crate) fn new(message: Message) -> Arc<Self> {
        // Moving a message does not move its bytes.
        let (bytes, is_shared) = (&raw const *message, message.is_lent() && !message.is_empty());
        let owned = Arc::new(Self { bytes, is_shared, _message: PerProcess::new(message) });
        if is_shared {
            shared().insert(Arc::as_ptr(&owned).addr(), (Arc::downgrade(&owned), bytes.len()));
        }
        owned
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Arc<Self>, Error> {
        try_copy(bytes)
            .map(|copy| Self::new(copy.into()))
            .ok_or_else(|| Error::out_of_memory(bytes.len()))
    }

    /// Keeps a message from a source that would lend any number of them. Past [`MOST_SHARED`] or
    /// [`MOST_SHARED_BYTES`], it takes a copy.
    pub(crate) fn within_bounds(py: Python<'_>, message: Message) -> Arc<Self> {
        let has_many = || {
            let shared = shared();
            shared.len() >= MOST_SHARED
                || shared.values().map(|(_, len)| len).sum::<usize>() + message.len()
                    > MOST_SHARED_BYTES
        };
        let copy = (message.is_lent() && has_many()).then(|| py.detach(|| Self::copy_of(&message)));
        copy.and_then(Result::ok).unwrap_or_else(|| Self::new(message))
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: they belong to the message, which lives as long as this.
        unsafe { &*self.bytes }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if self.is_shared {
            shared().remove(&ptr::from_ref(self).addr());
        }
    }
}

/// Where some bytes lie, and a copy of them.
type Snapshot = (*const [u8], Vec<u8>);

/// A fork that is going on. The lock comes first, since dropping a message takes it.
struct Fork {
    lock: MutexGuard<'static, Messages>,
    frames: MutexGuard<'static, Frames>,
    message_copies: Vec<Snapshot>,
    frame_copies: Vec<Snapshot>,
    _held: Vec<Arc<Owned>>,
}

thread_local!(static FORK: Cell<Option<Fork>> = const { Cell::new(None) });

pub(crate) fn copy_at_forks() -> io::Result<()> {
    at_fork(Some(before_fork), Some(in_parent), Some(in_child))
}

extern "C" fn before_fork() {
    let (lock, frames, mut message_copies) = (shared(), frames(), Vec::new());
    let held = Vec::from_iter(lock.values().filter_map(|(message, _)| message.upgrade()));
    for message in &held {
        match copy_for_child(message.bytes()) {
            Some(copy) => message_copies.push(copy),
            // There is no memory for a copy, and a fork cannot be refused from here. So leak the
            // message, which keeps its memory from being reused.
            None => mem::forget(Arc::clone(message)),
        }
    }
    let frame_copies = Vec::from_iter(frames.iter().filter(|(_, len)| **len > 0).filter_map(
        |(&address, &len)| {
            // SAFETY: a frame stays mapped for as long as it is listed.
            copy_for_child(unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(address), len)
            })
        },
    ));
    FORK.set(Some(Fork { lock, frames, message_copies, frame_copies, _held: held }));
}

fn try_copy(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len()).ok()?;
    copy.extend_from_slice(bytes);
    Some(copy)
}

/// Copies `bytes`. With no memory for a copy, it lets the child inherit the pages themselves.
fn copy_for_child(bytes: &[u8]) -> Option<Snapshot> {
    let Some(copy) = try_copy(bytes) else {
        #[cfg(target_os = "linux")]
        // SAFETY: the pages are mapped, and this advice changes nothing in this process.
        unsafe {
            let (start, len) = pages_of(bytes);
            libc::madvise(start, len, libc::MADV_DOFORK)
        };
        return None;
    };
    Some((bytes, copy))
}

extern "C" fn in_parent() {
    FORK.take();
}

extern "C" fn in_child() {
    let Some(mut fork) = FORK.take() else { return };
    fork.lock.clear();
    fork.frames.clear();
    // Two messages can share a page, so all pages are replaced before any is written.
    fork.message_copies.iter().for_each(|(bytes, _)| make_private(*bytes));
    // A short frame may lie in private memory, whose pages must stay.
    fork.frame_copies.retain(|(bytes, _)| fill_holes(*bytes));
    for (bytes, copy) in fork.message_copies.iter().chain(&fork.frame_copies) {
        // SAFETY: the pages are private and writable by now, and this is the only thread.
        unsafe { ptr::copy_nonoverlapping(copy.as_ptr(), *bytes as *mut u8, copy.len()) };
    }
}

fn page_size() -> usize {
    // SAFETY: it only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The start of the first page that holds `bytes`, and the length from there.
fn pages_of(bytes: *const [u8]) -> (*mut c_void, usize) {
    let offset = bytes.addr() % page_size();
    (bytes.wrapping_byte_sub(offset) as *mut _, offset + bytes.len())
}

/// Maps private memory wherever `bytes` have none, and says whether there was such a place.
fn fill_holes(bytes: *const [u8]) -> bool {
    let (start, len) = pages_of(bytes);
    let pages = (0..len).step_by(page_size()).map(|offset| start.wrapping_byte_add(offset));
    // SAFETY: this changes nothing, and fails for a page that is not mapped.
    let holes = pages.filter(|&page| unsafe { libc::msync(page, 1, libc::MS_ASYNC) } != 0);
    holes.map(|page| make_private(ptr::slice_from_raw_parts(page.cast(), 1))).count() > 0
}

/// Replaces the shared pages that hold `bytes` with empty private ones.
fn make_private(bytes: *const [u8]) {
    let (start, len) = pages_of(bytes);
    let flags = MAP_PRIVATE | MAP_ANON | MAP_FIXED;
    // SAFETY: the pages lie in a transport's mapping, of which a child uses only these messages.
    if unsafe { libc::mmap(start, len, PROT_READ | PROT_WRITE, flags, -1, 0) } == MAP_FAILED {
        eprintln!("no memory to give a forked child the messages of recv_owned(); free some");
        std::process::abort();
    }
}
