"""Messages between processes on one machine, over shared memory, sockets or pipes.

listen(), connect() and spawn() open a Connection over any transport. Publisher and Subscriber
broadcast from one process to many, and a Topic has any number of each. All of them carry bytes or
pickled objects. A peer that takes bytes can be written in Python, Rust or C. wait() waits for
several objects at once, and Options lists the keywords for opening one.

The module aio is for asyncio. The modules multiprocessing and futures stand in for those of the
standard library.

Sending and receiving:
- Connection and Publisher have send(), try_send(), send_object(), send_parts(), send_with() and
  reserve(). Connection and Subscriber have recv(), try_recv(), recv_object(), recv_owned(),
  recv_into() and poll(). Only Connection has send_with_fds(), recv_with_fds() and
  peer_credentials().
- Unpickling runs the sender's code, so recv_object() refuses a sender that is not known to be the
  same user. See Connection.recv_object.

Waiting:
- Timeouts are in seconds, and None has no limit. A timeout, MemoryError or Ctrl-C loses nothing: a
  message or a client stays for the next call, and a send that was waiting is not delivered. If a
  signal arrives just as a message is sent, messages_sent tells whether it was.
- Waits release the GIL. Threads and event loops can share an object: one can send while another
  receives.
- Blocking calls and wait() spin before they sleep, as the keywords wait and spin_limit say. They
  also forecast: when messages come at a steady pace, they wake just before the next one is due.

Closing:
- What was sent still arrives after close(), garbage collection or the program's exit. The peer's
  calls then raise ConnectionResetError.
- Iteration ends quietly at that point. It raises the error only if the end is known to come from a
  death, or from an exception that ended the sender's program or `with` block.
- An object that was closed, or inherited through fork(), raises ClosedError. Arrays that were
  received before a fork keep their contents in the child.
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
