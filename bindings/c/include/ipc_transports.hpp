// Messages between processes on one machine, for C++17. It wraps ipc_transports.h, whose comments
// give each call's rules.
//
// Handles can be moved and not copied, and close when they are destroyed. A call that fails throws
// an `error`. A call that waits takes a std::chrono duration as its timeout, and by default waits
// without limit.

#ifndef IPC_TRANSPORTS_HPP
#define IPC_TRANSPORTS_HPP

#include <ipc_transports.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace ipc_transports {

/// A call has failed. `what()` names the cause and the remedy.
class error : public std::runtime_error {
public:
    error(ipc_status status, const std::string &what) : std::runtime_error(what), status_(status) {}
    ipc_status status() const noexcept { return status_; }

private:
    ipc_status status_;
};

/// The time ran out. Nothing was received or delivered.
class timed_out : public error {
public:
    explicit timed_out(const std::string &what) : error(IPC_TIMED_OUT, what) {}
};

/// The peer closed the connection or died. A receive throws this only after every message has been
/// received.
class disconnected : public error {
public:
    disconnected(const std::string &what, bool abrupt)
        : error(IPC_DISCONNECTED, what), abrupt_(abrupt) {}
    /// Whether the end is known not to be a close.
    bool abrupt() const noexcept { return abrupt_; }

private:
    bool abrupt_;
};

/// Throws for any status but IPC_OK. You can also use it on your own calls to the C library.
inline void check(ipc_status status) {
    if (status == IPC_OK) return;
    if (status == IPC_TIMED_OUT) throw timed_out(ipc_error_message());
    if (status == IPC_DISCONNECTED) throw disconnected(ipc_error_message(), ipc_error_is_abrupt());
    throw error(status, ipc_error_message());
}

/// How long to wait: without a limit, or a duration, which is rounded up to a millisecond. A
/// negative one does not wait, and one of more than 24 days has no limit.
class timeout {
public:
    timeout() noexcept = default;
    template <class Rep, class Period>
    timeout(std::chrono::duration<Rep, Period> time) noexcept {
        const double ms = std::ceil(std::chrono::duration<double, std::milli>(time).count());
        ms_ = ms > INT_MAX ? IPC_FOREVER : ms > 0 ? static_cast<int>(ms) : 0;
    }
    int milliseconds() const noexcept { return ms_; }

private:
    int ms_ = IPC_FOREVER;
};

namespace detail {

template <class Range>
using item_t = std::remove_pointer_t<decltype(std::data(std::declval<Range &>()))>;

template <class T, class = void>
constexpr bool has_data = false;
template <class T>
constexpr bool has_data<T, std::void_t<decltype(std::declval<T &>().data())>> = true;

template <class T>
constexpr bool is_std_array = false;
template <class T, std::size_t Size>
constexpr bool is_std_array<std::array<T, Size>> = true;

/// Whether a value's bytes mean the same to the peer. Those of a pointer or a view do not.
template <class T>
constexpr bool is_plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> &&
                          (!has_data<T> || is_std_array<std::remove_cv_t<T>>);

template <class T>
constexpr bool is_character =
    std::is_same_v<const T, const char> || std::is_same_v<const T, const decltype(u8'a')>;

/// A contiguous range of plain values. Built-in arrays of characters have constructors of their
/// own.
template <class Range>
using if_plain_range = std::enable_if_t<is_plain<item_t<Range>> &&
                                        !(std::is_array_v<Range> && is_character<item_t<Range>>)>;

inline const char *c_string(const std::string &text) {
    if (text.find('\0') != text.npos)
        throw error(IPC_INVALID_ARGUMENT, "a name holds a zero byte; remove it");
    return text.c_str();
}

template <auto Free>
struct deleter {
    template <class T>
    void operator()(T *handle) const noexcept {
        Free(handle);
    }
};

/// Owns a handle of the C library.
template <class T, auto Free>
class handle {
public:
    /// Takes `owned` over.
    explicit handle(T *owned = nullptr) noexcept : owned_(owned) {}
    /// The raw handle, to pass to the C library. It is null after a move.
    T *get() const noexcept { return owned_.get(); }
    explicit operator bool() const noexcept { return owned_ != nullptr; }

protected:
    std::unique_ptr<T, deleter<Free>> owned_;
};

/// Calls a function whose last parameter is its result.
template <class T, class Function, class... Arguments>
T result(Function function, Arguments... arguments) {
    T value{};
    check(function(arguments..., &value));
    return value;
}

inline bool in_time(ipc_status status) {
    if (status != IPC_TIMED_OUT) check(status);
    return status == IPC_OK;
}

} // namespace detail

