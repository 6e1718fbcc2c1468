"""Messages between processes on one machine, over shared memory, sockets or pipes.

listen(), connect() and spawn() open a Connection over any transport. A Topic has any number of
publishers and subscribers. All carry bytes or objects, and the peer can be written in Python, Rust
or C. wait() waits for several of them, and the module aio has them for asyncio.

The modules multiprocessing and futures stand in for those of the standard library.
"""

import importlib
from typing import TYPE_CHECKING

from ._errors import ClosedError, WorkerDiedError
from ._native import (
    Connection,
    Listener,
    Loan,
    Publisher,
    Subscriber,
    SubscriberInfo,
    Topic,
    __version__,
    connect,
    connect_parent,
    listen,
    transports,
    wait,
)
from ._spawning import spawn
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
    "Loan",
    "Options",
    "Publisher",
    "Subscriber",
    "SubscriberInfo",
    "Topic",
    "WorkerDiedError",
    "__version__",
    "aio",
    "connect",
    "connect_parent",
    "listen",
    "spawn",
    "transports",
    "wait",
]
