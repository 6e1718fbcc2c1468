"""Calling on_refusal. The native code that refuses a client holds locks, and may be on a thread that
Python does not know, so it only writes the reason to a socket."""

import inspect
import os
import sys
import threading
from collections.abc import Callable


def report_refusals(fd: int, report: Callable[[str], object]) -> None:
    """Take fd over, and call report with each of its lines until it ends."""

    if inspect.iscoroutinefunction(report):
        os.close(fd)
        raise TypeError("on_refusal runs on a thread, and cannot be async; pass a plain function")

    def run() -> None:
        with open(fd, encoding="utf-8", errors="replace", newline="\n") as reasons:
            for reason in reasons:
                try:
                    report(reason.removesuffix("\n"))
                except Exception:  # noqa: BLE001
                    sys.excepthook(*sys.exc_info())

    threading.Thread(target=run, name="ipc-refusals", daemon=True).start()
