//! Messages that Python keeps, and that stay the same in a forked child.
//!
//! Such a message may lie in shared memory, which is used again once the parent has dropped it.
//! That can happen before the child first runs. So each one is copied just before a fork, and the
//! child puts private memory with the copy at the same address.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{io, mem, ptr};

use ipc_transports::Message;
use libc::{MAP_ANON, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, PROT_READ, PROT_WRITE};

use crate::fork::{PerProcess, at_fork};

/// By the address of the [`Owned`].
type Messages = BTreeMap<usize, Weak<Owned>>;

/// The messages of this process that lie in shared memory.
static SHARED: Mutex<Messages> = Mutex::new(BTreeMap::new());

fn shared() -> MutexGuard<'static, Messages> {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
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
            shared().insert(Arc::as_ptr(&owned).addr(), Arc::downgrade(&owned));
        }
        owned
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

/// A fork that is going on. The lock comes first, since dropping a message takes it.
struct Fork {
    lock: MutexGuard<'static, Messages>,
    copies: Vec<(Arc<Owned>, Vec<u8>)>,
}

thread_local!(static FORK: Cell<Option<Fork>> = const { Cell::new(None) });

pub(crate) fn copy_at_forks() -> io::Result<()> {
    at_fork(Some(before_fork), Some(in_parent), Some(in_child))
}

extern "C" fn before_fork() {
    let (lock, mut copies) = (shared(), Vec::new());
    for message in lock.values().filter_map(Weak::upgrade) {
        let mut copy = Vec::new();
        if copy.try_reserve_exact(message.bytes().len()).is_ok() {
            copy.extend_from_slice(message.bytes());
            copies.push((message, copy));
        } else {
            // A fork cannot be refused from here, but a message that is never dropped stays too.
            mem::forget(message);
        }
    }
    FORK.set(Some(Fork { lock, copies }));
}

extern "C" fn in_parent() {
    FORK.take();
}

extern "C" fn in_child() {
    let Some(mut fork) = FORK.take() else { return };
    fork.lock.clear();
    // Two messages can share a page, so all pages are replaced before any is written.
    for (message, _) in &fork.copies {
        make_private(message.bytes);
    }
    for (message, copy) in &fork.copies {
        // SAFETY: the pages are private and writable by now, and this is the only thread.
        unsafe { ptr::copy_nonoverlapping(copy.as_ptr(), message.bytes as *mut u8, copy.len()) };
    }
}

/// Replaces the shared pages that hold `bytes` with empty private ones.
fn make_private(bytes: *const [u8]) {
    // SAFETY: it only reads a constant.
    let offset = bytes.addr() % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let (start, len) = (bytes.wrapping_byte_sub(offset) as *mut _, offset + bytes.len());
    let flags = MAP_PRIVATE | MAP_ANON | MAP_FIXED;
    // SAFETY: the pages lie in a transport's mapping, of which a child uses only these messages.
    if unsafe { libc::mmap(start, len, PROT_READ | PROT_WRITE, flags, -1, 0) } == MAP_FAILED {
        eprintln!("no memory to give a forked child the messages of recv_owned(); free some");
        std::process::abort();
    }
}
