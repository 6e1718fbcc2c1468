//! Keeps a forked child away from what its parent opened.
//!
//! The child's copy of a connection shares memory and sockets with the parent's. Using it would
//! break the protocol, and even dropping it would disconnect the parent or remove its socket file.

#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many forks lie between the process that loaded this module and this one. Reading it costs
/// less than `getpid`.
static GENERATION: AtomicU64 = AtomicU64::new(0);

pub(crate) fn count_forks() -> io::Result<()> {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only changes an atomic, and Python never unloads an extension module.
    match unsafe { libc::pthread_atfork(None, None, Some(in_child)) } {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(error)),
    }
}

/// A value that only the process that made it can reach. Any other process leaks it.
pub(crate) struct PerProcess<T> {
    value: Option<T>,
    generation: u64,
}

impl<T> PerProcess<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Some(value), generation: GENERATION.load(Relaxed) }
    }

    fn is_ours(&self) -> bool {
        self.generation == GENERATION.load(Relaxed)
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.is_ours())
    }

    pub(crate) fn take(&mut self) -> Option<T> {
        if self.is_ours() { self.value.take() } else { None }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if !self.is_ours() {
            std::mem::forget(self.value.take());
        }
    }
}
