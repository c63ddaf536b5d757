"""Sends imports of CuPy and PyCUDA to our stand-ins, and adapts `numba.cuda` and `cuda.core` once imported."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from hpc_magic.emulate import numba
from hpc_magic.errors import DeviceUnavailable

STAND_INS = ("cupy", "cupyx", "pycuda")
CUDA_CORE = ("cuda.core", "cuda.core.experimental")


class _Alias(importlib.abc.Loader):
    def exec_module(self, module: ModuleType) -> None:
        """The import system returns whatever is in `sys.modules` afterwards."""
        sys.modules[module.__name__] = stand_in = importlib.import_module(f"{__package__}.{module.__name__}")
        if module.__name__ == "cupy":  # Code for both NumPy and CuPy tells them apart by this.
            stand_in.__name__ = "cupy"


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self._is_importing_real_one = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] in STAND_INS:
            return ModuleSpec(name, _Alias())
        # A library that only asks whether Numba is there must get its answer.
        is_imported = name == "numba" and sys._getframe(2).f_code.co_name == "_find_and_load_unlocked"
        if is_imported and PathFinder.find_spec(name) is None:
            numba.require_numba_cuda()
        if name not in ("numba.cuda", *CUDA_CORE) or self._is_importing_real_one:
            return None
        if name in CUDA_CORE and PathFinder.find_spec(name, path) is None:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """A placeholder will do."""

    def exec_module(self, module: ModuleType) -> None:
        """Import the real module in the placeholder's stead, and adapt it."""
        from hpc_magic.emulate import cuda_core  # It loads the simulator, which not every child process needs.

        del sys.modules[module.__name__]
        is_numba = module.__name__ not in CUDA_CORE
        if is_numba:
            numba.require_numba_cuda()
        self._is_importing_real_one = True
        try:
            with cuda_core.uninstalled():
                importlib.import_module(module.__name__)
        finally:
            self._is_importing_real_one = False
        if is_numba:
            numba.install()


def reroute() -> None:
    """Raises if one of the libraries is in use already."""
    if any(isinstance(each, _Finder) for each in sys.meta_path):
        return
    if early := [name for name in (*STAND_INS, "numba.cuda") if name in sys.modules]:
        raise DeviceUnavailable(
            f"{early[0]} was imported before hpc_magic.emulate, so it cannot be rerouted. "
            "Restart the kernel, and run %load_ext hpc_magic.emulate first."
        )
    sys.meta_path.insert(0, _Finder())
