/* The C library against a Rust peer, whose path is in $PEER. It runs in an empty folder. */
#define _XOPEN_SOURCE 700

#include <ipc_transports.h>
#include <sys/ipc.h> /* Its names start with IPC_ too. */

#include "check.h"

#define LARGE (3 << 20)
#define REFUSED(call) FAILS(call, IPC_INVALID_ARGUMENT, "is NULL")

static unsigned char pattern[LARGE];
static const void *data;
static size_t size;

static void expect_line(FILE *peer, const char *expected) {
    char line[64];
    CHECK(fgets(line, sizeof line, peer) && strcmp(line, expected) == 0);
}

static void expect_pattern(ipc_connection *connection, size_t length) {
    OK(ipc_recv(connection, &data, &size, PATIENCE));
    CHECK(size == length && memcmp(data, pattern, size) == 0);
}

/* Writes as many bytes as the context says, or as many as fit. */
static ptrdiff_t fill(void *context, void *bytes, size_t capacity) {
    ptrdiff_t length = context ? *(ptrdiff_t *)context : (ptrdiff_t)capacity;
    CHECK((uintptr_t)bytes % 8 == 0);
    memcpy(bytes, pattern, capacity);
    return length;
}

static void sleep_on(ipc_readiness *readiness) {
    int timeout = readiness->timeout_ms;
    int events = poll(readiness->fds, readiness->count, timeout == IPC_FOREVER ? PATIENCE : timeout);
    CHECK(events > 0 || timeout != IPC_FOREVER);
}

static void messages_come_back(ipc_connection *connection) {
    static const size_t sizes[] = {0, 1, 24, 25, 4096, 4097, 300000, LARGE};
    size_t i;
    for (i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        OK(ipc_send(connection, sizes[i] ? pattern : NULL, sizes[i], PATIENCE));
        expect_pattern(connection, sizes[i]);
        OK(ipc_send(connection, data, size, PATIENCE)); /* the bytes that were just lent */
        expect_pattern(connection, sizes[i]);
        OK(ipc_send_with(connection, sizes[i], fill, NULL, PATIENCE));
        expect_pattern(connection, sizes[i]);
    }
}

static void refusals_lose_nothing(ipc_connection *connection) {
    ptrdiff_t length = IPC_SEND_NOTHING;
    size_t limit;
    OK(ipc_max_message(connection, &limit));
    CHECK(limit == LARGE);
    FAILS(ipc_send_with(connection, limit + 1, fill, NULL, 0), IPC_TOO_LARGE, "past the limit");
    CHECK(strstr(ipc_error_message(), "`ipc_options_set_max_message`"));
    FAILS(ipc_send(connection, pattern, (size_t)-1, 0), IPC_TOO_LARGE, "past the limit");
    OK(ipc_send_with(connection, 100, fill, &length, PATIENCE));
    length = 101;
    FAILS(ipc_send_with(connection, 100, fill, &length, PATIENCE), IPC_TOO_LARGE, "101");
    FAILS(ipc_recv(connection, &data, &size, 10), IPC_TIMED_OUT, "timed out");
    CHECK(data == NULL && size == 0);
    length = 7;
    OK(ipc_send_with(connection, 100, fill, &length, PATIENCE));
    REFUSED(ipc_recv(connection, NULL, &size, PATIENCE));
    REFUSED(ipc_recv(connection, &data, NULL, PATIENCE));
    REFUSED(ipc_send(connection, NULL, 1, 0));
    REFUSED(ipc_send_with(connection, 1, NULL, NULL, 0));
    REFUSED(ipc_max_message(connection, NULL));
    REFUSED(ipc_arm_recv(connection, NULL));
    expect_pattern(connection, 7);
}

