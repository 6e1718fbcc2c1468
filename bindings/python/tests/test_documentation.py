import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ipc_transports as ipc

MANUAL = Path(__file__).parents[3] / "docs" / "python.md"


def test_the_manuals_snippets_run(start):
    server, *clients = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    start(sys.executable, "-c", server)
    subprocess.run([sys.executable, "-W", "error", "-c", "\n".join(clients)], check=True)


def test_the_stubs_match_the_native_module():
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "ipc_transports._native"], check=True)


@pytest.mark.parametrize("module", [ipc, ipc.aio])
def test_everything_public_has_a_docstring(module):
    for name in set(module.__all__) - {"__version__"}:
        item = getattr(module, name)
        members = vars(item).items() if inspect.isclass(item) else []
        public = [member for name, member in members if not name.startswith("_")]
        assert all(thing.__doc__ for thing in [item, *public]), name
