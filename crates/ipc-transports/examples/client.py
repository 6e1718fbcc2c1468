#!/usr/bin/env python3
"""A unix_stream client in the standard library alone, following docs/wire-format.md.

It sends each line of standard input as a message, and prints the reply:

    echo hello | python3 client.py app.sock
"""

import socket
import struct
import sys

HELLO = struct.Struct("<4sHHQ32s16x")
LENGTH = struct.Struct("<I")
MAGIC, VERSION, TRANSPORT = b"IPCT", 1, b"unix_stream"
REFUSED = 2
DISCARD, DELIVER = b"\x00", b"\x01"


class Connection:
    """One connection to a listener. Use it in a `with` statement."""

    def __init__(self, path, limit=64 << 20):
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self._input = self._socket.makefile("rb")
        try:
            self._socket.connect(path)
            self.limit = min(limit, self._greet(limit))
        except BaseException:
            self.close()
            raise

    def send(self, message):
        """Sends one message of bytes."""
        if len(message) > self.limit:
            raise ValueError(f"{len(message)} bytes are past the limit of {self.limit}")
        self._socket.sendall(LENGTH.pack(len(message)) + message + DELIVER)

    def recv(self):
        """Waits for the next message. Raises EOFError once the peer has closed."""
        while True:
            (length,) = LENGTH.unpack(self._read(LENGTH.size))
            if length > self.limit:
                raise ConnectionError(f"a frame of {length} bytes is past the limit")
            payload, mark = self._read(length), self._read(1)
            if mark == DELIVER:
                return payload
            if mark != DISCARD:
                raise ConnectionError(f"a frame ends in {mark!r}")

    def close(self):
        """Ends the connection."""
        self._input.close()
        self._socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _greet(self, limit):
        self._socket.sendall(HELLO.pack(MAGIC, VERSION, 0, limit, TRANSPORT))
        magic, version, flags, their_limit, name = HELLO.unpack(self._read(HELLO.size))
        name = name.rstrip(b"\0")
        if magic != MAGIC:
            raise ConnectionError("the listener speaks something unknown; check the path")
        if (name, version) != (TRANSPORT, VERSION):
            theirs = f"{name.decode(errors='replace')} version {version}"
            raise ConnectionError(f"the listener speaks {theirs}, not unix_stream version 1")
        if flags & REFUSED:
            reason = self._input.read(1024).decode(errors="replace")
            raise ConnectionError(f"the listener refused: {reason}")
        return their_limit

    def _read(self, count):
        data = self._input.read(count)
        if len(data) < count:
            raise EOFError("the peer closed the connection")
        return data


def main(path):
    with Connection(path) as server:
        for line in sys.stdin.buffer:
            server.send(line.rstrip(b"\n"))
            sys.stdout.buffer.write(server.recv() + b"\n")
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: client.py SOCKET_PATH")
    try:
        main(sys.argv[1])
    except (OSError, EOFError, ValueError) as error:
        sys.exit(f"{sys.argv[1]}: {error}")
