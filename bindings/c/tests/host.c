/* The C library under a host program's habits, on Linux. Each case runs in a process of its own. */
#define _GNU_SOURCE

#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define ENDS(call) CHECK((call) == IPC_DISCONNECTED)
#define STRANGER 61003

static const char *address;
static ipc_options *options;
static ipc_listener *listener;
static const char *endpoint;
static ipc_connection *near, *far;
static const void *data;
static size_t size;
static unsigned char pattern[300000];

static bool uses(const char *transport) {
    return strncmp(address, transport, strlen(transport)) == 0;
}

static pthread_t start(void *(*body)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, NULL) == 0);
    return thread;
}

static void *finish(pthread_t thread) {
    void *outcome;
    CHECK(pthread_join(thread, &outcome) == 0);
    return outcome;
}

static pid_t in_child(void (*body)(void)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(2 * PATIENCE / 1000);
        body();
        _exit(0);
    }
    return child;
}

static bool succeeds(pid_t child) {
    int status;
    return waitpid(child, &status, 0) > 0 && status == 0;
}

static void sleep_until_killed(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) pause();
}

static void end(pid_t child) {
    CHECK(kill(child, SIGKILL) == 0 && !succeeds(child));
}

static void start_listening(void) {
    OK(ipc_listen(address, options, &listener));
    OK(ipc_listener_endpoint(listener, &endpoint));
}

static void *connect_far(void *unused) {
    OK(ipc_connect(endpoint, options, &far));
    return unused;
}

static void connect_both(void) {
    pthread_t client = start(connect_far);
    OK(ipc_accept(listener, &near, PATIENCE));
    finish(client);
}

static void open_pair(void) {
    start_listening();
    connect_both();
}

static void expect_text(ipc_connection *connection, const char *text) {
    OK(ipc_recv(connection, &data, &size, PATIENCE));
    CHECK(size == strlen(text) && memcmp(data, text, size) == 0);
}

static void exchange(void) {
    OK(ipc_send(near, "there", 5, PATIENCE));
    expect_text(far, "there");
    OK(ipc_send(far, "back", 4, PATIENCE));
    expect_text(near, "back");
}

static void close_near(void) {
    OK(ipc_close(near));
}

static void close_all(void) {
    close_near();
    OK(ipc_close(far));
    ipc_listener_close(listener);
}

/* Retrying a send of lent bytes */

static size_t length;
static int fillers;

static void *send_pattern(void *unused) {
    OK(ipc_send(far, pattern, length, PATIENCE));
    return unused;
}

static void *expect_fillers_and_pattern(void *unused) {
    const void *bytes;
    size_t count;
    for (; fillers >= 0; fillers--) OK(ipc_recv(far, &bytes, &count, PATIENCE));
    CHECK(count == length && memcmp(bytes, pattern, count) == 0);
    return unused;
}

static void a_send_of_lent_bytes_can_be_tried_again(void) {
    static const size_t lengths[] = {20, 3000, sizeof pattern - 3};
    size_t i;
    for (i = 0; i < COUNT(lengths); i++) {
        ipc_readiness readiness;
        ipc_status status;
        pthread_t thread;
        int sent;
        length = lengths[i];
        open_pair();
        for (fillers = 0; ipc_send(near, pattern + 3, length, 0) == IPC_OK;) fillers++;
        thread = start(send_pattern);
        OK(ipc_recv(near, &data, &size, PATIENCE));
        /* A socket may have found more room since, and then there is nothing to try again. */
        status = ipc_send(near, data, size, 0);
        CHECK(status == IPC_TIMED_OUT || (status == IPC_OK && !uses("shm_ring")));
        OK(ipc_arm_send(near, &readiness));
        finish(thread);
        /* These take the place of the message that was lent. */
        for (sent = 0; sent < 9999 && ipc_send(far, pattern + 1, length, 0) == IPC_OK;) sent++;
        OK(ipc_arm_send(near, &readiness));
        thread = start(expect_fillers_and_pattern);
        while (status == IPC_TIMED_OUT) status = ipc_send(near, data, size, 1);
        OK(status);
        finish(thread);
        close_all();
    }
}

