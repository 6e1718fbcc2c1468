//! The ways to receive.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::IntoRawFd;
use std::{ptr, slice};

use ipc_sys::SharedBytes;
use ipc_transports::Message;

use crate::arguments::{Out, deadline, free, open, required};
use crate::connection::{ipc_connection, transfer};
use crate::end::{End, Kind};
use crate::status::{Failure, Result, guarded, ipc_status};

/// A message that can be kept, used by any thread and outlive its connection.
pub struct ipc_message(Message);

/// Lends the waiting message, or else the one that `receive` gets.
#[inline(always)]
fn lend(
    connection: Result<&mut ipc_connection>,
    (data, size): (Out<'_, *const c_void>, Out<'_, usize>),
    receive: impl FnOnce(&mut Kind) -> ipc_transports::Result<&[u8]>,
) -> Result<()> {
    let data = required(data, "data")?.write(ptr::null());
    let size = required(size, "size")?.write(0);
    let End { kind, lent, waiting, .. } = connection?.end()?;
    let message = match waiting {
        None => {
            receive(kind).inspect_err(|_| lent.forget()).inspect(|message| lent.record(message))?
        }
        Some(message) => lent.keep(std::mem::take(message)),
    };
    (*data, *size) = (message.as_ptr().cast(), message.len());
    *waiting = None;
    Ok(())
}

/// Waits for a message, and sets `data` and `size` to it. The bytes are only lent: they are valid
/// until the next call that sends, receives, arms, splits or closes this connection, or uses its
/// wait set. You may pass them to that next send, as ipc_send() describes.
///
/// On shared memory there is no copy if the peer is trusted: if it runs as this process's user or
/// as root, or with ipc_options_set_trust_peer().
#[unsafe(no_mangle)]
pub extern "C" fn ipc_recv(
    connection: Option<&mut ipc_connection>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
    timeout_ms: c_int,
) -> ipc_status {
    transfer(connection, |connection| {
        lend(connection, (data, size), |kind| kind.recv_by(deadline(timeout_ms)))
    })
}

/// Like ipc_recv(), and puts the `count` descriptors that came with the message in `fds`, which must
/// have room for IPC_MAX_FDS. They are close-on-exec, and yours to close. Every other way to receive
/// closes them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_recv_with_fds(
    connection: Option<&mut ipc_connection>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
    fds: *mut c_int,
    count: Option<&mut MaybeUninit<usize>>,
    timeout_ms: c_int,
) -> ipc_status {
    guarded(|| {
        let (count, mut received) = (required(count, "count")?.write(0), Vec::new());
        required(ptr::NonNull::new(fds), "fds")?;
        lend(required(connection, "connection"), (data, size), |kind| {
            kind.receiving().recv_with_fds_by(&mut received, deadline(timeout_ms))
        })?;
        for fd in received.into_iter().take(IPC_MAX_FDS) {
            // SAFETY: the caller has room for that many.
            unsafe { fds.add(*count).write(fd.into_raw_fd()) };
            *count += 1;
        }
        Ok(())
    })
}

/// The most descriptors that one message carries.
pub const IPC_MAX_FDS: usize = 253;
const _: () = assert!(IPC_MAX_FDS == ipc_transports::MAX_FDS);

/// Copies the pieces of a message to the caller's buffer, and once they outgrow that, to memory of
/// its own.
struct Copier<'a> {
    buffer: &'a mut [MaybeUninit<u8>],
    spilt: Option<Result<Vec<u8>>>,
}

impl Copier<'_> {
    fn copy(&mut self, offset: usize, piece: &[u8]) {
        if let (Some(room), None) = (self.buffer.get_mut(offset..offset + piece.len()), &self.spilt)
        {
            // SAFETY: the lengths are equal, and a mutable slice overlaps no other.
            return unsafe {
                room.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(piece.as_ptr(), piece.len())
            };
        }
        let append = |mut spilt: Vec<u8>, bytes: &[u8]| {
            SharedBytes::from(bytes).append_to(&mut spilt)?;
            Ok(spilt)
        };
        let before = self.spilt.take().unwrap_or_else(|| {
            // SAFETY: the pieces come in order, so the earlier ones have written these bytes.
            append(Vec::new(), unsafe {
                slice::from_raw_parts(self.buffer.as_ptr().cast(), offset)
            })
        });
        self.spilt = Some(before.and_then(|spilt| append(spilt, piece)));
    }
}

/// Waits for a message, copies it to `buffer`, and sets `size`. On shm_ring it copies a long
/// message while the peer is still sending it, so after an error `buffer` may hold a part of one.
///
/// A message that is longer than `capacity` gives IPC_TOO_LARGE and sets `size` to its length. The
/// message is kept for the next receive, but any descriptors that came with it are closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_recv_into(
    connection: Option<&mut ipc_connection>,
    buffer: *mut c_void,
    capacity: usize,
    size: Option<&mut MaybeUninit<usize>>,
    timeout_ms: c_int,
) -> ipc_status {
    transfer(connection, |connection| {
        let (size, End { kind, lent, waiting, .. }) =
            (required(size, "size")?.write(0), connection?.end()?);
        let first = if capacity == 0 {
            Some(ptr::NonNull::dangling())
        } else {
            ptr::NonNull::new(buffer.cast())
        };
        if isize::try_from(capacity).is_err() {
            return Err(Failure::Invalid("`capacity` is negative; pass the size of the buffer"));
        }
        // SAFETY: the caller passes `capacity` bytes of its own.
        let buffer =
            unsafe { slice::from_raw_parts_mut(required(first, "buffer")?.as_ptr(), capacity) };
        let mut copier = Copier { buffer, spilt: None };
        lent.forget();
        *size = match waiting.take_if(|message| message.len() <= capacity) {
            Some(message) => {
                copier.copy(0, &message);
                message.len()
            }
            None => match waiting {
                Some(too_long) => too_long.len(),
                None => {
                    kind.receiving().recv_pieces_by(deadline(timeout_ms), &mut |at, piece| {
                        copier.copy(at, piece)
                    })?
                }
            },
        };
        *waiting = waiting.take().or(copier.spilt.transpose()?);
        if waiting.is_some() {
            Err(Failure::BufferTooShort { size: *size, capacity })
        } else {
            Ok(())
        }
    })
}

/// Waits for a message, and returns it to keep until ipc_message_free(). Holding any number of
/// messages never stalls the sender. On shm_ring and for subscribers, a trusted peer's long message
/// is not copied while there are shared buffers to spare.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_recv_owned(
    connection: Option<&mut ipc_connection>,
    message: Option<&mut MaybeUninit<*mut ipc_message>>,
    timeout_ms: c_int,
) -> ipc_status {
    open(message, "message", || {
        let End { kind, lent, waiting, .. } = required(connection, "connection")?.end()?;
        lent.forget();
        Ok(ipc_message(match waiting.take() {
            Some(message) => message.into(),
            None => kind.receiving().recv_owned_by(deadline(timeout_ms))?,
        }))
    })
}

/// The message's bytes, or NULL for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_message_data(message: Option<&ipc_message>) -> *const c_void {
    message.map_or(ptr::null(), |message| message.0.as_ptr().cast())
}

/// How many bytes the message has, or 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_message_size(message: Option<&ipc_message>) -> usize {
    message.map_or(0, |message| message.0.len())
}

/// Frees a message. `message` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_message_free(message: Option<Box<ipc_message>>) {
    free(message);
}
