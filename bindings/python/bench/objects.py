"""Objects through a queue, round trips of objects, and tiny tasks in a pool.

The receiver compares every object whole. Each rival pickles with protocol 5 where it can choose.
"""

import concurrent.futures
import itertools
import multiprocessing
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import faster_fifo
import numpy
import zmq

import ipc_transports.futures
import ipc_transports.multiprocessing as mp
from channels import connection
from turns import SECONDS, WARM_UP_SECONDS, beside, compare, keep_freed_memory

# The array's length in bytes, and how many items a queue holds.
LOADS = {"small dict": (0, 1024), "100 KB array": (100_000, 32), "6 MB array": (6_000_000, 8)}
TASKS = 4000
WORKERS = 3

Send, Receive = Callable[[Any], object], Callable[[], Any]
# Given a path, a load's length and depth, it makes what both processes inherit. Each then calls the
# result to open its end, and says whether it is the first.
System = Callable[[str, int, int], Callable[[bool], tuple[Send, Receive]]]


def items(size: int) -> Iterator[tuple[Any, Callable[[Any], bool]]]:
    """Three objects for ever, each with the check of its copy."""

    def item(number: int) -> tuple[Any, Callable[[Any], bool]]:
        if not size:
            small = {"id": number, "name": "sensor", "values": [0.5, 1.5, float(number)]}
            return small, small.__eq__
        array = numpy.arange(number, number + size // 4, dtype="float32")
        starts_with = array.tobytes().startswith
        return array, lambda copy: copy.shape == array.shape and starts_with(copy)

    return itertools.cycle([item(number) for number in range(3)])


def queue_of(module: Any) -> System:
    def system(_path: str, _size: int, depth: int) -> Any:
        queue = module.Queue(depth)
        return lambda _: (queue.put, queue.get)

    return system


def pipe_of(module: Any) -> System:
    def system(_path: str, _size: int, _depth: int) -> Any:
        ends = module.Pipe()
        return lambda is_first: (ends[is_first].send, ends[is_first].recv)

    return system


def tuned(system: System) -> System:
    def with_malloc_tuned(*arguments: Any) -> Any:
        keep_freed_memory()
        return system(*arguments)

    return with_malloc_tuned


def objects(path: str, _size: int, _depth: int) -> Any:
    def open_end(is_first: bool) -> tuple[Send, Receive]:
        peer = connection(path, is_first)
        return peer.send_object, peer.recv_object

    return open_end


def fifo(in_batches: bool) -> System:
    def system(_path: str, size: int, depth: int) -> Any:
        dumps = partial(pickle.dumps, protocol=5)
        queues = [
            faster_fifo.Queue(depth * (size + 256), loads=pickle.loads, dumps=dumps) for _ in "ab"
        ]

        def open_end(is_first: bool) -> tuple[Send, Receive]:
            ours, theirs = queues[is_first], queues[not is_first]
            if not in_batches:
                return theirs.put, ours.get
            return theirs.put, itertools.chain.from_iterable(iter(ours.get_many, None)).__next__

        return open_end

    return tuned(system)


def zeromq(copies: bool) -> System:
    def system(path: str, _size: int, depth: int) -> Any:
        def open_end(is_first: bool) -> tuple[Send, Receive]:
            peer = zmq.Context.instance().socket(zmq.PAIR)
            peer.hwm = depth
            (peer.bind if is_first else peer.connect)(f"ipc://{path}")

            def send(item: Any) -> None:
                buffers: list[Any] = []
                pickled = pickle.dumps(item, 5, buffer_callback=buffers.append)
                peer.send_multipart([pickled, *buffers], copy=False)

            def receive() -> Any:
                pickled, *buffers = peer.recv_multipart(copy=False)
                return pickle.loads(pickled, buffers=buffers)

            if copies:
                return lambda it: peer.send(pickle.dumps(it, 5)), lambda: pickle.loads(peer.recv())
            return send, receive

        return open_end

    return tuned(system)


def measure(system: System, size: int, depth: int, is_round_trip: bool) -> float:
    """The mean time in microseconds from one received object to the next."""

    def other_side() -> None:
        send, receive = open_end(True)
        for item, is_right in items(size):
            if is_round_trip and not is_right(receive()):
                raise RuntimeError("a request is wrong")
            send(item)

    def mean_seconds(duration: float) -> float:
        # What waits in the queue at the start must be a small part.
        start, count, batch = time.perf_counter(), 0, 2 if is_round_trip and size else 2 * depth
        while (elapsed := time.perf_counter() - start) < duration:
            for item, is_right in itertools.islice(expected, batch):
                if is_round_trip:
                    send(item)
                if not is_right(receive()):
                    raise RuntimeError("an object is wrong")
            count += batch
        return elapsed / count

    with tempfile.TemporaryDirectory() as folder:
        open_end = system(f"{folder}/app.sock", size, depth)
        with beside(other_side):
            (send, receive), expected = open_end(False), items(size)
            mean_seconds(WARM_UP_SECONDS)
            return mean_seconds(SECONDS) * 1e6


def time_tasks(pool_type: Any, run: Callable[[Any], Iterator[int]]) -> float:
    """The mean time of a task in microseconds."""
    with pool_type(WORKERS) as pool:
        for _ in range(2):
            start = time.perf_counter()
            if list(run(pool)) != list(range(TASKS)):
                raise RuntimeError("a result is wrong")
        return (time.perf_counter() - start) / TASKS * 1e6


def submit_each(pool: Any) -> Iterator[int]:
    return (future.result() for future in [pool.submit(abs, -it) for it in range(TASKS)])


def map_each(pool: Any) -> Iterator[int]:
    return pool.map(abs, range(0, -TASKS, -1), chunksize=1)


def report(turns: int) -> None:
    rivals = {"faster-fifo": [fifo(False), fifo(True)], "pyzmq": [zeromq(True), zeromq(False)]}
    queues = {
        "ipc_transports.multiprocessing.Queue": [queue_of(mp)],
        "multiprocessing.Queue": [queue_of(multiprocessing)],
        "multiprocessing.Queue, malloc tuned": [tuned(queue_of(multiprocessing))],
    }
    pipes = {
        "ipc_transports, send_object": [objects],
        "ipc_transports.multiprocessing.Pipe": [pipe_of(mp)],
        "multiprocessing.Pipe": [pipe_of(multiprocessing)],
        "multiprocessing.Pipe, malloc tuned": [tuned(pipe_of(multiprocessing))],
    }
    for title, systems in ("Queue: µs for each item", queues), ("Objects: round trip in µs", pipes):
        ways = {
            name: {
                column: [partial(measure, it, *load, systems is pipes) for it in variants]
                for column, load in LOADS.items()
            }
            for name, variants in (systems | rivals).items()
        }
        compare(title, ways, turns)


def report_tasks(turns: int) -> None:
    def row(futures: Any, module: Any) -> Any:
        return {
            "executor, submit": [partial(time_tasks, futures.ProcessPoolExecutor, submit_each)],
            "executor, map": [partial(time_tasks, futures.ProcessPoolExecutor, map_each)],
            "Pool, map": [partial(time_tasks, module.Pool, map_each)],
        }

    ways = {
        "ipc_transports": row(ipc_transports.futures, mp),
        "standard library": row(concurrent.futures, multiprocessing),
    }
    compare(f"Tiny tasks on {WORKERS} workers: µs for each", ways, turns)