/* Cancellation */

static pthread_barrier_t started;
static bool finished;

/* Waits for `body`, which must get to its end although it is cancelled. */
static void expect_late_cancellation(pthread_t body) {
    CHECK(finish(body) == PTHREAD_CANCELED && finished);
    finished = false;
}

static void *now_be_cancelled(void) {
    finished = true;
    pthread_testcancel();
    return NULL;
}

static void *receive_and_close(void *unused) {
    (void)unused;
    pthread_barrier_wait(&started);
    expect_text(near, "late");
    close_near();
    return now_be_cancelled();
}

static void a_cancelled_receiver_loses_nothing(void) {
    pthread_t thread;
    open_pair();
    pthread_barrier_init(&started, NULL, 2);
    thread = start(receive_and_close);
    pthread_barrier_wait(&started);
    CHECK(pthread_cancel(thread) == 0);
    OK(ipc_send(far, "late", 4, PATIENCE));
    expect_late_cancellation(thread);
    ENDS(ipc_recv(far, &data, &size, PATIENCE));
}

static ptrdiff_t fill_at_a_cancellation_point(void *context, void *bytes, size_t capacity) {
    (void)context;
    pthread_testcancel();
    memset(bytes, 0, capacity);
    return (ptrdiff_t)capacity;
}

static void *make_every_call(void *unused) {
    ipc_connection *none;
    ipc_publisher *publisher;
    ipc_subscriber *subscriber;
    ipc_readiness readiness;
    (void)unused;
    pthread_cancel(pthread_self());
    CHECK(ipc_accept(listener, &none, 5) == IPC_TIMED_OUT);
    OK(ipc_options_set_connect_timeout(options, 5));
    CHECK(ipc_connect(endpoint, options, &none) == IPC_TIMED_OUT);
    exchange();
    CHECK(ipc_recv(near, &data, &size, 5) == IPC_TIMED_OUT);
    OK(ipc_arm_recv(near, &readiness));
    OK(ipc_send_with(near, 8, fill_at_a_cancellation_point, NULL, PATIENCE));
    OK(ipc_close(far));
    while (ipc_send(near, pattern, sizeof pattern, 5) == IPC_OK) {}
    ipc_close(near);
    ipc_listener_close(listener);

    OK(ipc_publisher_bind("p.sock", NULL, &publisher));
    OK(ipc_subscriber_connect("p.sock", IPC_DELIVER_EVERY, NULL, &subscriber));
    OK(ipc_publisher_wait_for_subscribers(publisher, 1, PATIENCE));
    OK(ipc_publisher_send(publisher, "a", 1, PATIENCE));
    OK(ipc_subscriber_recv(subscriber, &data, &size, PATIENCE));
    CHECK(ipc_subscriber_recv(subscriber, &data, &size, 5) == IPC_TIMED_OUT);
    ipc_subscriber_close(subscriber);
    ipc_publisher_close(publisher);
    return now_be_cancelled();
}

static void no_call_is_a_cancellation_point(void) {
    open_pair();
    expect_late_cancellation(start(make_every_call));
}

static void *discard_descriptors(void *unused) {
    int i;
    (void)unused;
    pthread_cancel(pthread_self());
    for (i = 0; i < 3; i++) expect_text(near, "fd");
    return now_be_cancelled();
}

static void closing_passed_descriptors_is_no_cancellation_point(void) {
    FILE *peer;
    if (!uses("shm_ring") && !uses("unix")) return;
    start_listening();
    peer = start_peer("pass", endpoint);
    OK(ipc_accept(listener, &near, PATIENCE));
    expect_late_cancellation(start(discard_descriptors));
    CHECK(pclose(peer) == 0);
}

/* Descriptors and signals */

