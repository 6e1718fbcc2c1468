"""How the process ends: by an uncaught exception, or with os._exit as a forked worker does."""

import atexit
import sys
from collections.abc import Callable

from ._errors import ClosedError

FORKING_MODULES = {"multiprocessing.popen_fork", "multiprocessing.forkserver"}


def watch_for_crash(note_crash: Callable[[], None]) -> None:
    """Call note_crash at the exit, if an exception has ended the program."""

    @atexit.register
    def at_exit() -> None:
        is_interactive = hasattr(sys, "ps1")
        if hasattr(sys, "last_value") and not is_interactive:
            note_crash()


def close_when_worker_ends(close_all: Callable[[], None], note_crash: Callable[[], None]) -> None:
    """In a forked child of multiprocessing, call close_all once its own work and threads have ended."""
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
        if isinstance(sys.exception(), Exception | KeyboardInterrupt):
            note_crash()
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