/// A view of bytes that somebody else owns. Like std::string_view, it keeps nothing alive.
template <class Byte>
class basic_bytes {
    template <class T>
    using like = std::conditional_t<std::is_const_v<Byte>, const T, T>;

public:
    basic_bytes() noexcept = default;
    basic_bytes(like<void> *data, std::size_t size) noexcept
        : data_(static_cast<Byte *>(data)), size_(size) {}
    /// A C string, without its final zero.
    template <class Text, std::enable_if_t<std::is_const_v<Byte> && std::is_pointer_v<Text> &&
                                               std::is_convertible_v<Text, const char *>,
                                           int> = 0>
    basic_bytes(const Text &text) noexcept : basic_bytes(text, text ? std::strlen(text) : 0) {}
    /// A string literal, up to its first zero. An array of `char` that can be changed may hold text
    /// or not, so it converts only to `mutable_bytes`. To send from one, write `bytes(array,
    /// size)`.
    template <
        class Char, std::size_t Size,
        std::enable_if_t<
            detail::is_character<Char> && std::is_const_v<Char> == std::is_const_v<Byte>, int> = 0>
    basic_bytes(Char (&array)[Size]) noexcept
        : basic_bytes(array, std::is_const_v<Char>
                                 ? std::size_t(std::find(array, array + Size, 0) - array)
                                 : Size) {}
    /// A string, a vector, an array, a span, a message or a loan.
    template <class Range, class R = std::remove_reference_t<Range>,
              class = detail::if_plain_range<R>,
              class = std::enable_if_t<std::is_convertible_v<detail::item_t<R> *, like<void> *>>>
    basic_bytes(Range &&range) noexcept
        : basic_bytes(std::data(range), std::size(range) * sizeof(detail::item_t<R>)) {}

    Byte *data() const noexcept { return data_; }
    std::size_t size() const noexcept { return size_; }
    bool empty() const noexcept { return size_ == 0; }
    Byte *begin() const noexcept { return data_; }
    Byte *end() const noexcept { return data_ + size_; }
    Byte &operator[](std::size_t index) const noexcept { return data_[index]; }
    std::string_view text() const noexcept {
        return {reinterpret_cast<const char *>(data_), size_};
    }

    /// Views the start of the bytes as a `T`, and throws if they are too short or misaligned. Every
    /// message is 8-byte aligned.
    template <class T>
    like<T> &as() const {
        static_assert(detail::is_plain<T> && alignof(T) <= 8, "T must be a plain struct");
        if (size_ < sizeof(T) || reinterpret_cast<std::uintptr_t>(data_) % alignof(T) != 0)
            throw error(IPC_TYPE_MISMATCH,
                        std::to_string(size_) + " bytes do not hold an aligned value of " +
                            std::to_string(sizeof(T)) + "; use one type on both sides");
        return *reinterpret_cast<like<T> *>(data_);
    }

private:
    Byte *data_ = nullptr;
    std::size_t size_ = 0;
};

using bytes = basic_bytes<const unsigned char>;
using mutable_bytes = basic_bytes<unsigned char>;

/// The bytes of a plain struct.
template <class T>
bytes bytes_of(const T &value) noexcept {
    static_assert(detail::is_plain<T>, "T must be a plain struct");
    return {std::addressof(value), sizeof value};
}

/// The bytes of a plain struct, as a writable view to receive into.
template <class T>
mutable_bytes mutable_bytes_of(T &value) noexcept {
    static_assert(detail::is_plain<T>, "T must be a plain struct");
    return {std::addressof(value), sizeof value};
}

/// How a call waits.
enum class wait { adaptive = IPC_WAIT_ADAPTIVE, spin = IPC_WAIT_SPIN, block = IPC_WAIT_BLOCK };

/// Settings for opening a handle, which copies them. Each setter calls the ipc_options_set_
/// function of the same name. Unlike other handles, options can be copied.
class options : public detail::handle<ipc_options, ipc_options_free> {
public:
    options() : handle(detail::result<ipc_options *>(ipc_options_new)) {}
    options(const options &from)
        : handle(detail::result<ipc_options *>(ipc_options_copy, from.get())) {}
    options &operator=(options from) noexcept {
        owned_.swap(from.owned_);
        return *this;
    }

