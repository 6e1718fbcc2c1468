"""A signal's handler that raises, or a lack of memory or descriptors, loses nothing."""

import _thread
import asyncio
import io
import itertools
import operator
import os
import signal
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

import ipc_transports as ipc
from ipc_transports import aio

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def wait_until_asleep():
    status = Path(f"/proc/self/task/{threading.main_thread().native_id}/stat")
    while not status.read_text().rpartition(") ")[2].startswith("S"):
        pass


@contextmanager
def interrupted(then, exception=TimeoutError):
    """Sends a signal during the block's call, and at once has `then` give it what it waits for.

    The handler raises TimeoutError, which a careless call could take for its own.
    """

    def handler(*_):
        raise exception("from the handler")

    def interrupt():
        begun.wait()
        # Without forced switches, this thread has the GIL only while the call has released it.
        wait_until_asleep()
        # A send begins with up to a millisecond in which it is just about to go.
        threading.Event().wait(0.005)
        wait_until_asleep()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        then()

    begun, thread = threading.Event(), threading.Thread(target=interrupt)
    previous, interval = signal.signal(signal.SIGUSR1, handler), sys.getswitchinterval()
    sys.setswitchinterval(30)
    thread.start()
    try:
        with pytest.raises(exception, match="from the handler"):
            begun.set()
            yield
    finally:
        sys.setswitchinterval(interval)
        thread.join()
        signal.signal(signal.SIGUSR1, previous)


RECEIVES = {
    "recv": lambda source: source.recv(),
    "recv_owned": lambda source: bytes(source.recv_owned()),
    "next": next,
    "try_recv": lambda source: ipc.wait([source], 0) and source.try_recv(),
    "aio": lambda source: asyncio.run(for_asyncio(source).recv()),
}


def for_asyncio(source):
    return getattr(aio, type(source).__name__)(source)


def test_an_interrupted_receive_leaves_its_message(pair, endpoint):
    server, client = pair(endpoint)
    with interrupted(lambda: client.send(b"one"), KeyboardInterrupt):
        server.recv()
    client.send(b"two")
    assert [server.recv(5), server.recv(5)] == [b"one", b"two"]


@pytest.mark.parametrize("size", [3, 500_000])
@pytest.mark.parametrize("second", RECEIVES)
@pytest.mark.parametrize("first", ["recv", "recv_owned", "next"])
def test_any_receive_gets_what_another_left(ends, pattern, first, second, size):
    sender, receiver = ends
    with interrupted(lambda: sender.send(pattern(size))):
        RECEIVES[first](receiver)
    sender.send(bytes(size))
    assert RECEIVES[second](receiver) == pattern(size)
    assert receiver.recv(5) == bytes(size) and receiver.try_recv() is None


@pytest.mark.parametrize("endpoint", ["shm_ring:app.sock", "unix_stream:app.sock"])
def test_an_interrupted_receive_leaves_its_descriptors(pair, endpoint):
    server, client = pair(endpoint)
    with tempfile.TemporaryFile() as file:
        with interrupted(lambda: client.send_with_fds(b"one", [file])):
            server.recv_with_fds()
        assert ipc.wait([server], 0) == [server]
        message, [fd] = server.recv_with_fds(0)
        assert message == b"one" and os.path.sameopenfile(fd, file.fileno())
    os.close(fd)


def test_an_interrupted_accept_leaves_its_client(pool, stack, endpoint):
    listener, clients = stack.enter_context(ipc.listen(endpoint)), []
    with interrupted(lambda: clients.append(pool.submit(ipc.connect, listener.endpoint))):
        listener.accept()
    with listener.accept(5) as server, clients[0].result() as client:
        client.send(b"one")
        assert server.recv(5) == b"one"


def test_a_handler_can_use_what_is_waiting(ends):
    sender, receiver = ends
    sender.send(b"one")
    sender.send(b"two")
    got = []
    previous = signal.signal(signal.SIGUSR1, lambda *_: got.append(receiver.recv(0)))
    # No Python code runs between the signal and the receive, since `list` and `map` are in C.
    calls = [partial(_thread.interrupt_main, signal.SIGUSR1), receiver.recv]
    assert list(map(operator.call, calls)) == [None, b"one"] and got == [b"two"]
    signal.signal(signal.SIGUSR1, previous)


def at_every_step(run, fewest_steps=6):
    """Awaits run() with an exception at each place in turn where a handler could raise one."""
    folder = os.path.dirname(ipc.__file__)

    def raise_at(steps):
        def profile(frame, event, function):
            nonlocal steps
            # The last step returns the result, as a blocking call's does.
            is_step = event in {"call", "c_return"} and function is not ipc._native.take
            if is_step and frame.f_code.co_filename.startswith(folder):
                steps -= 1
                if steps < 0:
                    raise InterruptedError

        return profile

    async def main():
        for steps in itertools.count():
            try:
                sys.setprofile(raise_at(steps))
                result = await run()
            except InterruptedError:
                continue
            finally:
                sys.setprofile(None)
            assert steps >= fewest_steps
            return result

    return asyncio.run(main())


