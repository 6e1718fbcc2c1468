"""All that was sent arrives, and a clean end can be told from a death."""

import asyncio
import signal
import sys
import threading
from contextlib import suppress

import pytest

import ipc_transports as ipc
from ipc_transports import aio

TCP = "tcp_nodelay:127.0.0.1:0"

# It sends 200 messages, and never reads the answers.
SENDER = """
import asyncio, gc, multiprocessing, os, sys, threading, ipc_transports as ipc

def sent():
    server = ipc.connect(sys.argv[1], socket_buffer=4 << 20)
    for _ in range(200):
        server.send(bytes(10_000))
    print("sent", flush=True)
    return server

async def in_loop():
    async with ipc.aio.Connection(sent()):
        pass
    print("closed", flush=True)

def in_worker(work):
    multiprocessing.get_context("fork").Process(target=work).start()

def after_main_thread(work):
    threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()

kept = []
"""


@pytest.mark.parametrize(
    "ending",
    [
        "sent().close(); os._exit(0)",
        "with sent(): pass\nos._exit(0)",
        "asyncio.run(in_loop())",
        "sent(); print('closed', flush=True); input()",
        "server = sent()",
        "threading.Thread(target=list, args=[sent()], daemon=True).start()",
        "in_worker(sent)",
        "in_worker(lambda: kept.append(sent()))",
        "in_worker(lambda: after_main_thread(sent().close))",
    ],
)
def test_tcp_delivers_everything_however_the_sender_ends(start, ending):
    with ipc.listen(TCP, socket_buffer=1 << 16) as listener:
        sender = start(sys.executable, "-c", SENDER + ending, listener.endpoint)
        client = listener.accept()
    with client:
        client.send(b"unread")
        assert sender.stdout.readline() == "sent\n"
        if "closed" in ending or "in_loop" in ending:
            assert sender.stdout.readline() == "closed\n"
        count = 0
        for _ in client:
            count += 1
            with suppress(ConnectionResetError):
                client.send(b"answer")
    assert count == 200


@pytest.mark.parametrize("ending", ["server = sent()", "with sent(): raise KeyboardInterrupt"])
def test_tcp_delivers_everything_after_an_uncaught_ctrl_c(start, ending):
    with ipc.listen(TCP, socket_buffer=1 << 16) as listener:
        script = SENDER + ending + "\nraise KeyboardInterrupt"
        sender = start(sys.executable, "-c", script, listener.endpoint)
        client = listener.accept()
    with client:
        assert sender.stdout.readline() == "sent\n"
        for _ in range(200):
            assert client.recv(10) == bytes(10_000)
            with suppress(ConnectionResetError):
                client.send(b"answer")


def test_ctrl_c_ends_a_close_that_waits(pair):
    server, client = pair(TCP)
    with pytest.raises(TimeoutError):
        while True:
            client.send(bytes(1000), timeout=0.05)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        client.close()
        timer.cancel()
    assert client.closed
    assert [server.recv(10) for _ in range(client.messages_sent)][-1] == bytes(1000)


OPEN = {
    "connection": "sender = ipc.listen('shm_ring:app.sock').accept()",
    "broadcast": "sender = ipc.Publisher('app.sock'); sender.wait_for_subscribers(1)",
}


def receiver_from(start, kind, ending):
    script = f"import os, threading, ipc_transports as ipc\n{OPEN[kind]}\nsender.send(b'one')\n"
    start(sys.executable, "-c", script + ending)
    patient = {"wait_for_listener": True, "connect_timeout": 30}
    if kind == "connection":
        return ipc.connect("shm_ring:app.sock", **patient)
    return ipc.Subscriber("app.sock", **patient)


@pytest.mark.parametrize("kind", OPEN)
def test_iteration_raises_after_a_death(start, kind):
    with receiver_from(start, kind, "os.kill(os.getpid(), 9)") as receiver:
        assert next(receiver) == b"one"
        with pytest.raises(ConnectionResetError):
            list(receiver)

        async def iterate():
            return [message async for message in getattr(aio, type(receiver).__name__)(receiver)]

        with pytest.raises(ConnectionResetError):
            asyncio.run(iterate())


@pytest.mark.parametrize("kind", OPEN)
@pytest.mark.parametrize(
    ("ending", "is_abrupt"),
    [
        ("1 / 0", True),
        ("raise KeyboardInterrupt", True),
        ("with sender: 1 / 0", True),
        ("with getattr(ipc.aio, type(sender).__name__)(sender): 1 / 0", True),
        ("with sender: raise SystemExit", False),
        ("sender.close(); 1 / 0", False),
    ],
)
def test_an_exception_that_ends_a_sender_is_no_close(start, kind, ending, is_abrupt):
    with receiver_from(start, kind, ending) as receiver:
        assert next(receiver) == b"one"
        with pytest.raises(ConnectionResetError if is_abrupt else StopIteration):
            next(receiver)


@pytest.mark.parametrize(
    ("kind", "daemon"),
    [
        ("connection", "None"),
        ("connection", "sender.recv()"),
        ("connection", "threading.Event().wait()"),
        ("broadcast", "None"),
        ("broadcast", "sender.wait_for_subscribers(2)"),
    ],
)
def test_an_exit_without_close_is_a_clean_end(start, kind, daemon):
    ending = f"threading.Thread(target=lambda sender=sender: {daemon}, daemon=True).start()"
    with receiver_from(start, kind, ending) as receiver:
        assert list(receiver) == [b"one"]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_worker_that_returns_ends_cleanly_and_quietly(start, tmp_path, capfd, method):
    (tmp_path / "worker.py").write_text(f"""if True:
        import multiprocessing, threading, ipc_transports as ipc

        def work():
            server = ipc.connect("shm_ring:app.sock")
            threading.Thread(target=server.recv, daemon=True).start()
            server.send(b"one")

        if __name__ == "__main__":
            multiprocessing.get_context({method!r}).Process(target=work).start()
    """)
    with ipc.listen("shm_ring:app.sock") as listener:
        parent = start(sys.executable, "worker.py")
        with listener.accept(30) as client:
            assert list(client) == [b"one"]
    assert parent.wait() == 0 and not capfd.readouterr().err


def test_an_exit_delivers_to_a_tcp_peer_whose_answers_a_daemon_thread_was_reading(start):
    script = """if True:
        import sys, threading, ipc_transports as ipc
        server = ipc.connect(sys.argv[1])
        threading.Thread(target=list, args=[map(len, server)], daemon=True).start()
        for _ in range(200):
            server.send(bytes(100_000))
    """
    with ipc.listen(TCP) as listener:
        start(sys.executable, "-c", script, listener.endpoint)
        with listener.accept(30) as client:
            for _ in range(200):
                assert client.recv(10) == bytes(100_000)
                with suppress(ConnectionResetError):
                    client.send(bytes(1_000_000), 10)
