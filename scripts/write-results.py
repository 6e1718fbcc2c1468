#!/usr/bin/env python3
"""Measures, and rewrites the tables and charts of README.md and the pages in docs/.

A page marks a table's place with `<!-- table NAME -->` and `<!-- end -->`. Runs are kept in the
folder that is given, and only those that it lacks are measured.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
KB, MB = 1 << 10, 1 << 20
THREE = ["shm_ring", "iceoryx2", "unix_stream"]
QUEUES = ["shm_ring", "bare_ring", "shaq", "iceoryx2", "unix_stream"]
RIVALS = ["shm_ring", "posix_mq", "unix_stream", "zeromq", "grpc"]
PACED = "-m shm_ring,unix_stream --workload stream --wait adaptive,block"
BROADCASTS = ["shm_broadcast", "iceoryx2", "shm_ring", "unix_stream"]

# The arguments of ipc-bench for each run.
RUNS = {
    "every": "-m all -s 64,4KB,64KB,1MB --wait adaptive,block",
    "window": f"-m {','.join(QUEUES)} -s 64,4KB --window 1,8,64 --wait spin,adaptive",
    "stream": f"-m {','.join(QUEUES)} --workload stream -s 64,4KB,64KB --batch 1,64 --wait spin",
    "large": f"-m {','.join(THREE)} -s 6MB --receive lent,copy,pieces",
    "tokio": f"-m {','.join(THREE)} -s 64,1MB --async --wait adaptive,block",
    "clients": f"-m {','.join(THREE)} -s 64 --clients 4,32 --wait adaptive,block",
    "pace": f"{PACED} -s 64 --rate 30,100,300,1000,3000,10000,30000 --duration 4s",
    "random": f"{PACED} -s 64 --rate 1000 --arrivals poisson --duration 4s",
    "camera": f"{PACED} -s 1MB --rate 100 --duration 6s",
    "tick": "--workload broadcast -s 64 --wait adaptive",
    "topic": "--workload broadcast -s 64 --publishers 1,4",
    "paced-topic": "--workload broadcast -s 64 --publishers 1 --rate 1000 --duration 3s",
    "frames": "--workload broadcast -s 6MB --clients 1,8 --wait block",
    "rivals": f"-m {','.join(RIVALS)} -s 64,4KB,1MB --wait adaptive,block",
    "wait-set": "-m shm_ring -s 64 --idle-clients 0,1000 --connections 4",
    "timer": "-m shm_ring -s 16MB --async --timer --duration 2s",
    "idle-server": "-m shm_ring --idle-clients 1000 --rate 0.2 -n 1",
    "idle-broadcast": "--workload broadcast -m shm_broadcast -s 64 --clients 200 --rate 0.2 -n 1",
    "memory": "-m shm_ring -s 1KB,1MB --window 1,8 --memory",
}
PYTHON = "--turns 9"
BURST = "burst of 10,000 × 200 B, buffered socket"
PROGRAMS = "--turns 15 --millis 300"
# The charts of docs/charts, and the run that draws each.
CHARTS = {
    "pace.svg": "pace/pace-64b-stream-adaptive-block-full-on-a-schedule-arrivals-sleep.svg",
    "time.svg": "every/time-ping-pong-adaptive-full.svg",
    "cpu.svg": "every/cpu-ping-pong-full.svg",
}

Row = dict[str, Any]


def duration(ns: float) -> str:
    """Three significant digits, and a unit."""
    ns = float(f"{ns:.3g}")
    value, unit = next((ns / s, u) for s, u in [(1e6, "ms"), (1e3, "µs"), (1, "ns")] if ns >= s)
    return f"{value:#.3g}".rstrip(".") + f" {unit}"


def figure(key: str) -> Callable[[Row], str]:
    return lambda row: duration(row[key])


def millions(row: Row) -> str:
    return f"{row['per_second'] / 1e6:.3g} M/s"


def bandwidth(row: Row) -> str:
    return f"{row['per_second'] * row['size'] / 1e9:.3g} GB/s"


def busy(row: Row) -> str:
    return f"{row['cpu_ns'] * row['per_second'] / 1e7:.2g}% of a core"


def kilobytes(key: str) -> Callable[[Row], str]:
    return lambda row: f"{row[key] / KB:,.0f} KB"


@dataclass(frozen=True)
class Measure:
    """One figure for each transport, from the row of `run` that has these settings."""

    label: str
    run: str
    settings: Row
    show: Callable[[Row], str]


def measure(label: str, run: str, show: Callable[[Row], str] | None = None, **keys: Any) -> Measure:
    return Measure(label, run, keys, show or figure("time_ns"))


class Runs:
    """The saved runs in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def load(self, run: str) -> Row:
        out = self.folder / run
        if not (out / "results.json").exists():
            crate = ["--manifest-path", "rivals/Cargo.toml"] if run == "rivals" else []
            command = ["cargo", "run", "--release", *crate, "--", *RUNS[run].split()]
            subprocess.run([*command, "--out", str(out)], cwd=ROOT, check=True)
        results: Row = json.loads((out / "results.json").read_text(encoding="utf-8"))
        if results["run"]["interrupted"] or any(
            r["status"] == "failed" for r in results["results"]
        ):
            sys.exit(f"{out} is unfinished or has failures; remove it to measure it again")
        return results

    def programs(self) -> dict[str, Row]:
        """The whole programs' comparisons, by their names."""
        out = self.folder / "programs.json"
        if not out.exists():
            command = ["cargo", "run", "--release", "--manifest-path", "rivals/programs/Cargo.toml"]
            subprocess.run([*command, "--", *PROGRAMS.split(), "--out", out], cwd=ROOT, check=True)
        return {it["name"]: it for it in json.loads(out.read_text(encoding="utf-8"))}

    def printed(self, binding: str, *arguments: str) -> str:
        """What a binding's benchmark prints."""
        out = self.folder / f"{binding}.md"
        if not out.exists():
            command = [f"bindings/{binding}/bench/run", *arguments]
            out.write_bytes(subprocess.check_output(command, cwd=ROOT))
        return out.read_text(encoding="utf-8").strip()

    def cell(self, of: Measure, transport: str) -> str:
        wanted = {**of.settings, "transport": transport}.items()
        rows = [row for row in self.load(of.run)["results"] if wanted <= row.items()]
        if len(rows) != 1:
            sys.exit(f"the run {of.run} has {len(rows)} rows for {dict(wanted)}; expected one")
        return of.show(rows[0]) + "†" * rows[0]["unmatched"] if rows[0]["status"] == "ok" else ""

    def captioned(self, table: str, measures: Iterable[Measure]) -> str:
        """The table, and then the command and the distance between the cores of each run in it."""
        lines = []
        for run in dict.fromkeys(of.run for of in measures):
            floors = [p["floor_ns"] for p in self.load(run)["run"]["placements"][:1]]
            lines.append(f"`{RUNS[run]}`" + "".join(f" ({it:.0f} ns apart)" for it in floors))
        return table + "\n\n" + "<br>\n".join(lines)

    def table(self, transports: list[str], *columns: Measure) -> str:
        """A row for each transport."""
        rows = [[f"`{name}`", *(self.cell(of, name) for of in columns)] for name in transports]
        return self.captioned(markdown(["", *(of.label for of in columns)], rows), columns)


