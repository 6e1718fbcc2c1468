"""Waiting for a native object in asyncio's event loop."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from ._native import fetch, take
from ._watching import Watch, watch_of

T = TypeVar("T")

# A task that never has to wait yields to the loop after this many calls. A receiving task starts
# with one call per turn, and doubles that, up to this limit, each time that no other task has
# received since its last turn.
CALLS_PER_TURN = 32
# How often a task polls for what no descriptor signals, such as another loop that has stopped.
POLL_SECONDS = 0.01

# The key of the Direction that most recently began a turn of receiving.
_last_receiver = [0]


class Source(Protocol):
    @property
    def closed(self) -> bool: ...


@asynccontextmanager
async def time_limit(timeout: float | None, waiting_for: str) -> AsyncIterator[None]:
    """Like asyncio.timeout, with the errors of the blocking calls."""
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"a timeout must be 0 or more seconds, or None, not {timeout}")
    try:
        async with asyncio.timeout(timeout) as limit:
            yield
    except TimeoutError:
        if not limit.expired():
            raise
        message = f"timed out waiting for {waiting_for}; try again, or allow more time"
        raise TimeoutError(message) from None


class _Call:
    """One task's place in a direction's queue, and what it waits for there."""

    __slots__ = ("future", "loop")
    future: asyncio.Future[None] | None
    loop: asyncio.AbstractEventLoop

    def wake(self) -> None:
        """Wake the task, through its own loop if that runs on another thread."""
        if self.loop is not asyncio._get_running_loop():
            with suppress(RuntimeError):  # The loop is closed.
                self.loop.call_soon_threadsafe(self.wake)
        elif self.future is not None and not self.future.done():
            self.future.set_result(None)


class Direction:
    """The sending or the receiving side of one native object, which tasks use in turn.

    The tasks may belong to several loops. A task whose loop has stopped holds nobody up.
    """

    def __init__(self, source: Source, waiting_for: str, sending: bool = False) -> None:
        self._source = source
        self._waiting_for = waiting_for
        self._sending = sending
        self._key, self._pid = id(self), os.getpid()
        self._watch: Watch | None = None
        self._last: _Call | None = None
        self._calls_per_turn = CALLS_PER_TURN if sending else 1
        # A call may skip the queue and try at once if the queue is empty and calls_left is
        # positive.
        self.queue: list[_Call] = []
        self.calls_left = self._calls_per_turn
        # Whether the previous attempt belonged to the same call, so that a send resumes.
        self.continues = False

    async def take(self, name: str, timeout: float | None, buffer: object = None) -> Any:
        """Wait, and call the receive method of this name. An exception loses no message."""
        source, queue = self._source, self.queue
        is_first = timeout is None and not queue
        if is_first:
            # This is the usual case of run(), without its closures and coroutines.
            if self.calls_left > 0:
                self.calls_left -= 1
                if (result := take(source, name, buffer)) is not source:
                    return result
            call = _Call()
            call.loop, call.future = asyncio.get_running_loop(), None
            try:
                queue.append(call)
                await self._wait(call)
            finally:
                queue.remove(call)
                if queue:
                    self._wake_next()
            self._begin_turn()
            if (result := take(source, name, buffer)) is not source:
                return result
        while True:
            await self.run(partial(fetch, source, name), timeout, None, is_first)
            # Another thread may have been quicker.
            if (result := take(source, name, buffer)) is not source:
                return result

    async def run(
        self,
        attempt: Callable[[], T | None],
        timeout: float | None,
        give_up: Callable[[], object] | None = None,
        is_first: bool = False,
    ) -> T:
        """Repeat attempt until its result is true, and call give_up if that is cancelled.

        Nothing is awaited after an attempt has succeeded, so cancelling never loses its result.
        """
        call = _Call()
        call.loop, call.future = asyncio.get_running_loop(), None
        place = 0 if is_first else sys.maxsize
        try:
            self.queue.insert(place, call)
            self.calls_left -= 1
            if (self.calls_left < 0 and not is_first) or (
                timeout == 0 and self._first() is not call
            ):
                await asyncio.sleep(0)
                self._begin_turn()
            if timeout is None:
                return await self._take_turn(call, attempt)
            async with time_limit(timeout, self._waiting_for):
                return await self._take_turn(call, attempt)
        except (asyncio.CancelledError, TimeoutError):
            if give_up is not None and self._last is call and not self._source.closed:
                give_up()
            raise
        finally:
            self.queue.remove(call)
            if self.queue:
                self._wake_next()

    def wake(self) -> None:
        """Have every task try again."""
        for call in self.queue.copy():
            # A forked child shares the descriptors of its parent's loops.
            if self._pid == os.getpid() or call.loop is asyncio._get_running_loop():
                call.wake()

    async def _take_turn(self, call: _Call, attempt: Callable[[], T | None]) -> T:
        while True:
            first = self._first()
            if first is not call and not self._source.closed:
                call.future = call.loop.create_future()
                # Another thread's call may have ended before there was a future to resolve.
                if first.loop is call.loop:
                    await call.future
                elif self._first() is first:
                    await asyncio.wait([call.future], timeout=POLL_SECONDS)
                continue
            self.continues, self._last = self._last is call, call
            if result := attempt():
                return result
            await self._wait(call)
            self._begin_turn()

    def _wait(self, call: _Call) -> asyncio.Future[None]:
        watch = self._watch
        if watch is None or watch.loop is not call.loop:
            watch = self._watch = watch_of(call.loop)
        call.future = future = watch.wait(self._key, self._source, self._sending)
        return future

    def _begin_turn(self) -> None:
        """Begin a turn after other tasks have run, and count its first call."""
        if not self._sending:
            if _last_receiver[0] != self._key:
                _last_receiver[0], self._calls_per_turn = self._key, 1
            elif self._calls_per_turn < CALLS_PER_TURN:
                self._calls_per_turn *= 2
        self.calls_left = self._calls_per_turn - 1

    def _first(self) -> _Call:
        """The call whose turn it is. The caller's own is in the queue, so there is one."""
        while True:
            # If another thread removes a call meanwhile, this can miss the last.
            for call in self.queue:
                if call.loop.is_running():
                    return call

    def _wake_next(self) -> None:
        """Wake the call whose turn it is, and those before it, which have to arm again."""
        for call in self.queue.copy():
            call.wake()
            if call.loop.is_running():
                return
