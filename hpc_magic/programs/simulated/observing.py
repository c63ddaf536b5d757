"""`--check` and `--trace`: watches each launch, and leaves one merged result for each kernel in a folder."""

from __future__ import annotations

import os
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpc_magic.programs.simulated.client import Request


@dataclass
class _Kernel:
    path: Path
    result: Any
    launches: int = 1


class Observations:
    """Does nothing in a plain run. The analyses are imported only when asked for."""

    def __init__(self, request: Request) -> None:
        self.mode = request.observe
        self._source = request.source
        self._folder = Path(request.observations)
        self._kernels: dict[str, _Kernel] = {}

    def prepare_ptx(self, ptx: str) -> str:
        """The PTX to run. For a check, local arrays get bounds of their own, and inlined code its caller's line."""
        if self.mode != "check":
            return ptx
        from hpc_magic.compilers import debug_ptx

        return debug_ptx.for_checking(ptx)

    def observer(self, entry: str, name: str, ptx: str, unwritten: Sequence[Any]) -> Any:
        """An observer for one launch, or None."""
        if self.mode is None:
            return None
        from hpc_magic.analysis.check.checker import Checker
        from hpc_magic.analysis.observe.context import Context
        from hpc_magic.analysis.trace.tracer import Tracer

        if self.mode == "check":
            observer: Any = Checker(Context(name, self._source, debug_ptx=ptx, unset=tuple(unwritten)))
        else:
            observer = Tracer(Context(name, self._source), keep_events=entry not in self._kernels)
        observer.prints = True
        return observer

    def add(self, entry: str, observer: Any) -> None:
        """Take what an observer saw."""
        result = observer.report() if self.mode == "check" else observer.trace()
        kernel = self._kernels.get(entry)
        if kernel is None:
            self._save(self._kernels.setdefault(entry, _Kernel(self._folder / f"{len(self._kernels):06}", result)))
            return
        first_finding = self.mode == "check" and kernel.result.ok and not result.ok
        kernel.result = type(result).merged([kernel.result, result])
        kernel.launches += 1
        # The program may crash at any time, but saving after each of many launches would be slow.
        if first_finding or kernel.launches.bit_count() == 1:
            self._save(kernel)

    def save_all(self) -> None:
        """Bring the folder up to date."""
        for kernel in self._kernels.values():
            self._save(kernel)

    def _save(self, kernel: _Kernel) -> None:
        draft = kernel.path.with_suffix(".draft")
        draft.write_bytes(pickle.dumps(kernel.result))
        os.replace(draft, kernel.path.with_suffix(".pickle"))
