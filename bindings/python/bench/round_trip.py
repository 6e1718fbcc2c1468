"""Round trips of bytes between two processes.

Every byte is written and checked, with the patterns of bindings/peer/src/bench.rs.
"""

import itertools
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from channels import SYSTEMS, Opener, remove_leftovers
from turns import SECONDS, WARM_UP_SECONDS, beside, compare

SIZES = {"100 B": 100, "500 KB": 500_000}
OURS = "ipc_transports"
TO_RUST = "ipc_transports, to Rust"
# Round trips between two looks at the clock.
BATCH = 30


def exchanges(size: int) -> Iterator[tuple[bytes, bytes]]:
    """Each request with its reply, for ever."""
    cycle = bytes(range(251)) * (size // 251 + 2)
    patterns = [cycle[k : k + size] for k in range(3)]
    return itertools.cycle([(patterns[k], patterns[(k + 1) % 3]) for k in (0, 2, 1)])


def pong(opener: Opener, path: str, size: int) -> None:
    end = opener(path, size, True)
    send, receives = end.send, end.receives
    for request, reply in exchanges(size):
        if not receives(request):
            raise RuntimeError("a request is wrong")
        send(reply)


def measure(opener: Opener, size: int, rust_peer: Path | None) -> float:
    """The mean round trip in microseconds, to a server in Python or else to rust_peer."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        path = f"{folder}/app.sock"
        if rust_peer:
            command = [rust_peer, "pong", path, str(size)]
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            stack.callback(server.kill)
        else:
            stack.enter_context(beside(pong, opener, path, size))
        end = opener(path, size, False)
        send, receives, pairs = end.send, end.receives, exchanges(size)

        def mean_seconds(duration: float) -> float:
            start, rounds = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < duration:
                for request, reply in itertools.islice(pairs, BATCH):
                    send(request)
                    if not receives(reply):
                        raise RuntimeError("a reply is wrong")
                rounds += BATCH
            return elapsed / rounds

        mean_seconds(WARM_UP_SECONDS)
        return mean_seconds(SECONDS) * 1e6


def report(turns: int, rust_peer: Path) -> None:
    ways = {
        name: {
            column: [
                partial(measure, it, size, rust_peer if name == TO_RUST else None) for it in openers
            ]
            for column, size in SIZES.items()
        }
        for name, openers in {OURS: SYSTEMS[OURS], TO_RUST: SYSTEMS[OURS], **SYSTEMS}.items()
    }
    compare("Bytes: round trip in µs", ways, turns)
    remove_leftovers()
