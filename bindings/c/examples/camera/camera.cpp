// Publishes 30 frames to the topic "frames", each written in place. viewer.py receives them.
//
//   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
//   build/camera & python3 viewer.py

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <ipc_transports.hpp>

namespace ipc = ipc_transports;
using namespace std::chrono_literals;

// The pixels follow it.
struct Header {
    std::uint32_t number, width, height;
};

int main() try {
    const std::uint32_t width = 1920, height = 1080;
    auto camera = ipc::publisher::of_topic("frames");
    camera.wait_for_subscribers(1, 60s);
    for (std::uint32_t number = 1; number <= 30; number++) {
        auto frame = camera.reserve(sizeof(Header) + width * height);
        frame.view().as<Header>() = {number, width, height};
        std::fill_n(frame.data() + sizeof(Header), width * height,
                    static_cast<unsigned char>(number));
        frame.commit();
    }
} catch (const ipc::error &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
