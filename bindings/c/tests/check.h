/* What the test programs share. */
#include <ipc_transports.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE 30000

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "line %d: %s\nlast error: %s\n", __LINE__, #condition, \
                    ipc_error_message()); \
            exit(1); \
        } \
    } while (0)
#define OK(call) CHECK((call) == IPC_OK)
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(ipc_error_message(), words))

/* Starts the Rust peer, whose path is in $PEER. */
static FILE *start_peer(const char *role, const char *rest) {
    char command[256];
    FILE *peer;
    snprintf(command, sizeof command, "exec \"$PEER\" %s %s", role, rest);
    CHECK((peer = popen(command, "r")) != NULL);
    return peer;
}
