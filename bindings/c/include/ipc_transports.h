/*
 * Messages between processes on one machine, over any transport of ipc-transports.
 *
 * Errors: a call that can fail returns an ipc_status, and ipc_error_message() has the details. It
 * then sets the handle that it was to make to NULL. A null pointer gives IPC_INVALID_ARGUMENT,
 * unless the call says that it takes one.
 *
 * Timeouts are in milliseconds, as for poll(): 0 does not wait, and IPC_FOREVER has no limit.
 * Signals do not end a wait.
 *
 * Threads: any thread may use a handle, but only one at a time. A shutdown handle ends another
 * thread's wait. No call is a cancellation point, so pthread_cancel() takes effect after the call has
 * returned.
 *
 * After fork(), a child that only closes its copy of a handle does not affect its parent. A child
 * that uses the copy, as a daemon does, takes the handle over, and the parent must then not use it.
 */

#ifndef IPC_TRANSPORTS_H
#define IPC_TRANSPORTS_H

/* Generated from bindings/c/src by `just c-header`. */

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** The version of this header. ipc_version() is that of the library. */
#define IPC_TRANSPORTS_VERSION "0.1.1"
#define IPC_TRANSPORTS_VERSION_MAJOR 0
#define IPC_TRANSPORTS_VERSION_MINOR 1
#define IPC_TRANSPORTS_VERSION_PATCH 1

/**
 * A subscriber gets each message in order, but of those that wait, only the newest `count`: from 1
 * to 1,000,000. The publisher never waits for it.
 */
#define IPC_DELIVER_RECENT(count) ((1 << 24) + (int)(count))

/**
 * The timeout with no limit. Any negative number means the same.
 */
#define IPC_FOREVER -1

/**
 * A subscriber gets each message, once and in order. The publisher waits for it.
 */
#define IPC_DELIVER_EVERY 0

/**
 * A subscriber gets the newest message that it has not yet received, and waits if there is none.
 * The publisher never waits for it.
 */
#define IPC_DELIVER_LATEST 1

/**
 * A wait spins only when a message is likely, and otherwise sleeps. This is the default.
 */
#define IPC_WAIT_ADAPTIVE 0

/**
 * A wait never sleeps: the lowest latency, at the cost of a whole core.
 */
#define IPC_WAIT_SPIN 1

/**
 * A wait sleeps at once.
 */
#define IPC_WAIT_BLOCK 2

/**
 * The most descriptors that one message carries.
 */
#define IPC_MAX_FDS 253

/**
 * What an `ipc_fill` returns to send nothing.
 */
#define IPC_SEND_NOTHING -1

/**
 * Waiting for a message or a client, or for a descriptor to be readable.
 */
#define IPC_INTEREST_RECV 0

/**
 * Waiting for room to send, or for a descriptor to be writable.
 */
#define IPC_INTEREST_SEND 1

/**
 * The outcome of a call. Later versions may add codes.
 */
typedef enum {
    /**
     * Success.
     */
    IPC_OK = 0,
    /**
     * The time ran out. Nothing was received or delivered, and the handle still works.
     */
    IPC_TIMED_OUT = 1,
    /**
     * The peer closed the connection or died. A receive gives this only after every message has
     * been received. ipc_error_is_abrupt() says whether the end is known not to be a close.
     */
    IPC_DISCONNECTED = 2,
    /**
     * The message is longer than the limit, or does not fit the buffer. The handle still works.
     */
    IPC_TOO_LARGE = 3,
    /**
     * A live listener or publisher has the address.
     */
    IPC_ADDRESS_IN_USE = 4,
    /**
     * Nobody listens at the address.
     */
    IPC_NO_LISTENER = 5,
    /**
     * This user may not use the address.
     */
    IPC_PERMISSION_DENIED = 6,
    /**
     * The address cannot be used as it is written.
     */
    IPC_INVALID_ADDRESS = 7,
    /**
     * The peer broke the protocol, or speaks another transport. Close the handle.
     */
    IPC_PROTOCOL_ERROR = 8,
    /**
     * The transport, this build or the platform does not offer what was asked for.
     */
    IPC_UNSUPPORTED = 9,
    /**
     * A call to the operating system failed.
     */
    IPC_SYSTEM_ERROR = 10,
    /**
     * A pointer is null, a value is out of range, or the call is not allowed in the handle's
     * present state, such as ipc_commit() without ipc_reserve(). Nothing was done.
     */
    IPC_INVALID_ARGUMENT = 11,
    /**
     * The library has a bug: its Rust code panicked, and the panic was caught. Close the handle.
     */
    IPC_INTERNAL_ERROR = 12,
    /**
     * The program that ipc_spawn() started has ended before it connected.
     */
    IPC_CHILD_EXITED = 13,
    /**
     * Another member of the topic has another message type.
     */
    IPC_TYPE_MISMATCH = 14,
} ipc_status;