static void an_event_loop_works(ipc_connection *connection) {
    ipc_readiness readiness;
    ipc_status status;
    OK(ipc_arm_recv(connection, &readiness));
    CHECK(!readiness.ready && readiness.count > 0);
    while ((status = ipc_send(connection, pattern, LARGE, 0)) == IPC_TIMED_OUT) {
        OK(ipc_arm_send(connection, &readiness));
        sleep_on(&readiness);
    }
    OK(status);
    while ((status = ipc_recv(connection, &data, &size, 0)) == IPC_TIMED_OUT) {
        OK(ipc_arm_recv(connection, &readiness));
        sleep_on(&readiness);
    }
    CHECK(status == IPC_OK && size == LARGE && memcmp(data, pattern, size) == 0);
}

static void test_transport(const char *address, int wait) {
    ipc_options *options;
    ipc_listener *listener, *second;
    ipc_connection *connection;
    ipc_readiness readiness;
    ipc_status status;
    const char *endpoint;
    FILE *peer;

    OK(ipc_options_new(&options));
    OK(ipc_options_set_wait(options, wait));
    OK(ipc_options_set_max_message(options, 1 << 30));
    OK(ipc_options_set_max_message(options, LARGE));
    FAILS(ipc_options_set_max_message(options, (1 << 30) + 1), IPC_INVALID_ARGUMENT, "1 GiB");
    OK(ipc_listen(address, options, &listener));
    ipc_options_free(options);
    OK(ipc_listener_endpoint(listener, &endpoint));
    FAILS(ipc_listen(endpoint, NULL, &second), IPC_ADDRESS_IN_USE, "another listener");
    CHECK(second == NULL);
    peer = start_peer("echo", endpoint);
    while ((status = ipc_accept(listener, &connection, 0)) == IPC_TIMED_OUT) {
        OK(ipc_listener_arm(listener, &readiness));
        sleep_on(&readiness);
    }
    OK(status);
    ipc_listener_close(listener);

    messages_come_back(connection);
    refusals_lose_nothing(connection);
    an_event_loop_works(connection);
    OK(ipc_close(connection));
    CHECK(pclose(peer) == 0);
}

static void test_publisher(void) {
    ipc_publisher *publisher;
    ipc_readiness readiness;
    FILE *peer;
    OK(ipc_publisher_bind("c.sock", NULL, &publisher));
    FAILS(ipc_publisher_wait_for_subscribers(publisher, 1, 0), IPC_TIMED_OUT, "subscribers");
    peer = start_peer("subscribe", "c.sock");
    OK(ipc_publisher_wait_for_subscribers(publisher, 1, PATIENCE));
    OK(ipc_publisher_arm(publisher, &readiness));
    CHECK(readiness.ready);
    OK(ipc_publisher_send(publisher, pattern, 4, PATIENCE));
    OK(ipc_publisher_send_with(publisher, 251, fill, NULL, PATIENCE));
    ipc_publisher_close(publisher);
    expect_line(peer, "4 6\n");
    expect_line(peer, "251 31375\n");
    CHECK(pclose(peer) == 0);
}

static void test_subscriber(void) {
    FILE *peer = start_peer("publish", "rust.sock 100 5000");
    ipc_subscriber *subscriber;
    ipc_readiness readiness;
    ipc_status status;
    ipc_options *options;
    int count = 0;
    OK(ipc_options_new(&options));
    OK(ipc_options_set_wait_for_listener(options, true));
    OK(ipc_options_set_connect_timeout(options, PATIENCE));
    OK(ipc_subscriber_connect("rust.sock", IPC_DELIVER_EVERY, options, &subscriber));
    ipc_options_free(options);
    while ((status = ipc_subscriber_recv(subscriber, &data, &size, 0)) != IPC_DISCONNECTED) {
        if (status == IPC_TIMED_OUT) {
            OK(ipc_subscriber_arm(subscriber, &readiness));
            sleep_on(&readiness);
        } else {
            CHECK(status == IPC_OK && size == 5000 && ((const char *)data)[4999] == count++);
        }
    }
    CHECK(count == 100 && pclose(peer) == 0);
    ipc_subscriber_close(subscriber);
}

