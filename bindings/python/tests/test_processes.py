"""What our multiprocessing and futures do beyond the standard ones. test_cpython.py has the rest."""

import contextlib
import functools
import gc
import itertools
import multiprocessing.connection
import multiprocessing.pool
import os
import queue
import random
import resource
import select
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import weakref
from concurrent import futures as standard_futures

import numpy
import pytest

import ipc_transports as ipc
import ipc_transports.multiprocessing as mp
from ipc_transports import futures

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the classes are ours on Linux"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning"),
]
FORK = mp.get_context("fork")
PATIENCE = 30


@pytest.fixture
def fork(stack):
    """Starts a forked process, and kills it after the test."""

    def fork(target, *args):
        process = FORK.Process(target=target, args=args)
        process.start()
        stack.callback(kill, process)
        return process

    return fork


def kill(process):
    process.kill()
    process.join()


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def square_unless_three(number):
    return die() if number == 3 else number * number


class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(first + second)


class OwnsFolder:
    def __init__(self):
        self.path = tempfile.mkdtemp(dir=".")
        weakref.finalize(self, os.rmdir, self.path)

    def has_it(self):
        return os.path.isdir(self.path)


class FailsOnce:
    """It stands for a signal's handler that raises while an object is pickled."""

    def __init__(self):
        self.errors = [TimeoutError()]

    def __reduce__(self):
        if self.errors:
            raise self.errors.pop()
        return int, ()


def raise_awkward():
    raise Awkward("a", "b")


def memory_files():
    """How much memory is behind each queue that this process has open."""
    paths = [f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd")]
    paths = [path for path in paths if "ipc-queue" in os.path.realpath(path)]
    return {os.stat(path).st_ino: os.stat(path).st_blocks * 512 for path in paths}


def test_other_names_are_the_standard_modules_own():
    ours = {
        name
        for name in multiprocessing.__all__
        if getattr(mp, name) != getattr(multiprocessing, name)
    }
    assert ours == {"Pipe", "Queue", "SimpleQueue", "JoinableQueue", "Pool", "get_context"}
    assert mp.connection is multiprocessing.connection and not hasattr(mp, "missing")
    assert isinstance(FORK.get_context("spawn").Queue(), type(mp.Queue()))


@pytest.mark.parametrize("kind", ["Queue", "SimpleQueue", "Pipe"])
def test_kills_tear_nothing_repeat_nothing_and_stop_nobody(fork, kind):
    if kind == "Pipe":
        reader, writer = mp.Pipe(duplex=False)
        put, get = writer.send, reader.recv
    else:
        jobs = mp.Queue(2) if kind == "Queue" else mp.SimpleQueue()
        put, get = jobs.put, jobs.get
    reports = mp.Queue(1)

    def produce(name):
        for number in itertools.count():
            put(((name, number), numpy.full([1, 3000, 100_000][number % 3], number)))

    def consume(_):
        while True:
            key, values = get()
            reports.put(key if (values == key[1]).all() else "torn")

    choose, seen, roles = random.Random(1), [], [produce, consume] * 2
    members = [fork(role, -1 - index) for index, role in enumerate(roles)]
    for name in range(60):
        seen += [reports.get(timeout=PATIENCE) for _ in range(choose.randrange(2, 9))]
        kill(members[index := choose.randrange(4)])
        members[index] = fork(roles[index], name)
    assert "torn" not in seen and len(set(seen)) == len(seen)


def test_items_outlive_a_producer_that_is_killed_and_are_not_changed_by_it(fork):
    def produce():
        item = []
        for number in range(5000):
            item[:] = [number]
            jobs.put(item)
        die()

    jobs = mp.Queue()
    fork(produce).join()
    assert jobs.qsize() == 5000
    assert [jobs.get_nowait() for _ in range(5000)] == [[number] for number in range(5000)]


def test_a_killed_consumers_memory_is_given_back(fork):
    before, jobs = memory_files(), mp.Queue()
    for _ in range(10):
        jobs.put(numpy.ones(1_000_000))
    fork(lambda: die([jobs.get() for _ in range(10)])).join()
    deadline = time.monotonic() + PATIENCE
    while sum(size for inode, size in memory_files().items() if inode not in before) > 1 << 20:
        assert time.monotonic() < deadline
        with pytest.raises(queue.Empty):
            jobs.get(timeout=0.2)
    jobs.close()
    assert memory_files().keys() <= before.keys()


@pytest.mark.parametrize("kind", ["Queue", "Pipe"])
def test_ten_thousand_kept_arrays_need_few_descriptors(fork, stack, kind):
    jobs, (reader, writer) = mp.Queue(8), mp.Pipe(duplex=False)
    put, get = (jobs.put, jobs.get) if kind == "Queue" else (writer.send, reader.recv)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 30, limits[1]))
    fork(lambda: [put(numpy.full(4200, number)) for number in range(10_000)])
    kept = [get() for _ in range(10_000)]
    assert all(
        values[-1] == number and values.flags.writeable for number, values in enumerate(kept)
    )


