import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

import ipc_transports as ipc

# `check` builds it.
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target")).resolve()
PEER = TARGET / "debug" / "rust-peer"

ENDPOINTS = [
    "shm_ring:app.sock",
    "unix_stream:app.sock",
    "unix_datagram:app.sock",
    "named_pipe:app.sock",
    "tcp_nodelay:127.0.0.1:0",
    "udp:127.0.0.1:0",
]


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts():
    """A shell starts a background job with SIGINT ignored, and Python then installs no handler."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=ENDPOINTS, ids=lambda endpoint: endpoint.split(":")[0])
def endpoint(request):
    return request.param


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(stack):
    """Starts a process with pipes, and kills it after the test."""

    def start(*command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = stack.enter_context(subprocess.Popen(map(str, command), text=True, **pipes))
        stack.callback(process.kill)
        return process

    return start


@pytest.fixture
def rust(start):
    return lambda *arguments: start(PEER, *arguments)


@pytest.fixture
def serve(rust):
    """Starts a Rust echo server, and returns its endpoint."""
    return lambda endpoint="shm_ring:app.sock": rust("serve", endpoint).stdout.readline().strip()


@pytest.fixture
def echo(serve, endpoint):
    """A connection to a Rust echo server, over each transport."""
    with ipc.connect(serve(endpoint), connect_timeout=30) as connection:
        yield connection


@pytest.fixture
def ring(serve):
    with ipc.connect(serve(), connect_timeout=30) as connection:
        yield connection


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor(8)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture
def pair(stack, pool):
    """Makes both ends of a connection in this process."""

    def pair(endpoint="shm_ring:pair.sock", **options):
        with ipc.listen(endpoint, **options) as listener:
            client = pool.submit(ipc.connect, listener.endpoint, **options)
            return stack.enter_context(listener.accept()), stack.enter_context(client.result())

    return pair


@pytest.fixture
def broadcast(stack):
    """A publisher and its subscriber."""
    publisher = stack.enter_context(ipc.Publisher("camera.sock"))
    subscriber = stack.enter_context(ipc.Subscriber("camera.sock"))
    publisher.wait_for_subscribers(1)
    return publisher, subscriber


@pytest.fixture(params=["connection", "broadcast"])
def ends(request, pair):
    """Something that sends over shared memory, and what receives from it."""
    return pair() if request.param == "connection" else request.getfixturevalue("broadcast")


@pytest.fixture(scope="session")
def run():
    """Runs a script in another interpreter, which must succeed."""

    def run(script, *arguments):
        command = [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(script), *arguments]
        subprocess.run(command, timeout=50, check=True)

    return run


@pytest.fixture(scope="session")
def pattern():
    """Makes a message of a given length."""
    return lambda size: (bytes(range(251)) * (size // 251 + 1))[:size]
