"""What the scripts of `scripts.py` start: `python -m hpc_magic.emulate.shell COMMAND ARGUMENT...`"""

from __future__ import annotations

import io
import os
import sys

from hpc_magic import progress
from hpc_magic.emulate.shell import nvcc, running, scripts, smi, watchers
from hpc_magic.errors import Error

_INTERRUPTED = 130


class _Announcement:
    """Stands for a progress bar."""

    def __init__(self, label: str) -> None:
        running.say(f"{label}...")

    def show(self, fraction: float) -> None:
        """A shell cell keeps every redrawing, so there is none."""

    def close(self) -> None:
        """The announcement stays."""


def main(command: str, words: list[str]) -> int:
    """Returns the exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    progress.make_bar = _Announcement
    try:
        if command in watchers.COMMANDS:
            return watchers.main(command, words)
        return {"run": running.main, "nvcc": nvcc.main, "nvidia-smi": smi.main}[command](words)
    except Error as error:
        running.say(f"{type(error).__name__}: {error}")
        return 1
    except BrokenPipeError:  # Its reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it once more as it ends.
        return scripts.shell_status(-running.CLOSED_PIPE)
    except KeyboardInterrupt:
        return _INTERRUPTED


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
