"""Times ipc_transports beside its rivals, and prints Markdown tables.

Each turn starts fresh processes for every system. A table has the medians of the turns' times and ratios.
"""

import argparse
from pathlib import Path

import event_loops
import objects
import round_trip

TABLES = {
    "bytes": lambda turns: round_trip.report(turns, arguments.rust_peer),
    "objects": objects.report,
    "tasks": objects.report_tasks,
    "aio": event_loops.report,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rust_peer", type=Path, help="a release build of bindings/peer")
parser.add_argument("--turns", type=int, default=7)
parser.add_argument("--only", choices=TABLES, action="append", help="measure only these tables")
arguments = parser.parse_args()
for table in arguments.only or TABLES:
    TABLES[table](arguments.turns)
