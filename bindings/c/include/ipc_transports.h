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
#define IPC_TRANSPORTS_VERSION "0.1.0"
#define IPC_TRANSPORTS_VERSION_MAJOR 0
#define IPC_TRANSPORTS_VERSION_MINOR 1
#define IPC_TRANSPORTS_VERSION_PATCH 0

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
 * A subscriber gets the newest message that it has not yet received. The publisher never waits for it.
 */
#define IPC_DELIVER_LATEST 1

/**
 * A wait spins only when a message is likely, and otherwise sleeps. This is the default.
 */
#define IPC_WAIT_ADAPTIVE 0

/**
 * A wait never sleeps: the lowest latency, for a whole core.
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
     * The peer closed the connection or died. From a receive: every message has been received.
     * ipc_error_is_abrupt() tells more.
     */
    IPC_DISCONNECTED = 2,
    /**
     * The message is past the limit, or does not fit the buffer. The handle still works.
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
     * The operating system refused.
     */
    IPC_SYSTEM_ERROR = 10,
    /**
     * A pointer is null, a value is out of range, or the call is out of turn. Nothing was done.
     */
    IPC_INVALID_ARGUMENT = 11,
    /**
     * The library has a bug. Close the handle.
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
 * It can also stand for a half of one, a publisher or a subscriber. Those have all the calls of their
 * direction, and give IPC_UNSUPPORTED for the other.
 */
typedef struct ipc_connection ipc_connection;

/**
 * A claimed address that clients connect to.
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
 * Sends each message to all of its subscribers, by writing it to shared memory once. One thread in
 * each process admits the newcomers.
 */
typedef struct ipc_publisher ipc_publisher;

/**
 * Ends a connection or a listener. Any number of threads may use it at once, also after that has
 * been closed.
 */
typedef struct ipc_shutdown_handle ipc_shutdown_handle;

/**
 * Receives the messages of one publisher, or of all those of a topic.
 */
typedef struct ipc_subscriber ipc_subscriber;

/**
 * Lets one thread wait for any number of connections, publishers, subscribers, listeners and
 * descriptors. Members that are ready take turns, so call them with a timeout of 0. Idle ones cost
 * nothing.
 *
 * The handles stay yours, and closing one takes it out. The set and all its members count as one
 * handle, which one thread at a time may use.
 */
typedef struct ipc_wait_set ipc_wait_set;

/**
 * Ends ipc_wait_set_wait(). Any number of threads may use it at once, also after the set has been
 * closed.
 */
typedef struct ipc_waker ipc_waker;

/**
 * One subscriber of a publisher.
 */
typedef struct {
    /**
     * Its name for ipc_publisher_disconnect().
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
     * Its process, or 0 where the system does not tell.
     */
    uint32_t pid;
    /**
     * Whether a send has found no room, and there is none until this subscriber takes a message.
     */
    bool holds_up;
} ipc_subscriber_info;

/**
 * Writes a message into `bytes`, and returns its length, at most `capacity`, or IPC_SEND_NOTHING.
 * The bytes are 8-byte aligned, and may hold earlier messages. It must not use the handle, its wait
 * set or the bytes that the handle last lent, and must not throw, longjmp or end the thread.
 */
typedef ptrdiff_t (*ipc_fill)(void *context, void *bytes, size_t capacity);

/**
 * What to sleep on in your own event loop, as the `arm` calls fill it in. Arm a handle before
 * every sleep, and after any other call on it: a descriptor alone does not tell of every message.
 * Being ready can be spurious, so follow it with a call whose timeout is 0. The end of the
 * connection counts as ready.
 */
