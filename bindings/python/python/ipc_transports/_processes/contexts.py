"""The standard contexts, with our pipes, queues and pool."""

import multiprocessing
from collections.abc import Callable, Iterable
from multiprocessing import context
from typing import Any

from . import pipes, pool, queues


class Context(context.BaseContext):
    """The names of ipc_transports.multiprocessing, for one start method."""

    Process: type[multiprocessing.Process]

    def Pipe(self, duplex: bool = True) -> tuple[pipes.Connection, pipes.Connection]:
        """Return two connected ends. Unless duplex, the first only receives and the second sends."""
        return pipes.pipe(duplex)

    def Queue(self, maxsize: int = 0) -> queues.Queue:
        """Return a queue that holds maxsize items, or any number if that is 0."""
        return queues.Queue(maxsize)

    def JoinableQueue(self, maxsize: int = 0) -> queues.JoinableQueue:
        """Return a Queue that also has task_done() and join()."""
        return queues.JoinableQueue(maxsize)

    def SimpleQueue(self) -> queues.SimpleQueue:
        """Return a queue with only get(), put() and empty()."""
        return queues.SimpleQueue()

    def Pool(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        maxtasksperchild: int | None = None,
    ) -> pool.Pool:
        """Return a pool of worker processes. The task of one that dies fails with WorkerDiedError."""
        return pool.Pool(processes, initializer, initargs, maxtasksperchild, self.get_context())

    def get_context(self, method: str | None = None) -> "Context":  # type: ignore[override]
        """Return the context for "fork", "spawn" or "forkserver", or else for the present method."""
        name = multiprocessing.get_context(
            method or getattr(self, "_name", None)
        ).get_start_method()
        return BY_METHOD[name]


class ForkContext(Context, context.ForkContext):  # type: ignore[misc]
    pass


class SpawnContext(Context, context.SpawnContext):  # type: ignore[misc]
    pass


class ForkServerContext(Context, context.ForkServerContext):  # type: ignore[misc]
    pass


BY_METHOD = {"fork": ForkContext(), "spawn": SpawnContext(), "forkserver": ForkServerContext()}
