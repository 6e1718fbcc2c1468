import asyncio
import errno
import io
import math
import os
import queue
import socket
import sys
import threading
import weakref

import pytest

import ipc_transports as ipc


def test_messages_come_back_from_rust(echo, pattern):
    for size in [0, 1, 25, 4097, 20_000, 300_000, 3_000_000]:
        message = pattern(size)
        echo.send(message)
        assert echo.recv() == message
        echo.send_with(size, io.BytesIO(message).readinto)
        assert bytes(echo.recv_owned()) == message


def test_a_rust_client_is_accepted_and_its_death_is_noticed(rust, endpoint):
    with ipc.listen(endpoint) as listener:
        assert listener.try_accept() is None
        peer = rust("echo", listener.endpoint)
        client = listener.accept()
    with client:
        assert client.transport == endpoint.split(":")[0]
        client.send(b"ping")
        assert client.recv() == b"ping"
        peer.kill()
        with pytest.raises(ConnectionError, match="died"):
            client.recv()
    assert listener.closed and client.closed and not os.listdir()


@pytest.mark.parametrize("transport", ["shm_ring", "stdin_stdout"])
def test_a_child_of_rust_connects_to_it(rust, transport):
    child = "import ipc_transports as i; c = i.connect_parent(); c.send(c.recv().upper()); list(c)"
    assert rust("spawn", transport, sys.executable, "-c", child).stdout.read() == "PING\n"


@pytest.mark.parametrize("timeout", [0, 0.01, 0.1])
def test_a_receive_that_times_out_loses_nothing(echo, timeout):
    with pytest.raises(TimeoutError, match="waiting for a message"):
        echo.recv(timeout=timeout)
    echo.send(b"late")
    assert echo.recv(timeout=math.inf) == b"late"


@pytest.mark.parametrize("timeout", [-1, math.nan])
def test_a_timeout_must_be_a_time(ring, timeout):
    with pytest.raises(ValueError, match="0 or more seconds"):
        ring.recv(timeout)


def test_a_send_that_times_out_is_never_delivered(pair, pool, endpoint):
    server, client = pair(endpoint)
    sent = 0
    with pytest.raises(TimeoutError):
        while True:
            client.send(bytes([sent]) * 2_000_000, timeout=0.1)
            sent += 1
    last = pool.submit(client.send, b"last")
    assert [server.recv()[-1] for _ in range(sent)] == list(range(sent))
    assert server.recv() == b"last"
    last.result()


def test_trying_a_long_message_again_makes_progress(pair, pattern):
    server, client = pair("unix_stream:app.sock")
    message, received = pattern(8_000_000), None
    while received is None:
        try:
            client.send(message, timeout=0.001)
            received = server.recv()
        except TimeoutError:
            received = server.try_recv()
    assert received == message


def test_iteration_ends_after_the_last_message(pair):
    server, client = pair()
    assert client.try_send(b"one") and client.try_send(b"")
    client.close()
    assert list(server) == [b"one", b""]
    with pytest.raises(ConnectionResetError):
        server.send(b"two")


def test_a_connection_that_is_deleted_closes(rust):
    with ipc.listen("shm_ring:app.sock") as listener:
        peer = rust("echo", listener.endpoint)
        client = weakref.ref(listener.accept())
    assert client() is None and peer.wait() == 0


def test_a_message_past_the_limit_is_refused(pair, endpoint):
    server, client = pair(endpoint, max_message=100)
    assert client.max_message == 100
    with pytest.raises(ValueError, match="101 bytes is past the limit of 100.*raise `max_message`"):
        client.send(bytes(101))
    with pytest.raises(ValueError, match="past the limit"):
        client.send_with(1 << 60, pytest.fail)
    client.send(b"fits")
    assert server.recv() == b"fits"


