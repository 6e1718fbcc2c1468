//! Publishers and subscribers, at a path or in a topic.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use ipc_transports::topic::{Delivery, Limits, Publisher, Subscriber, SubscriberId, Topic};

use crate::arguments::{answer, duration, free, open, os_str, required};
use crate::connection::{ipc_arm_recv, ipc_arm_send, ipc_connection};
use crate::end::Kind;
use crate::options::{ipc_options, or_default};
use crate::readiness::ipc_readiness;
use crate::receiving::ipc_recv;
use crate::sending::{ipc_fill, ipc_send, ipc_send_with};
use crate::status::{Failure, Result, guarded, ipc_status};

/// A subscriber gets each message, once and in order. The publisher waits for it.
pub const IPC_DELIVER_EVERY: c_int = 0;
/// A subscriber gets the newest message that it has not yet received, and waits if there is none.
/// The publisher never waits for it.
pub const IPC_DELIVER_LATEST: c_int = 1;
/// What the header's `IPC_DELIVER_RECENT` adds its count to.
const RECENT: c_int = 1 << 24;

/// Sends each message to all of its subscribers, by writing it to shared memory once. One
/// background thread accepts new subscribers for all of a process's publishers.
pub struct ipc_publisher(ipc_connection);

/// Receives the messages of one publisher, or of all those of a topic.
pub struct ipc_subscriber(ipc_connection);

// `ipc_close` frees either as an `ipc_connection`. They are not `transparent`, which would make them one
// type in C.
const _: () = assert!(size_of::<ipc_publisher>() == size_of::<ipc_connection>());
const _: () = assert!(size_of::<ipc_subscriber>() == size_of::<ipc_connection>());

/// One subscriber of a publisher.
#[repr(C)]
pub struct ipc_subscriber_info {
    /// The id to pass to ipc_publisher_disconnect().
    pub id: u64,
    /// How many messages were sent after the last one that it received, or since it joined.
    pub lag: u64,
    /// The IPC_DELIVER_ value that it asked for.
    pub delivery: c_int,
    /// Its process id, or 0 if the system does not report it.
    pub pid: u32,
    /// Whether this subscriber blocks the publisher: a send has found no room, and there is none
    /// until this subscriber receives a message.
    pub holds_up: bool,
}

/// The publisher that a message came from.
#[repr(C)]
pub struct ipc_origin {
    /// The publisher's ipc_publisher_id(), as the publisher itself reports it.
    pub id: u64,
    /// Its process id, or 0 if the system does not report it.
    pub pid: u32,
    /// Its user id, or UINT32_MAX if the system does not report it.
    pub uid: u32,
}

fn publisher_of(handle: Option<&mut ipc_publisher>) -> Result<&mut Publisher> {
    match &mut required(handle, "publisher")?.0.end()?.kind {
        Kind::Publisher(publisher, _) => Ok(publisher),
        _ => Err(Failure::Invalid("`publisher` is another kind of handle")),
    }
}

fn subscriber_of(handle: Option<&ipc_subscriber>) -> Result<&Subscriber> {
    match required(handle, "subscriber")?.0.kind()? {
        Kind::Subscriber(subscriber, _) => Ok(subscriber),
        _ => Err(Failure::Invalid("`subscriber` is another kind of handle")),
    }
}

fn delivery_of(delivery: c_int) -> Result<Delivery> {
    match delivery {
        IPC_DELIVER_EVERY => Ok(Delivery::Every),
        IPC_DELIVER_LATEST => Ok(Delivery::Latest),
        RECENT.. => match (delivery - RECENT) as usize {
            count @ 1..=Limits::BACKLOG_CEILING => Ok(Delivery::Recent(count)),
            _ => Err(Failure::Invalid("the count of IPC_DELIVER_RECENT must be from 1 to 1000000")),
        },
        _ => Err(Failure::Invalid("`delivery` must be an IPC_DELIVER_ value")),
    }
}

/// The options of a publisher or a subscriber that is not a topic's.
fn without_topic(options: Option<&ipc_options>) -> Result<ipc_options> {
    let options = or_default(options);
    if options.retain > 0 || options.message_type.is_some() {
        return Err(Failure::Invalid(
            "only a topic retains messages or checks their type; \
             call `ipc_topic_publisher` and `ipc_topic_subscriber`",
        ));
    }
    Ok(options)
}

/// # Safety
/// `path` is null or a C string.
unsafe fn topic(path: *const c_char, options: Option<&ipc_options>) -> Result<Topic> {
    let ipc_options { options, limits, retain, message_type } = or_default(options);
    // SAFETY: the caller promises the same.
    let topic =
        Topic::open(unsafe { os_str(path, "path") }?, &options)?.limits(limits).retain(retain);
    Ok(message_type.into_iter().fold(topic, Topic::message_type))
}

