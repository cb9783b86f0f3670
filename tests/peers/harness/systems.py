"""The systems that are compared, and each one's tuning."""

from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True)
class System:
    name: str
    driver: Literal["belfry", "node", "quartz"]
    store: Literal["postgres", "redis"] | None
    serial_n: int
    ks: tuple[int, ...]  # what the highest-k row tries
    burst_n: int = 100_000
    durable: bool = True
    tuning: dict[str, int | str] = field(default_factory=dict)


BELFRY = System("belfry", "belfry", None, serial_n=10_000, ks=(80_000, 120_000, 160_000))
BELFRY_PG = replace(BELFRY, store="postgres", ks=(32_000, 64_000, 80_000))
GRAPHILE = System(
    "graphile",
    "node",
    "postgres",
    serial_n=4_000,
    ks=(16_000, 24_000, 32_000, 64_000),
    tuning={"concurrency": 24, "local_queue": 2000, "poll_ms": 2, "pool": 8},
)
BULLMQ = System(
    "bullmq",
    "node",
    "redis",
    serial_n=10_000,
    ks=(8_000, 12_000),
    tuning={"concurrency": 64, "appendfsync": "always"},
)
QUARTZ_PG = System(
    "quartz-pg",
    "quartz",
    "postgres",
    serial_n=2_000,
    ks=(800, 1_000),
    burst_n=10_000,
    tuning={"threads": 128, "pool": 8},
)
QUARTZ_RAM = System(
    "quartz-ram",
    "quartz",
    None,
    serial_n=100_000,
    ks=(32_000, 64_000),
    durable=False,
    tuning={"threads": 32},
)

PEERS = {peer.name: peer for peer in (GRAPHILE, BULLMQ, QUARTZ_PG, QUARTZ_RAM)}
