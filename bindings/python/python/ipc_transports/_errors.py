"""The exceptions that Python does not have already."""


class ClosedError(OSError, ValueError):
    """The object was closed on this side, or belongs to the process that forked this one.

    A closed socket raises OSError and a closed file ValueError, so this is both.
    """

    __module__ = "ipc_transports"


class RangeError(ValueError, OverflowError):
    """An integer argument is out of range. Python's own functions raise either of the two."""


class WorkerDiedError(RuntimeError):
    """A pool's worker ended during a task, as when it is killed for want of memory."""

    __module__ = "ipc_transports"
