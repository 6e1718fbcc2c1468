// The calls beyond plain sending and receiving, through the C++ header. It runs in an empty folder,
// and starts itself as its own peer.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>
#include <iostream>
#include <ipc_transports.hpp>

namespace ipc = ipc_transports;
using namespace std::chrono_literals;

#define CHECK(...) \
    if (!(__VA_ARGS__)) \
    throw std::logic_error("line " + std::to_string(__LINE__) + ": " #__VA_ARGS__)
#define THROWS(call, code, words) \
    try { \
        static_cast<void>(call); \
        CHECK(!"it succeeded"); \
    } catch (const ipc::error &error) { \
        CHECK(error.status() == code && std::strstr(error.what(), words)); \
    }

static_assert(!std::is_copy_constructible_v<ipc::connection> &&
              !std::is_copy_constructible_v<ipc::loan>);
static_assert(std::is_nothrow_move_constructible_v<ipc::connection> &&
              std::is_move_assignable_v<ipc::publisher>);
static_assert(!std::is_convertible_v<const std::string &, ipc::mutable_bytes>);
static_assert(!std::is_convertible_v<std::vector<std::string>, ipc::bytes>);
static_assert(!std::is_convertible_v<std::vector<std::string_view>, ipc::bytes>);
static_assert(!std::is_convertible_v<char (&)[4], ipc::bytes> &&
              !std::is_convertible_v<std::nullptr_t, ipc::bytes>);
static_assert(std::is_convertible_v<std::vector<std::array<float, 3>>, ipc::bytes>);

constexpr auto patience = 30s;
static std::string self;

static std::string pattern(std::size_t size) {
    std::string text(size, 0);
    for (std::size_t i = 0; i < size; i++) text[i] = static_cast<char>(i % 251);
    return text;
}

static std::pair<ipc::connection, ipc::connection> pair(const std::string &transport,
                                                        const ipc::options &options = {}) {
    auto listener = ipc::listen(transport + ":pair.sock", options);
    auto client = std::async(std::launch::async,
                             [&, at = listener.endpoint()] { return ipc::connect(at, options); });
    auto server = listener.accept(patience);
    return {std::move(server), client.get()};
}

static void views_and_timeouts() {
    const std::array<std::uint32_t, 3> numbers{1, 2, 3};
    const double values[2] = {0.5, 1.5};
    char text[8] = "abc";
    CHECK(ipc::bytes(numbers).size() == 12 && ipc::bytes(values).size() == 16);
    CHECK(ipc::bytes("abc").size() == 3 && ipc::bytes(+text).size() == 3 &&
          ipc::mutable_bytes(text).size() == 8);
    CHECK(ipc::bytes("a\0b").size() == 1 && ipc::bytes(u8"abc").size() == 3);
    THROWS(ipc::listen(std::string("shm_ring:a\0b", 12)), IPC_INVALID_ARGUMENT, "zero byte");
    CHECK(ipc::bytes_of(values[1]).as<double>() == 1.5);
    THROWS(ipc::bytes_of(numbers[0]).as<double>(), IPC_TYPE_MISMATCH, "4 bytes");
    CHECK(ipc::timeout(1ns).milliseconds() == 1 && ipc::timeout(1.5s).milliseconds() == 1500);
    CHECK(ipc::timeout(-1s).milliseconds() == 0);
    CHECK(ipc::timeout(std::chrono::hours::max()).milliseconds() == IPC_FOREVER);
    CHECK(std::string(ipc_version()) == IPC_TRANSPORTS_VERSION);
}

static void parts_batches_and_loans(const std::string &transport) {
    auto [left, right] = pair(transport);
    left.send_parts({"head", std::string(), std::string("body")});
    left.send_batch({"a", "", "c"});
    left.send_batch(std::vector<std::string>{"d"});
    for (auto expected : {"headbody", "a", "", "c", "d"})
        CHECK(right.recv(patience).text() == expected);

    // What was lent can be a part of the answer.
    for (std::size_t size : {10, 10, 3000, 3000, 50000, 50000}) {
        left.send(pattern(size));
        const auto request = right.recv(patience);
        right.send_parts({"re: ", request, request});
        CHECK(left.recv(patience).text() == "re: " + pattern(size) + pattern(size));
    }

    {
        auto dropped = left.reserve(100);
    }
    auto loan = left.reserve(100);
    THROWS(left.send("x"), IPC_INVALID_ARGUMENT, "ipc_commit");
    THROWS(left.try_recv(), IPC_INVALID_ARGUMENT, "ipc_commit");
    std::memcpy(loan.data(), "loan", 4);
    auto moved = std::move(loan);
    moved.commit(4);
    THROWS(moved.commit(), IPC_INVALID_ARGUMENT, "NULL");
    THROWS(left.reserve(4).commit(5), IPC_TOO_LARGE, "reserve more");
    THROWS(left.reserve(left.max_message() + 1), IPC_TOO_LARGE, "limit");
    CHECK(ipc_commit(left.get(), 0, 0) == IPC_INVALID_ARGUMENT);
    CHECK(right.recv(patience).text() == "loan" && !right.try_recv());

    auto last = left.reserve(100000);
    left.close();
    CHECK(last.size() == 0);
    THROWS(right.recv(patience), IPC_DISCONNECTED, "closed");
}

static void a_lent_part_survives_a_timeout() {
    const auto options = ipc::options().capacity(0);
    auto [left, right] = pair("shm_ring", options);
    const auto block = pattern(300000);
    int queued = 0;
    while (right.try_send(block)) queued++;
    left.send(block);
    const auto request = right.recv(patience);
    THROWS(right.send_parts({"re: ", request}, 0s), IPC_TIMED_OUT, "room");
    // Nor does a wait for room lose it, though that finds the next message.
    ipc::wait_set set;
    set.add(right, nullptr);
    THROWS(std::move(right).split(), IPC_INVALID_ARGUMENT, "wait set");
    set.watch(right, ipc::interest::send);
    left.send(std::string(block.size(), 'x'));
    while (queued--) left.recv(patience);
    while (set.wait(patience).kind != IPC_EVENT_ROOM) {
    }
    right.send_parts({"re: ", request}, patience);
    CHECK(left.recv(patience).text() == "re: " + block);
}

static void copies_and_kept_messages(const std::string &transport) {
    auto [left, right] = pair(transport);
    const auto large = pattern(3 << 20);
    auto sending = std::async(std::launch::async, [&, &left = left] {
        for (int i = 0; i < 6; i++) left.send(large);
        left.send("");
    });
    std::string small(100000, 0), whole(large.size(), 0);
    CHECK(right.recv_into(whole, patience) == large.size() && whole == large);
    // A message that does not fit waits for any kind of receive.
    THROWS(right.recv_into(small, patience), IPC_TOO_LARGE, "buffer of 100000");
    std::size_t size;
    CHECK(ipc_recv_into(right.get(), nullptr, 0, &size, 0) == IPC_TOO_LARGE &&
          size == large.size());
    ipc_readiness readiness;
    CHECK(ipc_arm_recv(right.get(), &readiness) == IPC_OK && readiness.ready);
    whole.assign(large.size(), 0);
    CHECK(right.recv_into(whole, 0s) == large.size() && whole == large);
    THROWS(right.recv_into(small, patience), IPC_TOO_LARGE, "longer one");
    CHECK(right.recv(0s).text() == large);
    THROWS(right.recv_into(small, patience), IPC_TOO_LARGE, "longer one");
    const std::array kept{right.recv_owned(0s), right.recv_owned(patience),
                          right.recv_owned(patience)};
    CHECK(right.recv_into({}, patience) == 0);
    sending.get();
    left.close();
    right.close();
    for (const auto &message : kept) CHECK(ipc::bytes(message).text() == large);
}

static void descriptors_and_credentials(const std::string &transport) {
    auto [left, right] = pair(transport);
    int ends[2];
    CHECK(pipe(ends) == 0);
    THROWS(left.send_with_fds("x", {-1}), IPC_INVALID_ARGUMENT, "open one");
    left.send_with_fds("pipe", {ends[1], ends[1]});
    left.send("none");
    std::vector<int> fds;
    CHECK(right.recv_with_fds(fds, patience).text() == "pipe" && fds.size() == 2);
    char byte = 0;
    CHECK(write(fds[1], "!", 1) == 1 && read(ends[0], &byte, 1) == 1 && byte == '!');
    CHECK(fcntl(fds[0], F_GETFD) == FD_CLOEXEC);
    for (int fd : {fds[0], fds[1], ends[0], ends[1]}) CHECK(close(fd) == 0);
    CHECK(right.recv_with_fds(fds, patience).text() == "none" && fds.empty());
    const auto peer = left.peer_credentials();
    CHECK(peer.uid == geteuid() && peer.gid == getegid() &&
          (peer.pid == 0 || peer.pid == unsigned(getpid())));
}

static void halves_and_shutdown(const std::string &transport) {
    auto [process, peer] = ipc::spawn(transport, {self, "echo"});
    auto [out, in] = std::move(peer).split();
    CHECK(!peer && ipc_send(in.get(), "", 0, 0) == IPC_UNSUPPORTED);
    ipc_readiness readiness;
    CHECK(ipc_arm_recv(out.get(), &readiness) == IPC_UNSUPPORTED);
    const auto block = pattern(100000);
    auto sending = std::async(std::launch::async, [&, out = std::move(out)]() mutable {
        for (int i = 0; i < 200; i++) out.send(block);
        out.close();
    });
    for (int i = 0; i < 200; i++) CHECK(in.recv(patience).text() == block);
    THROWS(in.recv(patience), IPC_DISCONNECTED, "closed");
    sending.get();
    CHECK(process.wait() == 0);

    auto [left, right] = pair(transport);
    auto listener = ipc::listen(transport + ":idle.sock");
    const std::array handles{left.shutdown_handle(), listener.shutdown_handle()};
    auto receiving = std::async(std::launch::async, [&left = left] { left.recv(); });
    auto accepting = std::async(std::launch::async, [&] { listener.accept(); });
    for (const auto &handle : handles) handle.shutdown();
    THROWS(receiving.get(), IPC_DISCONNECTED, "shut down");
    THROWS(accepting.get(), IPC_DISCONNECTED, "shut down");
}

static void children() {
    THROWS(ipc::spawn("shm_ring", {"false"}), IPC_CHILD_EXITED, "`ipc_connect_parent`");
    THROWS(ipc::spawn("shm_ring", {"./none"}), IPC_SYSTEM_ERROR, "none");
    THROWS(ipc::spawn("shm_ring", {}), IPC_INVALID_ARGUMENT, "argv[0]");
    auto [process, peer] = ipc::spawn("shm_ring", {self, "echo"});
    CHECK(peer.peer_credentials().pid == 0 || peer.peer_credentials().pid == process.pid());
    process.kill();
    const int status = process.wait();
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    try {
        peer.recv(patience);
        CHECK(!"it succeeded");
    } catch (const ipc::disconnected &end) {
        CHECK(end.abrupt());
    }
}

static void topics() {
    struct Pose {
        double x, y;
    };
    auto first =
        ipc::publisher::of_topic("pose", ipc::options().retain(1).message_type<Pose>("Pose"));
    first.send(ipc::bytes_of(Pose{1, 2}));
    THROWS(ipc::subscriber::of_topic("pose", ipc::delivery::every,
                                     ipc::options().message_type<int>("Pose")),
           IPC_TYPE_MISMATCH, "16 bytes");
    THROWS(ipc::subscriber::of_topic("pose", ipc::recent(0)), IPC_INVALID_ARGUMENT, "from 1");
    THROWS(ipc::publisher::bind("plain.sock", ipc::options().retain(1)), IPC_INVALID_ARGUMENT,
           "only a topic");
    auto recent = ipc::subscriber::of_topic("pose", ipc::recent(2));
    THROWS(recent.origin(), IPC_INVALID_ARGUMENT, "first");
    CHECK(recent.recv_owned(patience).view().as<Pose>().y == 2);
    CHECK(recent.origin().id == first.id() && recent.origin().uid == geteuid());

    auto second = ipc::publisher::of_topic("pose");
    second.wait_for_subscribers(1, patience);
    second.send_batch({"a", "b"});
    second.send_parts({"c", "d"});
    CHECK(recent.recv(patience).text() == "b" && recent.missed() == 1 &&
          recent.origin().id == second.id());

    std::vector<ipc::subscriber> crowd;
    for (int i = 0; i < 20; i++)
        crowd.push_back(ipc::subscriber::of_topic("pose", ipc::delivery::latest));
    second.wait_for_subscribers(21, patience);
    const auto all = second.subscribers();
    CHECK(all.size() == 21 && all[0].delivery == IPC_DELIVER_RECENT(2) && all[0].lag == 1);
    CHECK(all[20].delivery == IPC_DELIVER_LATEST && !all[20].holds_up);
    second.disconnect(all[0].id);
    THROWS(recent.recv(patience), IPC_DISCONNECTED, "");
    CHECK(recent.was_dropped() && second.subscribers().size() == 20);
    THROWS(second.shutdown_handle(), IPC_UNSUPPORTED, "connections");
    ipc_connection *out, *in;
    CHECK(ipc_split(second.get(), &out, &in) == IPC_INVALID_ARGUMENT && !out && !in);
    const auto moved = std::move(second);
    THROWS(second.id(), IPC_INVALID_ARGUMENT, "NULL");
}

/// The context of the next event, which must be of this kind.
static void *next(ipc::wait_set &set, ipc_event_kind kind = IPC_EVENT_READY) {
    const auto event = set.wait(patience);
    CHECK(event.kind == kind);
    return event.context;
}

static void a_wait_set_serves_every_kind_of_member() {
    ipc::wait_set set;
    auto listener = ipc::listen("shm_ring:set.sock", ipc::options().capacity(0));
    set.add(listener, &listener);
    auto connecting =
        std::async(std::launch::async, [] { return ipc::connect("shm_ring:set.sock"); });
    std::optional<ipc::connection> server;
    while (!server) {
        CHECK(next(set) == &listener);
        server = listener.try_accept();
    }
    set.remove(listener);
    auto client = connecting.get();
    set.add(*server, &server);
    THROWS(set.add(*server, nullptr), IPC_INVALID_ARGUMENT, "already");
    THROWS(set.remove(client), IPC_INVALID_ARGUMENT, "not in");
    THROWS(set.wait(5ms), IPC_TIMED_OUT, "event");

    // A loan keeps the set away from its connection, and loses no event.
    auto loan = server->reserve(1);
    client.send("ping");
    THROWS(set.wait(5ms), IPC_TIMED_OUT, "event");
    loan.commit();
    CHECK(next(set) == &server && server->recv(0s).text() == "ping");

    int queued = 1;
    while (server->try_send(pattern(1000))) queued++;
    set.watch(*server, ipc::interest::recv, false);
    set.watch(*server, ipc::interest::send);
    while (queued--) client.recv(patience);
    CHECK(next(set, IPC_EVENT_ROOM) == &server);

    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], "!", 1) == 1);
    set.add(ends[0], ipc::interest::recv, ends);
    CHECK(next(set) == ends);
    set.remove(ends[0]);
    CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);

    auto waking = std::async(std::launch::async, [waker = set.waker()] { waker.wake(); });
    CHECK(next(set, IPC_EVENT_WOKEN) == nullptr);

    auto publisher = ipc::publisher::bind("camera.sock");
    auto subscriber = ipc::subscriber::connect("camera.sock", ipc::delivery::every);
    set.add(subscriber, &subscriber);
    publisher.wait_for_subscribers(1, patience);
    publisher.send("frame");
    ipc_readiness readiness;
    CHECK(ipc_wait_set_arm(set.get(), &readiness) == IPC_OK && readiness.ready);
    CHECK(next(set) == &subscriber);
    // A member may be closed before its set, or outlive it.
    subscriber.close();
    CHECK(!set.try_wait());
    set = ipc::wait_set();
    set.add(*server, nullptr);
    client.send("again");
    CHECK(next(set) == nullptr && server->recv(0s).text() == "again");
}

