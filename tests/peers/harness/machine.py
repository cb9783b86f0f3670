"""Describes the hardware and software that the figures depend on."""

import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from .installation import QUARTZ_JAR, postgres_program
from .systems import System
from .workloads import Failure


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


def file_system() -> str:
    return output_of("df", "--output=fstype", tempfile.gettempdir()).split()[-1]


def require_real_disk() -> None:
    if (kind := file_system()) in ("tmpfs", "ramfs"):
        raise Failure(
            f"{tempfile.gettempdir()} is on {kind}, where a sync costs nothing. "
            "Set TMPDIR to a folder on a real disk."
        )


def fdatasync_ms() -> float:
    """The median time to sync 4 KiB that overwrites part of a file, as pg_test_fsync does."""
    times = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(201):
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            began = time.perf_counter()
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{model[1] if model else os.uname().machine}, {len(os.sched_getaffinity(0))} cores, "
        f"{gib:.0f} GiB, {file_system()}. The median `fdatasync` takes {fdatasync_ms():.3f} ms."
    )


def version_in(text: str) -> str:
    version = re.search(r"\d+(\.\d+)+", text)
    return version[0] if version else "(unknown version)"


def software(peers: list[System]) -> str:
    """The versions that come from the system, and so are not pinned."""
    banners = {}
    for peer in peers:
        if peer.driver == "node":
            banners["Node.js"] = output_of("node", "--version")
        if peer.driver == "quartz":
            banners["Java"] = output_of("java", "--version")
            banners["Quartz"] = QUARTZ_JAR.resolve().name
        if peer.store == "postgres":
            banners["PostgreSQL"] = output_of(str(postgres_program("postgres")), "--version")
        if peer.store == "redis":
            banners["Redis"] = output_of("redis-server", "--version")
    return ", ".join(f"{name} {version_in(banner)}" for name, banner in banners.items()) + "."
