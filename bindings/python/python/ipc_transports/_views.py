"""What the native module asks about views and arrays."""

import gc
from contextlib import suppress
from types import TracebackType


def drop_dead_views(traceback: TracebackType | None) -> None:
    """Clear the local variables of the frames in traceback, and collect garbage."""
    while traceback is not None:
        with suppress(RuntimeError):  # That call is still running.
            traceback.tb_frame.clear()
        traceback = traceback.tb_next
    gc.collect()


def holds_objects(data: object) -> bool:
    """Whether data is a NumPy array with references in it."""
    return bool(getattr(getattr(data, "dtype", None), "hasobject", False))
