//! The ways to send.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::ptr;

use ipc_transports::half::Sends;
use ipc_transports::{Deadline, Loan, MAX_FDS};

use crate::arguments::{array, deadline, ipc_bytes, required};
use crate::connection::{handle, ipc_connection, transfer};
use crate::end::End;
use crate::status::{Failure, Result, guarded, ipc_status};

/// What an `ipc_fill` returns to send nothing.
pub const IPC_SEND_NOTHING: isize = -1;

/// A callback that writes a message into `bytes`. It returns the message's length, at most
/// `capacity`, or IPC_SEND_NOTHING. The bytes are 8-byte aligned, and may hold earlier messages.
/// The callback must not use the handle, its wait set or the bytes that the handle last lent, and
/// must not throw, longjmp or end the thread.
pub type ipc_fill = Option<
    unsafe extern "C" fn(context: *mut c_void, bytes: *mut c_void, capacity: usize) -> isize,
>;

/// Gives `send` the caller's `parts`, which may be lent by the same end.
///
/// # Safety
/// Each part is lent, or stays as it is during the call.
unsafe fn send_from(
    end: &mut End,
    parts: &[ipc_bytes],
    send: impl FnOnce(&mut End, &[&[u8]]) -> ipc_transports::Result<()>,
) -> Result<()> {
    let mut lent = std::mem::take(&mut end.lent);
    // SAFETY: the caller promises the same.
    let outcome = unsafe { lent.send(parts, end.max_message(), |parts| send(end, parts)) };
    end.lent = lent;
    outcome
}

/// Sends a message, waiting for room. After a timeout the message is not delivered, and sending it
/// again resumes where the first call stopped. `data` may be NULL if `size` is 0.
///
/// Any call that sends may be given the bytes that ipc_recv() has just lent. If that call fails, as
/// with IPC_TIMED_OUT, you can no longer read those bytes, but you can repeat the call with the
/// same pointers. Do so before any receive or ipc_arm_recv(). Waiting in a wait set in between is
/// allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_send(
    connection: Option<&mut ipc_connection>,
    data: *const c_void,
    size: usize,
    timeout_ms: c_int,
) -> ipc_status {
    transfer(connection, |connection| {
        let (end, bytes, deadline) =
            (connection?.end()?, ipc_bytes { data, size }, deadline(timeout_ms));
        if end.lent.contains(bytes) {
            // SAFETY: the bytes are lent.
            return unsafe {
                send_from(end, &[bytes], |end, parts| end.send_by(parts[0], deadline))
            };
        }
        // SAFETY: the caller passes `size` bytes, which the connection cannot change.
        Ok(end.kind.send_by(unsafe { bytes.read() }?, deadline)?)
    })
}

/// Sends `count` parts as one message, such as a header and a body, with one copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_send_parts(
    connection: Option<&mut ipc_connection>,
    parts: *const ipc_bytes,
    count: usize,
    timeout_ms: c_int,
) -> ipc_status {
    transfer(connection, |connection| {
        let send = |end: &mut End, parts: &[&[u8]]| end.send_parts_by(parts, deadline(timeout_ms));
        // SAFETY: the caller passes `count` parts, each with its bytes.
        unsafe { send_from(connection?.end()?, array(parts, count, "parts")?, send) }
    })
}

/// Sends `count` messages with as few system calls or wake-ups as the transport allows, and waits
/// for room for as long as it takes. If one is too large, none is sent. After any other error, the
/// peer receives some of the first ones, each of them whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_send_batch(
    connection: Option<&mut ipc_connection>,
    messages: *const ipc_bytes,
    count: usize,
) -> ipc_status {
    transfer(connection, |connection| {
        // SAFETY: the caller passes `count` messages, each with its bytes.
        unsafe {
            send_from(connection?.end()?, array(messages, count, "messages")?, End::send_batch)
        }
    })
}

/// Sends a message together with copies of up to IPC_MAX_FDS file descriptors, over shm_ring,
/// unix_stream or unix_datagram. The caller's own descriptors stay open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_send_with_fds(
    connection: Option<&mut ipc_connection>,
    data: *const c_void,
    size: usize,
    fds: *const c_int,
    count: usize,
    timeout_ms: c_int,
) -> ipc_status {
    guarded(|| {
        let end = required(connection, "connection")?.end()?;
        if count > MAX_FDS {
            return Err(Failure::Invalid(
                "`count` is past IPC_MAX_FDS; send the others with another message",
            ));
        }
        // SAFETY: the caller passes `count` descriptors.
        let fds = unsafe { array(fds, count, "fds") }?.iter().map(|&fd| {
            // SAFETY: the caller keeps it open during the call.
            unsafe { descriptor(fd) }
        });
        let fds = fds.collect::<Result<Vec<_>>>()?;
        let send = |end: &mut End, parts: &[&[u8]]| {
            end.send_with_fds_by(parts[0], &fds, deadline(timeout_ms))
        };
        // SAFETY: the caller passes `size` bytes.
        unsafe { send_from(end, &[ipc_bytes { data, size }], send) }
    })
}

