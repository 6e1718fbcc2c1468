"""Sleeping on a native object's descriptors, in any number of event loops."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Protocol


class Source(Protocol):
    @property
    def closed(self) -> bool: ...


def call_in(loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
    """Call it now if this thread runs the loop, and else have the loop call it."""
    if loop is asyncio._get_running_loop():
        callback()
    else:
        with suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(callback)


def resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class Sleepers:
    """The tasks that sleep on one object's descriptors.

    A loop keeps one callback for a descriptor, and both directions may need the same one. So any
    event wakes all of that loop's tasks, and each arms its direction again.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._pid = os.getpid()
        self._futures: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
        self._watched: dict[asyncio.AbstractEventLoop, list[tuple[int, bool]]] = {}

    async def sleep(
        self,
        future: asyncio.Future[None],
        descriptors: Iterable[tuple[int, bool]],
        seconds: float | None,
    ) -> None:
        """Sleep until a descriptor is ready, the time is up, or somebody resolves the future."""
        loop = future.get_loop()
        timer = None if seconds is None else loop.call_later(seconds, resolve, future)
        try:
            self._futures.setdefault(loop, []).append(future)
            for fd, writable in descriptors:
                self._watched.setdefault(loop, []).append((fd, writable))
                (loop.add_writer if writable else loop.add_reader)(fd, self._wake, loop)
            # Another thread may have closed it since it was armed.
            if not self._source.closed:
                await future
        except OSError:
            if not self._source.closed:
                raise
        finally:
            if timer is not None:
                timer.cancel()
            if future in self._futures.get(loop, ()):
                self._wake(loop)

    def wake(self) -> None:
        """Wake every task, and leave no descriptor with a loop."""
        for loop in list(self._futures):
            if not loop.is_running():
                self._wake(loop)
            elif self._pid == os.getpid() or loop is asyncio._get_running_loop():
                call_in(loop, partial(self._wake, loop))

    def _wake(self, loop: asyncio.AbstractEventLoop) -> None:
        watched, futures = self._watched.pop(loop, ()), self._futures.pop(loop, ())
        if loop.is_closed():
            return
        # A forked child shares the loop's epoll with its parent.
        if self._pid == os.getpid():
            for fd, writable in watched:
                (loop.remove_writer if writable else loop.remove_reader)(fd)
        for future in futures:
            resolve(future)