    options &wait(ipc_transports::wait mode) {
        return set(ipc_options_set_wait, static_cast<int>(mode));
    }
    options &spin_limit(std::chrono::microseconds limit) {
        const auto count = std::clamp<std::chrono::microseconds::rep>(limit.count(), 0, UINT32_MAX);
        return set(ipc_options_set_spin_limit, static_cast<std::uint32_t>(count));
    }
    options &capacity(std::size_t size) { return set(ipc_options_set_capacity, size); }
    options &max_message(std::size_t size) { return set(ipc_options_set_max_message, size); }
    options &connect_timeout(timeout time) {
        return set(ipc_options_set_connect_timeout, time.milliseconds());
    }
    options &wait_for_listener(bool on = true) {
        return set(ipc_options_set_wait_for_listener, on);
    }
    options &group(std::uint32_t gid) { return set(ipc_options_set_group, gid); }
    options &trust_peer(bool on = true) { return set(ipc_options_set_trust_peer, on); }
    options &socket_buffer(std::size_t size) { return set(ipc_options_set_socket_buffer, size); }
    options &certificates(const std::filesystem::path &folder) {
        return set(ipc_options_set_certificates, detail::c_string(folder.native()));
    }
    options &at_is_abstract(bool on = true) { return set(ipc_options_set_at_is_abstract, on); }
    options &on_refusal(ipc_refusal report, void *context = nullptr) {
        return set(ipc_options_set_on_refusal, report, context);
    }
    options &max_subscribers(std::size_t count) {
        return set(ipc_options_set_max_subscribers, count);
    }
    options &backlog(std::size_t messages, std::size_t size) {
        return set(ipc_options_set_backlog, messages, size);
    }
    options &retain(std::size_t messages) { return set(ipc_options_set_retain, messages); }
    template <class T>
    options &message_type(const std::string &name) {
        return set(ipc_options_set_message_type, detail::c_string(name), sizeof(T), alignof(T));
    }

private:
    template <class Function, class... Values>
    options &set(Function function, Values... values) {
        check(function(get(), values...));
        return *this;
    }
};

/// A received message that can be kept, used by any thread and outlive its connection.
class message : public detail::handle<ipc_message, ipc_message_free> {
public:
    using handle::handle;
    const unsigned char *data() const noexcept {
        return static_cast<const unsigned char *>(ipc_message_data(get()));
    }
    std::size_t size() const noexcept { return ipc_message_size(get()); }
    bytes view() const noexcept { return {data(), size()}; }
    const unsigned char *begin() const noexcept { return data(); }
    const unsigned char *end() const noexcept { return data() + size(); }
};

/// The bytes of a message that has yet to be sent. Destroying it sends nothing. It is empty once it
/// has been committed, or its connection has been closed.
class loan {
public:
    loan(std::weak_ptr<ipc_connection> from, mutable_bytes room) noexcept
        : from_(std::move(from)), room_(room) {}
    loan(loan &&) noexcept = default;
    loan &operator=(loan other) noexcept {
        from_.swap(other.from_);
        room_ = other.room_;
        return *this;
    }
    ~loan() { ipc_cancel(from_.lock().get()); }

    unsigned char *data() const noexcept { return view().data(); }
    std::size_t size() const noexcept { return view().size(); }
    mutable_bytes view() const noexcept { return from_.expired() ? mutable_bytes() : room_; }

    /// Sends the first `used` bytes.
    void commit(std::size_t used, timeout time = {}) {
        check(ipc_commit(std::exchange(from_, {}).lock().get(), used, time.milliseconds()));
    }
    /// Sends all the reserved bytes.
    void commit(timeout time = {}) { commit(size(), time); }

private:
    std::weak_ptr<ipc_connection> from_;
    mutable_bytes room_;
};

/// Ends the waits of a connection or a listener from any thread.
class shutdown_handle : public detail::handle<ipc_shutdown_handle, ipc_shutdown_handle_free> {
public:
    using handle::handle;
    void shutdown() const { check(ipc_shutdown(get())); }
};