typedef struct {
    /**
     * Try the call now. `count` and `timeout_ms` are then 0.
     */
    bool ready;
    /**
     * How many of `fds` are in use.
     */
    size_t count;
    /**
     * Sleep until one of these has its `events`, then arm again. They are the same each time, and
     * may be edge-triggered. Never read, write or close them.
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
     * What the publisher says that its ipc_publisher_id() is.
     */
    uint64_t id;
    /**
     * Its process, or 0 where the system does not tell.
     */
    uint32_t pid;
    /**
     * Its user, or UINT32_MAX where the system does not tell.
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
     * The process id, or 0 where the system does not tell. Ids are reused, so decide by the others.
     */
    uint32_t pid;
} ipc_credentials;

/**
 * Hears why a client was refused. The text is valid during the call. It runs inside ipc_accept() or on
 * the library's own thread for publishers, so it must be short and thread-safe. It must not use a
 * handle, throw, longjmp or end the thread.
 */
typedef void (*ipc_refusal)(void *context, const char *reason);

/**
 * Some bytes.
 */
typedef struct {
    /**
     * The first of them. It may be NULL if there are none.
     */
    const void *data;
    /**
     * How many there are.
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
     * What the member was added with, or NULL for IPC_EVENT_WOKEN.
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
 * Adds a subscriber to a topic. From each publisher it gets the retained messages, and then those
 * that are sent after this returns. Its receives go on when publishers end. `delivery` is one of the
 * IPC_DELIVER_ values.
 */
ipc_status ipc_topic_subscriber(const char *path,
                                int delivery,
                                const ipc_options *options,
                                ipc_subscriber **subscriber);

/**
 * Claims a path such as "camera.sock" for one publisher. A dead publisher's path is taken over.
 */
ipc_status ipc_publisher_bind(const char *path,
                              const ipc_options *options,
                              ipc_publisher **publisher);

/**
 * The same publisher, for ipc_reserve(), ipc_send_parts(), a wait set and the like, or NULL for
 * NULL. Close one of the two pointers, not both.
 */
ipc_connection *ipc_publisher_as_connection(ipc_publisher *publisher);

/**
 * Its name in a subscriber's ipc_origin. It is random, and a restarted publisher gets another.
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
 * Drops a subscriber, unless it has gone already. Its next receive gives an abrupt IPC_DISCONNECTED,
 * and the messages that it holds stay intact.
 */
ipc_status ipc_publisher_disconnect(ipc_publisher *publisher,
                                    uint64_t id);

/**
 * Sends a message, waiting for IPC_DELIVER_EVERY subscribers to make room. With no subscriber it
 * succeeds, and after an error nobody gets the message. `data` may be NULL if `size` is 0.
 */
ipc_status ipc_publisher_send(ipc_publisher *publisher,
                              const void *data,
                              size_t size,
                              int timeout_ms);

/**
 * What ipc_send_with() is to a connection.
 */
ipc_status ipc_publisher_send_with(ipc_publisher *publisher,
                                   size_t capacity,
                                   ipc_fill fill,
                                   void *context,
                                   int timeout_ms);

/**
 * Says whether there is room to send, and what to sleep on if not.
 */
ipc_status ipc_publisher_arm(ipc_publisher *publisher, ipc_readiness *readiness);

/**
 * Frees the path and the handle. The subscribers receive what was sent, and then, unless they are a
 * topic's, IPC_DISCONNECTED. It takes NULL.
 */
void ipc_publisher_close(ipc_publisher *publisher);

/**
 * Subscribes to the messages that the publisher at `path` sends after this returns. `delivery` is one
 * of the IPC_DELIVER_ values.
 */
ipc_status ipc_subscriber_connect(const char *path,
                                  int delivery,
                                  const ipc_options *options,
                                  ipc_subscriber **subscriber);

/**
 * The same subscriber, for ipc_recv_owned(), ipc_recv_into(), a wait set and the like, or NULL for
 * NULL. Close one of the two pointers, not both.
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
 * The publisher of the last message.
 */
ipc_status ipc_subscriber_origin(const ipc_subscriber *subscriber, ipc_origin *origin);

/**
 * After IPC_DISCONNECTED: whether a publisher dropped this subscriber.
 */
ipc_status ipc_subscriber_was_dropped(const ipc_subscriber *subscriber, bool *was_dropped);

/**
 * Says whether ipc_subscriber_recv() can go on, and what to sleep on if not.
 */
ipc_status ipc_subscriber_arm(ipc_subscriber *subscriber, ipc_readiness *readiness);

/**
 * Ends the subscription, and frees the handle. It takes NULL.
 */
void ipc_subscriber_close(ipc_subscriber *subscriber);

/**
 * Starts a program, and waits for it to connect over `transport`, such as "shm_ring". No address is
 * needed. `argv` ends with NULL, as for execvp(), and its first string names the program. The child
 * inherits the environment and the standard streams, and calls ipc_connect_parent() or its like in
 * Rust or Python. After an error it has been killed.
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
 * Waits for the child to end. `status` is that of waitpid(), for WIFEXITED() and its like.
 */
ipc_status ipc_child_wait(ipc_child *child, int *status);

/**
 * Sends the child SIGKILL, unless it has been waited for.
 */
ipc_status ipc_child_kill(ipc_child *child);

/**
 * Frees the handle. A child that still runs goes on, and a thread reaps it. It takes NULL.
 */
void ipc_child_free(ipc_child *child);

/**
 * Connects to an endpoint written NAME:ADDRESS, and waits for the listener to accept.
 */
ipc_status ipc_connect(const char *endpoint,
                       const ipc_options *options,
                       ipc_connection **connection);

/**
 * The longest message in bytes.
 */
ipc_status ipc_max_message(const ipc_connection *connection, size_t *bytes);

/**
 * Makes two handles of one, so that one thread can send while another receives. It frees
 * `connection`, unless it gives IPC_INVALID_ARGUMENT. Take it out of its wait set first, and copy
 * what you need of the message that it has lent.
 *
 * Close both halves. Closing the sender ends that direction alone: the peer receives all that was
 * sent, then IPC_DISCONNECTED, and can still send.
 */
ipc_status ipc_split(ipc_connection *connection,
                     ipc_connection **sender,
                     ipc_connection **receiver);

/**
 * Says whether a receive can go on, and what to sleep on if not.
 */
ipc_status ipc_arm_recv(ipc_connection *connection, ipc_readiness *readiness);

/**
 * Says whether the send that last found no room can go on, and what to sleep on if not.
 */
ipc_status ipc_arm_send(ipc_connection *connection, ipc_readiness *readiness);

/**
 * Closes the connection, and frees the handle whatever it returns. The peer receives all that was
 * sent, then IPC_DISCONNECTED. Only TCP waits here, for a peer that is behind. It takes NULL.
 */
ipc_status ipc_close(ipc_connection *connection);

/**
 * Who the peer is, on a transport whose address is a path.
 */
ipc_status ipc_peer_credentials(const ipc_connection *connection, ipc_credentials *credentials);

/**
 * Makes a handle that ends the connection in both directions. Each side still receives what the
 * other had sent. To stop a thread that waits for a publisher or a subscriber, have it wait in a
 * wait set.
 */
ipc_status ipc_connection_shutdown_handle(const ipc_connection *connection,
                                          ipc_shutdown_handle **handle);

/**
 * Makes a handle that ends ipc_accept(). The listener keeps its address until it is closed, and its
 * connections live on.
 */
ipc_status ipc_listener_shutdown_handle(const ipc_listener *listener, ipc_shutdown_handle **handle);

/**
 * Makes the calls that wait, now or later, give IPC_DISCONNECTED. It does not wait, and is not for a
 * signal handler.
 */
ipc_status ipc_shutdown(const ipc_shutdown_handle *handle);

/**
 * Frees the handle, and ends nothing. It takes NULL.
 */
void ipc_shutdown_handle_free(ipc_shutdown_handle *handle);

/**
 * Claims an endpoint written NAME:ADDRESS, such as "shm_ring:app.sock" or
 * "tcp_nodelay:127.0.0.1:0". A dead listener's address is taken over.
 */
ipc_status ipc_listen(const char *endpoint, const ipc_options *options, ipc_listener **listener);

/**
 * Where clients reach the listener, with the port that was bound. The listener owns the text.
 */
ipc_status ipc_listener_endpoint(const ipc_listener *listener, const char **endpoint);

/**
 * Waits for a client to finish its handshake.
 */
ipc_status ipc_accept(ipc_listener *listener, ipc_connection **connection, int timeout_ms);

/**
 * Says whether ipc_accept() has something to do, and what to sleep on if not.
 */
ipc_status ipc_listener_arm(ipc_listener *listener, ipc_readiness *readiness);

/**
 * Frees the address and the handle. The connections that it accepted live on. It takes NULL.
 */
void ipc_listener_close(ipc_listener *listener);

/**
 * Makes a copy of the settings `from`.
 */
ipc_status ipc_options_copy(const ipc_options *from, ipc_options **options);

/**
 * Makes the default settings.
 */
ipc_status ipc_options_new(ipc_options **options);

/**
 * Frees the settings. It takes NULL, as free() does.
 */
void ipc_options_free(ipc_options *options);

/**
 * How this side waits: one of the IPC_WAIT_ constants.
 */
ipc_status ipc_options_set_wait(ipc_options *options, int wait);

/**
 * The most that IPC_WAIT_ADAPTIVE spins for a message, on average: 100 microseconds by default, and
 * at most a second.
 */
ipc_status ipc_options_set_spin_limit(ipc_options *options, uint32_t microseconds);

/**
 * How many bytes can wait in each direction of shm_ring: 4 MiB by default, and at most 1 GiB. One
 * side can set it for both; if both do, the smaller counts.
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
 * Trusts a peer that runs as another user than this process or root not to attack it. Without
 * this, a message in memory that such a peer can write to is copied before it is lent, and a
 * transport that cannot defend itself gives IPC_PERMISSION_DENIED. It admits nobody:
 * ipc_options_set_group() does that.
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
 * Says what a topic's messages are, as in ("Pose", sizeof(Pose), alignof(Pose)). A member is refused
 * while one that says otherwise is there. One that says nothing is never refused.
 */
ipc_status ipc_options_set_message_type(ipc_options *options,
                                        const char *name,
                                        size_t size,
                                        size_t alignment);

/**
 * Waits for a message, and lends it until the next call that sends, receives, arms, splits or closes this
 * connection, or uses its wait set. On shared memory there is no copy, unless
 * ipc_options_set_trust_peer() would be needed to trust the peer.
 */
ipc_status ipc_recv(ipc_connection *connection,
                    const void **data,
                    size_t *size,
                    int timeout_ms);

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
 * Waits for a message, copies it to `buffer`, and sets `size`. On shm_ring it copies a long message
 * while the peer still sends it, so after an error `buffer` may hold a part of one.
 *
 * A message that is longer than `capacity` gives IPC_TOO_LARGE with its `size`, and waits for the next
 * receive. Its descriptors are closed all the same.
 */
ipc_status ipc_recv_into(ipc_connection *connection,
                         void *buffer,
                         size_t capacity,
                         size_t *size,
                         int timeout_ms);

/**
 * Waits for a message, and returns it to keep. Holding any number of them never stalls the sender.
 * shm_ring and subscribers lend a trusted peer's long message without a copy while they have buffers
 * to spare.
 */
ipc_status ipc_recv_owned(ipc_connection *connection,
                          ipc_message **message,
                          int timeout_ms);

/**
 * The message's bytes, or NULL for NULL.
 */
const void *ipc_message_data(const ipc_message *message);

/**
 * How many bytes the message has, or 0 for NULL.
 */
size_t ipc_message_size(const ipc_message *message);

/**
 * Frees a message. It takes NULL.
 */
void ipc_message_free(ipc_message *message);

/**
 * Sends a message, waiting for room. After a timeout it is not delivered, and sending it again
 * carries on where that stopped. `data` may be NULL if `size` is 0.
 *
 * Any call that sends may be given the bytes that ipc_recv() has just lent. If it fails, you can no longer
 * read them, but can repeat it with the same pointers. That holds until the next receive or
 * ipc_arm_recv(), and across a wait set's waits.
 */
ipc_status ipc_send(ipc_connection *connection,
                    const void *data,
                    size_t size,
                    int timeout_ms);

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
 * Sends a message together with copies of up to 253 descriptors, over shm_ring, unix_stream or
 * unix_datagram. The caller keeps its own.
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
 * Lends `size` bytes to write a message in. They are 8-byte aligned, and may hold earlier messages.
 * On shared memory this waits for room, and they are the very bytes that the peer will read. Other
 * transports lend a private buffer at once, and ipc_commit() waits.
 *
 * Until ipc_commit() or ipc_cancel(), the handle refuses to send, receive or be armed, and its
 * wait set passes over it. What ipc_recv() had lent is gone, so copy what you need of it first.
 */
ipc_status ipc_reserve(ipc_connection *connection, size_t size, void **bytes, int timeout_ms);

/**
 * Sends the first `used` of the reserved bytes as one message. They are given back whatever it
 * returns. After an error, a timeout too, nothing was sent, and the message must be written again.
 */
ipc_status ipc_commit(ipc_connection *connection, size_t used, int timeout_ms);

/**
 * Gives the reserved bytes back, if there are any, and sends nothing. It takes NULL.
 */
void ipc_cancel(ipc_connection *connection);

/**
 * The cause and remedy of this thread's last error, or "" if it has had none. The text is valid
 * until the thread's next call that fails.
 */
const char *ipc_error_message(void);

/**
 * Whether this thread's last error was an IPC_DISCONNECTED that is known not to be a close: the peer
 * died, the connection was reset, or it ended within a message. A socket or a pipe mostly cannot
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
 * Takes a connection out, and leaves it open.
 */
ipc_status ipc_wait_set_remove(ipc_wait_set *set, ipc_connection *connection);

/**
 * Starts or stops watching a connection. After a send has found no room, watch IPC_INTEREST_SEND for
 * one IPC_EVENT_ROOM. Stop watching IPC_INTEREST_RECV while a client's requests must wait.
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
 * Takes a listener out, and leaves it open.
 */
ipc_status ipc_wait_set_remove_listener(ipc_wait_set *set, ipc_listener *listener);

/**
 * Adds a descriptor of your own. The set keeps a duplicate of it open until it is removed.
 */
ipc_status ipc_wait_set_add_fd(ipc_wait_set *set, int fd, int interest, void *context);

/**
 * Takes out all that was added under this descriptor's number.
 */
ipc_status ipc_wait_set_remove_fd(ipc_wait_set *set, int fd);

/**
 * Waits for the next event. That ends the loans of what the members have received.
 */
ipc_status ipc_wait_set_wait(ipc_wait_set *set, ipc_event *event, int timeout_ms);

/**
 * Says whether ipc_wait_set_wait() has something to do, and if not, names the one descriptor that
 * stands for the whole set. Call it again after any call on a member.
 */
ipc_status ipc_wait_set_arm(ipc_wait_set *set, ipc_readiness *readiness);

/**
 * Makes a handle with which other threads end a wait.
 */
ipc_status ipc_wait_set_waker(const ipc_wait_set *set, ipc_waker **waker);

/**
 * Makes the set's present or next wait give IPC_EVENT_WOKEN.
 */
ipc_status ipc_wake(const ipc_waker *waker);

/**
 * Frees the handle. It takes NULL.
 */
void ipc_waker_free(ipc_waker *waker);

/**
 * Frees the set, and leaves its members open. It takes NULL.
 */
void ipc_wait_set_close(ipc_wait_set *set);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* IPC_TRANSPORTS_H */
