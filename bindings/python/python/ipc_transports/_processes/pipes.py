"""The ends of a pipe."""

import io
import os
import socket
from multiprocessing import connection, reduction
from typing import Any

from .. import _native
from .packing import pack

# The standard one-way pipe holds thousands of short messages, and a socket needs this much for that.
ONE_WAY_BUFFER = 2 << 20


class Connection(connection.Connection):
    """One end of a Pipe(). A message arrives whole or not at all, even if a process is killed."""

    def __init__(self, handle: int, readable: bool = True, writable: bool = True) -> None:
        super().__init__(handle, readable, writable)
        self._native = _native.PipeEnd(handle)

    def close(self) -> None:
        """Close this end, and release the memory that it keeps for long messages."""
        self._native.close()
        super().close()

    def send(self, obj: Any) -> None:
        """Send a picklable object."""
        self._check_writable()  # type: ignore[attr-defined]
        self._native.send(pack(obj))

    def recv(self) -> Any:
        """Wait for an object, and return it. EOFError says that the other end is closed."""
        self._check_readable()  # type: ignore[attr-defined]
        return self._native.recv()

    def _send_bytes(self, buffer: memoryview) -> None:
        self._native.send([buffer])

    def _recv_bytes(self, longest: int | None = None) -> io.BytesIO | None:
        message = io.BytesIO(self._native.recv_bytes())
        length = message.seek(0, io.SEEK_END)
        return None if longest is not None and length > longest else message

    def _poll(self, timeout: float | None) -> bool:
        return self._native.poll(timeout)


def pipe(duplex: bool) -> tuple[Connection, Connection]:
    first, second = socket.socketpair(type=socket.SOCK_SEQPACKET)
    for end in first, second:
        end.setblocking(True)
    if not duplex:
        second.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, ONE_WAY_BUFFER)
    return Connection(first.detach(), writable=duplex), Connection(second.detach(), readable=duplex)


def _reduce(end: Connection) -> tuple[Any, ...]:
    return _rebuild, (reduction.DupFd(end.fileno()), end.readable, end.writable)


def _rebuild(duplicate: Any, readable: bool, writable: bool) -> Connection:
    end = Connection(duplicate.detach(), readable, writable)
    os.set_inheritable(end.fileno(), False)
    return end


reduction.register(Connection, _reduce)