static void refusals_are_reported() {
    std::string reason;
    const auto report = [](void *place, const char *text) {
        *static_cast<std::string *>(place) = text;
    };
    auto listener = ipc::listen("shm_ring:picky.sock", ipc::options().on_refusal(report, &reason));
    auto stranger = std::async(std::launch::async, [] { ipc::connect("unix_stream:picky.sock"); });
    for (const auto end = std::chrono::steady_clock::now() + patience; reason.empty();) {
        THROWS(listener.accept(10ms), IPC_TIMED_OUT, "");
        CHECK(std::chrono::steady_clock::now() < end);
    }
    CHECK(reason.find("unix_stream") != reason.npos);
    THROWS(stranger.get(), IPC_PROTOCOL_ERROR, "shm_ring");
#ifdef __linux__
    const auto name = "@ipc-test-" + std::to_string(getpid());
    const auto hidden =
        ipc::listen("shm_ring:" + name, ipc::options().at_is_abstract().certificates("."));
    CHECK(!std::filesystem::exists(name));
#endif
}

static int echo() try {
    for (auto parent = ipc::connect_parent();;) parent.send(parent.recv());
} catch (const ipc::disconnected &) {
    return 0;
}

int main(int argc, char **argv) try {
    if (argc > 1) return echo();
    self = argv[0];
    views_and_timeouts();
    for (auto transport : {"shm_ring", "unix_stream"}) {
        parts_batches_and_loans(transport);
        copies_and_kept_messages(transport);
        descriptors_and_credentials(transport);
        halves_and_shutdown(transport);
    }
    a_lent_part_survives_a_timeout();
    children();
    topics();
    a_wait_set_serves_every_kind_of_member();
    refusals_are_reported();
} catch (const std::exception &error) {
    std::cerr << error.what() << "\nlast error: " << ipc_error_message() << '\n';
    return 1;
}
