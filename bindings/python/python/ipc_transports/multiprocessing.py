"""The standard multiprocessing, with faster pipes, queues and pools that survive any death.

    import ipc_transports.multiprocessing as mp

Pipe, Queue, SimpleQueue, JoinableQueue, Pool and get_context are ours, on Linux. Every other name is
the standard module's own, and so is the start method.
"""

import importlib
import multiprocessing as _standard
import sys
from multiprocessing import *  # noqa: F403
from types import ModuleType

if sys.platform == "linux":
    from ._processes.contexts import Context

    _default = Context()
    Pipe = _default.Pipe  # type: ignore[assignment]
    Queue = _default.Queue  # type: ignore[assignment]
    JoinableQueue = _default.JoinableQueue  # type: ignore[assignment]
    SimpleQueue = _default.SimpleQueue  # type: ignore[assignment]
    Pool = _default.Pool  # type: ignore[assignment]
    get_context = _default.get_context  # type: ignore[assignment]

globals()["__all__"] = list(_standard.__all__)


def __getattr__(name: str) -> ModuleType:
    """Give the standard module's parts, such as connection and shared_memory."""
    try:
        return importlib.import_module(f"multiprocessing.{name}")
    except ModuleNotFoundError:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}") from None
