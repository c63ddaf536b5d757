"""Turns llvmpipe's silent limit on loops into a fault. `compilers.wgsl.wrapper` says how it is noticed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpc_magic.backend import Fault, Memory
from hpc_magic.backends.wgpu.commands import WORD, Commands
from hpc_magic.errors import KernelFault


@dataclass(eq=False, frozen=True)
class Flag:
    """The buffer that a kernel sets when its loops were cut, and its binding in group 0."""

    kernel: str
    buffer: Any
    binding: int


class LoopWatch:
    """Remembers which flags may have been raised since it last looked, and what has been written since."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._first_use: dict[Flag, int] = {}
        self._written: set[Memory] = set()

    def note(self, written: Iterable[Memory], flag: Flag | None = None) -> None:
        """Record a command that has just been given. What follows a cut kernel may have read its results."""
        if flag is not None:
            self._first_use.setdefault(flag, self._commands.given)
        if self._first_use:
            self._written.update(written)

    def check(self, position: int) -> None:
        """Raise if a kernel up to `position`, which has been reached, was cut short."""
        if not any(first <= position for first in self._first_use.values()):
            return
        raised = [flag for flag in self._first_use if self._is_raised(flag)]
        written = [memory for memory in self._written if memory.buffer is not None]
        self._first_use, self._written = {}, set()
        for flag in raised:
            with self._commands.encoder() as encoder:
                encoder.clear_buffer(flag.buffer)
        if raised:
            message = (
                f"{raised[0].kernel} was cut short: llvmpipe, the software adapter, ends a thread's loops after "
                "65,535 iterations in all. Look for an endless loop, share the work among more threads, or use a GPU."
            )
            raise Fault(KernelFault(message), partial=written)

    def _is_raised(self, flag: Flag) -> bool:
        word = np.empty(WORD, np.uint8)
        self._commands.download(flag.buffer, 0, word, True)
        return bool(word.any())