def test_a_received_array_is_private_after_a_fork(fork):
    def child():
        jobs.put(numpy.full(50_000, 3))
        theirs.recv()
        theirs.send((values == 1).all())
        values[:] = 4

    jobs, (ours, theirs) = mp.Queue(), mp.Pipe()
    jobs.put(numpy.full(50_000, 1))
    values = jobs.get()
    process = fork(child)
    values[:] = 2
    ours.send(None)
    assert ours.recv()
    process.join()
    assert (values == 2).all() and (jobs.get() == 3).all()


def test_a_pipe_with_no_descriptor_to_spare_loses_nothing():
    reader, writer = mp.Pipe(duplex=False)
    writer.send("short")
    writer.send(bytes(100_000))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        assert reader.recv() == "short"
        with pytest.raises(OSError, match="Too many open files"):
            reader.recv()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    writer.close()
    assert reader.recv() == bytes(100_000)
    with pytest.raises(EOFError):
        reader.recv()


def test_a_reader_that_is_killed_halfway_leaves_a_pipe_in_step():
    reader, writer = mp.Pipe(duplex=False)
    for letter in b"abc":
        writer.send_bytes(bytes([letter]) * 100_000)
    # This takes the first one's packet, and not the message that it stands for.
    os.read(reader.fileno(), 1)
    assert [reader.recv_bytes()[-1:] for _ in range(2)] == [b"b", b"c"]


def test_a_wait_on_a_closed_end_takes_nothing_from_the_next_pipe(pool):
    old, _writer = mp.Pipe(duplex=False)
    waiting = pool.submit(old.recv)
    with pytest.raises(TimeoutError):
        waiting.result(0.05)
    old.close()
    reader, writer = mp.Pipe(duplex=False)
    writer.send("new")
    assert isinstance(waiting.exception(PATIENCE), OSError) and reader.recv() == "new"


def test_an_idle_pipe_gives_its_memory_back():
    before, (reader, writer) = memory_files(), mp.Pipe(duplex=False)
    writer.send_bytes(bytes(8 << 20))
    reader.recv_bytes()
    deadline = time.monotonic() + PATIENCE
    while sum(size for inode, size in memory_files().items() if inode not in before) > 1 << 20:
        assert time.monotonic() < deadline and not reader.poll(0.2)


def test_a_queues_reader_can_be_waited_for(fork):
    jobs = mp.Queue()
    assert not multiprocessing.connection.wait([jobs._reader], 0)
    fork(jobs.put, "job")
    assert multiprocessing.connection.wait([jobs._reader], PATIENCE)
    assert jobs.get_nowait() == "job"
    assert not multiprocessing.connection.wait([jobs._reader], 0)


def test_ctrl_c_ends_a_wait_and_loses_nothing(fork):
    def interrupt():
        ready.get()
        os.kill(os.getppid(), signal.SIGINT)
        jobs.put("job")

    jobs, ready = mp.Queue(), mp.SimpleQueue()
    fork(interrupt)
    with pytest.raises(KeyboardInterrupt):
        ready.put(None)
        jobs.get()
    assert jobs.get(timeout=PATIENCE) == "job"