/**
 * What has happened. Later versions may add kinds.
 */
typedef enum {
    /**
     * A connection has a message or has ended, a listener has a client, or a descriptor is ready. The
     * event repeats for as long as that holds, and is now and then spurious.
     */
    IPC_EVENT_READY = 0,
    /**
     * A connection has room to send. It comes once for each ipc_wait_set_watch().
     */
    IPC_EVENT_ROOM = 1,
    /**
     * ipc_wake() was called. Several calls may come as one event.
     */
    IPC_EVENT_WOKEN = 2,
    /**
     * The set cannot wait for this member any longer, and ipc_error_message() says why. Remove it.
     */
    IPC_EVENT_FAILED = 3,
} ipc_event_kind;

/**
 * A process that ipc_spawn() has started.
 */
typedef struct ipc_child ipc_child;

/**
 * A connection to one other process. Messages arrive whole, once and in order.
 *
 * The handle can also stand for one half of a split connection, a publisher or a subscriber. Each
 * of those only sends or only receives, and gives IPC_UNSUPPORTED for calls in the other
 * direction.
 */
typedef struct ipc_connection ipc_connection;

/**
 * A bound address that clients connect to.
 */
typedef struct ipc_listener ipc_listener;

/**
 * A message that can be kept, used by any thread and outlive its connection.
 */
typedef struct ipc_message ipc_message;

/**
 * Settings for opening a handle, which copies them. Pass NULL in their place for the defaults.
 */
typedef struct ipc_options ipc_options;

/**
 * Sends each message to all of its subscribers, by writing it to shared memory once. One
 * background thread accepts new subscribers for all of a process's publishers.
 */
typedef struct ipc_publisher ipc_publisher;

/**
 * Lets another thread shut a connection or a listener down, with ipc_shutdown(). Any number of
 * threads may use it at once, even after the connection or listener has been closed.
 */
typedef struct ipc_shutdown_handle ipc_shutdown_handle;

/**
 * Receives the messages of one publisher, or of all those of a topic.
 */
typedef struct ipc_subscriber ipc_subscriber;

/**
 * Lets one thread wait for any number of connections, publishers, subscribers, listeners and
 * descriptors. Ready members are reported in turn, and idle ones cost nothing. Call a ready member
 * with a timeout of 0, so that it cannot hold up the others.
 *
 * You still own the handles, and closing one removes it from the set. The set and all its members
 * count as one handle, which one thread at a time may use.
 */
typedef struct ipc_wait_set ipc_wait_set;

/**
 * Lets another thread interrupt ipc_wait_set_wait(), with ipc_wake(). Any number of threads may
 * use it at once, even after the set has been closed.
 */
typedef struct ipc_waker ipc_waker;

/**
 * One subscriber of a publisher.
 */
typedef struct {
    /**
     * The id to pass to ipc_publisher_disconnect().
     */
    uint64_t id;
    /**
     * How many messages were sent after the last one that it received, or since it joined.
     */
    uint64_t lag;
    /**
     * The IPC_DELIVER_ value that it asked for.
     */
    int delivery;
    /**
     * Its process id, or 0 if the system does not report it.
     */
    uint32_t pid;
    /**
     * Whether this subscriber blocks the publisher: a send has found no room, and there is none
     * until this subscriber receives a message.
     */
    bool holds_up;
} ipc_subscriber_info;

/**
 * A callback that writes a message into `bytes`. It returns the message's length, at most
 * `capacity`, or IPC_SEND_NOTHING. The bytes are 8-byte aligned, and may hold earlier messages.
 * The callback must not use the handle, its wait set or the bytes that the handle last lent, and
 * must not throw, longjmp or end the thread.
 */
typedef ptrdiff_t (*ipc_fill)(void *context, void *bytes, size_t capacity);

