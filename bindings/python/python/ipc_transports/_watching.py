"""Carrying the native Lookout's work out in an event loop."""

import asyncio
import math
from weakref import WeakValueDictionary

from . import _native


class Watch:
    """The waits of one loop. The loop keeps this for as long as it is open."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        # The last future of each key. One that was cancelled stays until the next.
        self._futures: dict[int, asyncio.Future[None]] = {}
        self._lookout = _native.Lookout()
        self._is_looking = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_time = math.inf
        loop.add_reader(self._lookout.fileno(), self._wake)

    def wait(self, key: int, source: object, sending: bool) -> asyncio.Future[None]:
        """Return a future that is done in a later round of the loop, when source is worth a try."""
        future = self._futures[key] = self.loop.create_future()
        self._lookout.add(key, source, sending)
        if not self._is_looking:
            self.loop.call_soon(self._look)
            self._is_looking = True
        return future

    def _look(self) -> None:
        self._is_looking, futures = False, self._futures
        try:
            ready, failed, looks_again = self._lookout.look()
            for key in ready:
                if (future := futures.pop(key, None)) is not None and not future.done():
                    future.set_result(None)
            for key, error in failed:
                if (future := futures.pop(key, None)) is not None and not future.done():
                    future.set_exception(error)
            if looks_again:
                self.loop.call_soon(self._look)
                self._is_looking = True
            self._set_timer()
        except BaseException:  # A signal's handler has raised, and some news may be lost.
            self._resolve(list(futures))
            raise

    def _wake(self) -> None:
        try:
            self._resolve(self._lookout.woken())
        except BaseException:
            self._resolve(list(self._futures))
            raise

    def _ring(self) -> None:
        self._timer_time = math.inf
        self._wake()
        self._set_timer()

    def _set_timer(self) -> None:
        seconds = self._lookout.next_alarm()
        if seconds is not None and (time := self.loop.time() + seconds) < self._timer_time - 0.001:
            if self._timer is not None:
                self._timer.cancel()
            self._timer, self._timer_time = self.loop.call_later(seconds, self._ring), time

    def _resolve(self, keys: list[int]) -> None:
        for key in keys:
            if (future := self._futures.pop(key, None)) is not None and not future.done():
                future.set_result(None)


# By the id of the loop, which its watch keeps alive.
_watches: WeakValueDictionary[int, Watch] = WeakValueDictionary()


def watch_of(loop: asyncio.AbstractEventLoop) -> Watch:
    return _watches.get(id(loop)) or _watches.setdefault(id(loop), Watch(loop))
