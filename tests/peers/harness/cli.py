"""What the three commands share."""

import argparse
import signal
import subprocess
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from .workloads import Failure


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    """Parses NAME[,NAME], or "all"."""

    def parse(text: str) -> list[str]:
        names = choices if text == "all" else text.split(",")
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return [name for name in choices if name in names]

    return parse


def run(main: Callable[[], None]) -> None:
    # As an exception, SIGTERM stops the servers and removes their folders on its way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        main()
    except (Failure, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{Path(sys.argv[0]).name}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
