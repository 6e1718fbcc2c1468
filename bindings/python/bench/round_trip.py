"""Times round trips between two processes, and prints a Markdown table.

Every byte is written and checked, with the patterns of bindings/peer/src/bench.rs. Each turn starts
fresh processes for every system, and the table has the medians of the turns' times and ratios.
"""

import argparse
import itertools
import multiprocessing
import operator
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

from channels import SYSTEMS, Opener, remove_leftovers

SIZES = {"100 B": 100, "500 KB": 500_000}
OURS = "ipc_transports"
TO_RUST = "ipc_transports, to Rust"
WARM_UP_SECONDS = 0.03
SECONDS = 0.15
# Round trips between two looks at the clock.
BATCH = 30
# How long a measurement may take before a side counts as stuck.
PATIENCE_SECONDS = 60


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


def ping(opener: Opener, path: str, size: int, results: Connection) -> None:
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
    results.send(mean_seconds(SECONDS))
    # The server is stopped first, so that it does not report this side's end.
    results.recv()


def measure(opener: Opener, size: int, rust_peer: Path | None) -> float:
    """The mean round trip in microseconds, to a server in Python or else to rust_peer."""
    fork = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        path, (results, theirs) = f"{folder}/app.sock", fork.Pipe()
        server: subprocess.Popen[bytes] | multiprocessing.process.BaseProcess
        if rust_peer:
            command = [rust_peer, "pong", path, str(size)]
            server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        else:
            server = fork.Process(target=pong, args=(opener, path, size))
            server.start()
        client = fork.Process(target=ping, args=(opener, path, size, theirs))
        client.start()
        theirs.close()
        try:
            if not results.poll(PATIENCE_SECONDS):
                raise TimeoutError(f"{opener.__name__} made no progress")
            return results.recv() * 1e6
        finally:
            server.kill()
            client.kill()
            client.join()
            server.wait() if isinstance(server, subprocess.Popen) else server.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rust_peer", type=Path, help="a release build of bindings/peer")
    parser.add_argument("--turns", type=int, default=11)
    arguments = parser.parse_args()

    systems = {OURS: SYSTEMS[OURS], TO_RUST: SYSTEMS[OURS], **SYSTEMS}
    times: defaultdict[tuple[str, int, Opener], list[float]] = defaultdict(list)
    for _, size, name in itertools.product(range(arguments.turns), SIZES.values(), systems):
        for opener in systems[name]:
            peer = arguments.rust_peer if name == TO_RUST else None
            times[name, size, opener].append(measure(opener, size, peer))
    remove_leftovers()

    def best(name: str, size: int) -> list[float]:
        return min((times[name, size, opener] for opener in systems[name]), key=statistics.median)

    def cell(name: str, size: int) -> str:
        median = f"{statistics.median(best(name, size)):.1f}"
        if name.startswith(OURS):
            return median
        # The host can move the cores between turns, so a ratio is of two times from one turn.
        ratios = map(operator.truediv, best(name, size), best(OURS, size))
        return f"{median} ({statistics.median(ratios):.1f}×)"

    for (name, size, opener), turns in times.items():
        spread = f"{min(turns):.2f} to {max(turns):.2f}"
        print(f"{size:>7} B  {name:24} {opener.__name__:18} {spread} µs")
    print("\n| Round trip in µs | " + " | ".join(SIZES) + " |\n|---|" + "--:|" * len(SIZES))
    for name in systems:
        print(f"| {name} | " + " | ".join(cell(name, size) for size in SIZES.values()) + " |")


if __name__ == "__main__":
    main()
