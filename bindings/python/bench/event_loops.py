"""An echo server with eight clients, each of which has one request under way.

The clients are tasks of one other process, on the same kind of loop. Unix streams frame each message
with its length.
"""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import uvloop

from ipc_transports import aio
from turns import SECONDS, WARM_UP_SECONDS, beside, in_fresh_process, keep_freed_memory, print_table

CLIENTS = 8
SIZE = 256
LOOPS = {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}

End = tuple[Callable[[bytes], Awaitable[None]], Callable[[], Awaitable[bytes]]]


async def echo(end: End) -> None:
    send, receive = end
    with suppress(ConnectionError, EOFError):
        while True:
            await send(await receive())


class Ours:
    @staticmethod
    async def serve(path: str) -> None:
        async with aio.listen(f"shm_ring:{path}") as listener, asyncio.TaskGroup() as tasks:
            async for client in listener:
                tasks.create_task(echo((client.send, client.recv)))

    @staticmethod
    async def connect(path: str) -> End:
        server = await aio.connect(f"shm_ring:{path}")
        return server.send, server.recv


class Streams:
    @staticmethod
    def end(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> End:
        async def send(message: bytes) -> None:
            writer.write(len(message).to_bytes(4) + message)
            await writer.drain()

        async def receive() -> bytes:
            return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))

        return send, receive

    @classmethod
    async def serve(cls, path: str) -> None:
        server = await asyncio.start_unix_server(lambda *it: echo(cls.end(*it)), path)
        await server.serve_forever()

    @classmethod
    async def connect(cls, path: str) -> End:
        return cls.end(*await asyncio.open_unix_connection(path))


async def ask(end: End, number: int, until: float, times: list[float]) -> None:
    (send, receive), clock = end, time.perf_counter
    requests = [bytes([number, turn]) * (SIZE // 2) for turn in range(3)]
    while clock() < until:
        for request in requests:
            start = clock()
            await send(request)
            if await receive() != request:
                raise RuntimeError("a reply is wrong")
            times.append(clock() - start)


async def clients(system: Any, path: str) -> tuple[float, float]:
    ends: list[End] = []
    while len(ends) < CLIENTS:
        try:
            ends.append(await system.connect(path))
        except (ConnectionRefusedError, FileNotFoundError):
            await asyncio.sleep(0.01)
    for duration in WARM_UP_SECONDS, SECONDS:
        start, times = time.perf_counter(), []
        await asyncio.gather(
            *(ask(end, it, start + duration, times) for it, end in enumerate(ends))
        )
    mean = (time.perf_counter() - start) / len(times)
    return mean * 1e6, statistics.quantiles(times, n=100)[98] * 1e6


def measure(system: Any, loop: str) -> tuple[float, float]:
    """The microseconds from one reply to the next, and the 99th percentile of a round trip."""

    def run(work: Callable[[], Any]) -> Any:
        return LOOPS[loop]().run_until_complete(work())

    # asyncio's streams allocate 256 KB for each read, which otherwise halves their rate.
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder, beside(run, partial(system.serve, f"{folder}/a")):
        return run(partial(clients, system, f"{folder}/a"))


def report(turns: int) -> None:
    systems = {"ipc_transports.aio": Ours, "Unix streams": Streams}
    times: Any = {name: {} for name in systems}
    for _ in range(turns):
        for loop in LOOPS:
            for name, system in systems.items():
                mean, p99 = in_fresh_process(partial(measure, system, loop))
                times[name].setdefault(f"{loop}, for each reply", []).append(mean)
                times[name].setdefault(f"{loop}, p99", []).append(p99)
    print_table(f"{CLIENTS} clients, {SIZE} B: µs", times)
