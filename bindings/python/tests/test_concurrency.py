"""Threads, signals and fork."""

import _thread
import itertools
import signal
import subprocess
import sys
import textwrap
import threading
import time

import pytest

import ipc_transports as ipc


def test_one_thread_sends_while_another_receives(echo, pool):
    messages = [bytes([number]) * (number * 1000) for number in range(200)]
    replies = pool.submit(lambda: [echo.recv() for _ in messages])
    for message in messages:
        echo.send(message)
    assert replies.result() == messages


def test_threads_that_do_the_same_take_turns(echo, pool):
    def send(shade):
        for _ in range(5):
            echo.send(bytes([shade]) * 1_000_000)

    def receive():
        return [echo.recv() for _ in range(5)]

    receivers = [pool.submit(receive) for _ in range(3)]
    list(pool.map(send, range(3)))
    replies = sorted(reply for receiver in receivers for reply in receiver.result())
    assert replies == [bytes([shade]) * 1_000_000 for shade in range(3) for _ in range(5)]


@pytest.mark.parametrize("mode", ["adaptive", "spin", "block"])
def test_closing_ends_the_waits_of_other_threads(pair, pool, mode):
    _, client = pair(wait=mode)

    def flood():
        while True:
            client.send(bytes(100_000))

    waits = [pool.submit(call) for call in [client.recv, client.recv, flood]]
    with pytest.raises(TimeoutError):
        client.recv(timeout=0.05)
    client.close()
    assert all(isinstance(wait.exception(), ipc.ClosedError) for wait in waits)
    with pytest.raises(ipc.ClosedError, match="the connection is closed"):
        client.send(b"")
    client.close()


@pytest.fixture
def waits(pair, stack):
    """Makes a call that never returns."""

    def waits(name, mode):
        publisher = stack.enter_context(ipc.Publisher("camera.sock", wait=mode, backlog=1))
        subscriber = stack.enter_context(ipc.Subscriber("camera.sock", wait=mode))
        listener = stack.enter_context(ipc.listen("shm_ring:idle.sock", wait=mode))
        ring, stream = pair(wait=mode)[0], pair("unix_stream:pair.sock", wait=mode)[0]

        patient = {"wait": mode, "wait_for_listener": True, "connect_timeout": None}

        def flood(send):
            while True:
                send()

        return {
            "recv": ring.recv,
            "recv_owned": stream.recv_owned,
            "send": lambda: flood(lambda: ring.send(b"x" * 1000)),
            "long send": lambda: stream.send(bytes(30_000_000)),
            "send_with": lambda: flood(lambda: ring.send_with(1000, len)),
            "accept": listener.accept,
            "connect": lambda: ipc.connect(listener.endpoint, **patient),
            "wait": lambda: ipc.wait([ring, stream, listener]),
            "no listener": lambda: ipc.connect("shm_ring:none.sock", **patient),
            "no publisher": lambda: ipc.Subscriber("none.sock", **patient),
            "subscriber": subscriber.recv,
            "publisher": lambda: flood(lambda: publisher.send(b"x")),
            "subscribers": lambda: publisher.wait_for_subscribers(2),
        }[name]

    return waits


@pytest.mark.parametrize("mode", ["adaptive", "spin", "block"])
@pytest.mark.parametrize(
    "name",
    [
        *("recv", "recv_owned", "send", "long send", "send_with", "accept", "connect", "wait"),
        *("no listener", "no publisher", "subscriber", "publisher", "subscribers"),
    ],
)
def test_ctrl_c_ends_a_wait(waits, name, mode):
    # The signal comes from a Python thread, which can only run if the wait has released the GIL.
    call = waits(name, mode)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        call()
    timer.join()


def test_ctrl_c_ends_an_iteration_that_never_has_to_wait(pair):
    server, client = pair()
    client.send(b"one")
    client.send(b"two")
    client.close()
    # No Python code runs between the signal and the receives, since `list` and `chain` are in C.
    interrupt = map(_thread.interrupt_main, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        list(itertools.chain(interrupt, server))
    assert list(server) == [b"one", b"two"]


def test_a_signal_handler_can_close_what_is_waiting(ring):
    previous = signal.signal(signal.SIGUSR1, lambda *_: ring.close())
    threading.Timer(0.05, signal.raise_signal, [signal.SIGUSR1]).start()
    with pytest.raises(ipc.ClosedError):
        ring.recv()
    signal.signal(signal.SIGUSR1, previous)


def test_what_a_signal_handler_raises_does_not_end_an_iteration_quietly(ring):
    def handler(*_):
        raise ConnectionResetError("another connection")

    previous = signal.signal(signal.SIGUSR1, handler)
    threading.Timer(0.05, signal.raise_signal, [signal.SIGUSR1]).start()
    with pytest.raises(ConnectionResetError, match="another"):
        list(ring)
    signal.signal(signal.SIGUSR1, previous)


def test_a_timeout_lasts_as_long_as_it_says(ring):
    start = time.monotonic()
    with pytest.raises(TimeoutError):
        ring.recv(timeout=0.15)
    assert time.monotonic() - start >= 0.15


def run(script, *arguments):
    command = [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(script), *arguments]
    subprocess.run(command, timeout=50, check=True)


def test_a_forked_child_cannot_use_or_disturb_what_its_parent_opened(serve, endpoint):
    script = """
        import os, sys, ipc_transports as ipc
        server = ipc.connect(sys.argv[1])
        listener, publisher = ipc.listen("shm_ring:own.sock"), ipc.Publisher("camera.sock")
        server.send(b"a" * 500_000)
        kept = server.recv_owned()
        if os.fork() == 0:
            calls = [server.recv, listener.accept, publisher.subscribers]
            for call in [*calls, lambda: server.send(b"child"), lambda: ipc.wait([server])]:
                try:
                    call()
                except ipc.ClosedError as error:
                    assert "forked" in str(error)
                else:
                    sys.exit("the call worked")
            assert kept[-1] == ord("a")
            server.close()
            with ipc.connect(sys.argv[1]) as own:
                own.send(b"own")
                assert own.recv() == b"own"
            del kept, server, listener, publisher, calls, call
            sys.exit(0)
        assert os.wait()[1] == 0
        for _ in range(5):
            server.send(b"b" * 500_000)
            assert server.recv() == b"b" * 500_000
        assert bytes(kept) == b"a" * 500_000
        assert os.path.exists("own.sock") and os.path.exists("camera.sock")
    """
    run(script, serve(endpoint))


def test_a_fork_inside_a_fill_sends_once(serve):
    script = """
        import os, sys, ipc_transports as ipc
        server = ipc.connect(sys.argv[1])
        try:
            server.send_with(500_000, lambda view: os.fork())
        except ipc.ClosedError:
            sys.exit(0)
        assert os.wait()[1] == 0
        server.send(b"next")
        assert len(server.recv()) == 500_000 and server.recv() == b"next"
    """
    run(script, serve())
