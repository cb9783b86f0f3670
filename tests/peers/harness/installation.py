"""Finds and installs what the peers need."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from .systems import System
from .workloads import Failure

SOURCES = Path(__file__).resolve().parent.parent
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("PEERS_CACHE") or USER_CACHE / "belfry-peers").resolve()

QUARTZ_JAR = Path("/usr/share/java/quartz2.jar")
JDBC_JAR = Path("/usr/share/java/postgresql.jar")
JARS = [QUARTZ_JAR, JDBC_JAR] + [
    Path(f"/usr/share/java/{name}.jar")
    for name in ("HikariCP", "c3p0", "slf4j-api", "slf4j-simple")
]
CLASSPATH = ":".join(map(str, JARS))
JAVA_SOURCES = sorted(SOURCES.glob("quartz/*.java"))
NPM_MANIFESTS = [SOURCES / "node/package.json", SOURCES / "node/package-lock.json"]


def postgres_program(name: str) -> str | None:
    """Debian keeps the server's programs off PATH."""
    return max(
        map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{name}")), default=shutil.which(name)
    )


def missing_packages(peers: Iterable[System]) -> list[str]:
    """The Debian packages that these peers need and that are not installed."""
    found: dict[str, object] = {}
    for peer in peers:
        if peer.driver == "node":
            found["npm"] = shutil.which("npm")
        if peer.driver == "quartz":
            found["default-jdk-headless"] = shutil.which("javac")
            found["libquartz2-java"] = QUARTZ_JAR.exists()
            found["libpostgresql-jdbc-java"] = JDBC_JAR.exists()
        if peer.store == "postgres":
            found["postgresql"] = postgres_program("initdb")
        if peer.store == "redis":
            found["redis-server"] = shutil.which("redis-server")
    return [package for package, present in found.items() if not present]


def driver_folder(peer: System) -> Path:
    """Where the peer's npm packages or classes are. It changes with what they are made from."""
    inputs = NPM_MANIFESTS if peer.driver == "node" else JAVA_SOURCES
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    return CACHE / f"{peer.driver}-{digest[:12]}"


def install_driver(peer: System) -> None:
    folder = driver_folder(peer)
    if folder.exists():
        return
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    if peer.driver == "node":
        for manifest in NPM_MANIFESTS:
            shutil.copy(manifest, partial)
        command = ["npm", "ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"]
    else:
        command = ["javac", "-cp", CLASSPATH, "-d", ".", *map(str, JAVA_SOURCES)]
    subprocess.run(command, cwd=partial, check=True)
    partial.rename(folder)


def require(peers: list[System]) -> None:
    if packages := missing_packages(peers):
        raise Failure(f"not installed: {', '.join(packages)}. Run tests/peers/install --apt")
    if names := [peer.name for peer in peers if not driver_folder(peer).exists()]:
        raise Failure(f"no driver is installed for {', '.join(names)}. Run tests/peers/install")