/// Adds a publisher to the topic whose folder is `path`, which is made if it is missing. Any number
/// of publishers and subscribers meet there, whichever starts first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_topic_publisher(
    path: *const c_char,
    options: Option<&ipc_options>,
    publisher: Option<&mut MaybeUninit<*mut ipc_publisher>>,
) -> ipc_status {
    open(publisher, "publisher", || {
        // SAFETY: the caller passes a C string.
        Ok(ipc_publisher(ipc_connection::new(unsafe { topic(path, options) }?.publisher()?)))
    })
}

/// Adds a subscriber to the topic whose folder is `path`. From each publisher it gets the retained
/// messages, and then those that are sent after this returns. It stays subscribed when publishers
/// close or die. `delivery` is one of the IPC_DELIVER_ values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_topic_subscriber(
    path: *const c_char,
    delivery: c_int,
    options: Option<&ipc_options>,
    subscriber: Option<&mut MaybeUninit<*mut ipc_subscriber>>,
) -> ipc_status {
    open(subscriber, "subscriber", || {
        let delivery = delivery_of(delivery)?;
        // SAFETY: the caller passes a C string.
        Ok(ipc_subscriber(ipc_connection::new(
            unsafe { topic(path, options) }?.subscriber(delivery)?,
        )))
    })
}

/// Creates the only publisher at a path such as "camera.sock". A dead publisher's path is taken
/// over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_publisher_bind(
    path: *const c_char,
    options: Option<&ipc_options>,
    publisher: Option<&mut MaybeUninit<*mut ipc_publisher>>,
) -> ipc_status {
    open(publisher, "publisher", || {
        // SAFETY: the caller passes a C string.
        let path = unsafe { os_str(path, "path") }?;
        let ipc_options { options, limits, .. } = without_topic(options)?;
        Ok(ipc_publisher(ipc_connection::new(Publisher::bind_with(path, &options, limits)?)))
    })
}

/// Returns the publisher as an ipc_connection, for ipc_reserve(), ipc_send_parts(), a wait set and
/// the like. It returns NULL for NULL. Both pointers are one handle, so close only one of them.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_publisher_as_connection(
    publisher: Option<&mut ipc_publisher>,
) -> Option<&mut ipc_connection> {
    publisher.map(|it| &mut it.0)
}

/// Gets the publisher's id, which subscribers see in ipc_origin. The id is random, and a restarted
/// publisher gets a new one.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_publisher_id(
    publisher: Option<&mut ipc_publisher>,
    id: Option<&mut MaybeUninit<u64>>,
) -> ipc_status {
    answer(id, "id", || Ok(publisher_of(publisher)?.id().0))
}

/// Waits until there are at least `count` subscribers.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_publisher_wait_for_subscribers(
    publisher: Option<&mut ipc_publisher>,
    count: usize,
    timeout_ms: c_int,
) -> ipc_status {
    guarded(|| Ok(publisher_of(publisher)?.wait_for_subscribers(count, duration(timeout_ms))?))
}

/// Sets `count` to the number of subscribers, and describes the first `capacity` of them, in the order
/// in which they joined. `list` may be NULL if `capacity` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_publisher_subscribers(
    publisher: Option<&mut ipc_publisher>,
    list: *mut ipc_subscriber_info,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> ipc_status {
    answer(count, "count", || {
        required((capacity == 0 || !list.is_null()).then_some(()), "list")?;
        let subscribers = publisher_of(publisher)?.subscribers()?;
        for (index, it) in subscribers.iter().take(capacity).enumerate() {
            let delivery = match it.delivery {
                Delivery::Every => IPC_DELIVER_EVERY,
                Delivery::Recent(count) => RECENT + count as c_int,
                _ => IPC_DELIVER_LATEST,
            };
            let (id, pid) = (it.id.0, it.pid.unwrap_or(0));
            let info =
                ipc_subscriber_info { id, lag: it.lag, delivery, pid, holds_up: it.holds_up };
            // SAFETY: the caller has room for `capacity` of them.
            unsafe { ptr::write(list.add(index), info) };
        }
        Ok(subscribers.len())
    })
}

/// Disconnects the subscriber with this `id`, unless it has gone already. Its next receive gives an
/// abrupt IPC_DISCONNECTED, and the messages that it holds stay intact.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_publisher_disconnect(
    publisher: Option<&mut ipc_publisher>,
    id: u64,
) -> ipc_status {
    guarded(|| publisher_of(publisher).map(|it| _ = it.disconnect(SubscriberId(id))))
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
    // SAFETY: the caller promises the same.
    unsafe { ipc_send(ipc_publisher_as_connection(publisher), data, size, timeout_ms) }
}