static void test_backlog(void) {
    ipc_options *options;
    ipc_publisher *publisher;
    ipc_subscriber *every, *latest;
    uint64_t missed;
    OK(ipc_options_new(&options));
    OK(ipc_options_set_backlog(options, 2, 1 << 20));
    OK(ipc_publisher_bind("c.sock", options, &publisher));
    OK(ipc_subscriber_connect("c.sock", IPC_DELIVER_EVERY, options, &every));
    OK(ipc_subscriber_connect("c.sock", IPC_DELIVER_LATEST, options, &latest));
    OK(ipc_publisher_wait_for_subscribers(publisher, 2, PATIENCE));
    OK(ipc_publisher_send(publisher, "a", 1, 0));
    OK(ipc_publisher_send(publisher, "b", 1, 0));
    FAILS(ipc_publisher_send(publisher, "c", 1, 0), IPC_TIMED_OUT, "room");
    OK(ipc_subscriber_recv(latest, &data, &size, PATIENCE));
    CHECK(size == 1 && *(const char *)data == 'b');
    OK(ipc_subscriber_missed(latest, &missed));
    CHECK(missed == 1);
    ipc_subscriber_close(every);
    ipc_subscriber_close(latest);
    ipc_publisher_close(publisher);
    ipc_options_free(options);
}