def test_failures_to_open_are_the_usual_exceptions(serve):
    with pytest.raises(ConnectionRefusedError, match="nobody is listening at .*none.sock"):
        ipc.connect("shm_ring:none.sock")
    with pytest.raises(ValueError, match="NAME:ADDRESS"):
        ipc.connect("app.sock")
    with pytest.raises(ValueError, match=", ".join(ipc.transports())):
        ipc.connect("pigeon:roof")
    with pytest.raises(OSError, match="another listener") as caught:
        ipc.listen(serve())
    assert caught.value.errno == errno.EADDRINUSE
    with pytest.raises(ConnectionError, match="protocol error"):
        ipc.connect("unix_stream:app.sock")
    with ipc.listen("shm_ring:idle.sock") as idle, pytest.raises(TimeoutError):
        ipc.connect(idle.endpoint, connect_timeout=0.1)


@pytest.mark.parametrize(
    ("options", "exception", "words"),
    [
        ({"timeout": 1}, TypeError, "no option is called 'timeout'"),
        ({"wait": "fast"}, ValueError, "'adaptive', 'spin' or 'block'"),
        ({"max_message": "1MB"}, TypeError, "max_message"),
        ({"max_message": -1}, OverflowError, "max_message"),
        ({"max_message": -1}, ValueError, "max_message"),
        ({"max_message": 2 << 30}, ValueError, "max_message must be from 0 to 1073741824"),
        ({"socket_buffer": 1 << 40}, ValueError, "socket_buffer must be"),
        ({"group": (1 << 32) - 1}, ValueError, "group must be"),
    ],
)
def test_bad_options_are_named(options, exception, words):
    with pytest.raises(exception, match=words):
        ipc.listen("shm_ring:app.sock", **options)


@pytest.mark.parametrize(
    ("name", "value"),
    [("backlog", 0), ("backlog", 1_000_001), ("backlog_bytes", 0), ("max_subscribers", -1)],
)
def test_a_limit_out_of_range_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be from"):
        ipc.Publisher("camera.sock", **{name: value})


def test_closed_standard_streams_are_harmless(run, serve, endpoint):
    script = """
        import os, sys, ipc_transports as ipc
        os.closerange(0, 3)
        server, publisher = ipc.connect(sys.argv[1]), ipc.Publisher("camera.sock")
        subscriber, listener = ipc.Subscriber("camera.sock"), ipc.listen("shm_ring:own.sock")
        for sender, receiver in [(server, server), (publisher, subscriber)]:
            sender.send(b"ping")
            assert ipc.wait([receiver, listener]) and receiver.recv(10) == b"ping"
        assert [os.open(os.devnull, os.O_RDWR) for _ in range(3)] == [0, 1, 2]
    """
    run(script, serve(endpoint))


def test_every_documented_option_is_taken():
    options = {
        "wait": "block",
        "max_message": 1,
        "connect_timeout": None,
        "wait_for_listener": True,
        "at_is_abstract": False,
        "group": os.getgid(),
        "trust_peer": True,
        "spin_limit": 50e-6,
        "capacity": 1 << 20,
        "socket_buffer": 1 << 16,
        "certificates": ".",
        "on_refusal": None,
    }
    assert options.keys() == ipc.Options.__annotations__.keys()
    with ipc.listen("shm_ring:app.sock", **options):
        assert os.stat("app.sock").st_mode & 0o060 == 0o060


def test_on_refusal_hears_of_a_stranger():
    reasons = queue.SimpleQueue()
    with ipc.listen("shm_ring:app.sock", on_refusal=reasons.put) as listener:
        with socket.socket(socket.AF_UNIX) as stranger, pytest.raises(TimeoutError):
            stranger.connect("app.sock")
            stranger.sendall(b"GET / HTTP/1.1\r\n" * 10)
            listener.accept(timeout=0.05)
        assert "protocol error" in reasons.get(timeout=30)
    for thread in threading.enumerate():
        if thread.name == "ipc-refusals":
            thread.join()
    with pytest.raises(TypeError, match="on_refusal must be a function"):
        ipc.listen("shm_ring:app.sock", on_refusal="print")
    with pytest.raises(TypeError, match="cannot be async"):
        ipc.listen("shm_ring:app.sock", on_refusal=asyncio.sleep)