/// What connections, halves, publishers and subscribers have in common.
class basic_end : public detail::handle<ipc_connection, ipc_close> {
public:
    using handle::handle;
    ipc_credentials peer_credentials() const {
        return detail::result<ipc_credentials>(ipc_peer_credentials, get());
    }
    ipc_transports::shutdown_handle shutdown_handle() const {
        return ipc_transports::shutdown_handle(
            detail::result<ipc_shutdown_handle *>(ipc_connection_shutdown_handle, get()));
    }
    /// Closes the handle, and throws any error, which the destructor would ignore.
    void close() {
        lender_.reset();
        check(ipc_close(owned_.release()));
    }

protected:
    /// The pointer by which a loan refers to this handle. It owns nothing, and expires with the
    /// handle.
    std::weak_ptr<ipc_connection> lender() {
        if (!lender_) lender_.reset(get(), [](ipc_connection *) {});
        return lender_;
    }

private:
    std::shared_ptr<ipc_connection> lender_;
};

/// The calls that send.
template <class End>
class sends : public End {
public:
    using End::End;
    std::size_t max_message() const {
        return detail::result<std::size_t>(ipc_max_message, this->get());
    }

    void send(bytes data, timeout time = {}) {
        check(ipc_send(this->get(), data.data(), data.size(), time.milliseconds()));
    }
    /// Sends if there is room now, and says whether it did.
    [[nodiscard]] bool try_send(bytes data) {
        return detail::in_time(ipc_send(this->get(), data.data(), data.size(), 0));
    }
    /// Sends the items of a range as one message.
    template <class Parts = std::initializer_list<bytes>>
    void send_parts(const Parts &parts, timeout time = {}) {
        const auto all = list(parts);
        check(ipc_send_parts(this->get(), all.data(), all.size(), time.milliseconds()));
    }
    /// Sends each item of a range as a message.
    template <class Messages = std::initializer_list<bytes>>
    void send_batch(const Messages &messages) {
        const auto all = list(messages);
        check(ipc_send_batch(this->get(), all.data(), all.size()));
    }
    void send_with_fds(bytes data, const std::vector<int> &fds, timeout time = {}) {
        check(ipc_send_with_fds(this->get(), data.data(), data.size(), fds.data(), fds.size(),
                                time.milliseconds()));
    }
    /// Lends bytes to write a message in place.
    [[nodiscard]] loan reserve(std::size_t size, timeout time = {}) {
        void *room;
        auto from = this->lender();
        check(ipc_reserve(this->get(), size, &room, time.milliseconds()));
        return {std::move(from), {room, size}};
    }

private:
    template <class Range>
    static std::vector<ipc_bytes> list(const Range &range) {
        static_assert(std::is_lvalue_reference_v<decltype(*std::begin(range))>,
                      "the items must outlive the call; collect them in a vector first");
        std::vector<ipc_bytes> all;
        all.reserve(std::size(range));
        for (const auto &item : range) all.push_back({bytes(item).data(), bytes(item).size()});
        return all;
    }
};

/// The calls that receive. The `bytes` that they return are lent until the next call on the end or
/// its wait set.
template <class End>
class receives : public End {
public:
    using End::End;

    bytes recv(timeout time = {}) {
        ipc_bytes got;
        check(ipc_recv(this->get(), &got.data, &got.size, time.milliseconds()));
        return {got.data, got.size};
    }
    /// Returns the next message if all of it has arrived, and otherwise std::nullopt. It does not
    /// wait.
    [[nodiscard]] std::optional<bytes> try_recv() {
        ipc_bytes got;
        if (!detail::in_time(ipc_recv(this->get(), &got.data, &got.size, 0))) return std::nullopt;
        return bytes(got.data, got.size);
    }
    /// Copies the next message to `buffer`, and returns its size. If the message does not fit, this
    /// throws, and the message is kept for the next receive.
    std::size_t recv_into(mutable_bytes buffer, timeout time = {}) {
        std::size_t size;
        check(ipc_recv_into(this->get(), buffer.data(), buffer.size(), &size, time.milliseconds()));
        return size;
    }
    [[nodiscard]] message recv_owned(timeout time = {}) {
        ipc_message *kept;
        check(ipc_recv_owned(this->get(), &kept, time.milliseconds()));
        return message(kept);
    }
    /// Replaces the contents of `fds` with the message's descriptors, which are yours to close.
    bytes recv_with_fds(std::vector<int> &fds, timeout time = {}) {
        ipc_bytes got;
        std::size_t count = 0;
        fds.resize(IPC_MAX_FDS);
        const auto status = ipc_recv_with_fds(this->get(), &got.data, &got.size, fds.data(), &count,
                                              time.milliseconds());
        fds.resize(count);
        check(status);
        return {got.data, got.size};
    }
};

