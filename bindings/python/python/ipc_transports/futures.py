"""The standard concurrent.futures, with a faster ProcessPoolExecutor.

    from ipc_transports.futures import ProcessPoolExecutor

On Linux, that class comes from this package. Every other name is the standard module's own.
help(ipc_transports.multiprocessing) lists how pickling differs from the standard library's.
"""

import sys
from concurrent.futures import (
    ALL_COMPLETED,
    FIRST_COMPLETED,
    FIRST_EXCEPTION,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    InvalidStateError,
    ThreadPoolExecutor,
    TimeoutError,
    as_completed,
    wait,
)
from concurrent.futures.process import BrokenProcessPool

if sys.platform == "linux":
    from ._processes.executor import ProcessPoolExecutor
else:
    from concurrent.futures import ProcessPoolExecutor

__all__ = [
    "ALL_COMPLETED",
    "FIRST_COMPLETED",
    "FIRST_EXCEPTION",
    "BrokenExecutor",
    "BrokenProcessPool",
    "CancelledError",
    "Executor",
    "Future",
    "InvalidStateError",
    "ProcessPoolExecutor",
    "ThreadPoolExecutor",
    "TimeoutError",
    "as_completed",
    "wait",
]