def test_an_async_receive_can_be_interrupted_at_any_step(ends):
    sender, receiver = ends
    receiver = for_asyncio(receiver)
    for number in range(200):
        sender.send(bytes([number]))

    def after_its_turn(call):
        receiver._receiving.calls_left = 0
        return call()

    # With a call left in its turn, a receive has hardly any steps.
    assert at_every_step(receiver.recv, 2) == b"\0"
    assert at_every_step(partial(after_its_turn, receiver.recv)) == b"\1"
    assert at_every_step(lambda: receiver.recv_owned(5)) == b"\2"
    assert at_every_step(partial(after_its_turn, receiver.__anext__)) == b"\3"


def test_an_async_accept_can_be_interrupted_at_any_step(pool):
    with aio.listen("shm_ring:app.sock") as listener:
        client = pool.submit(ipc.connect, listener.endpoint)
        while not ipc._native.fetch(listener._native, "accept"):
            ipc.wait([listener._native])
        with at_every_step(partial(listener.accept, 30)) as server, client.result():
            client.result().send(b"one")
            assert asyncio.run(server.recv(5)) == b"one"


def fill_up(sender, message):
    """TCP finds more room for a while after it first had none."""
    count = None
    while count != (count := sender.messages_sent):
        with pytest.raises(TimeoutError):
            while True:
                sender.send(message, timeout=0.1)


def check_interrupted_send(sender, receiver, send, size):
    fill_up(sender, bytes(size))
    count = sender.messages_sent
    with interrupted(lambda: [receiver.recv(5) for _ in range(count)]):
        send(b"\1" * size)
    assert sender.messages_sent == count
    last = threading.Thread(target=sender.send, args=[b"last"])
    last.start()
    assert receiver.recv(5) == b"last"
    last.join()
    assert sender.messages_sent == count + 1


@pytest.mark.parametrize("size", [10_000, 100_000, 1_000_000])
def test_an_interrupted_send_is_not_delivered(pair, endpoint, size):
    server, client = pair(endpoint, socket_buffer=1 << 16)
    check_interrupted_send(client, server, client.send, size)


def test_an_interrupted_send_in_place_is_not_delivered(ends):
    sender, receiver = ends

    def send(message):
        sender.send_with(len(message), io.BytesIO(message).readinto)

    check_interrupted_send(sender, receiver, send, 1_000_000)


def test_an_interrupted_publisher_delivers_nothing(broadcast):
    check_interrupted_send(*broadcast, broadcast[0].send, 1_000_000)


@pytest.mark.parametrize("call", ["recv", "recv_owned"])
def test_a_lack_of_memory_leaves_the_message(run, serve, endpoint, call):
    script = """
        import resource, sys, ipc_transports as ipc
        server, message = ipc.connect(sys.argv[1]), bytes(range(256)) * 160_000
        receive = getattr(server, sys.argv[2])
        server.send(message)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        for spare in range(5 << 20, 1 << 30, 15 << 20):
            resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))
            try:
                reply = receive(20)
                break
            except MemoryError:
                pass
        assert reply == message
        # Shared memory needs no more for a view.
        assert spare > 5 << 20 or server.transport == "shm_ring"
    """
    run(script, serve(endpoint), call)


def test_a_lack_of_descriptors_leaves_the_client_and_the_message(run, endpoint):
    script = """
        import os, resource, subprocess, sys, ipc_transports as ipc
        listener = ipc.listen(sys.argv[1])
        client = subprocess.Popen([sys.executable, "-c", '''if True:
            import sys, ipc_transports as ipc
            server = ipc.connect(sys.argv[1])
            if server.transport in ["shm_ring", "unix_stream", "unix_datagram"]:
                server.send_with_fds(b"one", [0] * 3)
            else:
                server.send(b"one")
            list(server)
        ''', listener.endpoint])
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

        def with_few_descriptors(call):
            spare = []
            while len(spare) < 100:
                try:
                    spare.append(os.dup(0))
                except OSError:
                    break
            while True:
                try:
                    result = call(10)
                    list(map(os.close, spare))
                    return result
                except OSError as error:
                    assert "ulimit -n" in str(error), error
                    os.close(spare.pop())

        with with_few_descriptors(listener.accept) as server:
            if server.transport in ["shm_ring", "unix_stream", "unix_datagram"]:
                message, fds = with_few_descriptors(server.recv_with_fds)
                assert (message, len(fds)) == (b"one", 3)
            else:
                assert with_few_descriptors(server.recv) == b"one"
        assert client.wait() == 0
    """
    run(script, endpoint)
