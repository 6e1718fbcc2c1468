"""Messages between processes on one machine, over shared memory, sockets or pipes.

listen() and connect() open a Connection over any transport, and Publisher and Subscriber broadcast.
wait() waits for several of them, and the module aio has them for asyncio. The peer can be written
in Python, Rust or C.
"""

import importlib
from typing import TYPE_CHECKING

from ._errors import ClosedError
from ._native import (
    Connection,
    Listener,
    Publisher,
    Subscriber,
    SubscriberInfo,
    __version__,
    connect,
    connect_parent,
    listen,
    transports,
    wait,
)
from ._types import Credentials, Options

if TYPE_CHECKING:
    from . import aio
else:

    def __getattr__(name: str) -> object:
        # Importing asyncio takes longer than all the rest.
        if name == "aio":
            return importlib.import_module(".aio", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "ClosedError",
    "Connection",
    "Credentials",
    "Listener",
    "Options",
    "Publisher",
    "Subscriber",
    "SubscriberInfo",
    "__version__",
    "aio",
    "connect",
    "connect_parent",
    "listen",
    "transports",
    "wait",
]
