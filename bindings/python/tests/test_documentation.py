import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ipc_transports as ipc
import ipc_transports.multiprocessing as mp
from ipc_transports import futures

MANUAL = Path(__file__).parents[3] / "docs" / "python.md"


def test_the_manuals_snippets_run(start):
    program, server, *clients = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    start(sys.executable, "-c", server)
    for script in program, "\n".join(clients):
        Path("snippet.py").write_text(script)
        subprocess.run([sys.executable, "-W", "error", "snippet.py"], check=True)


def test_the_example_measures_every_image():
    example = Path(__file__).parents[1] / "examples" / "pipeline.py"
    printed = subprocess.check_output([sys.executable, "-W", "error", example], text=True)
    assert printed == f"{list(range(10))}\n"


def test_the_stubs_match_the_native_module():
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "ipc_transports._native"], check=True)


@pytest.mark.parametrize("module", [ipc, ipc.aio])
def test_everything_public_has_a_docstring(module):
    for name in set(module.__all__) - {"__version__"}:
        item = getattr(module, name)
        members = vars(item).items() if inspect.isclass(item) else []
        public = [member for name, member in members if not name.startswith("_")]
        assert all(thing.__doc__ for thing in [item, *public]), name


def test_the_classes_that_stand_in_for_standard_ones_have_docstrings():
    made = [mp.Queue(), mp.SimpleQueue(), mp.JoinableQueue(), mp.Pipe()[0], mp.get_context("fork")]
    for kind in [*map(type, made), futures.ProcessPoolExecutor]:
        ours = [vars(base) for base in kind.__mro__ if base.__module__.startswith("ipc_")]
        assert all(it.__doc__ for names in ours for name, it in names.items() if name[0] != "_")
