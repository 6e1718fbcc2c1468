import array
import collections
import copyreg
import dataclasses
import gc
import os
import pickle
import random
import signal
import struct
import sys
import tempfile
import threading

import numpy
import pytest

import ipc_transports as ipc


@dataclasses.dataclass
class Pose:
    x: float
    image: object = None


class Explodes:
    def __reduce__(self):
        return os.mkdir, ("exploded",)


class Interrupts:
    """Unpickling it sends the signal of Ctrl-C, once."""

    def __reduce__(self):
        return interrupt_once, ()


def interrupt_once():
    if not os.path.exists("interrupted"):
        os.mkdir("interrupted")
        signal.raise_signal(signal.SIGINT)
    return "whole"


def read_only(values):
    values.flags.writeable = False
    return values


ARRAYS = {
    "short": numpy.arange(5.0),
    "long": numpy.arange(1_000_000, dtype="float32"),
    "scalar": numpy.array(3),
    "empty": numpy.zeros((0, 3)),
    "fortran": numpy.asfortranarray(numpy.arange(60_000).reshape(200, 300)),
    "strided": numpy.arange(90_000).reshape(300, 300)[::2, ::-3],
    "read-only": read_only(numpy.arange(50_000)),
    "read-only and empty": read_only(numpy.zeros((2, 0))),
    "broadcast": numpy.broadcast_to(numpy.arange(3), (9000, 3)),
    "widest": numpy.arange(5000, dtype="clongdouble"),
    "big-endian": read_only(numpy.arange(9000, dtype=">u4")),
    "records": numpy.ones(9000, [("a", "u1"), ("b", "f8")]),
    "named halves": numpy.ones(9, ("i4", {"low": ("i2", 0), "high": ("i2", 2)})),
    "dates": numpy.arange(9000).astype("datetime64[s]"),
    "text": numpy.array(["a", "bc"]),
    "objects": numpy.array([{"a": 1}, None]),
    "masked": numpy.ma.masked_less(numpy.arange(9000), 2),
}


@pytest.fixture(params=["shm_ring:app.sock", "tcp_nodelay:127.0.0.1:0"], ids=["ring", "tcp"])
def trusted(request, serve):
    with ipc.connect(serve(request.param), connect_timeout=30, trust_peer=True) as connection:
        yield connection


@pytest.mark.parametrize("name", ARRAYS)
def test_an_array_arrives_as_an_ordinary_one(trusted, name):
    echo, sent = trusted, ARRAYS[name]
    echo.send_object(["x", sent])
    _, got = echo.recv_object()
    echo.close()
    assert (type(got), got.dtype, got.shape) == (type(sent), sent.dtype, sent.shape)
    assert got.flags.writeable and got.flags.aligned and got.tolist() == sent.tolist()
    assert numpy.isfortran(got) == numpy.isfortran(sent)
    got[...] = got.copy()


def plain_object(choose, depth=0):
    kind = choose.randrange(11 if depth < 4 else 8)
    if kind < 8:
        bits = choose.choice([0, 7, 31, 32, 63, 64, 200])
        text = "".join(choose.choices("aé\n😀\udc80", k=choose.choice([0, 3, 3, 400])))
        number = choose.choice([-1, 1]) * 2**bits + choose.randrange(-1, 2)
        real = choose.choice([-0.0, 1e300, float("inf")])
        return [None, True, False, number, real, text, choose.randbytes(bits), {1}][kind]
    items = [plain_object(choose, depth + 1) for _ in range(choose.randrange(4))]
    return [items, tuple(items), dict(enumerate(items))][kind - 8]


def test_basic_types_arrive_as_pickle_would_give_them(pair):
    server, client = pair()
    choose = random.Random(1)
    for _ in range(2000):
        sent = plain_object(choose)
        client.send_object(sent)
        assert ascii(pickle.loads(server.recv())) == ascii(sent)


def test_shared_and_circular_references_and_subclasses_are_kept(ends):
    sender, receiver = ends
    shared, circle, values = [1], [], numpy.arange(9000)
    circle.append(circle)
    for sent in [shared, shared], circle, [values, values], collections.OrderedDict(a=1), None:
        sender.send_object(sent)
    first, second = receiver.recv_object()
    assert first is second
    circle = receiver.recv_object()
    assert circle[0] is circle
    first, second = receiver.recv_object()
    assert first is second
    assert type(receiver.recv_object()) is collections.OrderedDict
    assert receiver.recv_object() is None


