//! Checking and converting what C passes in, and filling in its results.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use std::{ptr, slice};

use ipc_transports::{Deadline, Error};

use crate::status::{Failure, Result, guarded, ipc_status};

/// The timeout with no limit. Any negative number means the same.
pub const IPC_FOREVER: c_int = -1;

/// A pointer and a length: one part for ipc_send_parts(), or one message for ipc_send_batch().
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ipc_bytes {
    /// The first byte. It may be NULL if `size` is 0.
    pub data: *const c_void,
    /// The length in bytes.
    pub size: usize,
}

/// Where a function puts a result.
pub(crate) type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

#[inline(always)]
pub(crate) fn required<T>(pointer: Option<T>, name: &'static str) -> Result<T> {
    // `ok_or` would make and drop a failure in every call.
    let Some(pointer) = pointer else { return Err(Failure::Null(name)) };
    Ok(pointer)
}

pub(crate) fn duration(timeout_ms: c_int) -> Duration {
    u64::try_from(timeout_ms).map_or(Duration::MAX, Duration::from_millis)
}

#[inline(always)]
pub(crate) fn deadline(timeout_ms: c_int) -> Deadline {
    match timeout_ms {
        ..=IPC_FOREVER => Deadline::NEVER,
        0 => Deadline::NOW,
        _ => Deadline::after(duration(timeout_ms)),
    }
}

/// # Safety
/// `text` is null, or a C string that stays as it is during the call.
pub(crate) unsafe fn os_str<'a>(text: *const c_char, name: &'static str) -> Result<&'a OsStr> {
    if text.is_null() {
        return Err(Failure::Null(name));
    }
    // SAFETY: it is not null, and the caller promises the rest.
    Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()))
}

/// # Safety
/// `first` is null, or begins `count` items that stay as they are while the result is used.
#[inline(always)]
pub(crate) unsafe fn array<'a, T>(
    first: *const T,
    count: usize,
    name: &'static str,
) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if first.is_null() {
        return Err(Failure::Null(name));
    }
    // A negative number that was cast to `size_t`, which no slice may have as its length.
    Error::check_size(count.saturating_mul(size_of::<T>()), isize::MAX as usize)?;
    // SAFETY: it is not null or too long, and the caller promises the rest.
    Ok(unsafe { slice::from_raw_parts(first, count) })
}

impl ipc_bytes {
    /// # Safety
    /// As for [`array`].
    #[inline(always)]
    pub(crate) unsafe fn read<'a>(self) -> Result<&'a [u8]> {
        // SAFETY: the caller promises the same.
        unsafe { array(self.data.cast(), self.size, "data") }
    }
}

/// The body of a function that has one result.
pub(crate) fn answer<T>(
    place: Out<'_, T>,
    name: &'static str,
    find: impl FnOnce() -> Result<T>,
) -> ipc_status {
    guarded(|| {
        required(place, name)?.write(find()?);
        Ok(())
    })
}

/// The body of a function that makes a handle.
pub(crate) fn open<T>(
    place: Out<'_, *mut T>,
    name: &'static str,
    make: impl FnOnce() -> Result<T>,
) -> ipc_status {
    guarded(|| {
        let place = required(place, name)?.write(ptr::null_mut());
        *place = Box::into_raw(Box::new(make()?));
        Ok(())
    })
}

/// The body of a function that frees a handle and has no error to report.
pub(crate) fn free<T>(handle: Option<Box<T>>) {
    guarded(|| {
        drop(handle);
        Ok(())
    });
}
