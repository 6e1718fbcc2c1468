"""Which bytes a send delivers."""

import array
import asyncio
import ctypes
import io
import os

import numpy
import pytest

import ipc_transports as ipc
from ipc_transports import aio

GRID = numpy.arange(24, dtype="uint16").reshape(2, 3, 4)
DATES = numpy.arange(6).astype("datetime64[D]").reshape(2, 3)


@pytest.mark.parametrize(
    "data",
    [
        bytearray(b"abc"),
        memoryview(b"abcdef")[2:],
        memoryview(b"abcdef")[::-2],
        array.array("d", [1.5, 2.5]),
        (ctypes.c_int * 3)(1, 2, 3),
        GRID,
        GRID.T,
        numpy.asfortranarray(GRID),
        GRID[::-1, 1:, ::2],
        numpy.broadcast_to(GRID, (2, 2, 3, 4)),
        numpy.array(7),
        numpy.float32(7),
        numpy.zeros((0, 3)).T,
        numpy.array([1j, 2]),
        numpy.ones(4, dtype=[("Object", "u1"), ("P", "f8"), ("z", "c8")])[::2],
        DATES,
        DATES.T,
    ],
    ids=lambda data: type(data).__name__,
)
def test_a_buffer_of_any_layout_arrives_as_tobytes_gives_it(ends, data):
    sender, receiver = ends
    expected = data.tobytes() if hasattr(data, "tobytes") else bytes(data)
    sender.send(data)
    assert sender.try_send(data)
    assert [receiver.recv(), receiver.recv()] == [expected] * 2


def test_a_long_transposed_array_arrives_by_every_kind_of_send(serve):
    data = numpy.arange(500_000, dtype="uint32").reshape(1000, 500).T

    async def main():
        async with await aio.connect(serve("unix_stream:app.sock")) as server:
            await server.send(data)
            assert await server.recv() == data.tobytes()
            await server.send_with_fds(data, [0])
            assert await server.recv() == data.tobytes()

    asyncio.run(main())
    with ipc.connect("unix_stream:app.sock") as server:
        server.send_with_fds(data, [0])
        assert server.recv() == data.tobytes()
        with pytest.raises(ValueError, match="past the limit"):
            server.send(numpy.broadcast_to(data, (1 << 20, *data.shape)))


class Node(ctypes.Structure):
    _fields_ = (("value", ctypes.c_int), ("next", ctypes.POINTER(ctypes.c_int)))


@pytest.mark.parametrize(
    "data",
    [
        numpy.array(["x", 1], object),
        memoryview(numpy.array(["x", 1], object)),
        numpy.zeros(2, dtype=[("a", "u1"), ("b", [("c", object, 2)])]),
        numpy.zeros(2, dtype=[("when", "datetime64[D]"), ("what", object)]),
        numpy.array(["text"], dtype="T"),
        memoryview(bytes(8)).cast("P"),
        ctypes.c_char_p(b"text"),
        ctypes.c_wchar_p("text"),
        ctypes.py_object(1),
        ctypes.CFUNCTYPE(None)(print),
        Node(),
    ],
    ids=lambda data: type(data).__name__,
)
def test_pointers_are_refused(ends, data):
    sender, receiver = ends
    with pytest.raises(TypeError, match="objects or pointers"):
        sender.send(data)
    with pytest.raises(TypeError, match="bytes-like"):
        sender.send("text")
    assert receiver.try_recv() is None


@pytest.fixture(params=["shm_ring", "unix_stream", "aio shm_ring", "aio unix_stream", "broadcast"])
def filling(request, pair):
    """A send_with whose memory has held other messages, and what receives from it."""
    *is_async, kind = request.param.split()
    sender, receiver = (
        request.getfixturevalue(kind) if kind == "broadcast" else pair(f"{kind}:app.sock")
    )
    for size in [50, 8192] * 20:
        sender.send(b"\xff" * size)
        receiver.recv()
    if is_async:
        return lambda *args: asyncio.run(aio.Connection(sender).send_with(*args)), receiver
    return sender.send_with, receiver


@pytest.mark.parametrize("size", [50, 8192])
def test_a_fill_that_returns_a_count_sends_that_many_bytes(filling, size):
    send_with, receiver = filling
    send_with(size, io.BytesIO(b"hi").readinto)
    send_with(size, io.BytesIO().readinto)
    send_with(size, lambda view: numpy.int32(3))
    assert [receiver.recv() for _ in range(3)] == [b"hi", b"", bytes(3)]


@pytest.mark.parametrize("size", [50, 8192])
def test_any_other_fill_sends_all_and_no_earlier_message(filling, size):
    send_with, receiver = filling
    for result in [None, True, False, "done", numpy.zeros(2, int)]:
        send_with(size, lambda view, result=result: view.__setitem__(0, 1) or result)
        assert receiver.recv() == b"\1" + bytes(size - 1)


def test_a_fill_with_a_wrong_count_or_no_data_sends_nothing(filling):
    send_with, receiver = filling
    for count in [-1, 51, 1 << 70]:
        with pytest.raises(ValueError, match=f"returned {count},"):
            send_with(50, lambda view, count=count: count)
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with open(reading, "rb", 0) as empty, open(writing, "wb"), pytest.raises(BlockingIOError):
        send_with(50, empty.readinto)
    with pytest.raises(ValueError, match="negative"):
        send_with(-1, len)
    assert receiver.try_recv() is None
