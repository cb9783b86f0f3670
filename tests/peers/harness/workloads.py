"""The workloads' sizes, and what makes a result count."""

from typing import Any

from .systems import System

WORKLOADS = ("submit", "burst", "steady", "serial", "hold")
PASSING_SHARE = 0.999
PASSING_P99_MS = 100

Sizes = dict[str, int]  # those of n, k and seconds that a workload has
Result = dict[str, Any]  # one JSON line


class Failure(Exception):
    """Something that the user is told without a traceback."""


def default_sizes(system: System, workload: str) -> Sizes:
    return {
        "submit": {"seconds": 3},
        "burst": {"n": system.burst_n},
        "steady": {"k": 1000, "seconds": 15},
        "serial": {"n": system.serial_n},
        "hold": {"n": 1_000_000, "seconds": 60},
    }[workload]


def passes_steady(result: Result) -> bool:
    return bool(result["delivered"] >= PASSING_SHARE and result["p99_ms"] < PASSING_P99_MS)


def check(workload: str, sizes: Sizes, result: Result) -> None:
    """Refuses a figure that was got by doing the work wrongly."""
    if workload == "burst" and result["runs"] != sizes["n"]:
        raise Failure(f"{sizes['n']} jobs made {result['runs']} runs")
    if workload == "serial" and result["max_concurrent"] != 1:
        raise Failure(f"{result['max_concurrent']} runs overlapped")
    if workload == "hold" and result["survived"] < result["loaded"]:
        raise Failure(f"only {result['survived']} of {result['loaded']} jobs survived")
