"""The standard multiprocessing, with faster pipes, queues and pools that survive any death.

    import ipc_transports.multiprocessing as mp

Pipe, Queue, SimpleQueue, JoinableQueue, Pool and get_context are ours, on Linux. Every other name is
the standard module's own, and so is the start method.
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
