"""Turns readings into a Markdown table of medians, ranges and ratios."""

import math
import statistics
from dataclasses import dataclass, field

from .systems import BELFRY, System


@dataclass(frozen=True)
class Reading:
    value: float
    note: str = ""
    comparable: bool = True  # false if the system did less work than was asked


@dataclass
class Line:
    label: str
    more_is_better: bool
    # By system. None stands for a turn that failed.
    readings: dict[str, list[Reading | None]] = field(default_factory=dict)


def number(value: float) -> str:
    """At most three significant digits."""
    if value == 0:
        return "0"
    decimals = 2 - math.floor(math.log10(abs(value)))
    return f"{round(value, decimals):,.10g}"


def cell(turns: list[Reading | None]) -> str:
    readings = [reading for reading in turns if reading]
    values = [reading.value for reading in readings]
    parts = []
    if values:
        spread = f" ({number(min(values))} to {number(max(values))})"
        parts.append(
            number(statistics.median(values)) + (spread if min(values) < max(values) else "")
        )
    parts += dict.fromkeys(reading.note for reading in readings if reading.note)
    if len(readings) < len(turns):
        parts.append(f"{len(turns) - len(readings)} of {len(turns)} failed")
    return "; ".join(parts)


def comparable_median(turns: list[Reading | None]) -> float | None:
    values = [reading.value for reading in turns if reading and reading.comparable]
    return statistics.median(values) if values else None


def ratio(line: Line, peers: list[System]) -> str:
    """How many times better Belfry's median is than the best durable peer's."""
    medians = {
        peer.name: median
        for peer in peers
        if peer.durable
        and (median := comparable_median(line.readings.get(peer.name, []))) is not None
    }
    ours = comparable_median(line.readings.get(BELFRY.name, []))
    if ours is None or not medians:
        return ""
    best = (max if line.more_is_better else min)(medians, key=lambda name: medians[name])
    above, below = (ours, medians[best]) if line.more_is_better else (medians[best], ours)
    return f"{number(above / below)} × {best}" if above >= 0 and below > 0 else ""


def render(lines: list[Line], peers: list[System]) -> str:
    systems = [BELFRY, *peers]
    names = [system.name + ("" if system.durable else " (not durable)") for system in systems]
    rows = [["", *names, "Ratio"], ["---"] * (len(systems) + 2)]
    for line in lines:
        cells = [cell(line.readings.get(system.name, [])) for system in systems]
        rows.append([line.label, *cells, ratio(line, peers)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
