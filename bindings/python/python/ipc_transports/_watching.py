"""Drives the native Lookout, which polls or sleeps for all the waits of one event loop."""

import asyncio
import math
from weakref import WeakValueDictionary

from ._native import Lookout, call_or_recover


class Watch:
    """The waits of one loop. The loop keeps this for as long as it is open."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        # The latest future for each key. Keys are addresses, so new connections reuse old keys.
        self._futures: dict[int, asyncio.Future[None]] = {}
        self._lookout = Lookout()
        self._is_looking = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_time = math.inf
        loop.add_reader(self._lookout.fileno(), call_or_recover, self._wake, self._recover)

    def wait(self, key: int, source: object, sending: bool) -> asyncio.Future[None]:
        """Return a future that is done in a later round of the loop, when source is worth a try."""
        future = self._futures[key] = self.loop.create_future()
        self._lookout.add(key, source, sending)
        if not self._is_looking:
            self.loop.call_soon(call_or_recover, self._look, self._recover)
            self._is_looking = True
        return future

    def _look(self) -> None:
        ready, failed, self._is_looking = self._lookout.look()
        self._resolve(ready)
        for key, error in failed:
            if not self._futures[key].done():
                self._futures[key].set_exception(error)
        if self._is_looking:
            self.loop.call_soon(call_or_recover, self._look, self._recover)
        self._set_timer()

    def _wake(self) -> None:
        self._resolve(self._lookout.woken())

    def _recover(self) -> None:
        """Retry every wait: a signal handler raised in a callback, and may have lost wake-ups."""
        self._is_looking, self._timer_time = False, math.inf
        self._resolve(list(self._futures))

    def _ring(self) -> None:
        self._timer_time = math.inf
        self._wake()
        self._set_timer()

    def _set_timer(self) -> None:
        seconds = self._lookout.next_alarm()
        if seconds is not None and (time := self.loop.time() + seconds) < self._timer_time - 0.001:
            if self._timer is not None:
                self._timer.cancel()
            self._timer = self.loop.call_later(seconds, call_or_recover, self._ring, self._recover)
            self._timer_time = time

    def _resolve(self, keys: list[int]) -> None:
        for key in keys:
            if not (future := self._futures[key]).done():
                future.set_result(None)


# By the id of the loop, which its watch keeps alive.
_watches: WeakValueDictionary[int, Watch] = WeakValueDictionary()


def watch_of(loop: asyncio.AbstractEventLoop) -> Watch:
    return _watches.get(id(loop)) or _watches.setdefault(id(loop), Watch(loop))
