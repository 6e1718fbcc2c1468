import socket

import pytest

import ipc_transports as ipc


def test_one_thread_serves_many_rust_clients(rust, endpoint, stack):
    listener = stack.enter_context(ipc.listen(endpoint))
    for _ in range(5):
        rust("echo", listener.endpoint)
    counts, finished = {}, 0
    while finished < 5:
        for ready in ipc.wait([listener, *counts]):
            if ready is listener:
                if client := listener.try_accept():
                    counts[client] = 0
                    client.send(b"0")
            elif (message := ready.try_recv()) is not None:
                assert int(message) == counts[ready]
                counts[ready] += 1
                ready.send(b"%d" % counts[ready])
                if counts[ready] == 100:
                    del counts[ready]
                    ready.close()
                    finished += 1


@pytest.mark.parametrize("mode", ["adaptive", "spin", "block"])
def test_only_what_is_ready_is_returned(pair, stack, mode):
    (idle, _), (busy, peer) = pair(wait=mode), pair(wait=mode)
    publisher = stack.enter_context(ipc.Publisher("camera.sock"))
    subscriber = stack.enter_context(ipc.Subscriber("camera.sock", wait=mode))
    reading, writing = map(stack.enter_context, socket.socketpair())
    objects = [reading, idle, busy, subscriber]
    assert ipc.wait(objects, 0) == ipc.wait(objects, 0.05) == []

    peer.send(b"one")
    assert ipc.wait(objects) == [busy]
    writing.send(b"two")
    publisher.wait_for_subscribers(1)
    publisher.send(b"three")
    assert ipc.wait(iter(objects)) == [reading, busy, subscriber]
    assert ipc.wait([reading.fileno()]) == [reading.fileno()]


def test_a_death_is_noticed_beside_a_connection_that_is_always_ready(pair, rust, stack):
    busy, peer = pair()
    peer.send(b"never read")
    listener = stack.enter_context(ipc.listen("shm_ring:app.sock"))
    process = rust("echo", listener.endpoint)
    doomed = stack.enter_context(listener.accept())
    process.kill()
    while doomed not in ipc.wait([busy, doomed]):
        pass
    with pytest.raises(ConnectionResetError):
        doomed.try_recv()


def test_what_cannot_be_waited_for_is_refused(ring):
    with pytest.raises(TypeError, match="takes a list"):
        ipc.wait(ring)
    with pytest.raises(TypeError, match="cannot wait for a str"):
        ipc.wait(["text"])
    with pytest.raises(ValueError, match="not open"):
        ipc.wait([999])
    ring.close()
    with pytest.raises(ipc.ClosedError):
        ipc.wait([ring])
