//! Waiting for many handles on one thread.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::{Arc, Mutex};

use ipc_transports::{Event, Interest, Key, WaitSet, Waker};

use crate::arguments::{answer, deadline, free, open, required};
use crate::connection::ipc_connection;
use crate::listener::ipc_listener;
use crate::member::{Set, lock};
use crate::options::{ipc_options, or_default};
use crate::readiness::{describe, ipc_readiness};
use crate::sending::descriptor;
use crate::status::{Failure, Result, guarded, ipc_status, report};

/// Waiting for a message or a client, or for a descriptor to be readable.
pub const IPC_INTEREST_RECV: c_int = 0;
/// Waiting for room to send, or for a descriptor to be writable.
pub const IPC_INTEREST_SEND: c_int = 1;

/// Lets one thread wait for any number of connections, publishers, subscribers, listeners and
/// descriptors. Ready members are reported in turn, and idle ones cost nothing. Call a ready member
/// with a timeout of 0, so that it cannot hold up the others.
///
/// You still own the handles, and closing one removes it from the set. The set and all its members
/// count as one handle, which one thread at a time may use.
pub struct ipc_wait_set {
    set: Arc<Set>,
    descriptors: Vec<Descriptor>,
}

struct Descriptor {
    key: Key,
    fd: c_int,
    context: *mut c_void,
}

/// Lets another thread interrupt ipc_wait_set_wait(), with ipc_wake(). Any number of threads may
/// use it at once, even after the set has been closed.
pub struct ipc_waker(Waker);

/// What has happened. Later versions may add kinds.
#[repr(C)]
#[allow(clippy::upper_case_acronyms)]
pub enum ipc_event_kind {
    /// A connection has a message or has ended, a listener has a client, or a descriptor is ready. The
    /// event repeats for as long as that holds, and is now and then spurious.
    IPC_EVENT_READY = 0,
    /// A connection has room to send. It comes once for each ipc_wait_set_watch().
    IPC_EVENT_ROOM = 1,
    /// ipc_wake() was called. Several calls may come as one event.
    IPC_EVENT_WOKEN = 2,
    /// The set cannot wait for this member any longer, and ipc_error_message() says why. Remove it.
    IPC_EVENT_FAILED = 3,
}

/// What ipc_wait_set_wait() fills in.
#[repr(C)]
pub struct ipc_event {
    /// What has happened.
    pub kind: ipc_event_kind,
    /// The `context` that the member was added with, or NULL for IPC_EVENT_WOKEN.
    pub context: *mut c_void,
}

fn interest_of(interest: c_int) -> Result<Interest> {
    match interest {
        IPC_INTEREST_RECV => Ok(Interest::Recv),
        IPC_INTEREST_SEND => Ok(Interest::Send),
        _ => Err(Failure::Invalid("`interest` must be an IPC_INTEREST_ constant")),
    }
}

/// Makes an empty set that waits as `options` say.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_new(
    options: Option<&ipc_options>,
    set: Option<&mut MaybeUninit<*mut ipc_wait_set>>,
) -> ipc_status {
    open(set, "set", || {
        let set = Arc::new(Mutex::new(WaitSet::new(&or_default(options).options)?));
        Ok(ipc_wait_set { set, descriptors: Vec::new() })
    })
}

/// Adds a connection, and watches it for messages unless it only sends. Its events carry `context`,
/// which may be NULL. A handle can be in one set at a time.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_add(
    set: Option<&mut ipc_wait_set>,
    connection: Option<&mut ipc_connection>,
    context: *mut c_void,
) -> ipc_status {
    guarded(|| {
        let (set, connection) = (required(set, "set")?, required(connection, "connection")?);
        connection.check_no_loan()?;
        connection.end.join(&set.set, context)
    })
}

/// Removes a connection from the set, and leaves it open.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_remove(
    set: Option<&mut ipc_wait_set>,
    connection: Option<&mut ipc_connection>,
) -> ipc_status {
    guarded(|| required(connection, "connection")?.end.leave_set(&required(set, "set")?.set))
}

/// Starts or stops watching a connection for `interest`. After a send has found no room, watch
/// IPC_INTEREST_SEND to get one IPC_EVENT_ROOM. To leave a client's requests unread for a while,
/// stop watching IPC_INTEREST_RECV.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_watch(
    set: Option<&mut ipc_wait_set>,
    connection: Option<&ipc_connection>,
    interest: c_int,
    watch: bool,
) -> ipc_status {
    guarded(|| {
        let (set, interest) = (&required(set, "set")?.set, interest_of(interest)?);
        let key = required(connection, "connection")?.end.key_in(set)?;
        (if watch { WaitSet::watch } else { WaitSet::unwatch })(&mut lock(set), key, interest);
        Ok(())
    })
}

