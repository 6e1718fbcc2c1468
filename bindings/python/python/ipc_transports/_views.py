"""Freeing the views of a frame that the program can no longer reach."""

import gc
from contextlib import suppress
from types import TracebackType


def drop_dead_views(traceback: TracebackType | None) -> None:
    """Delete the variables of the calls that raised an exception, and collect garbage."""
    while traceback is not None:
        with suppress(RuntimeError):  # That call is still running.
            traceback.tb_frame.clear()
        traceback = traceback.tb_next
    gc.collect()