/**
 * What to poll in your own event loop, as the `arm` calls fill it in. Arming a handle asks the
 * peer for a wake-up. Arm before every sleep, and again after any other call on the handle:
 * without that, a message may arrive and leave the descriptors unready.
 *
 * Readiness can be spurious, so follow it with a call whose timeout is 0. The end of the
 * connection counts as ready.
 */
typedef struct {
    /**
     * True if the call should be tried now, without sleeping. `count` and `timeout_ms` are then 0.
     */
    bool ready;
    /**
     * How many of `fds` are in use.
     */
    size_t count;
    /**
     * Sleep until one of these descriptors has its `events`, then arm again. They are the same
     * each time, and may be registered as edge-triggered. Never read, write or close them.
     */
    struct pollfd fds[2];
    /**
     * Arm again after this long at the latest, unless it is IPC_FOREVER.
     */
    int timeout_ms;
} ipc_readiness;

/**
 * The publisher that a message came from.
 */
typedef struct {
    /**
     * The publisher's ipc_publisher_id(), as the publisher itself reports it.
     */
    uint64_t id;
    /**
     * Its process id, or 0 if the system does not report it.
     */
    uint32_t pid;
    /**
     * Its user id, or UINT32_MAX if the system does not report it.
     */
    uint32_t uid;
} ipc_origin;

/**
 * Who the peer was when it connected or began to listen, as the kernel reports it.
 */
typedef struct {
    /**
     * The effective user id.
     */
    uint32_t uid;
    /**
     * The effective group id.
     */
    uint32_t gid;
    /**
     * The process id, or 0 if the system does not report it. Process ids are reused, so base
     * access decisions on `uid` and `gid`.
     */
    uint32_t pid;
} ipc_credentials;

/**
 * A callback that is told why a client was refused. `reason` is valid during the call. The
 * callback runs inside ipc_accept(), or on the library's own thread for publishers, so it must be
 * short and thread-safe. It must not use a handle, throw, longjmp or end the thread.
 */
typedef void (*ipc_refusal)(void *context, const char *reason);

/**
 * A pointer and a length: one part for ipc_send_parts(), or one message for ipc_send_batch().
 */
typedef struct {
    /**
     * The first byte. It may be NULL if `size` is 0.
     */
    const void *data;
    /**
     * The length in bytes.
     */
    size_t size;
} ipc_bytes;

/**
 * What ipc_wait_set_wait() fills in.
 */
typedef struct {
    /**
     * What has happened.
     */
    ipc_event_kind kind;
    /**
     * The `context` that the member was added with, or NULL for IPC_EVENT_WOKEN.
     */
    void *context;
} ipc_event;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The version of the library that is loaded, such as "0.1.0". IPC_TRANSPORTS_VERSION is the header's.
 */
const char *ipc_version(void);

/**
 * Adds a publisher to the topic whose folder is `path`, which is made if it is missing. Any number
 * of publishers and subscribers meet there, whichever starts first.
 */
ipc_status ipc_topic_publisher(const char *path,
                               const ipc_options *options,
                               ipc_publisher **publisher);

/**
 * Adds a subscriber to the topic whose folder is `path`. From each publisher it gets the retained
 * messages, and then those that are sent after this returns. It stays subscribed when publishers
 * close or die. `delivery` is one of the IPC_DELIVER_ values.
 */
ipc_status ipc_topic_subscriber(const char *path,
                                int delivery,
                                const ipc_options *options,
                                ipc_subscriber **subscriber);

/**
 * Creates the only publisher at a path such as "camera.sock". A dead publisher's path is taken
 * over.
 */
ipc_status ipc_publisher_bind(const char *path,
                              const ipc_options *options,
                              ipc_publisher **publisher);

/**
 * Returns the publisher as an ipc_connection, for ipc_reserve(), ipc_send_parts(), a wait set and
 * the like. It returns NULL for NULL. Both pointers are one handle, so close only one of them.
 */
ipc_connection *ipc_publisher_as_connection(ipc_publisher *publisher);

/**
 * Gets the publisher's id, which subscribers see in ipc_origin. The id is random, and a restarted
 * publisher gets a new one.
 */
ipc_status ipc_publisher_id(ipc_publisher *publisher, uint64_t *id);

/**
 * Waits until there are at least `count` subscribers.
 */
ipc_status ipc_publisher_wait_for_subscribers(ipc_publisher *publisher,
                                              size_t count,
                                              int timeout_ms);

