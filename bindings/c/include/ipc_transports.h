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
 * Threads: any thread may use a handle, but only one at a time. No call is a cancellation point, so
 * pthread_cancel() takes effect after the call has returned.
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

/**
 * The timeout with no limit. Any negative number means the same.
 */
#define IPC_FOREVER -1

/**
 * What an `ipc_fill` returns to send nothing.
 */
#define IPC_SEND_NOTHING -1

/**
 * A subscriber gets each message, once and in order. The publisher waits for it.
 */
#define IPC_DELIVER_EVERY 0

/**
 * A subscriber gets the newest message at each receive. The publisher never waits for it.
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
 * The outcome of a call. Later versions may add codes.
 */
typedef enum {
    /**
     * Success.
     */
    IPC_OK = 0,
    /**
     * The time ran out. Nothing was lost or delivered, and the handle still works.
     */
    IPC_TIMED_OUT = 1,
    /**
     * The peer closed the connection or died. From a receive: every message has been received.
     * ipc_error_is_abrupt() tells more.
     */
    IPC_DISCONNECTED = 2,
    /**
     * The message is past the limit. The handle still works.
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
     * A pointer is null, or a value is out of range. Nothing was done.
     */
    IPC_INVALID_ARGUMENT = 11,
    /**
     * The library has a bug. Close the handle.
     */
    IPC_INTERNAL_ERROR = 12,
} ipc_status;

/**
 * A connection to one other process. Messages arrive whole, once and in order.
 */
typedef struct ipc_connection ipc_connection;

/**
 * A claimed address that clients connect to.
 */
typedef struct ipc_listener ipc_listener;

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
 * Receives a publisher's messages.
 */
typedef struct ipc_subscriber ipc_subscriber;

/**
 * Writes a message into `bytes`, and returns its length, at most `capacity`, or IPC_SEND_NOTHING.
 * The bytes are 8-byte aligned, and may hold earlier messages. It must not use the handle or the
 * bytes that the handle last lent, and must not throw, longjmp or end the thread.
 */
typedef ptrdiff_t (*ipc_fill)(void *context, void *bytes, size_t capacity);

/**
 * What to sleep on in your own event loop, as the `_arm` calls fill it in. Arm a handle before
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

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Claims a path such as "camera.sock". A dead publisher's path is taken over.
 */
ipc_status ipc_publisher_bind(const char *path,
                              const ipc_options *options,
                              ipc_publisher **publisher);

/**
 * Waits until there are at least `count` subscribers.
 */
ipc_status ipc_publisher_wait_for_subscribers(ipc_publisher *publisher,
                                              size_t count,
                                              int timeout_ms);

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
 * Frees the path and the handle. The subscribers receive what was sent, then IPC_DISCONNECTED. It
 * takes NULL.
 */
void ipc_publisher_close(ipc_publisher *publisher);

/**
 * Subscribes to the messages that are sent after this returns. `delivery` is one of the
 * IPC_DELIVER_ constants.
 */
ipc_status ipc_subscriber_connect(const char *path,
                                  int delivery,
                                  const ipc_options *options,
                                  ipc_subscriber **subscriber);

/**
 * Waits for a message, and lends it until the next call that receives, arms or closes this
 * subscriber.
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
 * Says whether ipc_subscriber_recv() can go on, and what to sleep on if not.
 */
ipc_status ipc_subscriber_arm(ipc_subscriber *subscriber, ipc_readiness *readiness);

/**
 * Ends the subscription, and frees the handle. It takes NULL.
 */
void ipc_subscriber_close(ipc_subscriber *subscriber);

/**
 * Connects to an endpoint written NAME:ADDRESS, and waits for the listener to accept.
 */
ipc_status ipc_connect(const char *endpoint,
                       const ipc_options *options,
                       ipc_connection **connection);

/**
 * Connects to the Rust program that started this process with `spawn`.
 */
ipc_status ipc_connect_parent(const ipc_options *options, ipc_connection **connection);

/**
 * The longest message in bytes.
 */
ipc_status ipc_max_message(const ipc_connection *connection, size_t *bytes);

/**
 * Sends a message, waiting for room. After a timeout it is not delivered, and sending it again
 * carries on where that stopped. `data` may be NULL if `size` is 0. It may be what ipc_recv() has
 * just lent. If the call then fails, the loan has ended, but ipc_send() still takes the same `data`
 * for that message until it has been sent, or ipc_recv() or ipc_arm_recv() is called.
 */
ipc_status ipc_send(ipc_connection *connection, const void *data, size_t size, int timeout_ms);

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
 * Waits for a message, and lends it until the next call that sends, receives, arms or closes this
 * connection. On shared memory there is no copy, unless ipc_options_set_trust_peer() would be
 * needed to trust the peer.
 */
ipc_status ipc_recv(ipc_connection *connection, const void **data, size_t *size, int timeout_ms);

/**
 * Says whether ipc_recv() can go on, and what to sleep on if not.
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
 * How many subscribers a publisher admits: 256 by default.
 */
ipc_status ipc_options_set_max_subscribers(ipc_options *options, size_t count);

/**
 * A publisher waits while an IPC_DELIVER_EVERY subscriber has this many messages or bytes unread:
 * 1,024 and 32 MiB by default.
 */
ipc_status ipc_options_set_backlog(ipc_options *options, size_t messages, size_t bytes);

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

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* IPC_TRANSPORTS_H */
