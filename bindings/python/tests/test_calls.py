"""recv_into, send_parts, poll and reserve, in both forms, and topics and spawn."""

import asyncio
import io
import os
import subprocess
import sys

import numpy
import pytest

import ipc_transports as ipc
from ipc_transports import aio

WORKER = "import ipc_transports as ipc; it = ipc.connect_parent(trust_peer=True); "


def test_parts_make_one_message(echo, pattern):
    for body in b"", pattern(100), pattern(300_000):
        echo.send_parts(iter([b"head", numpy.arange(4, dtype="u1")[::2], body]))
        assert echo.recv() == b"head\0\2" + body
    echo.send_parts([])
    assert echo.recv() == b"" and echo.messages_sent == 4
    with pytest.raises(TypeError):
        echo.send_parts([b"head", "text"])


def test_a_buffer_that_is_too_short_or_read_only_loses_nothing(echo, pattern):
    echo.send(pattern(100_000))
    with pytest.raises(TypeError, match="read-only"):
        echo.recv_into(bytes(100_000))
    with pytest.raises(TypeError, match="objects"):
        echo.recv_into(numpy.empty(100_000, object))
    with pytest.raises(ValueError, match="100000 bytes and the buffer 9"):
        echo.recv_into(bytearray(9))
    buffer = numpy.zeros((2, 30_000), "u2")
    assert echo.recv_into(buffer) == 100_000
    assert buffer.tobytes() == pattern(100_000) + bytes(20_000)


def test_poll_takes_nothing_and_tells_of_the_end(ends):
    sender, receiver = ends
    assert not receiver.poll() and not receiver.poll(0.001)
    sender.send_object(numpy.arange(9000))
    assert receiver.poll(None) and receiver.poll()
    assert receiver.recv_object(0).sum() == 9000 * 8999 // 2
    sender.close()
    assert receiver.poll(30)
    with pytest.raises(ConnectionResetError):
        receiver.recv()


def test_poll_keeps_descriptors(pair):
    server, client = pair()
    client.send_with_fds(b"log", [1])
    assert server.poll(30)
    _, [fd] = server.recv_with_fds(0)
    os.close(fd)


@pytest.mark.parametrize("size", [9, 300_000])
def test_a_loan_sends_what_is_committed_and_nothing_else(echo, size):
    with echo.reserve(size) as loan:
        loan.view[:4] = b"lost"
    echo.reserve(size)
    loan = echo.reserve(size)
    assert loan.view == bytes(size)
    values = numpy.ndarray(size, "u1", loan.view)
    values[2] = ord("!")
    if echo.transport == "shm_ring":
        with pytest.raises(BufferError, match="delete it"):
            loan.commit()
    del values
    with pytest.raises(ValueError, match="reserve more"):
        loan.commit(size + 1)
    loan.commit(io.BytesIO(b"hi").readinto(loan.view) + 1)
    assert echo.recv() == b"hi!" and echo.messages_sent == 1
    with pytest.raises(ValueError, match="has ended"):
        loan.view[0] = 1


def test_an_open_loan_of_shared_memory_refuses_other_sends_and_outlives_a_close(ends):
    sender, receiver = ends
    loan = sender.reserve(50_000)
    with pytest.raises(BufferError, match="a loan is open"):
        sender.send(b"early")
    loan.commit(1)
    assert receiver.recv() == b"\0"
    loan = sender.reserve(50_000)
    sender.close()
    loan.view[-1] = 1
    with pytest.raises(ipc.ClosedError):
        loan.commit()


def test_a_topic_merges_its_publishers_and_retains(stack):
    topic = ipc.Topic("robot/pose", retain=1)
    first = stack.enter_context(topic.publisher())
    first.send_object("stale")
    first.send_object("retained")
    wishes = [{}, {"latest": True}, {"recent": 2}]
    every, latest, recent = [stack.enter_context(topic.subscriber(**it)) for it in wishes]
    assert [it.recv_object(30) for it in (every, latest, recent)] == ["retained"] * 3
    assert [(it.latest, it.recent) for it in first.subscribers()] == [
        (False, None),
        (True, None),
        (False, 2),
    ]
    with topic.publisher() as second:
        for number in range(5):
            second.send_object(number)
    assert [every.recv_object(30) for _ in range(5)] == [0, 1, 2, 3, 4]
    assert [latest.recv_object(30), recent.recv_object(30), recent.missed()] == [4, 3, 3]
    assert not every.poll() and topic.path.samefile("robot/pose")
    for wrong in {"recent": 0}, {"recent": 2, "latest": True}:
        with pytest.raises(ValueError, match="recent"):
            topic.subscriber(**wrong)


@pytest.mark.parametrize("transport", ["shm_ring", "unix_stream", "tcp_nodelay"])
def test_spawn_gives_a_popen_and_a_connection(transport):
    command = [sys.executable, "-c", WORKER + "print(it.recv_object()); it.send_object(2)"]
    child, worker = ipc.spawn(command, transport=transport, trust_peer=True, stdout=subprocess.PIPE)
    with child, worker:
        worker.send_object("job")
        assert (worker.recv_object(), worker.transport) == (2, transport)
        assert child.stdout.read() == b"job\n"
    assert child.returncode == 0


def test_spawn_drops_strangers():
    stranger = (
        "import os, ipc_transports as ipc; at = 'shm_ring:' + os.environ['IPC_PARENT_ADDRESS']; "
        "mute, liar = ipc.connect(at), ipc.connect(at); liar.send(bytes(32)); "
    )
    child, worker = ipc.spawn([sys.executable, "-c", stranger + WORKER + "it.send(b'child')"])
    with child, worker:
        assert worker.recv() == b"child"


def test_spawn_reports_a_child_that_does_not_connect():
    with pytest.raises(ChildProcessError, match="status 1"):
        ipc.spawn(["false"])
    with pytest.raises(TimeoutError, match="connect_parent"):
        ipc.spawn(["sleep", "600"], connect_timeout=0.05)
    with pytest.raises(FileNotFoundError):
        ipc.spawn(["./missing"])


def test_aio_has_the_same_calls(serve, endpoint, pattern):
    async def main():
        async with await aio.connect(serve(endpoint), trust_peer=True) as server:
            assert not await server.poll() and not await server.poll(0.001)
            for sent in None, {"a": 1}, pattern(300_000):
                await server.send_object(sent)
                assert await server.recv_object() == sent
            receiving = asyncio.create_task(server.recv_object())
            await server.send_object(numpy.ones(400_000))
            assert (await receiving).sum() == 400_000

            await server.send_parts([b"a", b"b"])
            assert await server.poll(None)
            assert await server.recv_into(buffer := bytearray(3)) == 2 and buffer == b"ab\0"
            for size in 0, 9:
                await server.commit(await server.reserve(size))
                assert await server.recv() == bytes(size)

    asyncio.run(main())


def test_aio_has_topics():
    async def main():
        topic = aio.Topic("pose", retain=1)
        async with topic.subscriber(recent=8) as subscriber:
            receiving = asyncio.create_task(subscriber.recv_object())
            await asyncio.sleep(0)
            async with await topic.publisher() as publisher:
                await publisher.send_object(numpy.ones(9000))
                assert not (await receiving).flags.writeable

    asyncio.run(main())
