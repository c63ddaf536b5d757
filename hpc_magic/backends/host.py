"""The host: NumPy memory, on which every command is done at once."""

from __future__ import annotations

import os
import platform
import time
from typing import Any

import numpy as np
import psutil

from hpc_magic.backend import Bytes, DeviceSpec, Driver, Geometry, Launcher, Probe, Program
from hpc_magic.signature import Signature
from hpc_magic.source import Source


def probe() -> Probe:
    """The host is always there."""
    cores, memory = os.cpu_count() or 1, psutil.virtual_memory().total
    info = {"system": platform.system(), "architecture": platform.machine(), "numpy": np.__version__}
    return Probe([DeviceSpec("host", "host", 0, "host", "cpu", "NumPy memory", cores, memory, info=info)])


def open_driver(spec: DeviceSpec) -> Driver:
    """Open the host."""
    return HostDriver(spec)


def fill_bytes(target: Bytes, pattern: bytes) -> None:
    """Repeat `pattern` over host memory."""
    if len(pattern) in (1, 2, 4, 8):
        word = np.frombuffer(pattern, f"u{len(pattern)}")
        target.view(word.dtype)[:] = word[0]
    else:
        target.reshape(-1, len(pattern))[:] = np.frombuffer(pattern, np.uint8)


class HostDriver(Driver):
    """Memory is a byte array, and a marker is the time at which it was recorded."""

    def __init__(self, spec: DeviceSpec) -> None:
        self.spec = spec
        self.default_stream = None

    def allocate(self, nbytes: int) -> Bytes:
        return np.empty(nbytes, np.uint8)

    def free(self, memory: Bytes) -> None:
        """NumPy frees the array with its last snapshot."""

    def write(self, stream: None, memory: Bytes, offset: int, data: Bytes, blocking: bool) -> None:
        memory[offset : offset + data.size] = data

    def read(self, stream: None, memory: Bytes, offset: int, out: Bytes, blocking: bool) -> None:
        out[:] = memory[offset : offset + out.size]

    def copy(self, stream: None, target: Bytes, target_offset: int, source: Bytes, offset: int, nbytes: int) -> None:
        target[target_offset : target_offset + nbytes] = source[offset : offset + nbytes]

    def fill(self, stream: None, memory: Bytes, offset: int, nbytes: int, pattern: bytes) -> None:
        fill_bytes(memory[offset : offset + nbytes], pattern)

    def compile(self, source: Source) -> Program:
        raise self._lacks("compiler: it holds data and runs no kernels")

    def pointer(self, memory: Bytes | None, offset: int, nbytes: int) -> Bytes | None:
        return None if memory is None else memory[offset : offset + nbytes]

    def launcher(self, stream: None, program: Any, kernel: Signature, geometry: Geometry) -> Launcher:
        raise self._lacks("kernels")

    def create_stream(self) -> None:
        return None

    def record(self, stream: None, timed: bool) -> float:
        return time.perf_counter()

    def enqueue_wait(self, stream: None, marker: float) -> None:
        """Every marker has been reached."""

    def reached(self, marker: float) -> bool:
        return True

    def wait(self, marker: float) -> None:
        """Every marker has been reached."""

    def elapsed(self, start: float, end: float) -> float:
        return end - start

    def host_view(self, memory: Bytes) -> Bytes:
        return memory

    def memory_free(self) -> int:
        return int(psutil.virtual_memory().available)

    def native(self, what: str, handle: Any = None) -> Any:
        return handle