def markdown(heads: list[str], rows: list[list[str]]) -> str:
    """The first column and "Instead of" hold words, and the others figures."""
    lines = ["| " + " | ".join(cells) + " |" for cells in [heads, *rows]]
    lines.insert(1, "|---|" + "".join("---|" if it == "Instead of" else "--:|" for it in heads[1:]))
    return "\n".join(lines)


def machine(runs: Runs) -> str:
    m = runs.load("every")["machine"]
    return (
        f"Measured on {m['logical_cpus']} CPUs ({m['cpu']}; hypervisor: {m['hypervisor']}), "
        f"with {m['os']} {m['kernel'].split('-')[0]} and {m['compiler'].split(' (')[0]}."
    )


def headline(runs: Runs) -> str:
    """Each load's time and CPU time, and those of what a reader would otherwise use."""
    socket = "blocking Unix socket"

    def pair(of: Measure, ours: str, name: str, theirs: str, wait: str) -> list[str]:
        def cells(transport: str, wait: str) -> list[str]:
            shows = [of.show, figure("cpu_ns")]
            each = [measure("", of.run, show, wait=wait, **of.settings) for show in shows]
            return [runs.cell(it, transport) for it in each]

        return [of.label, *cells(ours, "adaptive"), name, *cells(theirs, wait)]

    def stream(label: str, run: str, **keys: Any) -> list[str]:
        of = measure(label, run, figure("p50_ns"), **keys)
        return pair(of, "shm_ring", socket, "unix_stream", "block")

    def program(label: str, row: str, name: str, count: int = 1) -> list[str]:
        it = runs.programs()[row]
        ours, usual = (
            [duration(count * 1e9 / way["per_second"]), duration(count * way["cpu_ns"])]
            for way in [it["ours"], it["usual"]]
        )
        return [label, *ours, name, *usual]

    def queue(label: str, column: int) -> list[str]:
        def cell(name: str) -> str:
            line = next(it for it in python(runs).splitlines() if it.startswith(f"| {name} |"))
            return duration(1e3 * float(line.split("|")[column].split()[0].replace(",", "")))

        ours = cell("ipc_transports.multiprocessing.Queue")
        usual = cell("multiprocessing.Queue, malloc tuned")
        return [label, ours, "", "tuned `multiprocessing`", usual, ""]

    topic = measure("64 B on a topic, at 1 kHz", "paced-topic", figure("p50_ns"))
    loop = measure("64 B round trips in a hot loop", "every", size=64)
    tonic = "tokio's Unix socket"
    rows = [
        stream("64 B, steadily at 100 Hz", "pace", rate=100),
        stream("64 B, steadily at 1 kHz", "pace", rate=1000),
        stream("64 B, steadily at 10 kHz", "pace", rate=10000),
        stream("64 B, at random, 1 kHz", "random"),
        pair(topic, "shm_broadcast", "iceoryx2, sleeping", "iceoryx2", "adaptive"),
        program("A burst of 10,000 × 200 B", BURST, "buffered Unix socket", 10_000),
        stream("1 MB frames at 100 Hz", "camera"),
        program("gRPC call, one thread", "gRPC, current-thread, 64 B × 1", tonic),
        program("gRPC call, multi-thread", "gRPC, multi-thread, 64 B × 1", tonic),
        program("gRPC, 64 in flight", "gRPC, multi-thread, 64 B × 64", tonic),
        queue("Python queue, small dict", 2),
        queue("Python queue, 6 MB array", 4),
        pair(loop, "shm_ring", "iceoryx2, polling", "iceoryx2", "adaptive"),
    ]
    return markdown(["Load", "Our time", "CPU", "Instead of", "Its time", "CPU"], rows)


