//! Who the peer is, and ending a call from another thread.

use std::mem::MaybeUninit;

use ipc_transports::{Listener, ShutdownHandle, Transport};

use crate::arguments::{answer, free, open, required};
use crate::connection::ipc_connection;
use crate::listener::ipc_listener;
use crate::status::{guarded, ipc_status};

/// Who the peer was when it connected or began to listen, as the kernel reports it.
#[repr(C)]
pub struct ipc_credentials {
    /// The effective user id.
    pub uid: u32,
    /// The effective group id.
    pub gid: u32,
    /// The process id, or 0 if the system does not report it. Process ids are reused, so base
    /// access decisions on `uid` and `gid`.
    pub pid: u32,
}

/// Lets another thread shut a connection or a listener down, with ipc_shutdown(). Any number of
/// threads may use it at once, even after the connection or listener has been closed.
pub struct ipc_shutdown_handle(ShutdownHandle);

/// Gets the peer's user, group and process ids, on a transport whose address is a path.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_peer_credentials(
    connection: Option<&ipc_connection>,
    credentials: Option<&mut MaybeUninit<ipc_credentials>>,
) -> ipc_status {
    answer(credentials, "credentials", || {
        let peer = required(connection, "connection")?.kind()?.connection()?.peer_credentials()?;
        Ok(ipc_credentials { uid: peer.uid, gid: peer.gid, pid: peer.pid.unwrap_or(0) })
    })
}

/// Makes a handle with which ipc_shutdown() ends the connection in both directions. Each side still
/// receives what the other had sent. Publishers and subscribers have no such handle: to stop a
/// thread that waits for one, have it wait in a wait set, and call ipc_wake().
#[unsafe(no_mangle)]
pub extern "C" fn ipc_connection_shutdown_handle(
    connection: Option<&ipc_connection>,
    handle: Option<&mut MaybeUninit<*mut ipc_shutdown_handle>>,
) -> ipc_status {
    open(handle, "handle", || {
        let connection = required(connection, "connection")?.kind()?.connection()?;
        Ok(ipc_shutdown_handle(connection.shutdown_handle()?))
    })
}

/// Makes a handle with which ipc_shutdown() interrupts ipc_accept(). The listener keeps its address
/// until it is closed, and the connections that it accepted stay open.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_listener_shutdown_handle(
    listener: Option<&ipc_listener>,
    handle: Option<&mut MaybeUninit<*mut ipc_shutdown_handle>>,
) -> ipc_status {
    open(handle, "handle", || {
        Ok(ipc_shutdown_handle(required(listener, "listener")?.inner.get().0.shutdown_handle()?))
    })
}

/// Shuts the handle's connection or listener down: calls that wait on it, now or later, give
/// IPC_DISCONNECTED. It does not wait. Do not call it from a signal handler.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_shutdown(handle: Option<&ipc_shutdown_handle>) -> ipc_status {
    guarded(|| required(handle, "handle").map(|handle| handle.0.shutdown()))
}

/// Frees the handle, without shutting anything down. `handle` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_shutdown_handle_free(handle: Option<Box<ipc_shutdown_handle>>) {
    free(handle);
}
