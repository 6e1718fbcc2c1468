"""CPython's own tests, which mostly sleep, and so all run at once."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import ipc_transports

SUITES = {"multiprocessing": "_test_multiprocessing", "futures": "test_concurrent_futures"}
RUNS = list(itertools.product(SUITES, ["fork", "spawn", "forkserver"]))

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the classes are ours on Linux")


def python_with(module):
    """Some builds leave their tests out. Debian's are in libpython3.N-testsuite."""
    check = f"import sys, test.{module}; assert sys.version_info >= (3, 11)"
    for python in filter(os.path.exists, [sys.executable, "/usr/bin/python3"]):
        if subprocess.run([python, "-c", check], capture_output=True, check=False).returncode == 0:
            return python
    return None


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, started = tmp_path_factory.mktemp("cpython"), {}
    # Only this package is visible, since the other Python may be of another version.
    (folder / "ipc_transports").symlink_to(Path(ipc_transports.__file__).parent)
    pythons = {suite: python_with(module) for suite, module in SUITES.items()}
    for suite, method in filter(lambda run: pythons[run[0]], RUNS):
        place = tmp_path_factory.mktemp(method)
        with open(place / "log", "w") as log:
            process = subprocess.Popen(
                [pythons[suite], Path(__file__).with_name("cpython_suite.py"), suite, method],
                cwd=place,
                env=os.environ | {"PYTHONPATH": str(folder)},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        started[suite, method] = process, place / "log"
    yield started
    for process, _ in started.values():
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("suite", "method"), RUNS)
def test_cpythons_own_tests_pass_on_our_classes(runs, suite, method):
    if (suite, method) not in runs:
        assert not os.environ.get("IPC_NEEDS_CPYTHON_TESTS"), "no Python here has its tests"
        pytest.skip(f"no Python here has test.{SUITES[suite]}")
    process, log = runs[suite, method]
    assert process.wait() == 0, log.read_text()
