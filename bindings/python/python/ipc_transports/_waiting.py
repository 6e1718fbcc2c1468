"""Waiting for a native object in asyncio's event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Literal, TypeVar

from . import _native
from ._sleeping import Sleepers, Source, call_in, resolve

T = TypeVar("T")

# A task that never has to wait lets the others run after this many calls.
CALLS_PER_TURN = 32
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

    def __init__(self, source: Source, sleepers: Sleepers, waiting_for: str, sending: bool) -> None:
        self._source = source
        self._sleepers = sleepers
        self._waiting_for = waiting_for
        self._sending = sending
        self._queue: list[_Call] = []
        self._calls = 0
        self._last: _Call | None = None
        # Whether the last attempt before the present one was of the same call.
        self.continues = False

    async def take(
        self,
        name: Literal["accept", "next", "recv", "recv_owned", "recv_with_fds"],
        timeout: float | None,
    ) -> Any:
        """Wait, and make the receiving call of this name. Any exception leaves its result behind."""
        while True:
            await self.run(partial(_native.fetch, self._source, name), timeout)
            # Another thread may have been quicker.
            if (result := _native.take(self._source, name)) is not None:
                return result

    async def run(
        self,
        attempt: Callable[[], T | None],
        timeout: float | None,
        give_up: Callable[[], object] | None = None,
    ) -> T:
        """Repeat attempt until its result is true, and call give_up if that is cancelled.

        Nothing is awaited after an attempt has succeeded, so cancelling never loses its result.
        """
        call = _Call()
        try:
            self._queue.append(call)
            self._calls += 1
            if self._calls % CALLS_PER_TURN == 0 or (timeout == 0 and self._first() is not call):
                await asyncio.sleep(0)
            if timeout is None:
                return await self._take_turn(call, attempt)
            async with time_limit(timeout, self._waiting_for):
                return await self._take_turn(call, attempt)
        except (asyncio.CancelledError, TimeoutError):
            if give_up is not None and self._last is call and not self._source.closed:
                give_up()
            raise
        finally:
            self._queue.remove(call)
            if self._queue:
                self._wake_next()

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
