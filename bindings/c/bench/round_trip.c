/* The round trips of bindings/peer/src/bench.rs, from C:
 *   round_trip pong PATH SIZE
 *   round_trip ping PATH SIZE ROUNDS */
#define _POSIX_C_SOURCE 200809L

#include <ipc_transports.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static unsigned char *patterns[3];
static size_t size;

static void fail(const char *reason) {
    fprintf(stderr, "round_trip: %s\n", reason);
    exit(1);
}

static void check(ipc_status status) {
    if (status != IPC_OK) fail(ipc_error_message());
}

static void put(ipc_connection *peer, unsigned long number) {
    check(ipc_send(peer, patterns[number % 3], size, IPC_FOREVER));
}

static ipc_status take(ipc_connection *peer, unsigned long number) {
    const void *data;
    size_t length;
    ipc_status status = ipc_recv(peer, &data, &length, IPC_FOREVER);
    if (status == IPC_OK && (length != size || memcmp(data, patterns[number % 3], size) != 0)) {
        fail("a message is wrong");
    }
    return status;
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void pong(const char *endpoint) {
    ipc_listener *listener;
    ipc_connection *client;
    ipc_status status;
    check(ipc_listen(endpoint, NULL, &listener));
    puts("ready");
    fflush(stdout);
    check(ipc_accept(listener, &client, IPC_FOREVER));
    ipc_listener_close(listener);
    for (unsigned long number = 0; (status = take(client, number)) == IPC_OK; number += 2) {
        put(client, number + 1);
    }
    if (status != IPC_DISCONNECTED) check(status);
    check(ipc_close(client));
}

static void ping(const char *endpoint, unsigned long rounds) {
    ipc_connection *server;
    double start = 0;
    check(ipc_connect(endpoint, NULL, &server));
    for (unsigned long round = 0; round < 2 * rounds; round++) {
        if (round == rounds) start = nanoseconds();
        put(server, 2 * round);
        check(take(server, 2 * round + 1));
    }
    printf("%.1f\n", (nanoseconds() - start) / (double)rounds);
    check(ipc_close(server));
}

int main(int count, char **arguments) {
    char endpoint[4096];
    if (count != 4 && count != 5) fail("give pong PATH SIZE, or ping PATH SIZE ROUNDS");
    snprintf(endpoint, sizeof endpoint, "shm_ring:%s", arguments[2]);
    size = strtoul(arguments[3], NULL, 10);
    for (size_t k = 0; k < 3; k++) {
        if (!(patterns[k] = malloc(size + 1))) fail("out of memory");
        for (size_t i = 0; i < size; i++) patterns[k][i] = (unsigned char)((i + k) % 251);
    }
    if (count == 4) {
        pong(endpoint);
    } else {
        ping(endpoint, strtoul(arguments[4], NULL, 10));
    }
    return 0;
}
