//! Connecting, sending and receiving.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use ipc_transports::{AnyTransport, Interest, Transport};

use crate::arguments::{deadline, ipc_fill, lend, message, open, os_str, required, send_with};
use crate::lent::Lent;
use crate::options::{ipc_options, or_default};
use crate::readiness::{describe, ipc_readiness};
use crate::status::{guarded, guarded_unless, ipc_status};

/// A connection to one other process. Messages arrive whole, once and in order.
pub struct ipc_connection {
    inner: AnyTransport,
    lent: Lent,
    /// Whether sending and receiving reach no point at which a thread can be cancelled. They then
    /// need not hold cancellation off, which would add a fifth to a round trip on shared memory.
    is_cancel_safe: bool,
}

impl From<AnyTransport> for ipc_connection {
    fn from(inner: AnyTransport) -> Self {
        let is_cancel_safe = inner.info().never_cancelled;
        Self { inner, lent: Lent::default(), is_cancel_safe }
    }
}

#[inline(always)]
fn is_cancel_safe(connection: &Option<&mut ipc_connection>) -> bool {
    connection.as_ref().is_some_and(|connection| connection.is_cancel_safe)
}

/// Connects to an endpoint written NAME:ADDRESS, and waits for the listener to accept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_connect(
    endpoint: *const c_char,
    options: Option<&ipc_options>,
    connection: Option<&mut MaybeUninit<*mut ipc_connection>>,
) -> ipc_status {
    open(connection, "connection", || {
        // SAFETY: the caller passes a C string.
        let endpoint = unsafe { os_str(endpoint, "endpoint") }?;
        Ok(AnyTransport::connect(endpoint, &or_default(options).options)?.into())
    })
}

/// Connects to the Rust program that started this process with `spawn`.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_connect_parent(
    options: Option<&ipc_options>,
    connection: Option<&mut MaybeUninit<*mut ipc_connection>>,
) -> ipc_status {
    open(connection, "connection", || {
        Ok(ipc_transports::connect_parent(&or_default(options).options)?.into())
    })
}

/// The longest message in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_max_message(
    connection: Option<&ipc_connection>,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> ipc_status {
    guarded(|| {
        required(bytes, "bytes")?.write(required(connection, "connection")?.inner.max_message());
        Ok(())
    })
}

/// Sends a message, waiting for room. After a timeout it is not delivered, and sending it again
/// carries on where that stopped. `data` may be NULL if `size` is 0. It may be what ipc_recv() has
/// just lent. If the call then fails, the loan has ended, but ipc_send() still takes the same `data`
/// for that message until it has been sent, or ipc_recv() or ipc_arm_recv() is called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_send(
    connection: Option<&mut ipc_connection>,
    data: *const c_void,
    size: usize,
    timeout_ms: c_int,
) -> ipc_status {
    guarded_unless(is_cancel_safe(&connection), || {
        let ipc_connection { inner, lent, .. } = required(connection, "connection")?;
        // SAFETY: the caller passes `size` bytes. Those that the connection has lent are copied
        // before it can change them.
        let read = || unsafe { message(data, size) };
        if lent.contains(data.addr()) {
            return lent.send(inner, (data.addr(), size), read, deadline(timeout_ms));
        }
        Ok(inner.send_by(read()?, deadline(timeout_ms))?)
    })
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
    let end = required(connection, "connection").map(|connection| &mut connection.inner);
    // SAFETY: the caller keeps the rules of `ipc_fill`.
    unsafe { send_with(end, capacity, fill, context, timeout_ms) }
}

/// Waits for a message, and lends it until the next call that sends, receives, arms or closes this
/// connection. On shared memory there is no copy, unless ipc_options_set_trust_peer() would be
/// needed to trust the peer.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_recv(
    connection: Option<&mut ipc_connection>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
    timeout_ms: c_int,
) -> ipc_status {
    lend(is_cancel_safe(&connection), data, size, || {
        let ipc_connection { inner, lent, .. } = required(connection, "connection")?;
        let message = inner.recv_by(deadline(timeout_ms)).inspect_err(|_| lent.forget())?;
        lent.record(message);
        Ok(message)
    })
}

/// Says whether ipc_recv() can go on, and what to sleep on if not.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_arm_recv(
    connection: Option<&mut ipc_connection>,
    readiness: Option<&mut MaybeUninit<ipc_readiness>>,
) -> ipc_status {
    describe(readiness, || {
        let ipc_connection { inner, lent, .. } = required(connection, "connection")?;
        lent.forget();
        Ok(inner.arm(Interest::Recv)?)
    })
}

/// Says whether the send that last found no room can go on, and what to sleep on if not.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_arm_send(
    connection: Option<&mut ipc_connection>,
    readiness: Option<&mut MaybeUninit<ipc_readiness>>,
) -> ipc_status {
    describe(readiness, || Ok(required(connection, "connection")?.inner.arm(Interest::Send)?))
}

/// Closes the connection, and frees the handle whatever it returns. The peer receives all that was
/// sent, then IPC_DISCONNECTED. Only TCP waits here, for a peer that is behind. It takes NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_close(connection: Option<Box<ipc_connection>>) -> ipc_status {
    guarded(|| connection.map_or(Ok(()), |connection| Ok(connection.inner.close()?)))
}
