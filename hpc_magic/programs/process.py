"""Child processes whose output streams, and which never outlive an interrupt."""

from __future__ import annotations

import codecs
import contextlib
import os
import select
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from hpc_magic.errors import DeviceUnavailable

_POLL_SECONDS = 0.05


class Child(Protocol):
    """A running process that leads its own process group."""

    pid: int

    def poll(self) -> int | None: ...
    def wait(self) -> int: ...


def start(command: Sequence[str], environment: Mapping[str, str], stdin: Path | None, output: int) -> Child:
    """Start a command with both of its outputs on the descriptor `output`."""
    with open(stdin or os.devnull, "rb") as input_file:
        try:
            return subprocess.Popen(
                command, env=environment, stdin=input_file, stdout=output, stderr=output, start_new_session=True
            )
        except OSError as error:
            raise DeviceUnavailable(f"Cannot run {command[0]}: {error.strerror}.") from None


def follow(starter: Callable[[int], Child], write: Callable[[str], object]) -> int:
    """Run the child that `starter` starts on a pipe, pass its output to `write`, and return its exit status."""
    reader, writer = os.pipe()
    try:
        try:
            child = starter(writer)
        finally:
            os.close(writer)
        try:
            _copy_output(child, reader, write)
            return child.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):  # Usually it has ended, and left nothing behind.
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    finally:
        os.close(reader)


def _copy_output(child: Child, reader: int, write: Callable[[str], object]) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    pipe = select.poll()
    pipe.register(reader, select.POLLIN)
    ended = False
    while True:
        if pipe.poll(_POLL_SECONDS * 1000):
            data = os.read(reader, 1 << 16)
            if not data:
                break
            write(decoder.decode(data))
        elif ended:  # Only something that the child left running still holds the pipe.
            break
        else:
            ended = child.poll() is not None
    if rest := decoder.decode(b"", final=True):
        write(rest)


def capture(command: Sequence[str], environment: Mapping[str, str] = os.environ) -> tuple[int, str]:
    """A command's exit status and all that it printed."""
    parts: list[str] = []
    status = follow(lambda output: start(command, environment, None, output), parts.append)
    return status, "".join(parts)
