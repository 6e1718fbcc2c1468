"""Views of shared memory, however long they are kept."""

import gc
import os
import sys
from pathlib import Path

import numpy
import pytest

import ipc_transports as ipc

SIZE = 1_000_000

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def is_shared(array):
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, permissions = line.split()[:2]
        start, end = (int(address, 16) for address in addresses.split("-"))
        if start <= array.ctypes.data < end:
            return permissions.endswith("s")
    raise AssertionError("the array is not mapped")


def as_array(view):
    return numpy.frombuffer(view, dtype="uint8")


@on_linux
def test_neither_side_copies(ends):
    sender, receiver = ends

    def fill(view):
        assert is_shared(as_array(view))
        as_array(view)[:] = 7

    sender.send_with(SIZE, fill)
    frame = as_array(receiver.recv_owned())
    assert is_shared(frame) and (frame == 7).all()
    with pytest.raises(ValueError, match="WRITEABLE"):
        frame.flags.writeable = True


@on_linux
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@pytest.mark.parametrize("trust_peer", [False, True])
def test_another_users_message_is_copied_unless_it_is_trusted(start, trust_peer):
    script = f"""if True:
        import os, sys, ipc_transports as ipc
        os.setgid(4321)
        os.setuid(4321)
        ipc.connect(sys.argv[1], at_is_abstract=True).send(bytes({SIZE}))
    """
    options = {"at_is_abstract": True, "group": 4321, "trust_peer": trust_peer}
    with ipc.listen(f"shm_ring:@trust-{os.getpid()}", **options) as listener:
        start(sys.executable, "-c", script, f"shm_ring:@trust-{os.getpid()}")
        with listener.accept(30) as client:
            assert is_shared(as_array(client.recv_owned(30))) == trust_peer


@on_linux
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_send_with_waits_for_a_peer_that_is_not_trusted(start):
    script = """if True:
        import os, sys, ipc_transports as ipc
        os.setgid(4321)
        os.setuid(4321)
        server = ipc.connect(sys.argv[1], at_is_abstract=True)
        input()
        print(list(server)[-1].hex())
    """
    with ipc.listen(f"shm_ring:@wait-{os.getpid()}", at_is_abstract=True, group=4321) as listener:
        process = start(sys.executable, "-c", script, f"shm_ring:@wait-{os.getpid()}")
        with listener.accept(30) as client:
            while client.try_send(b"full"):
                pass
            sent = client.messages_sent
            with pytest.raises(TimeoutError):
                client.send_with(4, len, 0.01)

            def fill(view):
                view[0] = 1
                print(file=process.stdin, flush=True)

            client.send_with(4, fill)
            assert client.messages_sent == sent + 1
    assert process.stdout.readline() == "01000000\n"


def test_kept_messages_stall_nobody_and_outlive_both_sides(ends):
    sender, receiver = ends
    frames = []
    for shade in range(30):
        sender.send(bytes([shade]) * SIZE)
        frames.append(as_array(receiver.recv_owned()))
    sender.close()
    receiver.close()
    gc.collect()
    assert all((frame == shade).all() for shade, frame in enumerate(frames))


def test_a_kept_view_of_a_frame_is_released(ends):
    sender, receiver = ends
    kept = []
    sender.send_with(SIZE, kept.append)
    assert len(receiver.recv()) == SIZE
    with pytest.raises(ValueError, match="released"):
        kept[0][0] = 1


@pytest.mark.parametrize("size", [8, 4000, SIZE])
@pytest.mark.parametrize(
    "derive",
    [as_array, lambda view: view[1:], lambda view: numpy.ndarray(len(view), "uint8", view)],
    ids=["frombuffer", "slice", "ndarray"],
)
def test_a_kept_array_holds_sends_up_until_it_is_deleted(ends, derive, size):
    sender, receiver = ends
    kept = []
    with pytest.raises(BufferError, match="outlives"):
        sender.send_with(size, lambda view: kept.append(derive(view)))
    with pytest.raises(BufferError, match="outlives"):
        sender.send(b"refused")
    kept[0][-1] = 1
    kept.clear()
    sender.send(b"sent")
    assert receiver.recv() == b"sent"


def test_a_kept_array_outlives_its_sender(ends, pool):
    sender, receiver = ends
    kept = []
    with pytest.raises(BufferError):
        sender.send_with(SIZE, lambda view: kept.append(as_array(view)))
    sender.close()
    kept[0][:] = 9
    assert (kept[0] == 9).all()
    pool.submit(kept.clear).result()
    assert list(receiver) == []


def test_a_fill_that_raises_sends_nothing(ends):
    sender, receiver = ends

    def fill(view):
        pixels = as_array(view)
        raise KeyError(len(pixels))

    with pytest.raises(KeyError) as caught:
        sender.send_with(SIZE, fill)
    sender.send(b"next")
    assert receiver.recv() == b"next" and caught.value.args == (SIZE,)


def test_garbage_does_not_hold_a_frame_up(ends):
    sender, receiver = ends

    def fill(view):
        cycle = [as_array(view)]
        cycle.append(cycle)

    sender.send_with(SIZE, fill)
    assert len(receiver.recv()) == SIZE


def test_a_fill_cannot_send_but_can_close(ends):
    sender, receiver = ends
    with pytest.raises(RuntimeError, match="already inside a call"):
        sender.send_with(SIZE, lambda view: sender.send(b"inner"))

    def close_and_write(view):
        sender.close()
        as_array(view)[:] = 1

    with pytest.raises(ipc.ClosedError):
        sender.send_with(SIZE, close_and_write)
    assert list(receiver) == []
