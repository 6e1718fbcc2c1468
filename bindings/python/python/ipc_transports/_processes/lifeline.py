"""Workers that end when their parent does, however busy they are.

Only the parent has the writing end of a pipe. The worker asks the kernel for SIGKILL when that closes.
"""

import fcntl
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from multiprocessing.process import BaseProcess
from typing import Any
from weakref import WeakKeyDictionary

_writers: "WeakKeyDictionary[BaseProcess, Connection[Any, Any]]" = WeakKeyDictionary()


def tied_process(context: Any, target: Callable[..., object], args: tuple[Any, ...]) -> BaseProcess:
    """Return a process to start, which is killed when this one ends."""
    reader, writer = Pipe(duplex=False)
    process: BaseProcess = context.Process(target=_run, args=(reader, target, args))
    _writers[process] = writer
    return process


def _run(
    reader: "Connection[Any, Any]", target: Callable[..., object], args: tuple[Any, ...]
) -> None:
    fcntl.fcntl(reader, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    # The parent may be gone already.
    if not reader.poll():
        target(*args)


def _close_writers() -> None:
    for writer in list(_writers.values()):
        writer.close()


os.register_at_fork(after_in_child=_close_writers)
