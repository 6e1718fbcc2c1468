"""Waiting for a native object in asyncio's event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

from . import _native

T = TypeVar("T")

# A task that never has to wait lets the others run after this many calls.
CALLS_PER_TURN = 32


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


class Sleepers:
    """The tasks that sleep on one object's descriptors.

    The loop keeps one callback for a descriptor, and both directions may need the same one. So any
    event wakes all of these tasks, and each arms its direction again.
    """

    def __init__(self) -> None:
        self._futures: list[asyncio.Future[None]] = []
        self._watched: list[tuple[Callable[[int], bool], int]] = []

    async def sleep(self, descriptors: Iterable[tuple[int, bool]], seconds: float | None) -> None:
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._futures.append(future)
        timer = None if seconds is None else loop.call_later(seconds, self.wake)
        try:
            for fd, writable in descriptors:
                (loop.add_writer if writable else loop.add_reader)(fd, self.wake)
                self._watched.append((loop.remove_writer if writable else loop.remove_reader, fd))
            await future
        finally:
            if timer is not None:
                timer.cancel()
            if future in self._futures:
                self.wake()

    def wake(self) -> None:
        """Wake every task, and leave no descriptor with the loop."""
        while self._watched:
            remove, fd = self._watched.pop()
            remove(fd)
        while self._futures:
            future = self._futures.pop()
            if not future.done():
                future.set_result(None)


class Direction:
    """The sending or the receiving of one native object, which tasks take turns with."""

    def __init__(self, source: object, sleepers: Sleepers, waiting_for: str, sending: bool) -> None:
        self._source = source
        self._sleepers = sleepers
        self._waiting_for = waiting_for
        self._sending = sending
        self._lock = asyncio.Lock()
        self._calls = 0
        self._yielding = 0

    async def run(
        self,
        attempt: Callable[[], T | None],
        timeout: float | None,
        give_up: Callable[[], object] | None = None,
    ) -> T:
        """Repeat attempt until it returns something, and call give_up if that is interrupted.

        Nothing is awaited after an attempt has succeeded, so cancelling never loses its result.
        """
        self._calls += 1
        # Later calls yield too, so that they stay in order.
        if self._yielding or self._calls % CALLS_PER_TURN == 0:
            self._yielding += 1
            try:
                await asyncio.sleep(0)
            finally:
                self._yielding -= 1
        if timeout is None:
            return await self._take_turn(attempt, give_up)
        async with time_limit(timeout, self._waiting_for):
            return await self._take_turn(attempt, give_up)

    async def _take_turn(
        self, attempt: Callable[[], T | None], give_up: Callable[[], object] | None
    ) -> T:
        async with self._lock:
            while (result := attempt()) is None:
                armed = _native.arm(self._source, self._sending)
                try:
                    if armed is None or armed[1] == 0:
                        await asyncio.sleep(0)
                    else:
                        await self._sleepers.sleep(*armed)
                except asyncio.CancelledError:
                    if give_up is not None:
                        give_up()
                    raise
            return result


def unless_timed_out(call: Callable[[float], T]) -> Callable[[], T | None]:
    """Turn a call that takes a timeout into an attempt for Direction.run."""

    def attempt() -> T | None:
        try:
            return call(0)
        except TimeoutError:
            return None

    return attempt