/// Publishes a message of up to `capacity` bytes that `fill` writes in place, as ipc_send_with()
/// does on a connection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_publisher_send_with(
    publisher: Option<&mut ipc_publisher>,
    capacity: usize,
    fill: ipc_fill,
    context: *mut c_void,
    timeout_ms: c_int,
) -> ipc_status {
    // SAFETY: the caller promises the same.
    unsafe {
        ipc_send_with(ipc_publisher_as_connection(publisher), capacity, fill, context, timeout_ms)
    }
}

/// For your own event loop: reports whether the publisher has room to send, and if not, what to
/// poll. See ipc_readiness.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_publisher_arm(
    publisher: Option<&mut ipc_publisher>,
    readiness: Option<&mut MaybeUninit<ipc_readiness>>,
) -> ipc_status {
    ipc_arm_send(ipc_publisher_as_connection(publisher), readiness)
}

/// Closes the publisher, releases its path and frees the handle. The subscribers receive what was
/// sent, and then IPC_DISCONNECTED, unless they subscribe to a topic. `publisher` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_publisher_close(publisher: Option<Box<ipc_publisher>>) {
    free(publisher);
}

/// Subscribes to the messages that the publisher at `path` sends after this returns. `delivery` is one
/// of the IPC_DELIVER_ values.
///
/// If no publisher is bound to `path`, it gives IPC_NO_LISTENER. To wait for one, use
/// ipc_options_set_wait_for_listener().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_subscriber_connect(
    path: *const c_char,
    delivery: c_int,
    options: Option<&ipc_options>,
    subscriber: Option<&mut MaybeUninit<*mut ipc_subscriber>>,
) -> ipc_status {
    open(subscriber, "subscriber", || {
        // SAFETY: the caller passes a C string.
        let (path, options) = (unsafe { os_str(path, "path") }?, without_topic(options)?.options);
        Ok(ipc_subscriber(ipc_connection::new(Subscriber::connect(
            path,
            delivery_of(delivery)?,
            &options,
        )?)))
    })
}

/// Returns the subscriber as an ipc_connection, for ipc_recv_owned(), ipc_recv_into(), a wait set
/// and the like. It returns NULL for NULL. Both pointers are one handle, so close only one of them.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_as_connection(
    subscriber: Option<&mut ipc_subscriber>,
) -> Option<&mut ipc_connection> {
    subscriber.map(|it| &mut it.0)
}

/// Waits for a message, and lends it as ipc_recv() does.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_recv(
    subscriber: Option<&mut ipc_subscriber>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
    timeout_ms: c_int,
) -> ipc_status {
    ipc_recv(ipc_subscriber_as_connection(subscriber), data, size, timeout_ms)
}

/// How many messages the subscriber has skipped since it joined.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_missed(
    subscriber: Option<&ipc_subscriber>,
    count: Option<&mut MaybeUninit<u64>>,
) -> ipc_status {
    answer(count, "count", || Ok(subscriber_of(subscriber)?.missed()))
}

/// Gets the publisher that sent the last message received. Before the first message it gives
/// IPC_INVALID_ARGUMENT.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_origin(
    subscriber: Option<&ipc_subscriber>,
    origin: Option<&mut MaybeUninit<ipc_origin>>,
) -> ipc_status {
    answer(origin, "origin", || {
        let it = subscriber_of(subscriber)?
            .origin()
            .ok_or(Failure::Invalid("receive a message first"))?;
        Ok(ipc_origin { id: it.id.0, pid: it.pid.unwrap_or(0), uid: it.uid.unwrap_or(u32::MAX) })
    })
}

/// After IPC_DISCONNECTED, reports whether a publisher disconnected this subscriber, as
/// ipc_publisher_disconnect() does.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_was_dropped(
    subscriber: Option<&ipc_subscriber>,
    was_dropped: Option<&mut MaybeUninit<bool>>,
) -> ipc_status {
    answer(was_dropped, "was_dropped", || Ok(subscriber_of(subscriber)?.was_dropped()))
}

/// For your own event loop: reports whether ipc_subscriber_recv() is ready, and if not, what to
/// poll. See ipc_readiness.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_arm(
    subscriber: Option<&mut ipc_subscriber>,
    readiness: Option<&mut MaybeUninit<ipc_readiness>>,
) -> ipc_status {
    ipc_arm_recv(ipc_subscriber_as_connection(subscriber), readiness)
}

/// Ends the subscription, and frees the handle. `subscriber` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_subscriber_close(subscriber: Option<Box<ipc_subscriber>>) {
    free(subscriber);
}