def test_join_gives_up_only_on_the_items_of_a_killed_consumer(fork, pool):
    jobs = mp.JoinableQueue()
    for number in range(3):
        jobs.put(number)
    fork(lambda: die(jobs.get()))
    fork(jobs.get).join()
    jobs.get()
    jobs.task_done()
    # The consumer that ended by itself may have passed its item on.
    joining = pool.submit(jobs.join)
    with pytest.raises(TimeoutError):
        joining.result(0.3)
    jobs.task_done()
    # The tests turn warnings into errors.
    with pytest.raises(RuntimeWarning, match="1 of the queue's items"):
        joining.result(PATIENCE)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_killed_worker_fails_only_its_task(method):
    with mp.get_context(method).Pool(2) as workers:
        results = [workers.apply_async(eval, (f"{number} ** 2",)) for number in range(3)]
        with pytest.raises(ipc.WorkerDiedError, match="exit code -9"):
            workers.apply_async(signal.raise_signal, (signal.SIGKILL,)).get(PATIENCE)
        with pytest.raises(ipc.WorkerDiedError, match="exit code 0"):
            workers.map_async(os._exit, [0]).get(PATIENCE)
        assert [result.get(PATIENCE) for result in results] == [0, 1, 4]
        assert workers.map(abs, [-1, -2]) == [1, 2]


def test_a_pool_answers_every_task_however_its_workers_are_killed():
    with FORK.Pool(3) as workers:
        results = workers.imap(square_unless_three, range(3000))
        lost = 0
        for number in range(3000):
            if number % 100 == 0:
                with contextlib.suppress(IndexError):
                    workers._pool[0].kill()
            try:
                assert results.next(PATIENCE) == number * number
            except ipc.WorkerDiedError:
                lost += 1
        assert 1 <= lost <= 31
        workers.close()
        workers.join()


def test_a_death_is_seen_though_the_workers_own_child_lives_on():
    reader, writer = os.pipe()
    script = f"import os\nif os.fork() == 0: os.close({writer}); os.read({reader}, 1)\nos._exit(3)"
    try:
        with FORK.Pool(1) as workers, pytest.raises(ipc.WorkerDiedError):
            workers.apply_async(exec, (script,)).get(PATIENCE)
        with futures.ProcessPoolExecutor(1, FORK) as executor:
            assert isinstance(
                executor.submit(exec, script).exception(PATIENCE), futures.BrokenExecutor
            )
    finally:
        os.close(reader)
        os.close(writer)


def test_an_exception_that_cannot_be_unpickled_does_not_hang_a_pool():
    with FORK.Pool(1) as workers:
        with pytest.raises(multiprocessing.pool.MaybeEncodingError, match="Awkward"):
            workers.apply_async(raise_awkward).get(PATIENCE)
        assert workers.apply(abs, (-1,)) == 1


def test_the_standard_pools_run_on_our_context():
    with multiprocessing.pool.Pool(2, context=FORK) as workers:
        assert workers.map(abs, [-1, -2]) == [1, 2]
    with standard_futures.ProcessPoolExecutor(2, FORK) as executor:
        assert executor.submit(abs, -1).result() == 1


def test_a_killed_worker_breaks_an_executor():
    with futures.ProcessPoolExecutor(2, FORK) as executor:
        assert executor.submit(numpy.ones, 500_000).result().sum() == 500_000
        waiting = [executor.submit(time.sleep, 600), executor.submit(die)]
        errors = [future.exception(PATIENCE) for future in waiting]
        assert all(isinstance(error, futures.BrokenProcessPool) for error in errors)
        assert "exit code -9" in str(errors[0].__cause__)


def test_an_executor_keeps_a_call_until_its_end_and_no_descriptor_afterwards():
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    with futures.ProcessPoolExecutor(2, FORK) as executor, futures.ProcessPoolExecutor() as unused:
        checks = [executor.submit(OwnsFolder().has_it) for _ in range(20)]
    assert all(check.result() for check in checks) and unused
    assert len(os.listdir("/proc/self/fd")) == before


