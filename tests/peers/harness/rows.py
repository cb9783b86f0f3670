"""The comparison's rows: what each one runs, against whom, and which figures it reads."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .systems import BULLMQ, GRAPHILE, QUARTZ_PG, QUARTZ_RAM, System
from .table import Reading
from .workloads import PASSING_SHARE, Failure, Result, Sizes


@dataclass(frozen=True)
class Figure:
    label: str  # may name Belfry's sizes, as {n}
    read: Callable[[Result], Reading]
    more_is_better: bool


@dataclass(frozen=True)
class Row:
    workload: str
    figures: list[Figure]
    rivals: list[System]  # the durable peers that can be the best at it
    never: list[System] = field(default_factory=list)
    sizes: Sizes = field(default_factory=dict)  # where they are not the workload's defaults
    climbs: bool = False  # tries each of a system's Ks, until one fails


def value_of(key: str) -> Callable[[Result], Reading]:
    return lambda result: Reading(result[key])


def lateness(result: Result) -> Reading:
    if result["p99_ms"] is None:
        raise Failure("no firing was delivered")
    # The percentile leaves out the firings that never came.
    complete = result["delivered"] >= PASSING_SHARE
    return Reading(
        result["p99_ms"], "" if complete else f"{result['delivered']:.1%} delivered", complete
    )


def unmerged(result: Result) -> Reading:
    """Only Belfry's client puts several callers' jobs in one call."""
    return Reading(result["unmerged_per_s" if "unmerged_per_s" in result else "single_per_s"])


def highest_k(result: Result) -> Reading:
    if not result["highest_k"]:
        return Reading(0, "the lowest K failed")
    return Reading(result["highest_k"], "the highest K tried" if result["pass"] else "")


def held(*keys: str) -> Callable[[Result], Reading]:
    """The first key, plus those of the others that the result has."""

    def read(result: Result) -> Reading:
        value = result[keys[0]] + sum(result.get(key, 0) for key in keys[1:])
        complete = result["loaded"] >= result["n"]
        return Reading(value, "" if complete else f"{result['loaded']:,} jobs", complete)

    return read


BURST_RATE = Figure("burst of {n:,}, runs/s", value_of("per_s"), more_is_better=True)

ROWS = {
    "burst": Row("burst", [BURST_RATE], rivals=[GRAPHILE]),
    "burst-1m": Row(
        "burst", [BURST_RATE], rivals=[GRAPHILE], never=[QUARTZ_PG], sizes={"n": 1_000_000}
    ),
    "steady": Row(
        "steady",
        [Figure("steady at K = {k:,}, p99 ms", lateness, more_is_better=False)],
        rivals=[GRAPHILE],
    ),
    "highest-k": Row(
        "steady",
        [Figure("steady, highest K passed", highest_k, more_is_better=True)],
        rivals=[GRAPHILE],
        climbs=True,
    ),
    "submit": Row(
        "submit",
        [
            Figure("submit in batches, jobs/s", value_of("batch_per_s"), more_is_better=True),
            Figure("submit, 64 callers, jobs/s", value_of("single_per_s"), more_is_better=True),
            Figure(
                "submit, 64 callers, a call for each job, jobs/s", unmerged, more_is_better=True
            ),
            Figure("submit, one caller, p50 ms", value_of("p50_ms"), more_is_better=False),
            Figure("submit, one caller, p99 ms", value_of("p99_ms"), more_is_better=False),
        ],
        rivals=[GRAPHILE, BULLMQ],
    ),
    "serial": Row(
        "serial",
        [Figure("serial, runs/s", value_of("per_s"), more_is_better=True)],
        rivals=[BULLMQ],
    ),
    "hold": Row(
        "hold",
        [
            Figure("hold {n:,}, memory MiB", held("server_mb", "jvm_mb"), more_is_better=False),
            Figure("hold {n:,}, disk MiB", held("disk_mb"), more_is_better=False),
            Figure(
                "hold {n:,}, kill -9 to first run, s", held("first_job_s"), more_is_better=False
            ),
        ],
        rivals=[GRAPHILE, BULLMQ],
        never=[QUARTZ_RAM],
    ),
}
