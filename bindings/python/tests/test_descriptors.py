import errno
import io
import os
import socket

import pytest

import ipc_transports as ipc


@pytest.mark.parametrize("endpoint", ["shm_ring:app.sock", "unix_stream:app.sock"])
def test_descriptors_come_back_from_rust(echo, stack):
    ours, theirs = map(stack.enter_context, socket.socketpair())
    echo.send_with_fds(b"two", [theirs, theirs.fileno()])
    message, fds = echo.recv_with_fds()
    assert message == b"two" and len(fds) == 2
    for fd in fds:
        assert not os.get_inheritable(fd)
        os.write(fd, b"x")
        os.close(fd)
    assert ours.recv(9) == b"xx"
    echo.send(b"none")
    assert echo.recv_with_fds() == (b"none", [])


def test_bad_descriptors_send_nothing(ring):
    with pytest.raises(OSError) as caught:
        ring.send_with_fds(b"", [999])
    assert caught.value.errno == errno.EBADF
    with pytest.raises(ValueError, match="negative"):
        ring.send_with_fds(b"", [-1])
    with pytest.raises(TypeError, match="fileno"):
        ring.send_with_fds(b"", ["file"])
    ring.send(b"next")
    assert ring.recv() == b"next"


def test_the_kernel_names_the_peer(rust):
    with ipc.listen("shm_ring:app.sock") as listener:
        peer = rust("echo", listener.endpoint)
        with listener.accept() as client:
            assert client.peer_credentials() == ipc.Credentials(
                os.geteuid(), os.getegid(), peer.pid
            )


def test_tcp_has_neither(pair):
    _, client = pair("tcp_nodelay:127.0.0.1:0")
    with pytest.raises(io.UnsupportedOperation, match="shm_ring"):
        client.peer_credentials()
    with pytest.raises(io.UnsupportedOperation, match="descriptors"):
        client.send_with_fds(b"", [0])
