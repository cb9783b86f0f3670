"""Starts the programs in node/ and quartz/, which submit a workload's jobs and run them."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from . import processes
from .installation import CLASSPATH, SOURCES, driver_folder
from .servers import Server
from .systems import System
from .workloads import Sizes

JVM_OPTIONS = ["-Xmx4g", "-XX:+UseG1GC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]


@contextmanager
def driving(
    peer: System, mode: str, sizes: Sizes, server: Server | None
) -> Iterator[processes.Process]:
    """`mode` is a workload, or "probe" for the half of hold that follows the restart."""
    environment = dict(os.environ)
    if peer.driver == "node":
        command = ["node", str(SOURCES / "node/main.cjs")]
        environment["NODE_PATH"] = str(driver_folder(peer) / "node_modules")
    else:
        command = ["java", *JVM_OPTIONS, "-cp", f"{driver_folder(peer)}:{CLASSPATH}", "Main"]
    options = {**peer.tuning, **sizes, "peer": peer.name, "mode": mode}
    if server:
        options["port"] = server.port
    command += [f"{key}={value}" for key, value in options.items()]
    # A driver ends when its standard input does, so it cannot outlive the harness.
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as driver:
        try:
            yield driver
        finally:
            processes.kill(driver)
