"""Each system's way to send a message, and to receive one and check every byte of it."""

import ctypes
import multiprocessing.connection
import os
import socket
from collections.abc import Callable
from dataclasses import dataclass

import iceoryx2
import zmq

import ipc_transports as ipc
from turns import keep_freed_memory


@dataclass
class End:
    """One side of an open channel."""

    send: Callable[[bytes], object]
    # Receives a message, and says whether it is this one. `bytes.startswith` takes any buffer and
    # uses memcmp, whereas `==` on a memoryview goes byte by byte.
    receives: Callable[[bytes], bool]


def connection(path: str, is_server: bool) -> ipc.Connection:
    if is_server:
        with ipc.listen(f"shm_ring:{path}") as listener:
            return listener.accept()
    return ipc.connect(f"shm_ring:{path}", wait_for_listener=True)


def ours_copied(path: str, _size: int, is_server: bool) -> End:
    peer = connection(path, is_server)
    return End(peer.send, lambda expected: peer.recv() == expected)


def ours_owned(path: str, _size: int, is_server: bool) -> End:
    peer = connection(path, is_server)

    def receives(expected: bytes) -> bool:
        view = peer.recv_owned()
        return len(view) == len(expected) and expected.startswith(view)

    return End(peer.send, receives)


def pipe(path: str, _size: int, is_server: bool) -> End:
    """What multiprocessing.Pipe() makes on Unix: a Connection over a stream socket."""
    with connection(path, is_server) as setup:
        if is_server:
            ours, theirs = socket.socketpair()
            with theirs:
                setup.send_with_fds(b"", [theirs])
            fd = ours.detach()
        else:
            _, [fd] = setup.recv_with_fds()
    peer = multiprocessing.connection.Connection(fd)
    return End(peer.send_bytes, lambda expected: peer.recv_bytes() == expected)


def pipe_without_page_faults(path: str, size: int, is_server: bool) -> End:
    keep_freed_memory()
    return pipe(path, size, is_server)


def _zeromq(path: str, is_server: bool) -> zmq.SyncSocket:
    keep_freed_memory()
    peer = zmq.Context.instance().socket(zmq.PAIR)
    (peer.bind if is_server else peer.connect)(f"ipc://{path}")
    return peer


def zeromq_copied(path: str, _size: int, is_server: bool) -> End:
    peer = _zeromq(path, is_server)
    return End(peer.send, lambda expected: peer.recv() == expected)


def zeromq_frames(path: str, _size: int, is_server: bool) -> End:
    peer = _zeromq(path, is_server)

    def receives(expected: bytes) -> bool:
        frame = peer.recv(copy=False)
        return len(frame) == len(expected) and expected.startswith(frame)

    return End(lambda message: peer.send(message, copy=False), receives)


def iceoryx2_spinning(path: str, size: int, is_server: bool) -> End:
    """Payloads of a fixed size and raw pointers, which skip the package's Python wrappers."""
    iceoryx2.set_log_level(iceoryx2.LogLevel.Error)
    array = ctypes.c_uint8 * size

    class Payload(ctypes.Structure):
        _fields_ = (("bytes", array),)

    node = iceoryx2.NodeBuilder.new().create(iceoryx2.ServiceType.Ipc)

    def service(to_server: bool) -> iceoryx2.PortFactoryPublishSubscribe:
        name = iceoryx2.ServiceName.new(f"{os.path.abspath(path)}/{to_server}")
        builder = node.service_builder(name).publish_subscribe(Payload)
        return builder.max_publishers(1).max_subscribers(1).history_size(0).open_or_create()

    # The connection keeps the two sides from making the services at once, or sending too early.
    with connection(path, is_server) as setup:
        if not is_server:
            setup.recv()
        subscriber = service(is_server).subscriber_builder().create()
        publisher = service(not is_server).publisher_builder().create()
        setup.send(b"")
        if is_server:
            setup.recv()
    loan, receive = publisher.loan_uninit, subscriber.receive
    memmove, at = ctypes.memmove, array.from_address

    def send(message: bytes) -> None:
        sample = loan()
        memmove(sample.payload_ptr, message, size)
        sample.assume_init().send()

    def receives(expected: bytes) -> bool:
        while (sample := receive()) is None:
            pass
        return expected.startswith(at(sample.payload_ptr))

    return End(send, receives)


def remove_leftovers() -> None:
    """Killed processes leave iceoryx2's files behind, and making a node removes them."""
    iceoryx2.set_log_level(iceoryx2.LogLevel.Error)
    iceoryx2.NodeBuilder.new().create(iceoryx2.ServiceType.Ipc)


Opener = Callable[[str, int, bool], End]

# Where a system has two ways, both are measured and the faster one counts.
SYSTEMS: dict[str, list[Opener]] = {
    "ipc_transports": [ours_copied, ours_owned],
    "multiprocessing.Pipe": [pipe],
    "multiprocessing.Pipe, malloc tuned": [pipe_without_page_faults],
    "iceoryx2, spinning": [iceoryx2_spinning],
    "pyzmq over ipc://": [zeromq_copied, zeromq_frames],
}