def every(runs: Runs) -> str:
    sizes = {"64 B": 64, "4 KB": 4 * KB, "64 KB": 64 * KB, "1 MB": MB}
    columns = [measure(label, "every", size=size, wait="adaptive") for label, size in sizes.items()]
    first = [r for r in runs.load("every")["results"] if columns[0].settings.items() <= r.items()]
    names = [r["transport"] for r in sorted(first, key=lambda r: r["time_ns"] or float("inf"))]
    return runs.table(names, *columns, measure("64 B, `Block`", "every", size=64, wait="block"))


def window(runs: Runs) -> str:
    columns = [
        measure(f"{label} × {count}", "window", size=size, window=count, wait="spin")
        for label, size in [("64 B", 64), ("4 KB", 4 * KB)]
        for count in [1, 8, 64]
    ]
    return runs.table(QUEUES, *columns)


def stream(runs: Runs) -> str:
    return runs.table(
        QUEUES,
        measure("64 B", "stream", millions, size=64, batch=1),
        measure("64 B, batches of 64", "stream", millions, size=64, batch=64),
        measure("4 KB", "stream", bandwidth, size=4 * KB, batch=1),
        measure("64 KB", "stream", bandwidth, size=64 * KB, batch=1),
    )


def large(runs: Runs) -> str:
    calls = {"lent": "`recv`, in place", "copy": "`recv_into`", "pieces": "`recv_pieces`"}
    columns = [measure(call, "large", receive=how) for how, call in calls.items()]
    return runs.table(THREE, *columns)


def servers(runs: Runs) -> str:
    return runs.table(
        THREE,
        measure("tokio, 64 B", "tokio", size=64, wait="adaptive"),
        measure("tokio, 1 MB", "tokio", size=MB, wait="adaptive"),
        measure("4 clients", "clients", millions, clients=4, wait="adaptive"),
        measure("32 clients", "clients", millions, clients=32, wait="adaptive"),
        measure("32 clients, `Block`", "clients", millions, clients=32, wait="block"),
    )


def paced(runs: Runs) -> str:
    loads = [
        measure("100 Hz", "pace", rate=100),
        measure("1 kHz", "pace", rate=1000),
        measure("10 kHz", "pace", rate=10000),
        measure("1 kHz, at random", "random"),
        measure("100 Hz, 1 MB", "camera"),
    ]
    subjects = {
        "`shm_ring`": ("shm_ring", "adaptive"),
        "`unix_stream`": ("unix_stream", "adaptive"),
        "`unix_stream`, `Block`": ("unix_stream", "block"),
    }

    def cell(load: Measure, transport: str, wait: str) -> str:
        def show(row: Row) -> str:
            return ", ".join(duration(row[key]) for key in ["p50_ns", "p90_ns", "cpu_ns"])

        return runs.cell(measure("", load.run, show, wait=wait, **load.settings), transport)

    rows = [[load.label, *(cell(load, *it) for it in subjects.values())] for load in loads]
    return runs.captioned(markdown(["", *subjects], rows), loads)


