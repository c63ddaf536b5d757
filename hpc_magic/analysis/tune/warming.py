"""Fills the compile cache for an NVIDIA GPU from several processes.

NVRTC holds one lock for about a third of each compile, so threads gain a factor of three at most.
"""

from __future__ import annotations

import contextlib
import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from hpc_magic.backend import DeviceSpec
from hpc_magic.backends.proxy import private_worker
from hpc_magic.compilers import nvrtc
from hpc_magic.errors import CompileError
from hpc_magic.source import Source

_SOURCES_WORTH_A_PROCESS = 5
_FEWEST_PROCESSES, _MOST_PROCESSES = 4, 16


def usable_cores() -> int:
    """The cores that this process may run on, which a batch system may limit."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processes_for(spec: DeviceSpec, sources: int) -> int:
    """How many processes to start, or 0 where the driver's own threads do as well."""
    count = min(usable_cores(), sources // _SOURCES_WORTH_A_PROCESS, _MOST_PROCESSES)
    return count if spec.backend == "cuda" and count >= _FEWEST_PROCESSES else 0


def warm_cache(spec: DeviceSpec, sources: Sequence[Source], processes: int) -> None:
    """Compile `sources` as the device's driver will."""
    # From the end: choices tend to be listed from small to large, and the slowest compiles should start first.
    pending = deque(reversed(sources))

    def drain(_: int) -> None:
        with private_worker(spec) as worker, contextlib.suppress(IndexError):
            while True:
                worker.call(_compile, pending.popleft(), spec.info["arch"])

    with ThreadPoolExecutor(processes) as pool:
        list(pool.map(drain, range(processes)))


def _compile(source: Source, arch: int) -> None:
    with contextlib.suppress(CompileError):  # The variant's trial compiles it again, and reports this.
        nvrtc.compile_source(source, arch, cubin=True)