/**
 * Sets `count` to the number of subscribers, and describes the first `capacity` of them, in the order
 * in which they joined. `list` may be NULL if `capacity` is 0.
 */
ipc_status ipc_publisher_subscribers(ipc_publisher *publisher,
                                     ipc_subscriber_info *list,
                                     size_t capacity,
                                     size_t *count);

/**
 * Disconnects the subscriber with this `id`, unless it has gone already. Its next receive gives an
 * abrupt IPC_DISCONNECTED, and the messages that it holds stay intact.
 */
ipc_status ipc_publisher_disconnect(ipc_publisher *publisher, uint64_t id);

/**
 * Sends a message, waiting for IPC_DELIVER_EVERY subscribers to make room. With no subscriber it
 * succeeds, and after an error nobody gets the message. `data` may be NULL if `size` is 0.
 */
ipc_status ipc_publisher_send(ipc_publisher *publisher,
                              const void *data,
                              size_t size,
                              int timeout_ms);

/**
 * Publishes a message of up to `capacity` bytes that `fill` writes in place, as ipc_send_with()
 * does on a connection.
 */
ipc_status ipc_publisher_send_with(ipc_publisher *publisher,
                                   size_t capacity,
                                   ipc_fill fill,
                                   void *context,
                                   int timeout_ms);

/**
 * For your own event loop: reports whether the publisher has room to send, and if not, what to
 * poll. See ipc_readiness.
 */
ipc_status ipc_publisher_arm(ipc_publisher *publisher, ipc_readiness *readiness);

/**
 * Closes the publisher, releases its path and frees the handle. The subscribers receive what was
 * sent, and then IPC_DISCONNECTED, unless they subscribe to a topic. `publisher` may be NULL.
 */
void ipc_publisher_close(ipc_publisher *publisher);

/**
 * Subscribes to the messages that the publisher at `path` sends after this returns. `delivery` is one
 * of the IPC_DELIVER_ values.
 *
 * If no publisher is bound to `path`, it gives IPC_NO_LISTENER. To wait for one, use
 * ipc_options_set_wait_for_listener().
 */
ipc_status ipc_subscriber_connect(const char *path,
                                  int delivery,
                                  const ipc_options *options,
                                  ipc_subscriber **subscriber);

/**
 * Returns the subscriber as an ipc_connection, for ipc_recv_owned(), ipc_recv_into(), a wait set
 * and the like. It returns NULL for NULL. Both pointers are one handle, so close only one of them.
 */
ipc_connection *ipc_subscriber_as_connection(ipc_subscriber *subscriber);

/**
 * Waits for a message, and lends it as ipc_recv() does.
 */
ipc_status ipc_subscriber_recv(ipc_subscriber *subscriber,
                               const void **data,
                               size_t *size,
                               int timeout_ms);

/**
 * How many messages the subscriber has skipped since it joined.
 */
ipc_status ipc_subscriber_missed(const ipc_subscriber *subscriber, uint64_t *count);

/**
 * Gets the publisher that sent the last message received. Before the first message it gives
 * IPC_INVALID_ARGUMENT.
 */
ipc_status ipc_subscriber_origin(const ipc_subscriber *subscriber, ipc_origin *origin);

/**
 * After IPC_DISCONNECTED, reports whether a publisher disconnected this subscriber, as
 * ipc_publisher_disconnect() does.
 */
ipc_status ipc_subscriber_was_dropped(const ipc_subscriber *subscriber, bool *was_dropped);

/**
 * For your own event loop: reports whether ipc_subscriber_recv() is ready, and if not, what to
 * poll. See ipc_readiness.
 */
ipc_status ipc_subscriber_arm(ipc_subscriber *subscriber, ipc_readiness *readiness);

/**
 * Ends the subscription, and frees the handle. `subscriber` may be NULL.
 */
void ipc_subscriber_close(ipc_subscriber *subscriber);

/**
 * Starts a program, and waits for it to connect over `transport`, such as "shm_ring". No address
 * is needed. `argv` ends with NULL, as for execvp(), and its first string names the program. The
 * child inherits the environment and the standard streams, and must call ipc_connect_parent(), or
 * `connect_parent` in Rust or Python. If this call fails, the child has been killed.
 */
ipc_status ipc_spawn(const char *transport,
                     char *const *argv,
                     const ipc_options *options,
                     ipc_child **child,
                     ipc_connection **connection);

/**
 * Connects to the program that started this process with ipc_spawn(), or with `spawn` in Rust or
 * Python.
 */