def broadcast(runs: Runs) -> str:
    return runs.table(
        BROADCASTS,
        measure("64 B, one way", "tick", figure("p50_ns")),
        measure("64 B", "tick", millions),
        measure("6 MB to 1", "frames", clients=1),
        measure("6 MB to 8", "frames", clients=8),
        measure("Publisher's CPU, to 8", "frames", figure("publisher_cpu_ns"), clients=8),
    )


def topics(runs: Runs) -> str:
    p50 = figure("p50_ns")
    return runs.table(
        BROADCASTS[:2],
        measure("Topic, 64 B, one way", "topic", p50, publishers=1),
        measure("With four publishers", "topic", p50, publishers=4),
        measure("Rate", "topic", millions, publishers=1),
        measure("With four", "topic", millions, publishers=4),
        measure("One way at 1 kHz", "paced-topic", p50),
    )


def rivals(runs: Runs) -> str:
    sizes = {"64 B": 64, "4 KB": 4 * KB, "1 MB": MB}
    columns = [
        measure(label, "rivals", size=size, wait="adaptive") for label, size in sizes.items()
    ]
    return runs.table(RIVALS, *columns, measure("64 B, `Block`", "rivals", size=64, wait="block"))


def programs(runs: Runs) -> str:
    def cells(way: Row) -> list[str]:
        rate = float(f"{way['per_second']:.3g}")
        return [f"{rate:,.0f}", duration(way["p99_ns"]), duration(way["cpu_ns"])]

    rows = [
        [name, f"{it['gain']:.2f}×", *cells(it["ours"]), *cells(it["usual"])]
        for name, it in runs.programs().items()
        if "64 KB" not in name
    ]
    figures = ["p99", "CPU"]
    heads = ["", "Gain", "`shm_ring`", *figures, "The usual way", *figures]
    return f"{markdown(heads, rows)}\n\n`just bench-programs {PROGRAMS}`"


def costs(runs: Runs) -> str:
    measures = [
        measure("Round trip of 64 B to a `WaitSet`", "wait-set", idle_clients=0),
        measure("With 1,000 idle clients in it", "wait-set", idle_clients=1000),
        measure(
            "Worst delay of a tokio timer beside 16 MB messages", "timer", figure("timer_late_ns")
        ),
        measure("A server with 1,000 idle clients", "idle-server", busy),
        measure("A publisher with 200 idle subscribers", "idle-broadcast", busy),
    ]
    names = {"idle-broadcast": "shm_broadcast"}
    rows = [[of.label, runs.cell(of, names.get(of.run, "shm_ring"))] for of in measures]
    return runs.captioned(markdown(["", "Cost"], rows), measures)


def memory(runs: Runs) -> str:
    states = {"New": "new", "In use": "used", "After a second's rest": "rested"}
    loads = {"1 KB": (KB, 1), "1 MB": (MB, 1), "1 MB, 8 in flight": (MB, 8)}

    def cell(state: str, size: int, window: int) -> str:
        show = kilobytes(f"shared_{state}_bytes")
        return runs.cell(measure("", "memory", show, size=size, window=window), "shm_ring")

    rows = [[name, *(cell(it, *load) for it in states.values())] for name, load in loads.items()]
    return f"{markdown(['Messages', *states], rows)}\n\n`{RUNS['memory']}`"


def python(runs: Runs) -> str:
    return runs.printed("python", *PYTHON.split()) + f"\n\n`just bench-python {PYTHON}`"


def c(runs: Runs) -> str:
    return runs.printed("c") + "."


FILLERS = [machine, headline, paced, every, window, stream, large, servers, rivals]
FILLERS += [programs, broadcast, topics, costs, memory, python, c]
TABLES: dict[str, Callable[[Runs], str]] = {table.__name__: table for table in FILLERS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the runs are kept")
    runs = Runs(parser.parse_args().folder.resolve())
    runs.folder.mkdir(parents=True, exist_ok=True)

    def filled(place: re.Match[str]) -> str:
        return f"<!-- table {place[1]} -->\n{TABLES[place[1]](runs)}\n<!-- end -->"

    # Nothing is written until everything has been measured, so the pages never mix two runs.
    pattern = re.compile(r"<!-- table (\w+) -->.*?<!-- end -->", re.DOTALL)
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    texts = [pattern.sub(filled, page.read_text(encoding="utf-8")) for page in pages]
    for name, source in CHARTS.items():
        shutil.copyfile(runs.folder / source, ROOT / "docs/charts" / name)
    for page, text in zip(pages, texts, strict=True):
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
