"""What other threads and `__del__` methods do while the interpreter exits."""

import subprocess
import sys

import pytest

# The interpreter runs `last` after it has begun to end daemon threads. The pause lets such a thread
# ask for the GIL, which is when it is ended; nothing can tell of that.
PROGRAM = """
import sys, threading, time, types, ipc_transports as ipc
server, inside = ipc.connect(sys.argv[1]), threading.Event()

def busy(*_):
    inside.set()
    while True:
        pass

class Busy:
    fileno = __iter__ = __float__ = __index__ = __fspath__ = __bool__ = busy

class Last:
    def __del__(self, server=server, ipc=ipc, print=print, sleep=time.sleep):
        sleep(0.03)
        try:
            print({last})
        except OSError as error:
            print(error.__class__.__name__)

threading.Thread(target=lambda: {daemon}, daemon=True).start()
inside.wait()
sys.modules["last"] = types.ModuleType("last")
sys.modules["last"].last = Last()
"""


def output_of(endpoint, daemon="inside.set()", last="'done'"):
    command = [sys.executable, "-c", PROGRAM.format(daemon=daemon, last=last), endpoint]
    process = subprocess.run(command, timeout=50, check=True, capture_output=True, text=True)
    assert not process.stderr
    return process.stdout.strip()


@pytest.mark.parametrize(
    "daemon",
    [
        "(inside.set(), server.recv())",
        "(inside.set(), ipc.wait([server]))",
        "server.send_with(100_000, busy)",
        "server.send_with(Busy(), len)",
        "server.send_with_fds(b'', Busy())",
        "server.recv(Busy())",
        "ipc.wait(Busy())",
        "ipc.wait([Busy()])",
        "ipc.Publisher(Busy())",
        "ipc.connect('shm_ring:none.sock', wait_for_listener=Busy())",
    ],
)
def test_a_daemon_thread_can_be_inside_a_call(serve, daemon):
    assert output_of(serve(), daemon) == "done"


@pytest.mark.parametrize(
    ("last", "output"), [("server.close()", "None"), ("server.send(b'')", "ClosedError")]
)
def test_nothing_waits_for_a_daemon_thread(serve, last, output):
    assert output_of(serve(), "server.send_with(100_000, busy)", last) == output


@pytest.mark.parametrize(
    ("last", "output"),
    [
        ("server.send(b'bye') or server.recv()", "b'bye'"),
        ("server.try_recv()", "None"),
        ("server.close() or server.recv()", "ClosedError"),
        ("server.peer_credentials().pid > 0", "True"),
        ("ipc.listen('stdin_stdout:')", "UnsupportedOperation"),
    ],
)
def test_a_destructor_can_make_calls(serve, last, output):
    assert output_of(serve(), last=last) == output
