"""The thread that gives an executor's calls to its workers, and their results to the futures."""

import itertools
import logging
import os
import pickle
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from concurrent.futures.process import BrokenProcessPool, _ExceptionWithTraceback
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import wait
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

from .lifeline import tied_process
from .packing import is_picklable, pack
from .queues import Queue

DEATH_CHECK_SECONDS = 0.05
# Special call numbers: a result that only wakes the foreman, and a worker's notice that it has made
# its last call.
WAKE, RETIRED = -1, -2

# A call's number, function, arguments and keywords.
Call = tuple[int, Callable[..., Any], tuple[Any, ...], dict[str, Any]]


class Plan(NamedTuple):
    """What each worker does first, and how many calls it makes."""

    initializer: Callable[..., object] | None
    initargs: tuple[Any, ...]
    most_calls: int | None


def work(calls: Queue, results: Queue, plan: Plan) -> None:
    """Run a worker. Each result is (call number, whether the call returned, value or error)."""
    get, put = calls._reader.native.get, results._writer.native.put
    try:
        if plan.initializer is not None:
            plan.initializer(*plan.initargs)
    except BaseException:
        logging.getLogger("concurrent.futures").critical("Exception in initializer:", exc_info=True)
        return
    for _ in itertools.islice(itertools.count(), plan.most_calls):
        try:
            number, function, args, kwargs = get(None)
        except EOFError:
            return
        function = pickle.loads(function) if type(function) is bytes else function[0]
        try:
            result = pack((number, True, function(*args, **kwargs)))
        except BaseException as error:
            result = _pack_failure(number, error)
        put(result, None)
        del function, args, kwargs, result
    put(pack((RETIRED, True, os.getpid())), None)


def _named(function: Any) -> bytes | tuple[Any]:
    """Return a module-level function's pickle, or a 1-tuple that holds any other callable.

    Looking the name up is most of the work of pickling a short call, so the pickle is cached.
    """
    kind = type(function)
    if kind is FunctionType or kind is BuiltinFunctionType:
        module = sys.modules.get(function.__module__)
        if getattr(module, function.__qualname__, None) is function:
            return _pickled_name(function)
    return (function,)


@lru_cache(64)
def _pickled_name(function: Any) -> bytes:
    return pickle.dumps(function)


def _pack_failure(number: int, error: BaseException) -> list[Any]:
    try:
        return pack((number, False, _ExceptionWithTraceback(error, error.__traceback__)))  # type: ignore[arg-type]
    except BaseException as other:
        return _pack_failure(number, other)


