cmake_minimum_required(VERSION 3.16)
project(camera CXX)

find_package(ipc_transports 0.1 CONFIG REQUIRED)

add_executable(camera camera.cpp)
target_compile_features(camera PRIVATE cxx_std_17)
target_link_libraries(camera PRIVATE ipc_transports::ipc_transports)
