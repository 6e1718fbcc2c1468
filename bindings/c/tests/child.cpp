// A C++ child of the Rust peer, which answers its message in capitals.
#include <ipc_transports.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <stdexcept>
#include <string>

static void check(ipc_status status) {
    if (status != IPC_OK) throw std::runtime_error(ipc_error_message());
}

int main() {
    ipc_connection *handle;
    check(ipc_connect_parent(nullptr, &handle));
    std::unique_ptr<ipc_connection, decltype(&ipc_close)> parent(handle, ipc_close);

    const void *data;
    size_t size;
    check(ipc_recv(parent.get(), &data, &size, IPC_FOREVER));
    std::string request(static_cast<const char *>(data), size);

    ipc_fill shout = [](void *context, void *bytes, size_t) -> ptrdiff_t {
        const auto &text = *static_cast<std::string *>(context);
        std::transform(text.begin(), text.end(), static_cast<char *>(bytes), ::toupper);
        return text.size();
    };
    check(ipc_send_with(parent.get(), 100, shout, &request, IPC_FOREVER));
    return ipc_recv(parent.get(), &data, &size, IPC_FOREVER) != IPC_DISCONNECTED;
}
