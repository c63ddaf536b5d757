"""A worker process on the caller's machine."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hpc_magic.backend import Bytes, DeviceSpec, Program
from hpc_magic.backends.proxy import channel
from hpc_magic.backends.proxy.protocol import BadAccess, Failure, Location, Report
from hpc_magic.backends.proxy.server import PointerKey, Server
from hpc_magic.backends.proxy.shared import Arena, Block
from hpc_magic.backends.proxy.status import DONE, STATUS_BYTES, Status
from hpc_magic.errors import KernelWarning
from hpc_magic.source import Source

_STAGING_BLOCKS_MAPPED = 8


class LocalServer(Server):
    """A server that can map the caller's memory.

    Where kernels can use that memory, it outlives a crash, so it matters exactly which commands had run.
    They then run one at a time, and the status page counts them.
    """

    def __init__(self, report: Callable[[Report], None], arena: Arena, status: Status) -> None:
        super().__init__(report)
        self._arena, self._status = arena, status
        self._shares = False
        self._blocks: dict[int, Block] = {}
        self._staging = functools.lru_cache(_STAGING_BLOCKS_MAPPED)(arena.open)

    def open(self, number: int, spec: DeviceSpec) -> bool:
        super().open(number, spec)
        trial = self.driver.wrap_host(self._arena.open(self._status.location).array)
        if trial is not None:
            self.driver.free(trial)
            self._shares = True
            self._status.note_crashes(self._locate)
        return self._shares

    def attach(self, number: int, memory: int, location: Location) -> None:
        block = self._blocks[memory] = self._arena.open(location, guarded=True)
        self._memories[memory] = self.driver.wrap_host(block.array)

    def release(self, number: int, names: Sequence[int]) -> None:
        super().release(number, names)
        for name in names:
            self._blocks.pop(name, None)
        if self._shares:
            self.driver.synchronize(self.driver.default_stream)  # Lets the driver finish freeing.

    def compile(self, number: int, program: int, source: Source) -> Program:
        try:
            return super().compile(number, program, source)
        finally:
            if self._shares:  # LLVM installs handlers of its own.
                self._status.note_crashes(self._locate)

    def record(self, number: int, stream: int, timer: int | None) -> None:
        super().record(number, stream, timer)
        if self._shares:
            self._unreached.clear()
            self._queued(number, stream)

    def enqueue_wait(self, number: int, stream: int, other: int, recorded: int) -> None:
        if self._shares:
            self._status.words[DONE] = number
        else:
            super().enqueue_wait(number, stream, other, recorded)

    def synchronize(self, number: int, stream: int) -> None:
        if self._shares:
            self._status.words[DONE] = number
            self._report(("done", number, {}))
        else:
            super().synchronize(number, stream)

    def _host_memory(self, payload: Any) -> Bytes:
        if isinstance(payload, tuple):
            location, nbytes = payload
            return self._staging(location).array[:nbytes]
        return super()._host_memory(payload)

    def _hold(self, number: int, stream: int, host_memory: Bytes, is_reported: bool) -> None:
        if not self._shares:
            super()._hold(number, stream, host_memory, is_reported)
            return
        self.driver.synchronize(self._streams[stream])
        if is_reported:
            self._report(("data", number, host_memory))
        self._status.words[DONE] = number

    def _queued(self, number: int, stream: int, pointers: Sequence[PointerKey] = ()) -> None:
        if not self._shares:
            return
        self.driver.synchronize(self._streams[stream])
        self._report_output(number)
        overrun = None
        for key in pointers:
            if key and (block := self._blocks.get(key[0])) and (offset := block.breach()) is not None:
                block.mend_fences()
                overrun = overrun or BadAccess(key[0], offset)
        if overrun is None:
            self._status.words[DONE] = number
        else:
            self._fail(number, Failure(overrun))

    def _locate(self, address: int) -> tuple[int, int] | None:
        for name, block in list(self._blocks.items()):
            offset = address - block.array.ctypes.data
            if -block.guard <= offset < block.array.size + block.guard:
                return name, offset
        return None


def main(commands: int, reports: int, arena_token: int, status_key: int, status_alignment: int) -> None:
    """Serve until the caller closes the channel or ends."""
    if sys.platform == "win32":
        import msvcrt

        commands, reports = (msvcrt.open_osfhandle(handle, os.O_BINARY) for handle in (commands, reports))
    else:
        os.set_inheritable(arena_token, False)
    os.set_inheritable(commands, False)
    os.set_inheritable(reports, False)
    _end_with_the_caller()
    _be_expendable()

    def report(message: Report) -> None:
        channel.write_all(reports, channel.frame(message))

    def forward_warning(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, KernelWarning):
            report(("warning", 0, str(message)))
        else:
            show_warning(message, category, *where, **more)

    show_warning, warnings.showwarning = warnings.showwarning, forward_warning
    arena = Arena(arena_token)
    status = Status(arena.open(Location(status_key, STATUS_BYTES, status_alignment)))
    channel.serve(commands, LocalServer(report, arena, status).handle)
    os._exit(0)


def _end_with_the_caller() -> None:
    """Standard input is a pipe that the caller never writes to, so it closes only when the caller ends."""
    lifeline = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    if sys.platform == "linux":
        import fcntl

        # The thread needs the GIL, which a hung driver may hold. This needs nothing, and ends compilers too.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    threading.Thread(target=watch, daemon=True).start()


def _be_expendable() -> None:
    """Leave no core file, and be the first to go when memory runs out."""
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetErrorMode(3)  # No dialog after a crash.
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):  # Only Linux has it, and a sandbox may refuse.
            Path("/proc/self/oom_score_adj").write_text("1000")