/// Adds a listener. When it is ready, call ipc_accept() with a timeout of 0.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_add_listener(
    set: Option<&mut ipc_wait_set>,
    listener: Option<&mut ipc_listener>,
    context: *mut c_void,
) -> ipc_status {
    guarded(|| required(listener, "listener")?.inner.join(&required(set, "set")?.set, context))
}

/// Removes a listener from the set, and leaves it open.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_remove_listener(
    set: Option<&mut ipc_wait_set>,
    listener: Option<&mut ipc_listener>,
) -> ipc_status {
    guarded(|| required(listener, "listener")?.inner.leave_set(&required(set, "set")?.set))
}

/// Adds a descriptor of your own. The set keeps a duplicate of it open until it is removed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_wait_set_add_fd(
    set: Option<&mut ipc_wait_set>,
    fd: c_int,
    interest: c_int,
    context: *mut c_void,
) -> ipc_status {
    guarded(|| {
        let ipc_wait_set { set, descriptors } = required(set, "set")?;
        // SAFETY: the caller keeps it open during the call.
        let key = lock(set).add_descriptor(unsafe { descriptor(fd) }?, interest_of(interest)?)?;
        descriptors.push(Descriptor { key, fd, context });
        Ok(())
    })
}

/// Removes every entry that ipc_wait_set_add_fd() added with this descriptor number.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_remove_fd(set: Option<&mut ipc_wait_set>, fd: c_int) -> ipc_status {
    guarded(|| {
        let ipc_wait_set { set, descriptors } = required(set, "set")?;
        if !descriptors.iter().any(|it| it.fd == fd) {
            return Err(Failure::Invalid("the descriptor is not in this wait set; add it first"));
        }
        for descriptor in descriptors.iter().filter(|it| it.fd == fd) {
            lock(set).remove(descriptor.key);
        }
        descriptors.retain(|it| it.fd != fd);
        Ok(())
    })
}

/// Waits for the next event. The bytes that ipc_recv() has lent from any member become invalid.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_wait(
    set: Option<&mut ipc_wait_set>,
    event: Option<&mut MaybeUninit<ipc_event>>,
    timeout_ms: c_int,
) -> ipc_status {
    answer(event, "event", || {
        let ipc_wait_set { set, descriptors } = required(set, "set")?;
        let mut set = lock(set);
        let (kind, key) = match set.wait_by(deadline(timeout_ms))? {
            Event::Ready(key) | Event::Descriptor(key) => {
                (ipc_event_kind::IPC_EVENT_READY, Some(key))
            }
            Event::Room(key) => (ipc_event_kind::IPC_EVENT_ROOM, Some(key)),
            Event::Failed(key, error) => {
                report(error.into());
                (ipc_event_kind::IPC_EVENT_FAILED, Some(key))
            }
            _ => (ipc_event_kind::IPC_EVENT_WOKEN, None),
        };
        let of_descriptor =
            || descriptors.iter().find(|it| Some(it.key) == key).map(|it| it.context);
        let context = key.and_then(|key| set.get(key)).map(|it| it.context).or_else(of_descriptor);
        Ok(ipc_event { kind, context: context.unwrap_or(ptr::null_mut()) })
    })
}

/// For your own event loop: reports whether ipc_wait_set_wait() has work to do, and if not, the one
/// descriptor to poll for the whole set. Call it again after any call on a member.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_arm(
    set: Option<&mut ipc_wait_set>,
    readiness: Option<&mut MaybeUninit<ipc_readiness>>,
) -> ipc_status {
    let mut set = set.map(|it| lock(&it.set));
    describe(readiness, || Ok(required(set.as_mut(), "set")?.arm()?))
}

/// Makes a waker, with which other threads interrupt ipc_wait_set_wait().
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_waker(
    set: Option<&ipc_wait_set>,
    waker: Option<&mut MaybeUninit<*mut ipc_waker>>,
) -> ipc_status {
    open(waker, "waker", || Ok(ipc_waker(lock(&required(set, "set")?.set).waker())))
}

/// Makes the set's present or next wait give IPC_EVENT_WOKEN.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wake(waker: Option<&ipc_waker>) -> ipc_status {
    guarded(|| required(waker, "waker").map(|waker| waker.0.wake()))
}

/// Frees the waker. `waker` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_waker_free(waker: Option<Box<ipc_waker>>) {
    free(waker);
}

/// Frees the set, and leaves its members open. `set` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_wait_set_close(set: Option<Box<ipc_wait_set>>) {
    free(set);
}
