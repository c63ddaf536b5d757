"""Marks a notebook in a process of its own, which is killed when it takes too much time or memory."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from hpc_magic.course.marksheet import Mark
from hpc_magic.errors import format_bytes

ORDER_FILE, MARKS_FILE, _LOG_FILE = "order.json", "marks.jsonl", "log.txt"
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Supervisor:
    """`seconds` is the limit for a notebook. The other two are for one puzzle, and their breach costs only that."""

    puzzles: list[str]
    file: Path | None
    languages: list[str]
    seed: int
    seconds: float
    seconds_a_puzzle: float = 90
    memory: int = 4 << 30
    cancelled: threading.Event = field(default_factory=threading.Event)

    def mark(self, notebook: Path) -> dict[str, Mark]:
        """A mark for every puzzle. Nothing that this starts outlives it."""
        deadline = time.monotonic() + self.seconds
        marks: dict[str, Mark] = {}
        while waiting := [name for name in self.puzzles if name not in marks]:
            if time.monotonic() >= deadline or self.cancelled.is_set():
                return marks | dict.fromkeys(waiting, Mark("timeout", f"Not marked within {self.seconds:g} s."))
            with tempfile.TemporaryDirectory(prefix="hpc_magic_marking_", ignore_cleanup_errors=True) as folder:
                mishap = self._examine(notebook, waiting, Path(folder), deadline)
                marks |= _marks_in(Path(folder))
            culprit = next((name for name in waiting if name not in marks), None)
            if culprit is not None and mishap is not None:
                marks[culprit] = mishap
        return marks

    def _examine(self, notebook: Path, puzzles: list[str], folder: Path, deadline: float) -> Mark | None:
        """Run one examiner. Gives the mark for the puzzle that it was at, should it not have finished."""
        order = {
            "notebook": str(notebook.absolute()),
            "file": self.file and str(self.file.absolute()),
            "puzzles": puzzles,
            "languages": self.languages,
            "seed": self.seed,
        }
        (folder / ORDER_FILE).write_text(json.dumps(order), encoding="utf-8")
        (folder / MARKS_FILE).touch()
        (folder / "empty").mkdir()
        # -P keeps a numpy.py that was handed in with the notebooks from being imported.
        command = [sys.executable, "-P", "-m", "hpc_magic.course.examiner", str(folder)]
        with (
            (folder / _LOG_FILE).open("wb") as log,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True, env=_environment(folder)
            ) as process,
        ):
            try:
                return self._watch(process, folder, deadline)
            finally:
                _kill(process)

    def _watch(self, process: subprocess.Popen[bytes], folder: Path, deadline: float) -> Mark | None:
        written, progressed = 0, time.monotonic()
        while process.poll() is None:
            if self.cancelled.wait(_POLL_SECONDS) or time.monotonic() >= deadline:
                return None
            if (size := (folder / MARKS_FILE).stat().st_size) != written:
                written, progressed = size, time.monotonic()
            if time.monotonic() - progressed > self.seconds_a_puzzle:
                return Mark("timeout", f"Compiling and grading took over {self.seconds_a_puzzle:g} s.")
            if _resident_bytes(process) > self.memory:
                return Mark("error", f"Compiling and grading took over {format_bytes(self.memory)} of memory.")
        last_words = (folder / _LOG_FILE).read_text("utf-8", "replace").strip().rpartition("\n")[2]
        return Mark("error", f"The grader ended with status {process.returncode}. {last_words}")


def _environment(folder: Path) -> dict[str, str]:
    """A compiler that is killed leaves its temporary files in `folder`, which is removed."""
    return {**os.environ, **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))}


def _marks_in(folder: Path) -> dict[str, Mark]:
    whole_lines = (folder / MARKS_FILE).read_text(encoding="utf-8").split("\n")[:-1]
    return {name: Mark(status, remark) for name, status, remark in map(json.loads, whole_lines)}


def _family(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    if process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            return [parent, *parent.children(recursive=True)]
    return []


def _resident_bytes(process: subprocess.Popen[bytes]) -> int:
    total = 0
    for member in _family(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += member.memory_info().rss
    return total


def _kill(process: subprocess.Popen[bytes]) -> None:
    for member in _family(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    if sys.platform != "win32":
        # Its group also holds what it started and lost by crashing. macOS refuses a group of zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
