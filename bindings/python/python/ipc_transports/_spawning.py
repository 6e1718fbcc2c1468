"""Starting a child that connects back, as docs/wire-format.md describes."""

import os
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from . import _native
from ._types import Options, Path

# How often the parent checks whether its child has ended.
EXIT_CHECK_SECONDS = 0.01


def spawn(
    args: Path | Sequence[Path], *, transport: str = "shm_ring", **keywords: Any
) -> tuple[subprocess.Popen[Any], _native.Connection]:
    """Start a program that calls connect_parent(), and return its Popen and a Connection to it.

    Keywords that Options lists configure the connection, and all others go to subprocess.Popen. If
    the program ends before it connects, this raises ChildProcessError. If it has not connected
    after connect_timeout, it is killed, and this raises TimeoutError. For asyncio, pass the
    connection to aio.Connection().
    """
    options: Any = {name: keywords.pop(name) for name in Options.__annotations__.keys() & keywords}
    with _native.listen_anywhere(transport, **options) as listener:
        name, _, address = listener.endpoint.partition(":")
        secret = os.urandom(16).hex()
        environment = keywords.pop("env", None)
        environment = {
            **(os.environ if environment is None else environment),
            "IPC_PARENT_TRANSPORT": name,
            "IPC_PARENT_ADDRESS": address,
            "IPC_PARENT_SECRET": secret,
        }
        child = subprocess.Popen(args, env=environment, **keywords)
        try:
            timeout = options.get("connect_timeout", 5)
            return child, _accept(listener, child, secret.encode(), timeout)
        except BaseException:
            with child:
                child.kill()
            raise


def _accept(
    listener: _native.Listener, child: subprocess.Popen[Any], secret: bytes, timeout: float | None
) -> _native.Connection:
    """Wait for the client that sends the secret. Anybody else who has found the address is dropped."""
    start = time.monotonic()
    heard: dict[_native.Connection, bytes] = {}
    try:
        while timeout is None or time.monotonic() - start < timeout:
            watched: list[_native.Listener | _native.Connection] = [listener, *heard]
            _native.wait(watched, EXIT_CHECK_SECONDS)
            if newcomer := listener.try_accept():
                heard[newcomer] = b""
            for client in list(heard):
                try:
                    heard[client] += client.try_recv() or b""
                    is_wrong = len(heard[client]) >= len(secret)
                except OSError:
                    is_wrong = True
                if heard[client] == secret:
                    client.send(b"")
                    del heard[client]
                    return client
                if is_wrong:
                    del heard[client]
                    client.close()
            if child.poll() is not None:
                raise ChildProcessError(
                    f"the child ended before it connected (status {child.returncode}); "
                    "it must call connect_parent()"
                )
    finally:
        for stranger in heard:
            stranger.close()
    raise TimeoutError("the child did not call connect_parent() in time; raise connect_timeout")