/// The halves of a split connection.
using sender = sends<basic_end>;
using receiver = receives<basic_end>;

/// A connection to one other process. Messages arrive whole, once and in order.
class connection : public sends<receiver> {
public:
    using sends::sends;

    /// Lets one thread send while another receives: `auto [out, in] = std::move(peer).split();`
    [[nodiscard]] std::pair<sender, receiver> split() && {
        ipc_connection *out, *in;
        const auto status = ipc_split(get(), &out, &in);
        if (status != IPC_INVALID_ARGUMENT) static_cast<void>(owned_.release());
        check(status);
        return {sender(out), receiver(in)};
    }
};

/// Connects to an endpoint written NAME:ADDRESS, such as "shm_ring:app.sock".
inline connection connect(const std::string &endpoint, const options &settings = {}) {
    return connection(
        detail::result<ipc_connection *>(ipc_connect, detail::c_string(endpoint), settings.get()));
}

/// Connects to the program that spawned this process.
inline connection connect_parent(const options &settings = {}) {
    return connection(detail::result<ipc_connection *>(ipc_connect_parent, settings.get()));
}

/// A bound address that clients connect to.
class listener : public detail::handle<ipc_listener, ipc_listener_close> {
public:
    using handle::handle;
    std::string endpoint() const {
        return detail::result<const char *>(ipc_listener_endpoint, get());
    }
    connection accept(timeout time = {}) {
        ipc_connection *client;
        check(ipc_accept(get(), &client, time.milliseconds()));
        return connection(client);
    }
    [[nodiscard]] std::optional<connection> try_accept() {
        ipc_connection *client;
        if (!detail::in_time(ipc_accept(get(), &client, 0))) return std::nullopt;
        return connection(client);
    }
    ipc_transports::shutdown_handle shutdown_handle() const {
        return ipc_transports::shutdown_handle(
            detail::result<ipc_shutdown_handle *>(ipc_listener_shutdown_handle, get()));
    }
};

/// Listens at an endpoint written NAME:ADDRESS.
inline listener listen(const std::string &endpoint, const options &settings = {}) {
    return listener(
        detail::result<ipc_listener *>(ipc_listen, detail::c_string(endpoint), settings.get()));
}

/// A process that `spawn` started. Destroying this object leaves the process running.
class child : public detail::handle<ipc_child, ipc_child_free> {
public:
    using handle::handle;
    std::uint32_t pid() const { return detail::result<std::uint32_t>(ipc_child_pid, get()); }
    /// Waits for the process to end, and returns its status as from waitpid().
    int wait() { return detail::result<int>(ipc_child_wait, get()); }
    void kill() { check(ipc_child_kill(get())); }
};

/// Starts `command`, and waits for it to call `connect_parent`.
inline std::pair<child, connection> spawn(const std::string &transport,
                                          const std::vector<std::string> &command,
                                          const options &settings = {}) {
    std::vector<char *> argv;
    for (const auto &argument : command)
        argv.push_back(const_cast<char *>(detail::c_string(argument)));
    argv.push_back(nullptr);
    ipc_child *process;
    ipc_connection *peer;
    check(ipc_spawn(detail::c_string(transport), argv.data(), settings.get(), &process, &peer));
    return {child(process), connection(peer)};
}

/// Sends each message to all of its subscribers, by writing it to shared memory once.
class publisher : public sender {
public:
    explicit publisher(ipc_publisher *owned = nullptr) noexcept
        : sender(ipc_publisher_as_connection(owned)), raw_(owned) {}
    /// Creates the only publisher at `path`.
    static publisher bind(const std::filesystem::path &path, const options &settings = {}) {
        return publisher(detail::result<ipc_publisher *>(
            ipc_publisher_bind, detail::c_string(path.native()), settings.get()));
    }
    /// Adds a publisher to the topic whose folder is `path`.
    static publisher of_topic(const std::filesystem::path &path, const options &settings = {}) {
        return publisher(detail::result<ipc_publisher *>(
            ipc_topic_publisher, detail::c_string(path.native()), settings.get()));
    }

