//! A place where one thread leaves a value that another may borrow.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Holds at most one boxed value. It is `Send` and `Sync` as a mutex is. Taking the value and
/// putting it back cost one atomic exchange, where a mutex would need four.
#[derive(Debug)]
pub(crate) struct Shelf<T>(AtomicPtr<T>, PhantomData<Mutex<T>>);

impl<T> Shelf<T> {
    pub(crate) fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    /// Leaves `value` on an empty shelf. Anything that was there would leak.
    #[inline]
    pub(crate) fn put(&self, value: Box<T>) {
        self.0.store(Box::into_raw(value), Release);
    }

    #[inline]
    pub(crate) fn take(&self) -> Option<Box<T>> {
        let value = self.0.swap(ptr::null_mut(), Acquire);
        // SAFETY: it came from a box, and the exchange gives it to one thread alone.
        (!value.is_null()).then(|| unsafe { Box::from_raw(value) })
    }
}

impl<T> Drop for Shelf<T> {
    fn drop(&mut self) {
        drop(self.take());
    }
}