static double cpu_seconds(void) {
    struct timespec time;
    CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) == 0);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void stop_blocking(ipc_readiness *readiness) {
    size_t i;
    for (i = 0; i < readiness->count; i++) {
        int fd = readiness->fds[i].fd;
        CHECK(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0);
    }
}

/* The pauses are the time in which the other side must not use the processor. */
static void *answer_slowly(void *unused) {
    const void *bytes;
    size_t count;
    usleep(200000);
    OK(ipc_send(far, "late", 4, PATIENCE));
    usleep(200000);
    do OK(ipc_recv(far, &bytes, &count, PATIENCE));
    while (count == 50000);
    return unused;
}

static void calls_sleep_on_descriptors_that_do_not_block(void) {
    ipc_readiness readiness;
    pthread_t thread;
    double before;
    open_pair();
    while (ipc_send(near, pattern, 50000, 0) == IPC_OK) {}
    OK(ipc_arm_send(near, &readiness));
    stop_blocking(&readiness);
    OK(ipc_arm_recv(near, &readiness));
    stop_blocking(&readiness);
    thread = start(answer_slowly);
    before = cpu_seconds();
    OK(ipc_recv(near, &data, &size, IPC_FOREVER));
    OK(ipc_send(near, pattern, 60000, IPC_FOREVER));
    CHECK(cpu_seconds() - before < 0.1);
    finish(thread);
}

static void closed_standard_streams_stay_closed(void) {
    ipc_publisher *publisher;
    ipc_subscriber *subscriber;
    ipc_readiness readiness;
    int fd, taken = 0, errors = dup(2);
    for (fd = 0; fd < 3; fd++) close(fd);
    open_pair();
    OK(ipc_listener_arm(listener, &readiness));
    exchange();
    OK(ipc_publisher_bind("p.sock", NULL, &publisher));
    OK(ipc_subscriber_connect("p.sock", IPC_DELIVER_EVERY, NULL, &subscriber));
    OK(ipc_publisher_wait_for_subscribers(publisher, 1, PATIENCE));
    OK(ipc_publisher_arm(publisher, &readiness));
    OK(ipc_publisher_send(publisher, pattern, sizeof pattern, PATIENCE));
    OK(ipc_subscriber_recv(subscriber, &data, &size, PATIENCE));
    for (fd = 0; fd < 3; fd++) taken += fcntl(fd, F_GETFD) != -1;
    dup2(errors, 2);
    CHECK(taken == 0);
}

static void a_send_to_a_closed_peer_raises_no_sigpipe(void) {
    ipc_status status;
    signal(SIGPIPE, SIG_IGN);
    open_pair();
    signal(SIGPIPE, SIG_DFL);
    OK(ipc_close(far));
    while ((status = ipc_send(near, pattern, 1000, PATIENCE)) == IPC_OK) {}
    ENDS(status);
}

/* fork */

static void a_childs_close_does_not_reach_its_parent(void) {
    open_pair();
    CHECK(succeeds(in_child(close_all)));
    exchange();
    connect_both();
    exchange();
}

static void a_sleeping_child_hides_no_close(void) {
    pid_t child;
    char again[64];
    open_pair();
    address = strcpy(again, endpoint);
    child = in_child(sleep_until_killed);
    close_near();
    ENDS(ipc_recv(far, &data, &size, PATIENCE));
    CHECK(!ipc_error_is_abrupt());
    ipc_listener_close(listener);
    start_listening();
    end(child);
}

static int parent_lives[2];

static void serve_as_daemon(void) {
    char byte;
    close(parent_lives[1]);
    CHECK(read(parent_lives[0], &byte, 1) == 0);
    exchange();
    close_near();
    ENDS(ipc_recv(far, &data, &size, PATIENCE));
    connect_both();
    exchange();
    close_all();
    CHECK(access("app.sock", F_OK) != 0);
}

static void become_daemon(void) {
    open_pair();
    CHECK(pipe(parent_lives) == 0);
    in_child(serve_as_daemon);
}