    std::uint64_t id() { return detail::result<std::uint64_t>(ipc_publisher_id, raw()); }
    void wait_for_subscribers(std::size_t count, timeout time = {}) {
        check(ipc_publisher_wait_for_subscribers(raw(), count, time.milliseconds()));
    }
    std::vector<ipc_subscriber_info> subscribers() {
        for (std::vector<ipc_subscriber_info> all(16);;) {
            const auto room = all.size();
            all.resize(
                detail::result<std::size_t>(ipc_publisher_subscribers, raw(), all.data(), room));
            if (all.size() <= room) return all;
        }
    }
    void disconnect(std::uint64_t subscriber) {
        check(ipc_publisher_disconnect(raw(), subscriber));
    }

private:
    ipc_publisher *raw() const noexcept { return get() ? raw_ : nullptr; }
    ipc_publisher *raw_;
};

/// Which messages a subscriber gets.
enum class delivery : int { every = IPC_DELIVER_EVERY, latest = IPC_DELIVER_LATEST };

/// Delivers messages in order, but skips all except the newest `count` of the unread ones.
constexpr delivery recent(int count) noexcept {
    return static_cast<delivery>(IPC_DELIVER_RECENT(std::clamp(count, 0, 1 << 30)));
}

/// Receives the messages of one publisher, or of all those of a topic.
class subscriber : public receiver {
public:
    explicit subscriber(ipc_subscriber *owned = nullptr) noexcept
        : receiver(ipc_subscriber_as_connection(owned)), raw_(owned) {}
    /// Subscribes to the publisher that is bound to `path`.
    static subscriber connect(const std::filesystem::path &path, delivery which,
                              const options &settings = {}) {
        return subscriber(detail::result<ipc_subscriber *>(
            ipc_subscriber_connect, detail::c_string(path.native()), static_cast<int>(which),
            settings.get()));
    }
    /// Subscribes to the topic whose folder is `path`.
    static subscriber of_topic(const std::filesystem::path &path, delivery which,
                               const options &settings = {}) {
        return subscriber(
            detail::result<ipc_subscriber *>(ipc_topic_subscriber, detail::c_string(path.native()),
                                             static_cast<int>(which), settings.get()));
    }

    std::uint64_t missed() const {
        return detail::result<std::uint64_t>(ipc_subscriber_missed, raw());
    }
    ipc_origin origin() const { return detail::result<ipc_origin>(ipc_subscriber_origin, raw()); }
    bool was_dropped() const { return detail::result<bool>(ipc_subscriber_was_dropped, raw()); }

private:
    ipc_subscriber *raw() const noexcept { return get() ? raw_ : nullptr; }
    ipc_subscriber *raw_;
};

/// What a wait set watches a member for.
enum class interest { recv = IPC_INTEREST_RECV, send = IPC_INTEREST_SEND };

/// Ends a wait set's wait from any thread.
class waker : public detail::handle<ipc_waker, ipc_waker_free> {
public:
    using handle::handle;
    void wake() const { check(ipc_wake(get())); }
};

/// Lets one thread wait for many handles. You still own them and may move them, and destroying one
/// removes it from the set. An event has the `context` that its member was added with.
class wait_set : public detail::handle<ipc_wait_set, ipc_wait_set_close> {
public:
    explicit wait_set(const options &settings = {})
        : handle(detail::result<ipc_wait_set *>(ipc_wait_set_new, settings.get())) {}

    void add(basic_end &member, void *context) {
        check(ipc_wait_set_add(get(), member.get(), context));
    }
    void add(listener &member, void *context) {
        check(ipc_wait_set_add_listener(get(), member.get(), context));
    }
    void add(int fd, interest what, void *context) {
        check(ipc_wait_set_add_fd(get(), fd, static_cast<int>(what), context));
    }
    void remove(basic_end &member) { check(ipc_wait_set_remove(get(), member.get())); }
    void remove(listener &member) { check(ipc_wait_set_remove_listener(get(), member.get())); }
    void remove(int fd) { check(ipc_wait_set_remove_fd(get(), fd)); }
    void watch(basic_end &member, interest what, bool on = true) {
        check(ipc_wait_set_watch(get(), member.get(), static_cast<int>(what), on));
    }

    ipc_event wait(timeout time = {}) {
        ipc_event event;
        check(ipc_wait_set_wait(get(), &event, time.milliseconds()));
        return event;
    }
    [[nodiscard]] std::optional<ipc_event> try_wait() {
        ipc_event event;
        if (!detail::in_time(ipc_wait_set_wait(get(), &event, 0))) return std::nullopt;
        return event;
    }
    ipc_transports::waker waker() const {
        return ipc_transports::waker(detail::result<ipc_waker *>(ipc_wait_set_waker, get()));
    }
};

} // namespace ipc_transports

#endif
