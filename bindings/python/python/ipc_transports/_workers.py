"""Closing what a forked child of multiprocessing leaves open, since it ends with os._exit."""

import sys
from collections.abc import Callable

from ._errors import ClosedError

FORKING_MODULES = {"multiprocessing.popen_fork", "multiprocessing.forkserver"}


def close_when_worker_ends(close_all: Callable[[], None]) -> None:
    """If this process is such a child, call close_all once its own work and threads have ended."""
    if "multiprocessing.util" not in sys.modules:
        return
    import multiprocessing.util
    import threading
    import traceback

    def running() -> list[threading.Thread]:
        others = [it for it in threading.enumerate() if it != threading.current_thread()]
        return [it for it in others if it.is_alive() and not it.daemon]

    def close_last() -> None:
        while threads := running():
            threads[0].join()
        # Daemon threads end quietly, as at any exit.
        report = threading.excepthook
        threading.excepthook = lambda error: error.exc_type is ClosedError or report(error)
        close_all()

    def at_end() -> None:
        callers = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None)}
        if not callers & FORKING_MODULES:
            return
        # The child may wait for its threads only after this, and then for this one too.
        if running():
            threading.Thread(target=close_last).start()
        else:
            close_last()

    if multiprocessing.parent_process() is not None:
        multiprocessing.util.Finalize(None, at_end, exitpriority=-sys.maxsize)
