//! Checking and converting what C passes in, and filling in its results.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use std::{ptr, slice};

use ipc_transports::{Deadline, Error, half};

use crate::status::{Failure, Result, guarded, guarded_unless, ipc_status};

/// The timeout with no limit. Any negative number means the same.
pub const IPC_FOREVER: c_int = -1;

/// What an `ipc_fill` returns to send nothing.
pub const IPC_SEND_NOTHING: isize = -1;

/// Writes a message into `bytes`, and returns its length, at most `capacity`, or IPC_SEND_NOTHING.
/// The bytes are 8-byte aligned, and may hold earlier messages. It must not use the handle or the
/// bytes that the handle last lent, and must not throw, longjmp or end the thread.
pub type ipc_fill = Option<
    unsafe extern "C" fn(context: *mut c_void, bytes: *mut c_void, capacity: usize) -> isize,
>;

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
/// `data` is null, or has `size` bytes that stay as they are while the result is used.
#[inline(always)]
pub(crate) unsafe fn message<'a>(data: *const c_void, size: usize) -> Result<&'a [u8]> {
    if size == 0 {
        return Ok(&[]);
    }
    if data.is_null() {
        return Err(Failure::Null("data"));
    }
    // A negative number that was cast to `size_t`, which no slice may have as its length.
    Error::check_size(size, isize::MAX as usize)?;
    // SAFETY: it is not null or too long, and the caller promises the rest.
    Ok(unsafe { slice::from_raw_parts(data.cast(), size) })
}

/// The body of a function that has `fill` write a message in place.
///
/// # Safety
/// `fill` may be called with `context`, and keeps the rules of [`ipc_fill`].
#[inline(always)]
pub(crate) unsafe fn send_with(
    end: Result<&mut impl half::Sends>,
    capacity: usize,
    fill: ipc_fill,
    context: *mut c_void,
    timeout_ms: c_int,
) -> ipc_status {
    guarded(|| {
        let (end, fill) = (end?, required(fill, "fill")?);
        Ok(end.send_up_to_by(capacity, deadline(timeout_ms), |bytes| {
            // SAFETY: the bytes are writable for the whole call, and the caller promises the rest.
            let len = unsafe { fill(context, bytes.as_mut_ptr().cast(), bytes.len()) };
            (len > IPC_SEND_NOTHING).then_some(len as usize)
        })?)
    })
}

/// The body of a function that makes a handle.
pub(crate) fn open<T>(
    place: Option<&mut MaybeUninit<*mut T>>,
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

/// The body of a function that lends a message.
#[inline(always)]
pub(crate) fn lend<'a>(
    is_cancel_safe: bool,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
    receive: impl FnOnce() -> Result<&'a [u8]>,
) -> ipc_status {
    guarded_unless(is_cancel_safe, || {
        let data = required(data, "data")?.write(ptr::null());
        let size = required(size, "size")?.write(0);
        let message = receive()?;
        (*data, *size) = (message.as_ptr().cast(), message.len());
        Ok(())
    })
}
