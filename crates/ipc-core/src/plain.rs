//! A view of a transport that implements only the required calls, which stands in for its halves.
#![allow(unsafe_code)]

use std::ptr;

#[repr(transparent)]
pub(crate) struct Plain<T>(pub(crate) T);

impl<T> Plain<T> {
    #[inline(always)]
    pub(crate) fn of(transport: &mut T) -> &mut Self {
        // SAFETY: `repr(transparent)` gives the two types one layout.
        unsafe { &mut *ptr::from_mut(transport).cast() }
    }
}
