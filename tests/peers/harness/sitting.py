"""Measures a row for Belfry and its peers, taking turns so that a slow minute hits them all."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from .measure import measure_belfry, measure_peer
from .rows import Row
from .systems import System
from .table import Line, Reading
from .workloads import Failure, Result, Sizes, check, default_sizes

SMOKE_SIZES = {"n": 300, "k": 50, "seconds": 1}


@dataclass
class Sitting:
    belfry: Path
    repeat: int
    raw: TextIO
    smoke: bool
    failed: bool = False

    def measure_row(self, row: Row, systems: list[System]) -> list[Line]:
        """The first of `systems` is Belfry, whose sizes go in the labels."""
        labelled = self.sizes(row, systems[0])
        lines = [
            Line(figure.label.format(**labelled), figure.more_is_better) for figure in row.figures
        ]
        for _ in range(self.repeat):
            for system in systems:
                n = self.sizes(row, system).get("n")
                for line, reading in zip(lines, self.take_turn(row, system), strict=True):
                    if reading and row.workload == "burst" and n != labelled["n"]:
                        reading = replace(reading, note=f"N = {n:,}")
                    line.readings.setdefault(system.name, []).append(reading)
        return lines

    def sizes(self, row: Row, system: System) -> Sizes:
        sizes = default_sizes(system, row.workload) | row.sizes
        return {key: SMOKE_SIZES[key] for key in sizes} if self.smoke else sizes

    def take_turn(self, row: Row, system: System) -> list[Reading | None]:
        """A failure costs only its own turn, not the figures already taken."""
        sizes = self.sizes(row, system)
        try:
            result = (
                self.climb(system, sizes)
                if row.climbs
                else self.measure(system, row.workload, sizes)
            )
            return [figure.read(sizes | result) for figure in row.figures]
        except (Failure, KeyError, OSError) as error:
            why = f"its result has no {error}" if isinstance(error, KeyError) else error
            print(f"{system.name} failed at {row.workload}: {why}", file=sys.stderr)
            self.failed = True
            return [None for _ in row.figures]

    def climb(self, system: System, sizes: Sizes) -> Result:
        highest = 0
        for k in [sizes["k"]] if self.smoke else sorted(system.ks):
            if not self.measure(system, "steady", sizes | {"k": k})["pass"]:
                return {"highest_k": highest, "pass": False}
            highest = k
        return {"highest_k": highest, "pass": True}

    def measure(self, system: System, workload: str, sizes: Sizes) -> Result:
        if system.driver == "belfry":
            result = measure_belfry(system, self.belfry, workload, sizes)
        else:
            result = measure_peer(system, workload, sizes)
        print(json.dumps(result), file=self.raw, flush=True)
        check(workload, sizes, result)
        return result