static void a_daemon_takes_its_parents_handles_over(void) {
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    in_child(become_daemon);
    CHECK(succeeds(-1) && succeeds(-1));
}

/* Other processes */

static void connect_and_sleep(void) {
    connect_far(NULL);
    OK(ipc_send(far, "last", 4, PATIENCE));
    sleep_until_killed();
}

static void a_death_is_told_from_a_close(void) {
    pid_t child;
    if (!uses("shm_ring")) return;
    start_listening();
    child = in_child(connect_and_sleep);
    OK(ipc_accept(listener, &near, PATIENCE));
    expect_text(near, "last");
    end(child);
    ENDS(ipc_recv(near, &data, &size, PATIENCE));
    CHECK(ipc_error_is_abrupt());
    CHECK(ipc_accept(listener, &far, 0) == IPC_TIMED_OUT && !ipc_error_is_abrupt());
}

static void send_as_stranger(void) {
    CHECK(setgroups(0, NULL) == 0 && setgid(STRANGER) == 0 && setuid(STRANGER) == 0);
    connect_far(NULL);
    OK(ipc_send(far, pattern, sizeof pattern, PATIENCE));
    OK(ipc_close(far));
}

static bool is_in_shared_memory(const void *bytes) {
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long from, to, at = (unsigned long)bytes;
    char rights[5] = "";
    while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &from, &to, rights) == 3 && (at < from || at >= to)) {}
    fclose(maps);
    return rights[3] == 's';
}

static void a_strangers_message_is_copied_unless_it_is_trusted(void) {
    int trust;
    if (!uses("shm_ring") || geteuid() != 0) return;
    CHECK(chmod(".", 0711) == 0);
    OK(ipc_options_set_group(options, STRANGER));
    for (trust = 0; trust < 2; trust++) {
        pid_t child;
        OK(ipc_options_set_trust_peer(options, trust));
        start_listening();
        child = in_child(send_as_stranger);
        OK(ipc_accept(listener, &near, PATIENCE));
        OK(ipc_recv(near, &data, &size, PATIENCE));
        CHECK(is_in_shared_memory(data) == trust && succeeds(child));
        ipc_listener_close(listener);
    }
}

int main(void) {
    static const char *const addresses[] = {
        "shm_ring:app.sock",   "unix_stream:app.sock",    "unix_datagram:app.sock",
        "named_pipe:app.sock", "tcp_nodelay:127.0.0.1:0", "udp:127.0.0.1:0",
    };
#define CASE(body) {#body, body}
    static const struct {
        const char *name;
        void (*body)(void);
    } cases[] = {
        CASE(a_send_of_lent_bytes_can_be_tried_again),
        CASE(a_cancelled_receiver_loses_nothing),
        CASE(no_call_is_a_cancellation_point),
        CASE(closing_passed_descriptors_is_no_cancellation_point),
        CASE(calls_sleep_on_descriptors_that_do_not_block),
        CASE(closed_standard_streams_stay_closed),
        CASE(a_send_to_a_closed_peer_raises_no_sigpipe),
        CASE(a_childs_close_does_not_reach_its_parent),
        CASE(a_sleeping_child_hides_no_close),
        CASE(a_daemon_takes_its_parents_handles_over),
        CASE(a_death_is_told_from_a_close),
        CASE(a_strangers_message_is_copied_unless_it_is_trusted),
    };
    size_t i, j;
    int failures = 0;
    for (i = 0; i < sizeof pattern; i++) pattern[i] = (unsigned char)(i % 251);
    OK(ipc_options_new(&options));
    for (i = 0; i < COUNT(cases); i++) {
        for (j = 0; j < COUNT(addresses); j++) {
            address = addresses[j];
            if (succeeds(in_child(cases[i].body))) continue;
            fprintf(stderr, "%s failed on %s\n", cases[i].name, address);
            failures++;
        }
    }
    ipc_options_free(options);
    return failures > 0;
}
