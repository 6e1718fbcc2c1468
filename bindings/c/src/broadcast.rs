//! One publisher and many subscribers.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use ipc_transports::Interest;
use ipc_transports::broadcast::{Delivery, Publisher, Subscriber};
use ipc_transports::readiness::Source;

use crate::arguments::{
    deadline, duration, free, ipc_fill, lend, message, open, os_str, required, send_with,
};
use crate::options::{ipc_options, or_default};
use crate::readiness::{describe, ipc_readiness};
use crate::status::{Failure, guarded, ipc_status};

/// A subscriber gets each message, once and in order. The publisher waits for it.
pub const IPC_DELIVER_EVERY: c_int = 0;
/// A subscriber gets the newest message at each receive. The publisher never waits for it.
pub const IPC_DELIVER_LATEST: c_int = 1;

/// Sends each message to all of its subscribers, by writing it to shared memory once. One thread in
/// each process admits the newcomers.
pub struct ipc_publisher {
    inner: Publisher,
}

/// Receives a publisher's messages.
pub struct ipc_subscriber {
    inner: Subscriber,
}

/// Claims a path such as "camera.sock". A dead publisher's path is taken over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_publisher_bind(
    path: *const c_char,
    options: Option<&ipc_options>,
    publisher: Option<&mut MaybeUninit<*mut ipc_publisher>>,
) -> ipc_status {
    open(publisher, "publisher", || {
        // SAFETY: the caller passes a C string.
        let path = unsafe { os_str(path, "path") }?;
        let ipc_options { options, limits } = or_default(options);
        Ok(ipc_publisher { inner: Publisher::bind_with(path, &options, limits)? })
    })
}

/// Waits until there are at least `count` subscribers.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_publisher_wait_for_subscribers(
    publisher: Option<&mut ipc_publisher>,
    count: usize,
    timeout_ms: c_int,
) -> ipc_status {
    guarded(|| {
        let inner = &mut required(publisher, "publisher")?.inner;
        Ok(inner.wait_for_subscribers(count, duration(timeout_ms))?)
    })
}

/// Sends a message, waiting for IPC_DELIVER_EVERY subscribers to make room. With no subscriber it
/// succeeds, and after an error nobody gets the message. `data` may be NULL if `size` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_publisher_send(
    publisher: Option<&mut ipc_publisher>,
    data: *const c_void,
    size: usize,
    timeout_ms: c_int,
) -> ipc_status {
    guarded(|| {
        let inner = &mut required(publisher, "publisher")?.inner;
        // SAFETY: the caller passes `size` bytes.
        Ok(inner.send_by(unsafe { message(data, size) }?, deadline(timeout_ms))?)
    })
}

/// What ipc_send_with() is to a connection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_publisher_send_with(
    publisher: Option<&mut ipc_publisher>,
    capacity: usize,
    fill: ipc_fill,
    context: *mut c_void,
    timeout_ms: c_int,
) -> ipc_status {
    let end = required(publisher, "publisher").map(|publisher| &mut publisher.inner);
    // SAFETY: the caller keeps the rules of `ipc_fill`.
    unsafe { send_with(end, capacity, fill, context, timeout_ms) }
}

/// Says whether there is room to send, and what to sleep on if not.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_publisher_arm(
    publisher: Option<&mut ipc_publisher>,
    readiness: Option<&mut MaybeUninit<ipc_readiness>>,
) -> ipc_status {
    describe(readiness, || Ok(required(publisher, "publisher")?.inner.arm(Interest::Send)?))
}

/// Frees the path and the handle. The subscribers receive what was sent, then IPC_DISCONNECTED. It
/// takes NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_publisher_close(publisher: Option<Box<ipc_publisher>>) {
    free(publisher);
}

/// Subscribes to the messages that are sent after this returns. `delivery` is one of the
/// IPC_DELIVER_ constants.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_subscriber_connect(
    path: *const c_char,
    delivery: c_int,
    options: Option<&ipc_options>,
    subscriber: Option<&mut MaybeUninit<*mut ipc_subscriber>>,
) -> ipc_status {
    open(subscriber, "subscriber", || {
        // SAFETY: the caller passes a C string.
        let path = unsafe { os_str(path, "path") }?;
        let delivery = match delivery {
            IPC_DELIVER_EVERY => Delivery::Every,
            IPC_DELIVER_LATEST => Delivery::Latest,
            _ => return Err(Failure::OutOfRange("`delivery` must be an IPC_DELIVER_ constant")),
        };
        let inner = Subscriber::connect(path, delivery, &or_default(options).options)?;
        Ok(ipc_subscriber { inner })
    })
}

/// Waits for a message, and lends it until the next call that receives, arms or closes this
/// subscriber.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_recv(
    subscriber: Option<&mut ipc_subscriber>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
    timeout_ms: c_int,
) -> ipc_status {
    lend(false, data, size, || {
        Ok(required(subscriber, "subscriber")?.inner.recv_by(deadline(timeout_ms))?)
    })
}

/// How many messages the subscriber has skipped since it joined.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_missed(
    subscriber: Option<&ipc_subscriber>,
    count: Option<&mut MaybeUninit<u64>>,
) -> ipc_status {
    guarded(|| {
        required(count, "count")?.write(required(subscriber, "subscriber")?.inner.missed());
        Ok(())
    })
}

/// Says whether ipc_subscriber_recv() can go on, and what to sleep on if not.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_arm(
    subscriber: Option<&mut ipc_subscriber>,
    readiness: Option<&mut MaybeUninit<ipc_readiness>>,
) -> ipc_status {
    describe(readiness, || Ok(required(subscriber, "subscriber")?.inner.arm(Interest::Recv)?))
}

/// Ends the subscription, and frees the handle. It takes NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_close(subscriber: Option<Box<ipc_subscriber>>) {
    free(subscriber);
}