ipc_status ipc_connect_parent(const ipc_options *options, ipc_connection **connection);

/**
 * The child's process id.
 */
ipc_status ipc_child_pid(const ipc_child *child, uint32_t *pid);

/**
 * Waits for the child to end. `status` is as from waitpid(), for WIFEXITED() and the related
 * macros.
 */
ipc_status ipc_child_wait(ipc_child *child, int *status);

/**
 * Sends the child SIGKILL, unless it has been waited for.
 */
ipc_status ipc_child_kill(ipc_child *child);

/**
 * Frees the handle. A child that is still running keeps running, and a background thread reaps it
 * when it ends. `child` may be NULL.
 */
void ipc_child_free(ipc_child *child);

/**
 * Connects to an endpoint written NAME:ADDRESS, and waits for the listener to accept.
 *
 * If nobody listens there, it gives IPC_NO_LISTENER. To wait for a listener, use
 * ipc_options_set_wait_for_listener().
 */
ipc_status ipc_connect(const char *endpoint,
                       const ipc_options *options,
                       ipc_connection **connection);

/**
 * Gets the size limit for one message, in bytes. On a connection it is the smaller of the two
 * sides' limits.
 */
ipc_status ipc_max_message(const ipc_connection *connection, size_t *bytes);

/**
 * Splits a connection into a sender and a receiver, so that one thread can send while another
 * receives. It frees `connection`, unless it gives IPC_INVALID_ARGUMENT. Remove the connection
 * from its wait set first, and copy what you need of the message that ipc_recv() has lent.
 *
 * Close both halves. Closing the sender ends that direction alone: the peer receives all that was
 * sent, then IPC_DISCONNECTED, and can still send.
 */
ipc_status ipc_split(ipc_connection *connection,
                     ipc_connection **sender,
                     ipc_connection **receiver);

/**
 * For your own event loop: reports whether a receive is ready, and if not, what to poll. See
 * ipc_readiness.
 */
ipc_status ipc_arm_recv(ipc_connection *connection, ipc_readiness *readiness);

/**
 * For your own event loop: reports whether the send that last found no room can continue, and if
 * not, what to poll. See ipc_readiness.
 */
ipc_status ipc_arm_send(ipc_connection *connection, ipc_readiness *readiness);

/**
 * Closes the connection and frees the handle, even if it returns an error. The peer receives all
 * that was sent, then IPC_DISCONNECTED. Only TCP waits here, if the peer is slow to read what was
 * sent. `connection` may be NULL.
 */
ipc_status ipc_close(ipc_connection *connection);

/**
 * Gets the peer's user, group and process ids, on a transport whose address is a path.
 */
ipc_status ipc_peer_credentials(const ipc_connection *connection, ipc_credentials *credentials);

/**
 * Makes a handle with which ipc_shutdown() ends the connection in both directions. Each side still
 * receives what the other had sent. Publishers and subscribers have no such handle: to stop a
 * thread that waits for one, have it wait in a wait set, and call ipc_wake().
 */
ipc_status ipc_connection_shutdown_handle(const ipc_connection *connection,
                                          ipc_shutdown_handle **handle);

/**
 * Makes a handle with which ipc_shutdown() interrupts ipc_accept(). The listener keeps its address
 * until it is closed, and the connections that it accepted stay open.
 */
ipc_status ipc_listener_shutdown_handle(const ipc_listener *listener, ipc_shutdown_handle **handle);

/**
 * Shuts the handle's connection or listener down: calls that wait on it, now or later, give
 * IPC_DISCONNECTED. It does not wait. Do not call it from a signal handler.
 */
ipc_status ipc_shutdown(const ipc_shutdown_handle *handle);

/**
 * Frees the handle, without shutting anything down. `handle` may be NULL.
 */
void ipc_shutdown_handle_free(ipc_shutdown_handle *handle);

/**
 * Listens at an endpoint written NAME:ADDRESS, such as "shm_ring:app.sock" or
 * "tcp_nodelay:127.0.0.1:0". A dead listener's address is taken over.
 */
ipc_status ipc_listen(const char *endpoint, const ipc_options *options, ipc_listener **listener);

/**
 * Where clients reach the listener, with the port that was bound. The listener owns the text.
 */
ipc_status ipc_listener_endpoint(const ipc_listener *listener, const char **endpoint);