def test_a_signals_exception_while_pickling_is_the_callers():
    jobs = mp.Queue()
    with futures.ProcessPoolExecutor(1, FORK) as executor:
        for call in jobs.put, functools.partial(executor.submit, id):
            with pytest.raises(TimeoutError):
                call(FailsOnce())
    assert jobs.empty()


def test_an_executor_sees_a_death_though_children_reap_themselves(stack):
    stack.callback(signal.signal, signal.SIGCHLD, signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    with futures.ProcessPoolExecutor(1, FORK) as executor:
        worker = executor._processes[executor.submit(os.getpid).result()]
        assert isinstance(executor.submit(die).exception(PATIENCE), futures.BrokenProcessPool)
    # The standard module would count it as alive for good.
    multiprocessing.process._children.discard(worker)


def test_closing_a_queue_ends_another_threads_wait(pool):
    jobs = mp.Queue()
    waiting = pool.submit(jobs.get)
    with pytest.raises(TimeoutError):
        waiting.result(0.05)
    jobs.close()
    assert isinstance(waiting.exception(PATIENCE), ipc.ClosedError)


def test_one_worker_makes_its_calls_in_order():
    with futures.ProcessPoolExecutor(1, FORK) as executor:
        times = [executor.submit(time.monotonic_ns) for _ in range(3000)]
        times = [future.result(PATIENCE) for future in times]
    assert times == sorted(times)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_busy_workers_end_when_their_parent_is_killed(start, method):
    script = """
        import os, sys, time
        import ipc_transports.futures as futures, ipc_transports.multiprocessing as mp

        def hog():
            os.write(1, b"%d\\n" % os.getpid())
            sum(range(1 << 60))

        if __name__ == "__main__":
            context = mp.get_context(sys.argv[1])
            executor, pool = futures.ProcessPoolExecutor(1, context), context.Pool(1)
            executor.submit(hog), pool.apply_async(hog)
            # Another child, which outlives the parent.
            if os.fork() == 0:
                os.read(0, 1)
                os._exit(0)
            time.sleep(600)
    """
    with open("parent.py", "w") as file:
        file.write(textwrap.dedent(script))
    parent = start(sys.executable, "parent.py", method)
    workers = [os.pidfd_open(int(parent.stdout.readline())) for _ in range(2)]
    parent.kill()
    survivors = [it for it in workers if not select.select([it], [], [], PATIENCE)[0]]
    for worker in survivors:
        signal.pidfd_send_signal(worker, signal.SIGKILL)
    for worker in workers:
        os.close(worker)
    assert not survivors


def test_a_full_dev_shm_does_not_matter():
    script = """
        import numpy, ipc_transports.futures as futures, ipc_transports.multiprocessing as mp
        queue = mp.JoinableQueue(2)
        queue.put(numpy.ones(1_000_000))
        with mp.Pool(1) as pool, futures.ProcessPoolExecutor(1) as executor:
            assert pool.apply(numpy.sum, (queue.get(),)) == executor.submit(int, 1e6).result()
    """
    fill = "mount -t tmpfs -o size=4k none /dev/shm && head -c 4096 /dev/zero > /dev/shm/all"
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*in_namespace, fill], capture_output=True, check=False).returncode:
        pytest.skip("it needs a mount namespace")
    command = [f'{fill} && exec "$@"', "sh", sys.executable, "-c", textwrap.dedent(script)]
    subprocess.run([*in_namespace, *command], check=True)


def test_a_pool_copes_with_another_thread_noticing_a_workers_end_first():
    context = mp.get_context("spawn")
    with context.Pool(1) as pool:
        workers = pool._inqueue.workers

        class Ended:
            pid = 0

            @property
            def exitcode(self):
                workers[:] = [worker for worker in workers if worker is not self]
                return 0

        workers.append(Ended())
        new = pool.Process(context, target=print, args=(pool._inqueue, pool._outqueue))
        assert len(workers) == 2 and workers[1] is new
        assert pool.apply(abs, (-1,)) == 1
