"""The standard pool on our queues, which also fails the task of a worker that dies."""

import pickle
from multiprocessing import pool
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from typing import Any

from .._errors import WorkerDiedError
from .lifeline import tied_process
from .queues import SimpleQueue

# A worker's own children keep its sentinel open, so an idle pool also polls for deaths this often.
DEATH_CHECK_SECONDS = 0.25


class _Tasks(SimpleQueue):
    """The task queue. It records which task each worker took last."""

    _keeps_account = True
    # imap() reads this far ahead in its input.
    _most_bytes = 256 << 10

    def __init__(self) -> None:
        super().__init__()
        # The workers whose exit has not been reported. Only the parent has this list.
        self.workers: list[BaseProcess] = []


class _Results(SimpleQueue):
    """The result queue. It has no limit, so that ending the pool cannot wait for room."""

    _most_bytes = None

    def put(self, obj: Any) -> None:
        # An exception that cannot be unpickled would end the pool's result thread. So try it here,
        # where the worker reports the failure instead.
        if obj is not None and obj[0] is not None and not obj[2][0]:
            pickle.loads(ForkingPickler.dumps(obj))
        super().put(obj)


class _Ledger:
    """The tasks that have no result yet, with their numbers in the queue.

    A task or a result starts with its job and index. The notice of a death has None for its job.
    """

    def __init__(self, tasks: _Tasks, results: _Results) -> None:
        self._tasks, self._results = tasks, results
        self._sent = 0
        # It wakes the thread that replaces workers.
        self.notifier: SimpleQueue | None = None
        self._numbers: dict[tuple[int, int], int] = {}

    def put(self, task: tuple[Any, ...] | None) -> None:
        key = task[:2] if task else (-1, -1)
        self._numbers[key] = self._sent
        try:
            self._tasks.put(task)
            self._sent += 1
        except BaseException as error:
            del self._numbers[key]
            # The pool has been terminated.
            if not isinstance(error, BrokenPipeError):
                raise

    def get(self) -> Any:
        results = self._results._reader.native
        while (result := results.get(DEATH_CHECK_SECONDS)) is results:
            if self.notifier and any(it.exitcode is not None for it in self._tasks.workers.copy()):
                self.notifier.put(None)
        if result is None:
            return None
        job, index, outcome = result
        if job is None:
            lost = [key for key, number in self._numbers.copy().items() if number == index]
            job, index = lost[0] if lost else (None, None)
        self._numbers.pop((job, index), None)
        return job, index, outcome


def _report_end(worker: BaseProcess, tasks: _Tasks, results: _Results) -> None:
    """Fail the last task that a worker took, unless it has a result.

    The notice is queued after the worker's last result, so the ledger knows by then which it is.
    """
    if (number := tasks._reader.native.close_account(worker.pid or 0)) is not None:
        error = WorkerDiedError(
            f"worker {worker.pid} ended with exit code {worker.exitcode} during this task; "
            "the pool still works"
        )
        results.put((None, number, (False, error)))


class Pool(pool.Pool):
    """A pool of worker processes, which end when their parent does.

    If a worker dies, its task fails with WorkerDiedError, and another worker takes its place.
    """

    @staticmethod
    def Process(ctx: Any, *, target: Any, args: tuple[Any, ...]) -> BaseProcess:  # type: ignore[override]
        # The pool calls this after each worker's end.
        tasks, results = args[:2]
        for worker in [worker for worker in tasks.workers.copy() if worker.exitcode is not None]:
            # Two threads can be here at once. The one that removes a worker reports its end.
            try:
                tasks.workers.remove(worker)
            except ValueError:
                continue
            _report_end(worker, tasks, results)
        tasks.workers.append(worker := tied_process(ctx, target, args))
        return worker

    def _setup_queues(self) -> None:
        self._inqueue, self._outqueue = _Tasks(), _Results()
        self._ledger = _Ledger(self._inqueue, self._outqueue)
        self._quick_put, self._quick_get = self._ledger.put, self._ledger.get

    def _get_sentinels(self) -> list[Any]:
        # The standard pool also wakes for each result.
        self._ledger.notifier = notifier = vars(self)["_change_notifier"]
        return [notifier._reader]

    @staticmethod
    def _help_stuff_finish(tasks: _Tasks, *_: object) -> None:
        native = tasks._reader.native
        native.finish()
        try:
            while True:
                native.get_bytes(None)
        except EOFError:
            pass
