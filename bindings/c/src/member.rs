//! Letting a wait set watch what a handle owns.
//!
//! Rust's wait set owns its members and lends them, so it knows which ones to arm again. A C program
//! keeps its handles. So the set gets a pointer, and the handle tells the set of each use.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use ipc_transports::readiness::{Hint, Source};
use ipc_transports::{Deadline, Interest, Key, Readiness, WaitSet};

use crate::status::{Failure, Result};

/// A wait set, shared with its members. It needs the lock because the members of a set that has
/// been closed may go to different threads.
pub(crate) type Set = Mutex<WaitSet<Member>>;

pub(crate) fn lock(set: &Set) -> MutexGuard<'_, WaitSet<Member>> {
    set.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The wait set's pointer to a [`Watchable`]'s value.
pub(crate) struct Member {
    source: NonNull<dyn Source>,
    receives: bool,
    /// Whether the handle keeps the value borrowed beyond its call.
    is_borrowed: bool,
    pub(crate) context: *mut c_void,
}

// SAFETY: the value is `Send`, and a set and its members are used by one thread at a time.
unsafe impl Send for Member {}

impl Member {
    fn source(&mut self) -> Option<&mut dyn Source> {
        if self.is_borrowed {
            return None;
        }
        // SAFETY: a handle leaves the set before it frees the value. Otherwise it borrows the value
        // only during its own calls, which are never made during one of the set's.
        Some(unsafe { self.source.as_mut() })
    }
}

impl Source for Member {
    fn arm(&mut self, interest: Interest) -> ipc_transports::Result<Readiness<'_>> {
        self.source().map_or(Ok(Readiness::wait_until(Deadline::NEVER)), |it| it.arm(interest))
    }

    fn ready_hint(&mut self, interest: Interest) -> Hint {
        self.source().map_or(Hint::Unknown, |it| it.ready_hint(interest))
    }

    fn receives(&self) -> bool {
        self.receives
    }
}

/// A box whose value can be in one wait set.
pub(crate) struct Watchable<T> {
    value: NonNull<T>,
    membership: Option<(Weak<Set>, Key)>,
}

impl<T> Watchable<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Box::leak(Box::new(value)).into(), membership: None }
    }

    pub(crate) fn get(&self) -> &T {
        // SAFETY: the set uses the value only during its own calls.
        unsafe { self.value.as_ref() }
    }

    /// The value, which its set arms again at the next wait.
    #[inline(always)]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.set_borrowed(false);
        // SAFETY: as in `get`.
        unsafe { self.value.as_mut() }
    }

    /// Sets whether the wait set must skip the value. The next [`get_mut`](Self::get_mut) clears
    /// that.
    #[inline(always)]
    pub(crate) fn set_borrowed(&mut self, is_borrowed: bool) {
        if let Some(membership) = &self.membership {
            tell(membership, is_borrowed);
        }
    }

    pub(crate) fn key_in(&self, set: &Arc<Set>) -> Result<Key> {
        let membership = self.membership.as_ref().filter(|it| it.0.as_ptr() == Arc::as_ptr(set));
        membership
            .map(|it| it.1)
            .ok_or(Failure::Invalid("it is not in this wait set; add it first"))
    }

    pub(crate) fn check_not_member(&self) -> Result<()> {
        if self.membership.as_ref().is_some_and(|(set, _)| set.strong_count() > 0) {
            return Err(Failure::Invalid("it is in a wait set already; remove it from that first"));
        }
        Ok(())
    }

    pub(crate) fn leave_set(&mut self, set: &Arc<Set>) -> Result<()> {
        self.key_in(set).map(|_| self.leave())
    }

    fn leave(&mut self) {
        if let Some((Some(set), key)) = self.membership.take().map(|it| (it.0.upgrade(), it.1)) {
            lock(&set).remove(key);
        }
    }

    pub(crate) fn into_inner(mut self) -> T {
        self.leave();
        // SAFETY: it came from a `Box`, and this is not dropped.
        *unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).value.as_ptr()) }
    }
}

#[inline(never)]
fn tell((set, key): &(Weak<Set>, Key), is_borrowed: bool) {
    let Some(set) = set.upgrade() else { return };
    if let Some(member) = lock(&set).get_mut(*key) {
        member.is_borrowed = is_borrowed;
    }
}

impl<T: Source + Send + 'static> Watchable<T> {
    pub(crate) fn join(&mut self, set: &Arc<Set>, context: *mut c_void) -> Result<()> {
        self.check_not_member()?;
        let receives = self.get().receives();
        let key = lock(set).insert(Member {
            source: self.value,
            receives,
            is_borrowed: false,
            context,
        })?;
        self.membership = Some((Arc::downgrade(set), key));
        Ok(())
    }
}

impl<T> Drop for Watchable<T> {
    fn drop(&mut self) {
        self.leave();
        // SAFETY: it came from a `Box`, and no set has it any more.
        drop(unsafe { Box::from_raw(self.value.as_ptr()) });
    }
}
