"""A relay that makes a database on loopback seem further away."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .servers import HOST


@contextmanager
def delaying(port: int, delay_ms: int) -> Iterator[int]:
    """Yields a port that leads to `port`, and holds each piece of each reply for `delay_ms`."""
    if not delay_ms:
        yield port
        return
    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=accept, args=(listener, port, delay_ms), daemon=True).start()
        yield listener.getsockname()[1]


def accept(listener: socket.socket, port: int, delay_ms: int) -> None:
    with suppress(OSError):
        while True:
            near, far = listener.accept()[0], socket.create_connection((HOST, port))
            for way in [(near, far, 0), (far, near, delay_ms)]:
                threading.Thread(target=carry, args=way, daemon=True).start()


def carry(source: socket.socket, target: socket.socket, delay_ms: int) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while piece := source.recv(1 << 20):
            if delay_ms:
                time.sleep(delay_ms / 1000)
            target.sendall(piece)
        target.shutdown(socket.SHUT_WR)