static void test_bad_arguments(void) {
    ipc_connection *connection;
    ipc_listener *listener;
    ipc_publisher *publisher;
    ipc_subscriber *subscriber;
    ipc_readiness readiness;
    const char *text;
    uint64_t count;

    FAILS(ipc_connect("shm_ring:none.sock", NULL, &connection), IPC_NO_LISTENER, "none.sock");
    FAILS(ipc_connect("app.sock", NULL, &connection), IPC_INVALID_ADDRESS, "NAME:ADDRESS");
    FAILS(ipc_connect("shm_ring:\xff", NULL, &connection), IPC_INVALID_ADDRESS, "UTF-8");
    FAILS(ipc_listen("pigeon:roof", NULL, &listener), IPC_UNSUPPORTED, "shm_ring");
    FAILS(ipc_options_set_wait(NULL, 9), IPC_INVALID_ARGUMENT, "IPC_WAIT_");
    FAILS(ipc_subscriber_connect("x", 9, NULL, &subscriber), IPC_INVALID_ARGUMENT, "IPC_DELIVER_");

    REFUSED(ipc_options_new(NULL));
    REFUSED(ipc_options_set_wait(NULL, IPC_WAIT_SPIN));
    REFUSED(ipc_options_set_max_message(NULL, 1));
    REFUSED(ipc_options_set_connect_timeout(NULL, 1));
    REFUSED(ipc_options_set_wait_for_listener(NULL, true));
    REFUSED(ipc_options_set_group(NULL, 1));
    REFUSED(ipc_options_set_trust_peer(NULL, true));
    REFUSED(ipc_options_set_spin_limit(NULL, 50));
    REFUSED(ipc_options_set_capacity(NULL, 4096));
    REFUSED(ipc_options_set_socket_buffer(NULL, 1));
    REFUSED(ipc_options_set_max_subscribers(NULL, 1));
    REFUSED(ipc_options_set_backlog(NULL, 1, 1));
    REFUSED(ipc_listen(NULL, NULL, &listener));
    REFUSED(ipc_listen("shm_ring:x", NULL, NULL));
    REFUSED(ipc_listener_endpoint(NULL, &text));
    REFUSED(ipc_listener_arm(NULL, &readiness));
    REFUSED(ipc_accept(NULL, &connection, 0));
    REFUSED(ipc_connect(NULL, NULL, &connection));
    REFUSED(ipc_connect("shm_ring:x", NULL, NULL));
    REFUSED(ipc_connect_parent(NULL, NULL));
    REFUSED(ipc_max_message(NULL, &size));
    REFUSED(ipc_send(NULL, "", 0, 0));
    REFUSED(ipc_send_with(NULL, 1, fill, NULL, 0));
    REFUSED(ipc_recv(NULL, &data, &size, 0));
    REFUSED(ipc_arm_recv(NULL, &readiness));
    REFUSED(ipc_arm_send(NULL, &readiness));
    REFUSED(ipc_publisher_bind(NULL, NULL, &publisher));
    REFUSED(ipc_publisher_wait_for_subscribers(NULL, 1, 0));
    REFUSED(ipc_publisher_send(NULL, "", 0, 0));
    REFUSED(ipc_publisher_send_with(NULL, 1, fill, NULL, 0));
    REFUSED(ipc_publisher_arm(NULL, &readiness));
    REFUSED(ipc_subscriber_connect(NULL, IPC_DELIVER_EVERY, NULL, &subscriber));
    REFUSED(ipc_subscriber_recv(NULL, &data, &size, 0));
    REFUSED(ipc_subscriber_missed(NULL, &count));
    REFUSED(ipc_subscriber_arm(NULL, &readiness));

    REFUSED(ipc_send_parts(NULL, NULL, 0, 0));
    REFUSED(ipc_send_batch(NULL, NULL, 0));
    REFUSED(ipc_send_with_fds(NULL, "", 0, NULL, 0, 0));
    REFUSED(ipc_reserve(NULL, 1, NULL, 0));
    REFUSED(ipc_commit(NULL, 0, 0));
    REFUSED(ipc_recv_into(NULL, NULL, 0, &size, 0));
    REFUSED(ipc_recv_owned(NULL, NULL, 0));
    REFUSED(ipc_recv_with_fds(NULL, &data, &size, NULL, &size, 0));
    REFUSED(ipc_split(NULL, &connection, NULL));
    REFUSED(ipc_spawn("shm_ring", NULL, NULL, NULL, &connection));
    REFUSED(ipc_shutdown(NULL));
    REFUSED(ipc_wake(NULL));
    REFUSED(ipc_wait_set_add(NULL, NULL, NULL));
    REFUSED(ipc_wait_set_arm(NULL, &readiness));
    REFUSED(ipc_topic_publisher(NULL, NULL, &publisher));
    REFUSED(ipc_publisher_subscribers(NULL, NULL, 1, &size));
    REFUSED(ipc_options_set_certificates(NULL, NULL));
    REFUSED(ipc_options_set_on_refusal(NULL, NULL, NULL));
    CHECK(!ipc_message_data(NULL) && !ipc_message_size(NULL) && !ipc_publisher_as_connection(NULL));

    ipc_cancel(NULL);
    OK(ipc_close(NULL));
    ipc_listener_close(NULL);
    ipc_publisher_close(NULL);
    ipc_subscriber_close(NULL);
    ipc_options_free(NULL);
}

int main(void) {
    size_t i;
    for (i = 0; i < LARGE; i++) pattern[i] = (unsigned char)(i % 251);
    CHECK(strcmp(ipc_error_message(), "") == 0);
    test_transport("shm_ring:app.sock", IPC_WAIT_ADAPTIVE);
    test_transport("shm_ring:app.sock", IPC_WAIT_SPIN);
    test_transport("shm_ring:app.sock", IPC_WAIT_BLOCK);
    test_transport("unix_stream:app.sock", IPC_WAIT_ADAPTIVE);
    test_transport("unix_datagram:app.sock", IPC_WAIT_BLOCK);
    test_transport("named_pipe:app.sock", IPC_WAIT_BLOCK);
    test_transport("tcp_nodelay:127.0.0.1:0", IPC_WAIT_BLOCK);
    test_transport("udp:127.0.0.1:0", IPC_WAIT_BLOCK);
    test_publisher();
    test_subscriber();
    test_backlog();
    test_bad_arguments();
    return 0;
}
