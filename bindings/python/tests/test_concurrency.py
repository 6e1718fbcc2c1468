"""Threads and signals."""

import _thread
import itertools
import signal
import threading
import time
from concurrent import futures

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


def test_a_stalled_subscriber_can_be_listed_and_dropped_while_a_send_waits(pool, stack):
    publisher = stack.enter_context(ipc.Publisher("camera.sock", backlog=1))
    stack.enter_context(ipc.Subscriber("camera.sock"))
    publisher.send(b"one")
    sends = [pool.submit(publisher.send, b"two"), pool.submit(publisher.send_with, 5000, len)]
    assert not futures.wait(sends, timeout=0.05).done
    publisher.wait_for_subscribers(1)
    [stalled] = publisher.subscribers()
    assert publisher.disconnect(stalled.id)
    assert [send.result() for send in sends] == [None, None]


def test_other_calls_do_not_queue_behind_a_wait(broadcast, pool):
    publisher, subscriber = broadcast
    waits = [pool.submit(subscriber.recv), pool.submit(publisher.wait_for_subscribers, 2)]
    assert not futures.wait(waits, timeout=0.05).done
    assert subscriber.missed() == 0 and not subscriber.was_dropped()
    assert publisher.try_send(b"one")
    with ipc.Subscriber("camera.sock"):
        assert [wait.result() for wait in waits] == [b"one", None]
