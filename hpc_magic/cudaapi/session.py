"""What the runtime is told about the program that it serves."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from hpc_magic.hardware.gpus import Gpu
from hpc_magic.ptx.declarations import Declarations
from hpc_magic.source import Source


@dataclass(frozen=True)
class Session:
    """One run. `observe` is None, `check`, `trace`, `predict` or `debug`. Results go into the folder `observations`."""

    source: Source
    describe: Callable[[], Declarations]
    """What the source calls things. It may need a compile, so it is asked only when a message needs it."""
    registers: Callable[[], Mapping[str, int]]
    observe: str | None
    gpu: Gpu
    """What predictions are for."""
    observations: str
    device_name: str
    device_memory: int
    architecture: int = 80
    """What the program was compiled for."""
    keeps_going: bool = False
    """Whether overruns are only warnings."""
    waits_at_exit: bool = True
    """A cell's program does, on a GPU too. One from the shell does not, and so loses its kernels' last output."""
    has_leftovers: bool = False
    """Whether new managed and pinned memory starts with other bytes than zeros, as CUDA allows."""
