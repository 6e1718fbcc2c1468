"""The standard multiprocessing, with faster pipes, queues and pools that survive killed processes.

    import ipc_transports.multiprocessing as mp

On Linux, Pipe, Queue, SimpleQueue, JoinableQueue, Pool and get_context come from this package,
under every start method. Every other name is the standard module's own, and so are these on other
systems. Import submodules such as multiprocessing.pool from the standard library.

Any process can be killed at any moment. The others go on, and no item is torn or delivered twice:
- What a killed producer had put still arrives.
- What a killed consumer had got is lost. JoinableQueue.join() stops waiting for those items, with a
  RuntimeWarning.
- The task of a Pool's killed worker raises ipc_transports.WorkerDiedError, and the pool goes on.
- If a Pool's parent is killed, so are its workers, however busy they are.

Differences from the standard classes:
- put() pickles its item at once, and so does ipc_transports.futures' submit() while workers are
  free. So a later change to the object is not sent, and join_thread() has nothing to wait for.
- Reducers that are registered with ForkingPickler are used, but ForkingPickler itself is not, so
  any other change to that class has no effect.
- A queue's get() never raises EOFError. While it waits, it wakes ten times a second, in case a
  process was killed before it could send a wake-up.
- A queue is the Rust crate ipc-queue, and has its limits. Its processes share one lock and trust
  each other. One that is stopped inside a call holds the others up, and a timeout can then take 2
  seconds. All must use the same C library, and for a kill to be safe, the same PID namespace. A
  queue keeps up to 64 MiB of free memory for later items, until a process has waited on it in vain
  for a second or has left.
- A queue takes two file descriptors. Each end of a Pipe takes two more for each direction in which
  it has carried a message of more than 32 KiB.
- Pickles use protocol 5 with out-of-band buffers. So an array's data is read only after the whole
  object has been pickled, and a received array cannot be resized in place.
- A Pipe's send of a long message returns before the message is read, and keeps its memory for later
  messages as a queue does.
- An array that was sent with a Pipe's send() must be received with recv(). recv_bytes() does not
  return a plain pickle for it.
- A one-way Pipe holds about 5,000 short messages, or 550 where net.core.wmem_max is 208 KiB.
- In each process, up to 64 received items or 256 MiB stay in shared memory while they are
  referenced, and each fork copies them. Further items are copied when they arrive.
"""

import importlib
import multiprocessing as _standard
import sys
from multiprocessing import *
from types import ModuleType

if sys.platform == "linux":
    from ._processes.contexts import Context

    _default = Context()
    # A type checker keeps the standard module's types, which ours are subclasses of.
    for _name in "Pipe", "Queue", "SimpleQueue", "JoinableQueue", "Pool", "get_context":
        globals()[_name] = getattr(_default, _name)

globals()["__all__"] = list(_standard.__all__)


def __getattr__(name: str) -> ModuleType:
    """Give the standard module's parts, such as connection and shared_memory."""
    try:
        return importlib.import_module(f"multiprocessing.{name}")
    except ModuleNotFoundError:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}") from None
