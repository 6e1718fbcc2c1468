//! Holding off `pthread_cancel`, whose unwinding must never pass through Rust code.

#![allow(unsafe_code)]

use std::ffi::c_int;

/// Whether rustix makes system calls itself. They are then no cancellation points, unlike those of
/// the C library, which closes every `OwnedFd`.
pub const BARE_SYSTEM_CALLS: bool =
    cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));

const PTHREAD_CANCEL_DISABLE: c_int = if cfg!(target_vendor = "apple") { 0 } else { 1 };

#[cfg(not(target_os = "android"))]
unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
}

/// Android cancels no threads.
#[cfg(target_os = "android")]
fn pthread_setcancelstate(_: c_int, _: &mut c_int) {}

/// While it lives, a request to cancel this thread stays pending.
#[derive(Debug)]
pub struct Uncancellable(c_int);

impl Uncancellable {
    /// Disables cancellation of this thread. Drop the result on the same thread.
    #[inline]
    pub fn begin() -> Self {
        let mut before = 0;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before);
        Self(before)
    }
}

impl Drop for Uncancellable {
    #[inline]
    fn drop(&mut self) {
        pthread_setcancelstate(self.0, &mut 0);
    }
}
