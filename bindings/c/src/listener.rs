//! Listening and accepting.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;

use ipc_transports::readiness::Accepting;
use ipc_transports::{AnyListener, AnyTransport, Listener, Transport};

use crate::arguments::{answer, deadline, free, open, os_str, required};
use crate::connection::ipc_connection;
use crate::member::Watchable;
use crate::options::{ipc_options, or_default};
use crate::readiness::{describe, ipc_readiness};
use crate::status::ipc_status;

/// A bound address that clients connect to.
pub struct ipc_listener {
    pub(crate) inner: Watchable<Accepting<AnyListener>>,
    endpoint: CString,
}

/// Listens at an endpoint written NAME:ADDRESS, such as "shm_ring:app.sock" or
/// "tcp_nodelay:127.0.0.1:0". A dead listener's address is taken over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_listen(
    endpoint: *const c_char,
    options: Option<&ipc_options>,
    listener: Option<&mut MaybeUninit<*mut ipc_listener>>,
) -> ipc_status {
    open(listener, "listener", || {
        // SAFETY: the caller passes a C string.
        let endpoint = unsafe { os_str(endpoint, "endpoint") }?;
        let inner = AnyTransport::listen(endpoint, &or_default(options).options)?;
        // It came from a C string, so it has no zero.
        let endpoint = CString::new(inner.endpoint().to_string()).unwrap_or_default();
        Ok(ipc_listener { inner: Watchable::new(Accepting(inner)), endpoint })
    })
}

/// Where clients reach the listener, with the port that was bound. The listener owns the text.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_listener_endpoint(
    listener: Option<&ipc_listener>,
    endpoint: Option<&mut MaybeUninit<*const c_char>>,
) -> ipc_status {
    answer(endpoint, "endpoint", || Ok(required(listener, "listener")?.endpoint.as_ptr()))
}

/// Waits for a client to finish its handshake, and sets `connection` to the new connection.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_accept(
    listener: Option<&mut ipc_listener>,
    connection: Option<&mut MaybeUninit<*mut ipc_connection>>,
    timeout_ms: c_int,
) -> ipc_status {
    open(connection, "connection", || {
        let listener = &mut required(listener, "listener")?.inner.get_mut().0;
        Ok(ipc_connection::new(listener.accept_by(deadline(timeout_ms))?))
    })
}

/// For your own event loop: reports whether ipc_accept() has work to do, and if not, what to poll.
/// See ipc_readiness.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_listener_arm(
    listener: Option<&mut ipc_listener>,
    readiness: Option<&mut MaybeUninit<ipc_readiness>>,
) -> ipc_status {
    describe(readiness, || Ok(required(listener, "listener")?.inner.get_mut().0.arm()?))
}

/// Closes the listener, releases its address and frees the handle. The connections that it accepted
/// stay open. `listener` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_listener_close(listener: Option<Box<ipc_listener>>) {
    free(listener);
}
