import asyncio
import functools
import io
import itertools
import os
import random
import signal
import sys
import tempfile
import threading
import time

import pytest
import uvloop

import ipc_transports as ipc
from ipc_transports import aio


def in_loop(test):
    """Runs it on each kind of loop, in a folder of its own."""

    @functools.wraps(test)
    def run(**fixtures):
        for new_loop in asyncio.new_event_loop, uvloop.new_event_loop:
            os.chdir(tempfile.mkdtemp(dir="."))
            with asyncio.Runner(loop_factory=new_loop) as runner:
                runner.run(test(**fixtures))

    return run


async def open_pair(stack, endpoint="shm_ring:pair.sock", **options):
    async with aio.listen(endpoint, **options) as listener:
        ends = await asyncio.gather(listener.accept(), aio.connect(listener.endpoint, **options))
    return [stack.enter_context(end) for end in ends]


@pytest.mark.parametrize("mode", ["adaptive", "spin", "block"])
@in_loop
async def test_tasks_send_and_receive_at_once(serve, endpoint, pattern, mode):
    messages = [pattern(size) for size in [0, 1, 5000, 300_000, 3_000_000] * 3]

    async def receive():
        return [await server.recv() for _ in messages]

    async with await aio.connect(serve(endpoint), wait=mode) as server:
        replies, *_ = await asyncio.gather(receive(), *map(server.send, messages))
        assert replies == messages
        await server.send_with(len(messages[3]), io.BytesIO(messages[3]).readinto)
        assert bytes(await server.recv_owned()) == messages[3]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@in_loop
async def test_waiting_takes_no_thread_and_no_cpu(stack, endpoint):
    threads = set(os.listdir("/proc/self/task"))
    server, _ = await open_pair(stack, endpoint)
    start = time.thread_time()
    with pytest.raises(TimeoutError, match="waiting for a message"):
        await server.recv(timeout=0.2)
    assert time.thread_time() - start < 0.1
    assert set(os.listdir("/proc/self/task")) <= threads


@in_loop
async def test_a_cancelled_receive_loses_nothing(serve, endpoint):
    choose = random.Random(1)
    messages = [choose.randbytes(choose.choice([1, 5000, 1_000_000])) for _ in range(30)]
    replies, cancelled = [], 0
    async with await aio.connect(serve(endpoint)) as server:
        for message in messages:
            sending = asyncio.create_task(server.send(message))
            while True:
                receiving = asyncio.create_task(server.recv())
                for _ in range(choose.randrange(4)):
                    await asyncio.sleep(0)
                receiving.cancel()
                try:
                    replies.append(await receiving)
                    break
                except asyncio.CancelledError:
                    cancelled += 1
            await sending
    assert replies == messages and cancelled > 0


@in_loop
async def test_a_cancelled_send_is_never_delivered(stack, endpoint):
    server, client = await open_pair(stack, endpoint)
    sent = 0
    with pytest.raises(TimeoutError, match="room to send"):
        while True:
            await client.send(bytes([sent]) * 2_000_000, timeout=0.1)
            sent += 1
    last = asyncio.create_task(client.send(b"last"))
    assert [(await server.recv())[-1] for _ in range(sent)] == list(range(sent))
    assert await server.recv() == b"last"
    await last


@in_loop
async def test_closing_ends_the_waits_of_both_sides(stack, endpoint):
    server, client = await open_pair(stack, endpoint)
    ours = [asyncio.create_task(client.recv()) for _ in range(2)]
    await client.send(b"last")
    await asyncio.sleep(0)
    client.close()
    assert [message async for message in server] == [b"last"]
    errors = await asyncio.gather(*ours, return_exceptions=True)
    assert all(isinstance(error, ipc.ClosedError) for error in errors)


@in_loop
async def test_a_task_that_never_waits_lets_others_run(stack):
    server, client = await open_pair(stack)
    other = asyncio.create_task(asyncio.sleep(0))
    while not other.done():
        await client.send(b"ping")
        assert await server.recv(timeout=0) == b"ping"


@pytest.mark.parametrize("timeout", [None, 30])
@in_loop
async def test_clients_with_backlogs_are_served_in_turn(stack, endpoint, timeout):
    served = []

    async def serve(number, server):
        for _ in range(8):
            await server.recv(timeout)
            served.append(number)

    pairs = [await open_pair(stack, endpoint) for _ in range(3)]
    for (_, client), _ in itertools.product(pairs, range(8)):
        await client.send(b"request")
    await asyncio.gather(*(serve(number, server) for number, (server, _) in enumerate(pairs)))
    assert max(len(list(run)) for _, run in itertools.groupby(served[:18])) <= 2


@in_loop
async def test_tasks_send_in_the_order_in_which_they_called(stack):
    server, client = await open_pair(stack)
    messages = [bytes([number]) for number in range(100)]
    await asyncio.gather(*map(client.send, messages))
    assert await asyncio.gather(*(server.recv() for _ in messages)) == messages