/// # Safety
/// If `fd` is open, it stays so while the result is used.
pub(crate) unsafe fn descriptor<'a>(fd: c_int) -> Result<BorrowedFd<'a>> {
    // SAFETY: asking for the flags changes nothing, whatever the number.
    if unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0 {
        return Err(Failure::Invalid("a descriptor is negative or closed; pass an open one"));
    }
    // SAFETY: it is open, and the caller promises the rest.
    Ok(unsafe { BorrowedFd::borrow_raw(fd) })
}

/// Sends a message of up to `capacity` bytes that `fill` writes in place, which saves a copy on
/// shared memory. `context` is passed to `fill`, and may be NULL. On other transports `fill` may
/// have run even though the call times out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_send_with(
    connection: Option<&mut ipc_connection>,
    capacity: usize,
    fill: ipc_fill,
    context: *mut c_void,
    timeout_ms: c_int,
) -> ipc_status {
    guarded(|| {
        let (end, fill) = (handle(connection)?.end()?, required(fill, "fill")?);
        let deadline = deadline(timeout_ms);
        let mut loan = end.reserve_by(capacity, deadline)?;
        // SAFETY: the bytes are writable for the whole call, and the caller keeps the rules.
        let used = unsafe { fill(context, loan.as_mut_ptr().cast(), loan.len()) };
        if used > IPC_SEND_NOTHING { commit(loan, used as usize, deadline) } else { Ok(()) }
    })
}

/// Lends `size` bytes to write a message in, which ipc_commit() then sends. They are 8-byte
/// aligned, and may hold earlier messages. On shared memory this waits for room, and they are the
/// very bytes that the peer will read. Other transports lend a private buffer at once, and
/// ipc_commit() waits.
///
/// Until ipc_commit() or ipc_cancel(), the handle refuses to send, receive or be armed, and its
/// wait set skips it. The bytes that ipc_recv() had lent become invalid, so copy what you need of
/// them first.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_reserve(
    connection: Option<&mut ipc_connection>,
    size: usize,
    bytes: Option<&mut MaybeUninit<*mut c_void>>,
    timeout_ms: c_int,
) -> ipc_status {
    transfer(connection, |connection| {
        let (bytes, connection) = (required(bytes, "bytes")?.write(ptr::null_mut()), connection?);
        // SAFETY: the end stays where it is and outlives the loan, and nothing else uses it meanwhile.
        let end: &'static mut End = unsafe { &mut *ptr::from_mut(connection.end()?) };
        *bytes =
            connection.loan.insert(end.reserve_by(size, deadline(timeout_ms))?).as_mut_ptr().cast();
        connection.end.set_borrowed(true);
        Ok(())
    })
}

#[inline(always)]
fn commit(loan: Loan<'_, End>, used: usize, deadline: Deadline) -> Result<()> {
    if used > loan.len() {
        return Err(Failure::Overrun { used, reserved: loan.len() });
    }
    Ok(loan.commit_by(used, deadline)?)
}

#[inline(always)]
fn take_loan(connection: &mut ipc_connection) -> Option<Loan<'static, End>> {
    connection.end.set_borrowed(false);
    connection.loan.take()
}

/// Sends the first `used` bytes from ipc_reserve() as one message. The reservation ends even if
/// this fails. After any error, including a timeout, nothing was sent, and the message must be
/// written again.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_commit(
    connection: Option<&mut ipc_connection>,
    used: usize,
    timeout_ms: c_int,
) -> ipc_status {
    transfer(connection, |connection| {
        let Some(loan) = take_loan(connection?) else {
            return Err(Failure::Invalid("no bytes are reserved; call `ipc_reserve` first"));
        };
        commit(loan, used, deadline(timeout_ms))
    })
}

/// Releases the bytes from ipc_reserve(), if there are any, and sends nothing. `connection` may be
/// NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_cancel(connection: Option<&mut ipc_connection>) {
    guarded(|| {
        drop(connection.and_then(take_loan));
        Ok(())
    });
}