def test_long_bytes_and_many_buffers_arrive(trusted, pattern):
    echo = trusted
    sent = Pose(1.5, [pattern(300_000), bytearray(pattern(70_000)), array.array("d", range(9))])
    echo.send_object(sent)
    assert echo.recv_object() == sent
    echo.send_object([numpy.full(size, size) for size in range(300)])
    assert [got.tolist() for got in echo.recv_object()] == [[size] * size for size in range(300)]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_long_array_is_read_in_place_and_a_short_one_does_not_keep_it(ends):
    def is_shared(values):
        with open("/proc/self/maps") as maps:
            spans = [line.split()[0].split("-") for line in maps if "memfd" in line]
        return any(int(low, 16) <= values.ctypes.data < int(high, 16) for low, high in spans)

    sender, receiver = ends
    sender.send_object({"image": numpy.ones(500_000), "label": numpy.array([3])})
    got = receiver.recv_object()
    assert is_shared(got["image"]) and not is_shared(got["label"])
    is_writable = isinstance(receiver, ipc.Connection)
    assert [values.flags.writeable for values in got.values()] == [is_writable] * 2


def test_kept_arrays_stay_as_they_were_left(pair):
    server, client = pair()
    kept = []
    for number in range(60):
        client.send_object(numpy.full(20_000, number))
        kept.append(server.recv_object())
        kept[-1] += 1
    server.close()
    gc.collect()
    assert all((values == number + 1).all() for number, values in enumerate(kept))


def test_a_reducer_that_is_registered_later_is_used(pair, monkeypatch):
    server, client = pair()
    client.send_object(Pose(1))
    monkeypatch.setitem(copyreg.dispatch_table, Pose, lambda pose: (str, (pose.x,)))
    client.send_object(Pose(2))
    assert [server.recv_object(), server.recv_object()] == [Pose(1), "2"]


def test_what_cannot_be_pickled_or_is_too_long_sends_nothing(pair):
    server, client = pair(max_message=100_000)
    with pytest.raises(TypeError, match="pickle"):
        client.send_object([numpy.ones(9), threading.Lock()])
    with pytest.raises(ValueError, match="max_message"):
        client.send_object(numpy.ones(100_000))
    client.send_object(Pose(1))
    assert server.recv_object() == Pose(1)


def test_a_message_that_is_no_object_is_reported_and_the_next_comes(pair):
    server, client = pair()
    header = b"\0IPCOBJ1"
    lies = [
        struct.pack("<3Q", *words) for words in [(2**64 - 1, 0, 0), (1, 2**64 - 1, 9), (1, 0, 9)]
    ]
    for message in b"", b"\0", b"\xffhello", header, *(header + lie for lie in lies):
        client.send(message)
        with pytest.raises(pickle.UnpicklingError):
            server.recv_object()
    client.send(pickle.dumps("plain", 0))
    assert server.recv_object() == "plain"


def test_ctrl_c_while_unpickling_leaves_the_object(ends):
    sender, receiver = ends
    sender.send_object(Interrupts())
    with pytest.raises(KeyboardInterrupt):
        receiver.recv_object()
    assert receiver.recv_object(0) == "whole"


def test_an_unknown_peers_object_is_refused_and_left(pair):
    server, client = pair("tcp_nodelay:127.0.0.1:0")
    client.send_object(Explodes())
    with pytest.raises(PermissionError, match="trust_peer=True"):
        server.recv_object()
    assert b"mkdir" in server.recv(0) and not os.path.exists("exploded")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
@pytest.mark.parametrize("trust_peer", [False, True])
@pytest.mark.parametrize("kind", ["connection", "subscriber"])
def test_another_users_object_needs_trust(stack, pool, kind, trust_peer):
    os.chdir(stack.enter_context(tempfile.TemporaryDirectory()))
    os.chmod(".", 0o777)
    os.seteuid(4321)
    try:
        opened = (
            ipc.listen("shm_ring:app.sock") if kind == "connection" else ipc.Publisher("app.sock")
        )
        stack.enter_context(opened)
    finally:
        os.seteuid(0)
    if kind == "connection":
        accepting = pool.submit(opened.accept)
        receiver = ipc.connect("shm_ring:app.sock", trust_peer=trust_peer)
        sender = stack.enter_context(accepting.result())
    else:
        receiver, sender = ipc.Subscriber("app.sock", trust_peer=trust_peer), opened
    with receiver:
        sender.send_object(Explodes())
        if trust_peer:
            receiver.recv_object()
        else:
            with pytest.raises(PermissionError, match="user 4321"):
                receiver.recv_object()
    assert os.path.exists("exploded") == trust_peer


def test_numpy_is_optional(run):
    run("""
        import sys
        sys.modules["numpy"] = None
        import fractions, ipc_transports.futures, ipc_transports.multiprocessing as mp
        queue = mp.Queue()
        queue.put(fractions.Fraction(1, 3))
        assert queue.get() * 3 == 1
    """)
