"""Looking at shared memory between an event loop's other work, while a message is likely.

That saves the sender a system call, and this side several. A task that is not served soon goes to sleep.
"""

import asyncio
import threading

from . import _native

# While others keep the loop busy, a source that stays silent is looked at this often.
MOST_LOOKS = 100


class Watch:
    """The tasks of one loop that wait without sleeping."""

    def __init__(self, loop: asyncio.AbstractEventLoop, lookout: _native.Lookout) -> None:
        self._loop, self._lookout = loop, lookout
        self._sources: list[object] = []
        # For each source, its task's future and the last round in which to look. The oldest is first.
        self._waits: list[tuple[asyncio.Future[bool], int]] = []
        self._round = 0

    def _look(self) -> None:
        self._round += 1
        sources, waits = self._sources, self._waits
        ready = self._lookout.look(sources)
        for index in reversed(ready or ()):
            del sources[index]
        for index in ready or ():
            if not waits[index][0].done():
                waits[index][0].set_result(True)
        for index in reversed(ready or ()):
            del waits[index]
        while waits and (ready is None or waits[0][1] < self._round):
            del sources[0]
            future, _ = waits.pop(0)
            if not future.done():
                future.set_result(False)
        if waits:
            self._loop.call_soon(self._look)
        elif _threads.watch is self:
            _threads.watch = None


class _Threads(threading.local):
    def __init__(self) -> None:
        self.lookout = _native.Lookout()
        self.watch: Watch | None = None


_threads = _Threads()


def watch(loop: asyncio.AbstractEventLoop, source: object) -> asyncio.Future[bool] | None:
    """Return a future that says whether to try the source or to sleep, or None to sleep at once."""
    current = _threads.watch
    if current is None or current._loop is not loop:
        if _threads.lookout.look([source]) is None:
            return None
        current = _threads.watch = Watch(loop, _threads.lookout)
        loop.call_soon(current._look)
    future = loop.create_future()
    current._sources.append(source)
    current._waits.append((future, current._round + MOST_LOOKS))
    return future
