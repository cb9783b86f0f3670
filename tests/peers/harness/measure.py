"""Takes one result, on a fresh server in a temporary folder."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from . import processes
from .delay import delaying
from .drivers import driving
from .servers import HOST, Server, serving
from .systems import System
from .workloads import Failure, Result, Sizes, passes_steady


def measure_belfry(belfry: System, program: Path, workload: str, sizes: Sizes) -> Result:
    with (
        tempfile.TemporaryDirectory(prefix="belfry-") as folder,
        serving(belfry, Path(folder)) as server,
    ):
        command = [str(program), "bench", workload]
        for key, value in sizes.items():
            command += [f"--{key}", str(value)]
        if not server:
            return run_bench(command, folder)
        with delaying(server.port, int(belfry.tuning.get("delay_ms", 0))) as port:
            url = f"postgres://bench@{HOST}:{port}/postgres"
            return run_bench([*command, "--postgres", url], folder)


def run_bench(command: list[str], folder: str) -> Result:
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": folder}, stdout=subprocess.PIPE
    ) as bench:
        try:
            result = processes.read_result(bench)
            if status := bench.wait():
                raise Failure(f"it ended with status {status}")
            return result
        finally:
            processes.kill(bench)


def measure_peer(peer: System, workload: str, sizes: Sizes) -> Result:
    with (
        tempfile.TemporaryDirectory(prefix="peer-") as folder,
        serving(peer, Path(folder)) as server,
        driving(peer, workload, sizes, server) as driver,
    ):
        result = processes.read_result(driver)
        if workload == "steady":
            result["pass"] = passes_steady(result)
        if workload == "hold":
            time.sleep(2)
            result |= footprint(peer, server, driver)
            result |= recovery(peer, server, driver)
    return {"peer": peer.name, "workload": workload, **result, "settings": {**peer.tuning, **sizes}}


def footprint(peer: System, server: Server | None, driver: processes.Process) -> Result:
    result = {}
    if server:
        result["server_mb"] = processes.memory_mb(server.process)
        result["disk_mb"] = disk_mb(server.data)
        if peer.store == "postgres":
            result["of_which_wal_mb"] = disk_mb(server.data / "pg_wal")
    if peer.driver == "quartz":  # the driver's JVM is the scheduler
        result["jvm_mb"] = processes.memory_mb(driver)
    return result


def disk_mb(folder: Path) -> int:
    blocks = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # the server is still running, and rotates its logs
            blocks += path.stat().st_blocks
    return round(blocks * 512 / 2**20)


def recovery(peer: System, server: Server | None, driver: processes.Process) -> Result:
    killed = time.monotonic()
    processes.kill(driver)
    if server:
        server.crash_and_restart()
    result = {"store_up_s": round(time.monotonic() - killed, 2)}
    with driving(peer, "probe", {}, server) as probe:
        processes.read_result(probe)  # its job has run
        result["first_job_s"] = round(time.monotonic() - killed, 2)
        return result | processes.read_result(probe)
