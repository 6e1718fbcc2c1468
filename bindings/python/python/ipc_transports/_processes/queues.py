"""The three queues. Each is one native queue, with no thread, pipe or semaphore."""

import multiprocessing
import os
import threading
import time
import traceback
import warnings
from multiprocessing import context, queues, reduction, util
from queue import Empty, Full
from types import GenericAlias
from typing import Any

from .. import _native
from .._errors import ClosedError
from .packing import is_picklable, pack


class _End:
    """Stands in for a standard queue's _reader or _writer. Programs wait on _reader."""

    def __init__(self, native: _native.Queue) -> None:
        self.open: _native.Queue | None = native
        # The standard Pool holds this lock while it empties its queue. recv() must then not wait,
        # since a worker may have taken the item.
        self.lock = threading.Lock()

    @property
    def native(self) -> _native.Queue:
        if self.open is None:
            raise ClosedError("the queue is closed")
        return self.open

    @property
    def closed(self) -> bool:
        return self.open is None

    def close(self) -> None:
        self.open = None

    def fileno(self) -> int:
        return self.native.fileno()

    def poll(self, timeout: float | None = 0.0) -> bool:
        return self.native.poll(timeout)

    def send(self, item: object) -> None:
        self.native.put(pack(item), None)

    def recv(self) -> Any:
        return self.native.get(0 if self.lock.locked() else None)

    def recv_bytes(self) -> bytes | None:
        return self.native.get_bytes(None)


class _Inherited:
    """A queue that a child gets by a fork, or in the arguments of its Process."""

    _keeps_account = False
    _maxsize = 0
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def _open(self, native: _native.Queue) -> None:
        self._reader, self._writer = _End(native), _End(native)
        self._rlock = self._reader.lock

    def __getstate__(self) -> Any:
        context.assert_spawning(self)
        fds = [reduction.DupFd(fd) for fd in self._reader.native.fds()]
        return fds, self._maxsize

    def __setstate__(self, state: Any) -> None:
        fds, self._maxsize = state
        self._open(_native.Queue.adopt([fd.detach() for fd in fds], self._keeps_account))

    def close(self) -> None:
        """Close the queue in this process. The items that it has put stay for the others."""
        if not self._reader.closed:
            self._reader.native.stop_getting()
        self._reader.close()
        self._writer.close()


class SimpleQueue(_Inherited, queues.SimpleQueue):  # type: ignore[type-arg]
    """A queue with only get(), put() and empty(). put() waits while 4 MiB are unread."""

    _most_bytes: int | None = 4 << 20

    def __init__(self, *, ctx: object = None) -> None:
        self._open(_native.Queue(None, self._most_bytes, self._keeps_account))

    def put(self, obj: Any) -> None:
        """Add an item."""
        self._writer.send(obj)

    def get(self) -> Any:
        """Wait for the oldest item, and return it."""
        return self._reader.native.get(None)

    def empty(self) -> bool:
        """Return whether the queue is empty."""
        return not self._reader.native.size()


class Queue(_Inherited, queues.Queue):  # type: ignore[type-arg]
    """A queue for any number of producers and consumers, each of which can be killed.

    put() pickles its item at once, and the item then arrives even if this process ends.
    """

    _size_at_close = 0

    def __init__(self, maxsize: int = 0, *, ctx: object = None) -> None:
        self._maxsize = max(maxsize, 0)
        self._open(_native.Queue(self._maxsize or None, None, self._keeps_account))

    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> None:
        """Add an item, or raise queue.Full if there is no room in time.

        As with the standard queue, an item that cannot be pickled is reported on stderr and left out.
        """
        native, timeout = self._writer.native, timeout if block else 0
        if self._maxsize and timeout is not None:
            # Pickling can open descriptors for the receiver, so a put that fails should not do it.
            end = time.monotonic() + timeout
            if not native.has_room(timeout):
                raise Full
            timeout = end - time.monotonic()
        try:
            parts = pack(obj)
        except Exception as error:
            if is_picklable(obj):
                raise
            self._on_queue_feeder_error(error, obj)
            return
        if not native.put(parts, timeout):
            raise Full

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """Return the oldest item, or raise queue.Empty if none comes in time."""
        native = self._reader.native
        item = native.get(timeout if block else 0)
        if item is native:
            raise Empty
        return item

    def qsize(self) -> int:
        """Return how many items are in the queue."""
        return self._size_at_close if self._closed else self._reader.native.size()

    def empty(self) -> bool:
        """Return whether the queue is empty."""
        return not self.qsize()

    def full(self) -> bool:
        """Return whether the queue holds maxsize items."""
        return 0 < self._maxsize <= self.qsize()

    def close(self) -> None:
        """Close the queue in this process. The items that it has put stay for the others."""
        self._size_at_close = self.qsize()
        super().close()

    def join_thread(self) -> None:
        """Do nothing, since every item is in the queue when put() returns."""

    def cancel_join_thread(self) -> None:
        """Do nothing, since no process waits for its items when it exits."""

    @property
    def _closed(self) -> bool:
        return self._reader.closed

    @staticmethod
    def _on_queue_feeder_error(error: Exception, obj: object) -> None:
        traceback.print_exception(error)


class JoinableQueue(Queue, queues.JoinableQueue):  # type: ignore[type-arg]
    """A Queue whose consumers report each item as done."""

    _keeps_account = True

    def _open(self, native: _native.Queue) -> None:
        super()._open(native)
        # These calls work after close() too.
        self._tasks = native
        self._settle_at_exit()
        util.register_after_fork(self, JoinableQueue._settle_at_exit)

    def _settle_at_exit(self) -> None:
        """At a normal exit, do not count this process's items as lost.

        It may have passed them on, for another process to report as done.
        """
        util.Finalize(self, self._tasks.close_account, (os.getpid(),), exitpriority=0)

    def task_done(self) -> None:
        """Report an item that get() returned as done."""
        if not self._tasks.report_done():
            raise ValueError("task_done() called too many times")

    def join(self) -> None:
        """Wait until every item is done.

        Items that a killed consumer had taken are not waited for, and cause a RuntimeWarning.
        """
        while (lost := self._tasks.wait_until_done()) is None:
            # A child counts as dead once it is reaped, which this does.
            multiprocessing.active_children()
        if lost:
            message = f"{lost} of the queue's items are not done, because their consumer was killed"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