@in_loop
async def test_a_timeout_inside_a_fill_is_not_a_lack_of_room(stack):
    _, client = await open_pair(stack)

    def fill(view):
        raise TimeoutError("the camera is slow")

    with pytest.raises(TimeoutError, match="camera"):
        await client.send_with(10, fill, timeout=30)


@in_loop
async def test_a_fill_that_is_async_sends_nothing(stack, endpoint):
    server, client = await open_pair(stack, endpoint)

    async def fill(view):
        view[:] = b"late"

    with pytest.raises(TypeError, match="cannot be async"):
        await client.send_with(4, fill)
    await client.send(b"next")
    assert await server.recv() == b"next"


@in_loop
async def test_a_listener_gives_rust_clients(rust):
    async with await aio.listen("shm_ring:app.sock") as listener:
        with pytest.raises(TimeoutError, match="a client"):
            await listener.accept(timeout=0)
        rust("echo", listener.endpoint)
        async with await anext(listener) as client:
            await client.send(b"ping")
            assert await client.recv() == b"ping"
    with pytest.raises(ConnectionRefusedError):
        await aio.connect("shm_ring:app.sock")


@in_loop
async def test_a_publisher_waits_for_a_subscriber_in_the_same_loop():
    messages = [bytes([number]) * 1000 for number in range(100)]

    async def publish():
        async with aio.Publisher("camera.sock", backlog=2) as publisher:
            await publisher.wait_for_subscribers(1)
            with pytest.raises(TimeoutError, match="waiting for subscribers"):
                await publisher.wait_for_subscribers(2, timeout=0)
            for message in messages[:50]:
                await publisher.send(message)
            for message in messages[50:]:
                await publisher.send_with(1000, io.BytesIO(message).readinto)

    with pytest.raises(TypeError, match="aio.subscribe"):
        aio.Subscriber("camera.sock")
    publishing = asyncio.create_task(publish())
    async with await aio.subscribe("camera.sock", wait_for_listener=True) as subscriber:
        assert [message async for message in subscriber] == messages
    await publishing


@in_loop
async def test_connecting_waits_for_a_listener_and_passes_descriptors(stack):
    connecting = asyncio.create_task(aio.connect("shm_ring:app.sock", wait_for_listener=True))
    await asyncio.sleep(0)
    with aio.listen("shm_ring:app.sock") as listener:
        server = stack.enter_context(await listener.accept())
    client = stack.enter_context(await connecting)
    assert server.peer_credentials().uid == os.geteuid()
    receiving = asyncio.create_task(server.recv_with_fds())
    with tempfile.TemporaryFile() as file:
        await client.send_with_fds(b"notes", iter([file]))
        message, [fd] = await receiving
        assert message == b"notes" and os.path.sameopenfile(fd, file.fileno())
    os.close(fd)


def test_one_connection_serves_one_loop_after_another(ring):
    server = aio.Connection(ring)

    async def exchange():
        *replies, _, _ = await asyncio.gather(
            server.recv(), server.recv(), server.send(b"one"), server.send(b"two")
        )
        assert replies == [b"one", b"two"]

    asyncio.run(exchange())
    asyncio.run(exchange())


def test_a_task_in_a_stopped_loop_holds_nobody_up(pair, pattern):
    server, client = map(aio.Connection, pair("unix_stream:app.sock"))
    long = pattern(5_000_000)

    async def exchange():
        return (await asyncio.gather(server.recv(), client.send(b"between")))[0]

    with asyncio.Runner() as stopped:
        sending = stopped.get_loop().create_task(client.send(long))
        stopped.run(asyncio.sleep(0))
        assert asyncio.run(exchange()) == b"between"
        assert stopped.run(server.recv()) == long and sending.done()


def test_loops_in_threads_share_a_connection(echo, pool):
    server = aio.Connection(echo)

    async def send(shade):
        for _ in range(5):
            await server.send(bytes([shade]) * 1_000_000)

    async def receive():
        return [await server.recv() for _ in range(5)]

    receivers = [pool.submit(asyncio.run, receive()) for _ in range(3)]
    list(pool.map(asyncio.run, map(send, range(3))))
    replies = sorted(reply for receiver in receivers for reply in receiver.result())
    assert replies == [bytes([shade]) * 1_000_000 for shade in range(3) for _ in range(5)]

    waits = [pool.submit(asyncio.run, server.recv()) for _ in range(2)]
    with pytest.raises(TimeoutError):
        waits[0].result(0.05)
    server.close()
    assert all(isinstance(wait.exception(), ipc.ClosedError) for wait in waits)


def test_ctrl_c_leaves_the_message_for_the_next_loop(pair):
    server, client = pair()
    server = aio.Connection(server)

    def interrupt():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        client.send(b"one")

    async def receive():
        asyncio.get_running_loop().call_soon(interrupt)
        await server.recv()

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(receive())
    assert asyncio.run(server.recv(5)) == b"one"
