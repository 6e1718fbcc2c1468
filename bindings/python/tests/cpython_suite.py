"""Runs CPython's own tests on our classes: `cpython_suite.py SUITE START_METHOD`.

The tests are imported from the Python that runs this. One that makes none of our objects fails.
"""

import concurrent.futures.process
import importlib
import multiprocessing
import pkgutil
import sys
import unittest
from pathlib import Path

from test.support import script_helper

import ipc_transports.futures
import ipc_transports.multiprocessing as mp

SUITE, METHOD = sys.argv[1:3]
CLASSES = [
    "TestSimpleQueue",
    "TestTimeouts",
    "TestWait",
    "TestIgnoreEINTR",
    "WithProcessesTestConnection",
    "WithProcessesTestPicklingConnections",
    "WithProcessesTestPoll",
    "WithProcessesTestPool",
    "WithProcessesTestPoolWorkerErrors",
    "WithProcessesTestPoolWorkerLifetime",
    "WithProcessesTestQueue",
]
LEFT_OUT = {
    "test_queue_feeder_on_queue_feeder_error": "it subclasses the standard class, for a private hook",
    "test_closed_queue_empty_exceptions": "it expects the feeder thread to have closed a pipe",
    "test_ignore": "it counts on a long send to wait until its message is read",
    "test_wait_socket": "it uses only sockets",
    "test_wait_socket_slow": "it uses only sockets",
    "test_gh105829_should_not_deadlock_if_wakeup_pipe_full": "it mocks the private wake-up pipe",
    "test_python_finalization_error": "it makes the start of the feeder thread fail",
}
uses = []


def counted(make):
    def make_counted(*args, **kwargs):
        uses.append(make)
        return make(*args, **kwargs)

    return make_counted


def with_our_imports(*arguments, run=script_helper.assert_python_ok, **environment):
    """Runs a test's script, with our modules where it imports the standard ones."""
    *flags, script = arguments
    ours = script.replace("from concurrent.futures import", "from ipc_transports.futures import")
    ours = ours.replace("from multiprocessing import", "from ipc_transports.multiprocessing import")
    uses.extend([script] * (ours != script))
    path = str(Path(ipc_transports.__file__).parents[1])
    return run(*flags, f"import sys; sys.path.insert(0, {path!r})\n{ours}", **environment)


for name in "Pipe", "Queue", "SimpleQueue", "JoinableQueue", "Pool":
    setattr(multiprocessing, name, counted(getattr(mp, name)))
Executor = concurrent.futures.ProcessPoolExecutor = ipc_transports.futures.ProcessPoolExecutor
Executor.__init__ = counted(Executor.__init__)
script_helper.assert_python_ok = with_our_imports

if SUITE == "multiprocessing":
    from test import _test_multiprocessing as suite

    # A spawned child finds the classes here.
    suite.install_tests_in_module_dict(globals(), METHOD)
    suite.PRELOAD[:] = ["test._test_multiprocessing", "ipc_transports.multiprocessing"]
    classes = [globals()[name] for name in CLASSES]
else:
    from test import test_concurrent_futures as suite

    parts = pkgutil.iter_modules(getattr(suite, "__path__", []), f"{suite.__name__}.")
    modules = [suite, *(importlib.import_module(part.name) for part in parts)]
    classes = [
        thing
        for module in modules
        for thing in vars(module).values()
        if getattr(thing, "ctx", None) == METHOD and issubclass(thing, unittest.TestCase)
    ]
    multiprocessing.set_forkserver_preload([module.__name__ for module in modules])


class Result(unittest.TextTestResult):
    def startTest(self, test):
        uses.clear()
        super().startTest(test)

    def addSuccess(self, test):
        if uses or isinstance(getattr(test, "pool", None), ipc_transports._processes.pool.Pool):
            super().addSuccess(test)
        else:
            self.failures.append((test, "it used none of our classes"))


if __name__ == "__main__":
    tests = [
        test for it in classes for test in unittest.defaultTestLoader.loadTestsFromTestCase(it)
    ]
    tests = [test for test in tests if test._testMethodName not in LEFT_OUT]
    result = unittest.TextTestRunner(resultclass=Result, verbosity=2).run(unittest.TestSuite(tests))
    sys.exit(not result.wasSuccessful() or result.testsRun - len(result.skipped) < 40)
