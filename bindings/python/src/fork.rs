//! Keeps a forked child away from what its parent opened.
//!
//! The child's copy of a connection shares memory with the parent's, and has lost its descriptors.
//! Another thread may have been inside a call on it, so the child does not even drop it.

#![allow(unsafe_code)]

use std::io;

use ipc_transports::fork::Owner;

type Handler = Option<extern "C" fn()>;

/// Has every fork call these: before it, and after it in the parent and in the child.
pub(crate) fn at_fork(before: Handler, parent: Handler, child: Handler) -> io::Result<()> {
    // The transports' handlers go first, so that their lock is free while these run.
    Owner::new();
    let [before, parent, child] = [before, parent, child].map(|it| it.map(|it| it as _));
    // SAFETY: the handlers are safe to call, and Python never unloads an extension module.
    match unsafe { libc::pthread_atfork(before, parent, child) } {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(error)),
    }
}

/// A value that only the process that made it can reach. Any other process leaks it.
pub(crate) struct PerProcess<T> {
    value: Option<T>,
    owner: Owner,
}

impl<T> PerProcess<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Some(value), owner: Owner::new() }
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.owner.is_here())
    }

    pub(crate) fn take(&mut self) -> Option<T> {
        if self.owner.is_here() { self.value.take() } else { None }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if !self.owner.is_here() {
            std::mem::forget(self.value.take());
        }
    }
}
