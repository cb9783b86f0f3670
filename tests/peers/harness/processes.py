"""Reads from, weighs and kills the processes that the harness has started."""

import json
import os
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from .workloads import Failure, Result

Process = subprocess.Popen[bytes]

RESULT_LIMIT_S = 600


def family(pid: int) -> list[int]:
    """A process and its descendants."""
    children = []
    with suppress(OSError):  # it has just ended
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += listing.read_text().split()
    return [pid] + [member for child in children for member in family(int(child))]


def memory_mb(process: Process) -> int:
    """Proportional set size, so that shared buffers count once."""
    kb = 0
    for pid in family(process.pid):
        with suppress(OSError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            kb += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return round(kb / 1024)


def kill(process: Process) -> None:
    """kill -9, for the process and its descendants."""
    if process.poll() is not None:
        return
    process.send_signal(signal.SIGSTOP)  # no new children from here on
    for pid in reversed(family(process.pid)):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait()


def read_result(process: Process) -> Result:
    assert process.stdout
    watchdog = threading.Timer(RESULT_LIMIT_S, kill, [process])
    watchdog.start()
    try:
        line = process.stdout.readline()
    finally:
        watchdog.cancel()
    if not line:
        raise Failure(f"it ended with no result, or gave none in {RESULT_LIMIT_S} s")
    try:
        return dict(json.loads(line))
    except (TypeError, ValueError):
        raise Failure(f"it printed {line!r}, which is not a JSON object") from None