/**
 * Waits for a client to finish its handshake, and sets `connection` to the new connection.
 */
ipc_status ipc_accept(ipc_listener *listener, ipc_connection **connection, int timeout_ms);

/**
 * For your own event loop: reports whether ipc_accept() has work to do, and if not, what to poll.
 * See ipc_readiness.
 */
ipc_status ipc_listener_arm(ipc_listener *listener, ipc_readiness *readiness);

/**
 * Closes the listener, releases its address and frees the handle. The connections that it accepted
 * stay open. `listener` may be NULL.
 */
void ipc_listener_close(ipc_listener *listener);

/**
 * Makes a copy of the settings `from`, or the default settings if `from` is NULL.
 */
ipc_status ipc_options_copy(const ipc_options *from, ipc_options **options);

/**
 * Makes the default settings.
 */
ipc_status ipc_options_new(ipc_options **options);

/**
 * Frees the settings. `options` may be NULL.
 */
void ipc_options_free(ipc_options *options);

/**
 * How this side waits: one of the IPC_WAIT_ constants.
 */
ipc_status ipc_options_set_wait(ipc_options *options, int wait);

/**
 * The longest that IPC_WAIT_ADAPTIVE spins for a message, on average: 100 microseconds by default,
 * and at most a second.
 */
ipc_status ipc_options_set_spin_limit(ipc_options *options, uint32_t microseconds);

/**
 * How many unread bytes each direction of shm_ring can hold: 4 MiB by default, and at most 1 GiB.
 * One side can set it for both; if both do, the smaller counts.
 */
ipc_status ipc_options_set_capacity(ipc_options *options, size_t bytes);

/**
 * The longest message: 64 MiB by default, and at most 1 GiB. A connection uses the smaller of the
 * two sides' limits.
 */
ipc_status ipc_options_set_max_message(ipc_options *options, size_t bytes);

/**
 * How long ipc_connect() waits to be accepted: 5 s by default.
 */
ipc_status ipc_options_set_connect_timeout(ipc_options *options, int timeout_ms);

/**
 * Makes connecting try again while nobody listens, until the connect timeout.
 */
ipc_status ipc_options_set_wait_for_listener(ipc_options *options, bool wait);

/**
 * Lets the members of a Unix group connect to a path, which is otherwise open to its owner alone.
 */
ipc_status ipc_options_set_group(ipc_options *options, uint32_t gid);

/**
 * Trusts the peer not to attack this process, whichever user it runs as. By default only a peer
 * that runs as this process's user or as root is trusted.
 *
 * An untrusted peer's messages are copied out of shared memory before they are lent, and trusting
 * it saves that copy. A transport that cannot defend itself gives IPC_PERMISSION_DENIED for an
 * untrusted peer. This setting does not let anybody connect: ipc_options_set_group() does that.
 */
ipc_status ipc_options_set_trust_peer(ipc_options *options, bool trust);

/**
 * Asks for kernel socket or pipe buffers of this size.
 */
ipc_status ipc_options_set_socket_buffer(ipc_options *options, size_t bytes);

/**
 * The folder with the certificates of a transport that uses TLS.
 */
ipc_status ipc_options_set_certificates(ipc_options *options, const char *folder);

/**
 * Reads the address @NAME as a name in Linux's abstract namespace, and not as a file.
 */
ipc_status ipc_options_set_at_is_abstract(ipc_options *options, bool is_abstract);

/**
 * Has a listener or a publisher call `report` whenever it refuses a client and goes on waiting.
 * `context` may be NULL, and must stay valid until every such handle has been closed.
 */
ipc_status ipc_options_set_on_refusal(ipc_options *options, ipc_refusal report, void *context);

/**
 * How many subscribers a publisher admits: 256 by default.
 */
ipc_status ipc_options_set_max_subscribers(ipc_options *options, size_t count);

/**
 * A publisher waits while an IPC_DELIVER_EVERY subscriber has this many messages or bytes unread:
 * 1,024 and 32 MiB by default.
 */
ipc_status ipc_options_set_backlog(ipc_options *options, size_t messages, size_t bytes);

/**
 * Has a topic's publisher keep its last `messages`, up to 1,000,000, for subscribers that come later.
 */
ipc_status ipc_options_set_retain(ipc_options *options,
                                  size_t messages);

/**
 * Declares the type of a topic's messages, as in ("Pose", sizeof(Pose), alignof(Pose)). Joining
 * the topic gives IPC_TYPE_MISMATCH while a publisher or subscriber that declared another type is
 * in it. One that declares no type is never refused.
 */
