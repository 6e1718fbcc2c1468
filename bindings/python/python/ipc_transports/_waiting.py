"""Waiting for a native object in asyncio's event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from . import _native
from ._sleeping import Sleepers, Source, call_in, resolve
from ._watching import watch

T = TypeVar("T")

# A task that never has to wait lets the others run after this many calls. One that receives makes the
# fewest while others receive too, and twice as many each time that it finds itself alone.
FEWEST_CALLS, MOST_CALLS = 2, 32
# How often a task looks for what no descriptor tells of, such as another loop that has stopped.
POLL_SECONDS = 0.01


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
    """One task's place in a direction's queue."""

    __slots__ = ("future", "loop")

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.future: asyncio.Future[None] | None = None

    def wake(self) -> None:
        if self.future is not None:
            resolve(self.future)


class Direction:
    """The sending or the receiving of one native object, which tasks take turns with.

    The tasks may belong to several loops. One whose loop has stopped holds nobody up.
    """

    # The id of the one that received last, in any loop.
    _last_receiver = 0

    def __init__(self, source: Source, sleepers: Sleepers, waiting_for: str, sending: bool) -> None:
        self._source = source
        self._sleepers = sleepers
        self._waiting_for = waiting_for
        self._sending = sending
        self._queue: list[_Call] = []
        self._may_watch = not sending and _native.Lookout.can_watch(source)
        self._calls_per_turn = self._calls_left = MOST_CALLS if sending else FEWEST_CALLS
        self._last: _Call | None = None
        # Whether the last attempt before the present one was of the same call.
        self.continues = False

    def goes_first(self, timeout: float | None) -> bool:
        """Whether a call may try at once, with no place in the queue. That counts as a call."""
        if self._queue or self._calls_left <= 0 or not (timeout is None or timeout >= 0):
            return False
        self._calls_left -= 1
        return True

    async def take(self, name: str, timeout: float | None, buffer: object = None) -> Any:
        """Wait, and make the receiving call of this name. Any exception leaves its result behind."""
        source, has_tried = self._source, self.goes_first(timeout)
        Direction._last_receiver = id(self)
        if has_tried and (result := _native.take(source, name, buffer)) is not source:
            return result
        while True:
            await self.run(partial(_native.fetch, source, name), timeout, None, has_tried)
            Direction._last_receiver = id(self)
            # Another thread may have been quicker.
            if (result := _native.take(source, name, buffer)) is not source:
                return result

    async def run(
        self,
        attempt: Callable[[], T | None],
        timeout: float | None,
        give_up: Callable[[], object] | None = None,
        has_tried: bool = False,
    ) -> T:
        """Repeat attempt until its result is true, and call give_up if that is cancelled.

        Nothing is awaited after an attempt has succeeded, so cancelling never loses its result.
        """
        call = _Call()
        try:
            self._queue.append(call)
            is_due = self._calls_left <= 0 and not has_tried
            if is_due or (timeout == 0 and self._first() is not call):
                await asyncio.sleep(0)
                self._begin_turn()
            self._calls_left -= 1
            if timeout is None:
                return await self._take_turn(call, attempt, has_tried)
            async with time_limit(timeout, self._waiting_for):
                return await self._take_turn(call, attempt, has_tried)
        except (asyncio.CancelledError, TimeoutError):
            if give_up is not None and self._last is call and not self._source.closed:
                give_up()
            raise
        finally:
            self._queue.remove(call)
            if self._queue:
                self._wake_next()

    def _begin_turn(self) -> None:
        if not self._sending:
            is_alone = Direction._last_receiver == id(self)
            doubled = min(2 * self._calls_per_turn, MOST_CALLS)
            self._calls_per_turn = doubled if is_alone else FEWEST_CALLS
        self._calls_left = self._calls_per_turn

    async def _take_turn(self, call: _Call, attempt: Callable[[], T | None], has_tried: bool) -> T:
        while True:
            first = self._first()
            if first is not call and not self._source.closed:
                call.future = call.loop.create_future()
                # Another thread's call may have ended before there was a future to resolve.
                if first.loop is call.loop:
                    await call.future
                elif self._first() is first:
                    await asyncio.wait([call.future], timeout=POLL_SECONDS)
                has_tried = False
                continue
            self.continues, self._last = self._last is call, call
            if not has_tried and (result := attempt()):
                return result
            has_tried = False
            watched = watch(call.loop, self._source) if self._may_watch else None
            if watched is None or not await watched:
                await self._sleep(call)
            self._begin_turn()
            self._calls_left -= 1

    async def _sleep(self, call: _Call) -> None:
        armed = _native.arm(self._source, self._sending)
        if armed is None or armed[1] == 0:
            await asyncio.sleep(0)
        else:
            call.future = call.loop.create_future()
            await self._sleepers.sleep(call.future, *armed)

    def _first(self) -> _Call:
        """The call whose turn it is. The caller's own is in the queue, so there is one."""
        while True:
            # If another thread removes a call meanwhile, this can miss the last.
            for call in self._queue:
                if call.loop.is_running():
                    return call

    def _wake_next(self) -> None:
        """Wake the call whose turn it is, and those before it, which have to arm again."""
        for call in self._queue.copy():
            call_in(call.loop, call.wake)
            if call.loop.is_running():
                return