class Foreman(threading.Thread):
    """The thread that hands calls to the workers and results to the futures.

    Only a few calls are with the workers at a time, so that the rest can still be cancelled. The
    thread takes no lock for a call or a result, so that it and submit() do not hold each other up.
    """

    def __init__(self, context: BaseContext, most_workers: int, plan: Plan) -> None:
        super().__init__(name="ProcessPoolExecutor", daemon=False)
        self.workers: dict[int | None, BaseProcess] = {}
        # A call is kept until it ends, since its worker may use what the call owns, such as a
        # manager's proxy.
        self.running: dict[int, tuple[Future[Any], Call]] = {}
        self.is_broken = False
        # It guards submitting, stopping and starting workers.
        self.lock = threading.RLock()
        self._context, self._most_workers, self._plan = context, most_workers, plan
        self._forks = context.get_start_method() == "fork"
        self._window = most_workers + 1
        self._backlog: deque[tuple[Future[Any], Call]] = deque()
        self._submitted = self._answered = 0
        self.calls, self._results = Queue(), Queue()
        self._is_stopping = self._cancels = False
        self._pid = os.getpid()

    def submit(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Future[Any]:
        future: Future[Any] = Future()
        with self.lock:
            if self.is_broken:
                raise BrokenProcessPool("a worker has ended abruptly; make a new executor")
            if self._is_stopping or _is_exiting:
                when = "shutdown" if not _is_exiting else "interpreter shutdown"
                raise RuntimeError(f"cannot schedule new futures after {when}")
            self._submitted += 1
            call = self._submitted, function, args, kwargs
            if len(self.workers) < self._most_workers:
                self._hire()
            if self._backlog or len(self.running) >= self._window:
                self._backlog.append((future, call))
                # The thread may have checked the backlog just before this call was added.
                if not self.running:
                    self._wake()
            elif (error := self._send(future, call)) is not None and (
                not isinstance(error, Exception) or is_picklable(call)
            ):
                raise error
        return future

    def stop(self, cancels: bool = False) -> None:
        """Have the thread end after the last call. It takes no lock, so that a finalizer can call it."""
        self._cancels |= cancels
        self._is_stopping = True
        if self._pid == os.getpid():
            self._wake()

    def _wake(self) -> None:
        if (results := self._results._writer.open) is not None:
            results.put(pack((WAKE, True, None)), None)

    def _hire(self) -> None:
        """Start the workers that the calls need. Forked ones all start before the thread does."""
        calls = self._most_workers if self._forks else self._submitted - self._answered
        try:
            while len(self.workers) < min(calls, self._most_workers):
                worker = tied_process(self._context, work, (self.calls, self._results, self._plan))
                worker.start()
                self.workers[worker.pid] = worker
        finally:
            if self.workers and self.ident is None:
                _foremen.add(self)
                self.start()

    def _send(self, future: Future[Any], call: Call) -> BaseException | None:
        """Give a call to the workers, unless it was cancelled. Return what its future has failed with."""
        number, function, args, kwargs = call
        if future.set_running_or_notify_cancel():
            try:
                self.running[number] = future, call
                self.calls._writer.native.put(pack((number, _named(function), args, kwargs)), None)
            except BaseException as error:
                if self.running.pop(number, None):
                    future.set_exception(error)
                return error
        return None

    def run(self) -> None:
        try:
            self._serve()
        except BaseException as error:
            self._break(error)
        self.calls._writer.native.finish()
        for worker in list(self.workers.values()):
            worker.join()
        self.release()

    def release(self) -> None:
        """Close every descriptor, since the executor may be kept for long."""
        self.workers.clear()
        self.calls.close()
        self._results.close()

    def _serve(self) -> None:
        results, backlog, running = self._results._reader.native, self._backlog, self.running
        next_check = 0.0
        while not (self._is_stopping and self._is_done()):
            if (result := results.get(DEATH_CHECK_SECONDS)) is not results:
                self._settle(*result)
            del result
            while backlog and (len(running) < self._window or self._cancels):
                if self._cancels:
                    backlog[0][0].cancel()
                # It stays in the backlog meanwhile, so that submit() does not overtake it.
                self._send(*backlog[0])
                backlog.popleft()
            if (now := time.monotonic()) >= next_check:
                next_check = now + DEATH_CHECK_SECONDS
                self._check_workers()

    def _is_done(self) -> bool:
        with self.lock:
            return not self.running and not self._backlog

    def _settle(self, number: int, has_returned: bool, value: Any) -> None:
        if (entry := self.running.pop(number, None)) is not None:
            future = entry[0]
            self._answered += 1
            # While results keep coming, widen the window, so that each worker finds its next call
            # already queued.
            spare = min(len(self.running) + len(self._backlog), self._most_workers)
            self._window = self._most_workers + 1 + spare
            (future.set_result if has_returned else future.set_exception)(value)
        elif number == RETIRED:
            with self.lock:
                self.workers.pop(value).join()
                self._hire()

    def _check_workers(self) -> None:
        workers = list(self.workers.values())
        # Check both: the exit code is unknown if something else reaps children, and a sentinel
        # stays open while a grandchild holds it.
        closed = wait([worker.sentinel for worker in workers], 0)
        ended = [it for it in workers if it.exitcode is not None or it.sentinel in closed]
        # Settle the results that they sent before they ended.
        for _ in range(self._results.qsize() if ended else 0):
            self._settle(*self._results.get())
        for worker in ended:
            if worker.pid in self.workers:
                worker.kill()
                worker.join()
                raise ChildProcessError(
                    f"worker {worker.pid} ended with exit code {worker.exitcode}"
                )

    def _break(self, cause: BaseException) -> None:
        with self.lock:
            self.is_broken = True
        for worker in self.workers.values():
            worker.kill()
        error = BrokenProcessPool(
            "the pool broke while this future was running or pending; make a new executor"
        )
        error.__cause__ = cause
        for future, _ in [*self.running.values(), *self._backlog]:
            with suppress(InvalidStateError):  # It was cancelled.
                future.set_exception(error)
        self.running.clear()
        self._backlog.clear()


_foremen: weakref.WeakSet[Foreman] = weakref.WeakSet()
_is_exiting = False


def _finish_at_exit() -> None:
    global _is_exiting
    _is_exiting = True
    for foreman in list(_foremen):
        foreman.stop()


# Python calls this before it waits for its threads, and the handlers of atexit only afterwards.
vars(threading)["_register_atexit"](_finish_at_exit)
