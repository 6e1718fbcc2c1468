"""ProcessPoolExecutor. Its work is done by a Foreman, which outlives it."""

import multiprocessing
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, process
from multiprocessing.context import BaseContext
from typing import Any, ParamSpec, TypeVar

from .foreman import Foreman, Plan

P = ParamSpec("P")
T = TypeVar("T")


class ProcessPoolExecutor(process.ProcessPoolExecutor):
    """Runs calls in worker processes, with the arguments and behaviour of the standard class.

    If a worker dies, every unfinished future fails with BrokenProcessPool, and so does submit().
    The workers end when their parent does.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: BaseContext | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        *,
        max_tasks_per_child: int | None = None,
    ) -> None:
        if max_workers is None:
            max_workers = getattr(os, "process_cpu_count", os.cpu_count)() or 1
        if max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        if mp_context is None:
            mp_context = multiprocessing.get_context("spawn" if max_tasks_per_child else None)
        if max_tasks_per_child is not None:
            if not isinstance(max_tasks_per_child, int):
                raise TypeError("max_tasks_per_child must be an integer")
            if max_tasks_per_child <= 0:
                raise ValueError("max_tasks_per_child must be >= 1")
            if mp_context.get_start_method() == "fork":
                raise ValueError("max_tasks_per_child needs an mp_context other than 'fork'")
        plan = Plan(initializer, initargs, max_tasks_per_child)
        self._foreman = foreman = Foreman(mp_context, max_workers, plan)
        weakref.finalize(self, foreman.stop).atexit = False
        # Programs read these private attributes of the standard class, and so do its own methods.
        self._max_workers, self._mp_context = max_workers, mp_context
        vars(self).update(
            _processes=foreman.workers,
            _call_queue=foreman.calls,
            _shutdown_lock=foreman.lock,
            _pending_work_items=foreman.running,
            _executor_manager_thread=foreman,
        )

    @property
    def _broken(self) -> bool:  # type: ignore[override]
        return self._foreman.is_broken

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Have a worker call fn(*args, **kwargs), and return the Future of its result.

        While workers are free, the call is pickled at once, so a later change to an argument is not
        sent.
        """
        return self._foreman.submit(fn, args, kwargs)

    def map(self, fn: Callable[..., T], *iterables: Iterable[Any], **keywords: Any) -> Iterator[T]:
        """Return an iterator over fn's results, as the standard class does."""
        # The standard ProcessPoolExecutor.map pickles a wrapper even around a chunk of one.
        is_chunked = keywords.get("chunksize", 1) != 1
        base = process.ProcessPoolExecutor if is_chunked else Executor
        return base.map(self, fn, *iterables, **keywords)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Accept no more calls, and end the workers once they have finished the pending ones.

        cancel_futures cancels all pending calls but the few that were already handed to the
        workers. With wait, this returns only after the workers have ended.
        """
        with self._foreman.lock:
            self._foreman.stop(cancel_futures)
            if self._foreman.ident is None:
                self._foreman.release()
        if wait and self._foreman.ident is not None:
            self._foreman.join()
