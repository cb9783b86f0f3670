"""Throw-away PostgreSQL and Redis servers, each on a free loopback port."""

import os
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import processes
from .installation import postgres_program
from .systems import System
from .workloads import Failure

HOST = "127.0.0.1"
START_LIMIT_S = 90


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return int(listener.getsockname()[1])


class Server(ABC):
    process: processes.Process

    def __init__(self, folder: Path, user: str | None = None) -> None:
        self.folder = folder
        self.user = user
        self.port = free_port()
        self.log = folder / "server.log"
        self.data = folder / "data"
        self.data.mkdir()
        if user:
            folder.chmod(0o755)
            shutil.chown(self.data, user)

    @abstractmethod
    def command(self) -> list[str]: ...

    @abstractmethod
    def is_ready(self) -> bool: ...

    def spawn(self, command: list[str]) -> processes.Process:
        with self.log.open("a") as log:
            return subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self.folder, user=self.user
            )

    def failure(self, what: str) -> Failure:
        return Failure(f"{what}:\n{self.log.read_text()[-2000:]}")

    def launch(self) -> None:
        self.process = self.spawn(self.command())

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_LIMIT_S
        while not self.is_ready():
            if time.monotonic() > deadline:
                raise self.failure("the server did not start")
            time.sleep(0.02)
            # PostgreSQL refuses to start until its killed backends are gone.
            if self.process.poll() is not None:
                self.launch()

    def crash_and_restart(self) -> None:
        processes.kill(self.process)
        self.launch()
        self.wait_until_ready()

    def stop(self) -> None:
        processes.kill(self.process)


class Redis(Server):
    def __init__(self, folder: Path, appendfsync: str) -> None:
        super().__init__(folder)
        self.appendfsync = appendfsync

    def command(self) -> list[str]:
        settings = {
            "bind": HOST,
            "port": self.port,
            "dir": self.data,
            "save": "",
            "hz": 500,  # an idle Redis wakes blocked workers only on its own tick
            "appendonly": "yes",
            "appendfsync": self.appendfsync,
        }
        return ["redis-server"] + [
            word for key, value in settings.items() for word in (f"--{key}", str(value))
        ]

    def is_ready(self) -> bool:
        try:
            with socket.create_connection((HOST, self.port), timeout=5) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(64).startswith(b"+PONG")
        except OSError:
            return False


class Postgres(Server):
    def __init__(self, folder: Path) -> None:
        # PostgreSQL refuses to run as root.
        super().__init__(folder, user="postgres" if os.geteuid() == 0 else None)
        options = ["--username=bench", "--auth=trust", "--locale=C", "--encoding=UTF8"]
        if self.spawn([str(postgres_program("initdb")), f"--pgdata={self.data}", *options]).wait():
            raise self.failure("initdb failed")

    def command(self) -> list[str]:
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on",
            "synchronous_commit": "on",
            "shared_buffers": "512MB",
            "random_page_cost": 1.1,
            "jit": "off",
        }
        options = [f"--{key}={value}" for key, value in settings.items()]
        return [str(postgres_program("postgres")), "-D", str(self.data), *options]

    def is_ready(self) -> bool:
        where = [f"--host={HOST}", f"--port={self.port}", "--username=bench", "--dbname=postgres"]
        return subprocess.call([str(postgres_program("pg_isready")), "--quiet", *where]) == 0

    def stop(self) -> None:
        self.process.send_signal(signal.SIGQUIT)  # as quick as a kill, but frees shared memory
        self.process.wait()


@contextmanager
def serving(peer: System, folder: Path) -> Iterator[Server | None]:
    """The peer's store, if it has one, ready for connections."""
    if peer.store is None:
        yield None
        return
    server = (
        Postgres(folder)
        if peer.store == "postgres"
        else Redis(folder, str(peer.tuning["appendfsync"]))
    )
    server.launch()
    try:
        server.wait_until_ready()
        yield server
    finally:
        server.stop()