ipc_status ipc_options_set_message_type(ipc_options *options,
                                        const char *name,
                                        size_t size,
                                        size_t alignment);

/**
 * Waits for a message, and sets `data` and `size` to it. The bytes are only lent: they are valid
 * until the next call that sends, receives, arms, splits or closes this connection, or uses its
 * wait set. You may pass them to that next send, as ipc_send() describes.
 *
 * On shared memory there is no copy if the peer is trusted: if it runs as this process's user or
 * as root, or with ipc_options_set_trust_peer().
 */
ipc_status ipc_recv(ipc_connection *connection, const void **data, size_t *size, int timeout_ms);

/**
 * Like ipc_recv(), and puts the `count` descriptors that came with the message in `fds`, which must
 * have room for IPC_MAX_FDS. They are close-on-exec, and yours to close. Every other way to receive
 * closes them.
 */
ipc_status ipc_recv_with_fds(ipc_connection *connection,
                             const void **data,
                             size_t *size,
                             int *fds,
                             size_t *count,
                             int timeout_ms);

/**
 * Waits for a message, copies it to `buffer`, and sets `size`. On shm_ring it copies a long
 * message while the peer is still sending it, so after an error `buffer` may hold a part of one.
 *
 * A message that is longer than `capacity` gives IPC_TOO_LARGE and sets `size` to its length. The
 * message is kept for the next receive, but any descriptors that came with it are closed.
 */
ipc_status ipc_recv_into(ipc_connection *connection,
                         void *buffer,
                         size_t capacity,
                         size_t *size,
                         int timeout_ms);

/**
 * Waits for a message, and returns it to keep until ipc_message_free(). Holding any number of
 * messages never stalls the sender. On shm_ring and for subscribers, a trusted peer's long message
 * is not copied while there are shared buffers to spare.
 */
ipc_status ipc_recv_owned(ipc_connection *connection, ipc_message **message, int timeout_ms);

/**
 * The message's bytes, or NULL for NULL.
 */
const void *ipc_message_data(const ipc_message *message);

/**
 * How many bytes the message has, or 0 for NULL.
 */
size_t ipc_message_size(const ipc_message *message);

/**
 * Frees a message. `message` may be NULL.
 */
void ipc_message_free(ipc_message *message);

/**
 * Sends a message, waiting for room. After a timeout the message is not delivered, and sending it
 * again resumes where the first call stopped. `data` may be NULL if `size` is 0.
 *
 * Any call that sends may be given the bytes that ipc_recv() has just lent. If that call fails, as
 * with IPC_TIMED_OUT, you can no longer read those bytes, but you can repeat the call with the
 * same pointers. Do so before any receive or ipc_arm_recv(). Waiting in a wait set in between is
 * allowed.
 */
ipc_status ipc_send(ipc_connection *connection, const void *data, size_t size, int timeout_ms);

/**
 * Sends `count` parts as one message, such as a header and a body, with one copy.
 */
ipc_status ipc_send_parts(ipc_connection *connection,
                          const ipc_bytes *parts,
                          size_t count,
                          int timeout_ms);

/**
 * Sends `count` messages with as few system calls or wake-ups as the transport allows, and waits
 * for room for as long as it takes. If one is too large, none is sent. After any other error, the
 * peer receives some of the first ones, each of them whole.
 */
ipc_status ipc_send_batch(ipc_connection *connection, const ipc_bytes *messages, size_t count);

/**
 * Sends a message together with copies of up to IPC_MAX_FDS file descriptors, over shm_ring,
 * unix_stream or unix_datagram. The caller's own descriptors stay open.
 */
ipc_status ipc_send_with_fds(ipc_connection *connection,
                             const void *data,
                             size_t size,
                             const int *fds,
                             size_t count,
                             int timeout_ms);

/**
 * Sends a message of up to `capacity` bytes that `fill` writes in place, which saves a copy on
 * shared memory. `context` is passed to `fill`, and may be NULL. On other transports `fill` may
 * have run even though the call times out.
 */
ipc_status ipc_send_with(ipc_connection *connection,
                         size_t capacity,
                         ipc_fill fill,
                         void *context,
                         int timeout_ms);

