"""A stand-in for CuPy. Its kernels run on the simulator, and its array arithmetic is NumPy's."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy

from hpc_magic.emulate.cupy import cuda, from_numpy, random
from hpc_magic.emulate.cupy.arrays import array, asarray, asnumpy, empty, ndarray
from hpc_magic.emulate.cupy.cuda import is_available
from hpc_magic.emulate.cupy.cuda.memory import get_default_memory_pool, get_default_pinned_memory_pool
from hpc_magic.emulate.cupy.generated import ElementwiseKernel, ReductionKernel
from hpc_magic.emulate.cupy.raw import RawKernel, RawModule
from hpc_magic.emulate.distributions import CUPY_VERSION
from hpc_magic.emulate.kernels.namespaces import submodule

__version__ = CUPY_VERSION
__all__ = [
    "ElementwiseKernel", "RawKernel", "RawModule", "ReductionKernel", "array", "asarray", "asnumpy", "cuda", "empty",
    "fft", "fuse", "get_array_module", "get_default_memory_pool", "get_default_pinned_memory_pool", "is_available",
    "lib", "linalg", "memoize", "ndarray", "random", "show_config", "testing",
]  # fmt: skip
__all__ += [name for name in from_numpy.offered("numpy") if name not in __all__]

__getattr__ = functools.partial(from_numpy.look_up, "numpy", "cupy")
fft = submodule(f"{__name__}.fft", functools.partial(from_numpy.look_up, "numpy.fft", "cupy.fft"))
linalg = submodule(f"{__name__}.linalg", functools.partial(from_numpy.look_up, "numpy.linalg", "cupy.linalg"))
testing = submodule(f"{__name__}.testing", functools.partial(from_numpy.assertion, "cupy.testing"))
lib = submodule(f"{__name__}.lib")
submodule(
    f"{__name__}.lib.stride_tricks",
    functools.partial(from_numpy.look_up, "numpy.lib.stride_tricks", "cupy.lib.stride_tricks"),
)
asanyarray = asarray


def __dir__() -> list[str]:
    return __all__


def get_array_module(*args: Any) -> ModuleType:
    """This module if any argument is on the device, else NumPy."""
    return sys.modules[__name__] if any(isinstance(each, ndarray) for each in args) else numpy


def fuse(function: Callable[..., Any] | None = None, *, kernel_name: str | None = None) -> Any:
    """Fusing changes only the speed, so the function is left as it is."""
    return fuse if function is None else function


def memoize(for_each_device: bool = False) -> Callable[..., Any]:
    """A decorator that keeps a function's results."""
    return functools.cache


def show_config() -> None:
    """Say what this is."""
    print(f"hpc_magic's stand-in for CuPy, on the simulator, with the arithmetic of NumPy {numpy.__version__}")
