"""Measuring systems in turns, and comparing them in a Markdown table."""

import multiprocessing
import operator
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

WARM_UP_SECONDS = 0.05
SECONDS = 0.2
# How long a measurement may take before it counts as stuck.
PATIENCE_SECONDS = 60
FORK = multiprocessing.get_context("fork")

# For each system and column, the ways to measure it. The quickest way counts.
Ways = dict[str, dict[str, list[Callable[[], float]]]]


def keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it stops returning smaller ones to the kernel."""
    bytes(30_000_000)


@contextmanager
def beside(work: Callable[..., object], *arguments: Any) -> Iterator[None]:
    """Run work in a forked process, and kill that afterwards."""
    process = FORK.Process(target=work, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def in_fresh_process(work: Callable[[], T]) -> T:
    """Return what work does in a forked process, so that no system inherits another's heap."""
    results, theirs = FORK.Pipe(duplex=False)
    with results, beside(lambda: theirs.send(work())):
        theirs.close()
        if not results.poll(PATIENCE_SECONDS):
            raise TimeoutError(f"{work} made no progress")
        return results.recv()


def print_table(title: str, times: dict[str, dict[str, list[float]]]) -> None:
    """Print the medians of the turns. Each rival's has its ratio to the first system's."""
    ours = next(iter(times.values()))
    print(f"\n| {title} | " + " | ".join(ours) + " |\n|---|" + "--:|" * len(ours))
    for name, row in times.items():
        cells = [f"{statistics.median(turns):,.1f}" for turns in row.values()]
        if not name.startswith("ipc_transports"):
            # The host can move the cores between turns, so a ratio is of two times from one turn.
            ratios = [statistics.median(map(operator.truediv, row[it], ours[it])) for it in ours]
            cells = [f"{cell} ({ratio:.1f}×)" for cell, ratio in zip(cells, ratios, strict=True)]
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def compare(title: str, ways: Ways, turns: int) -> None:
    """Measure every way in each turn, and print a table. The spreads go to stderr."""
    times = {way: [] for row in ways.values() for cell in row.values() for way in cell}
    for _ in range(turns):
        for column in next(iter(ways.values())):
            for way in (way for row in ways.values() for way in row[column]):
                times[way].append(in_fresh_process(way))
    best = {name: {} for name in ways}
    for name, row in ways.items():
        for column, cell in row.items():
            best[name][column] = min((times[way] for way in cell), key=statistics.median)
            spreads = (f"{min(times[way]):.2f} to {max(times[way]):.2f}" for way in cell)
            print(f"{column:>14}  {name:36} {'; '.join(spreads)}", file=sys.stderr)
    print_table(title, best)