/**
 * Lends `size` bytes to write a message in, which ipc_commit() then sends. They are 8-byte
 * aligned, and may hold earlier messages. On shared memory this waits for room, and they are the
 * very bytes that the peer will read. Other transports lend a private buffer at once, and
 * ipc_commit() waits.
 *
 * Until ipc_commit() or ipc_cancel(), the handle refuses to send, receive or be armed, and its
 * wait set skips it. The bytes that ipc_recv() had lent become invalid, so copy what you need of
 * them first.
 */
ipc_status ipc_reserve(ipc_connection *connection, size_t size, void **bytes, int timeout_ms);

/**
 * Sends the first `used` bytes from ipc_reserve() as one message. The reservation ends even if
 * this fails. After any error, including a timeout, nothing was sent, and the message must be
 * written again.
 */
ipc_status ipc_commit(ipc_connection *connection, size_t used, int timeout_ms);

/**
 * Releases the bytes from ipc_reserve(), if there are any, and sends nothing. `connection` may be
 * NULL.
 */
void ipc_cancel(ipc_connection *connection);

/**
 * The cause and remedy of this thread's last error, or "" if it has had none. The text is valid
 * until the thread's next call that fails.
 */
const char *ipc_error_message(void);

/**
 * Whether this thread's last error was an IPC_DISCONNECTED that is known not to be a close: the
 * peer died, as when a shm_ring peer is killed, the connection was reset, or it ended within a
 * message. The peer may then not have sent all that it meant to. A socket or a pipe mostly cannot
 * tell a death from a close.
 */
bool ipc_error_is_abrupt(void);

/**
 * Makes an empty set that waits as `options` say.
 */
ipc_status ipc_wait_set_new(const ipc_options *options, ipc_wait_set **set);

/**
 * Adds a connection, and watches it for messages unless it only sends. Its events carry `context`,
 * which may be NULL. A handle can be in one set at a time.
 */
ipc_status ipc_wait_set_add(ipc_wait_set *set, ipc_connection *connection, void *context);

/**
 * Removes a connection from the set, and leaves it open.
 */
ipc_status ipc_wait_set_remove(ipc_wait_set *set, ipc_connection *connection);

/**
 * Starts or stops watching a connection for `interest`. After a send has found no room, watch
 * IPC_INTEREST_SEND to get one IPC_EVENT_ROOM. To leave a client's requests unread for a while,
 * stop watching IPC_INTEREST_RECV.
 */
ipc_status ipc_wait_set_watch(ipc_wait_set *set,
                              const ipc_connection *connection,
                              int interest,
                              bool watch);

/**
 * Adds a listener. When it is ready, call ipc_accept() with a timeout of 0.
 */
ipc_status ipc_wait_set_add_listener(ipc_wait_set *set, ipc_listener *listener, void *context);

/**
 * Removes a listener from the set, and leaves it open.
 */
ipc_status ipc_wait_set_remove_listener(ipc_wait_set *set, ipc_listener *listener);

/**
 * Adds a descriptor of your own. The set keeps a duplicate of it open until it is removed.
 */
ipc_status ipc_wait_set_add_fd(ipc_wait_set *set, int fd, int interest, void *context);

/**
 * Removes every entry that ipc_wait_set_add_fd() added with this descriptor number.
 */
ipc_status ipc_wait_set_remove_fd(ipc_wait_set *set, int fd);

/**
 * Waits for the next event. The bytes that ipc_recv() has lent from any member become invalid.
 */
ipc_status ipc_wait_set_wait(ipc_wait_set *set, ipc_event *event, int timeout_ms);

/**
 * For your own event loop: reports whether ipc_wait_set_wait() has work to do, and if not, the one
 * descriptor to poll for the whole set. Call it again after any call on a member.
 */
ipc_status ipc_wait_set_arm(ipc_wait_set *set, ipc_readiness *readiness);

/**
 * Makes a waker, with which other threads interrupt ipc_wait_set_wait().
 */
ipc_status ipc_wait_set_waker(const ipc_wait_set *set, ipc_waker **waker);

/**
 * Makes the set's present or next wait give IPC_EVENT_WOKEN.
 */
ipc_status ipc_wake(const ipc_waker *waker);

/**
 * Frees the waker. `waker` may be NULL.
 */
void ipc_waker_free(ipc_waker *waker);

/**
 * Frees the set, and leaves its members open. `set` may be NULL.
 */
void ipc_wait_set_close(ipc_wait_set *set);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* IPC_TRANSPORTS_H */
