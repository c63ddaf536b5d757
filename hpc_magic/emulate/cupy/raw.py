"""`cupy.RawKernel` and `cupy.RawModule`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np

from hpc_magic.compilers import nvrtc
from hpc_magic.compilers.nvrtc import library
from hpc_magic.core.kernel import Kernel
from hpc_magic.core.module import Module
from hpc_magic.emulate.cupy.arrays import ndarray
from hpc_magic.emulate.cupy.cuda import CUDADriverError, MemoryPointer
from hpc_magic.emulate.kernels.arrays import host_array_refused, is_on_device
from hpc_magic.emulate.kernels.compiling import compile_module, kernel_named
from hpc_magic.emulate.kernels.launching import Argument, Launcher, Sampled, memory_of, whole_numbers
from hpc_magic.emulate.kernels.namespaces import Partial, lacking
from hpc_magic.errors import Unsupported, warn
from hpc_magic.simulator.target import ARCHITECTURE

_CURE = 'Declare it extern "C", or list it in RawModule(name_expressions=[...]).'


class RawModule(Partial):
    """CUDA source, compiled when it is first needed."""

    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Sequence[str] | None = None,
        jitify: bool | None = None,
    ) -> None:
        if (code is None) == (path is None):
            raise TypeError("Exactly one of `code` and `path` keyword arguments must be given.")
        if code is None:
            raise Unsupported("The stand-in has no RawModule(path=...). Pass the CUDA source as code=.")
        if not isinstance(options, tuple):
            raise TypeError(f"options is a tuple, such as ('--std=c++17',), not a {type(options).__name__}.")
        if backend not in ("nvrtc", "nvcc") or (name_expressions and backend != "nvrtc"):
            raise ValueError("The backend is 'nvrtc' or 'nvcc', and only 'nvrtc' takes name_expressions.")
        self.code, self.options, self.backend = code, options, backend
        self.name_expressions = tuple(name_expressions or ())
        self._has_only_nvrtc = backend == "nvrtc" and not (jitify or translate_cucomplex or enable_cooperative_groups)

    @functools.cached_property
    def _module(self) -> Module:
        options = "-ftz=true", *self.options  # CuPy flushes denormals in every kernel.
        module = compile_module(self.code, options, by_nvcc=self.backend == "nvcc")
        can_tell = self._has_only_nvrtc and nvrtc.available() and library.include_dirs()
        if can_tell and (complaint := nvrtc.complaint_without_help(module._source, self.options, ARCHITECTURE)):
            warn(f"This runs here, but not in CuPy, whose compiler has no C headers and few options:\n{complaint}")
        return module

    def compile(self, log_stream: TextIO | None = None) -> None:
        """Compile now."""
        log = self._module.log
        if log_stream is not None:
            log_stream.write(log)

    def get_function(self, name: str) -> RawKernel:
        """The kernel with this symbol, or one of `name_expressions`."""
        kernel = RawKernel(self.code, name, self.options, self.backend)
        kernel._owner = self
        kernel.compile()
        return kernel

    def get_global(self, name: str) -> MemoryPointer:
        """The pointer to a `__device__` or `__constant__` variable."""
        return MemoryPointer.to(self._module.symbol(name))

    def _kernel(self, name: str) -> Kernel:
        if name in self.name_expressions:
            return self._module[name]
        return kernel_named(self._module, name, CUDADriverError, _CURE)


class RawKernel:
    """One kernel of a CUDA source, compiled when it is first needed."""

    preferred_shared_memory_carveout = -1

    def __init__(self, code: str, name: str, options: tuple[str, ...] = (), backend: str = "nvrtc", **named: Any):
        self.code, self.name, self.options, self.backend = code, name, options, backend
        self._owner = RawModule(code=code, options=options, backend=backend, **named)

    @functools.cached_property
    def _launcher(self) -> Launcher:
        return Launcher(self._owner._kernel(self.name))

    @property
    def hpc_kernel(self) -> Kernel:
        """The same kernel as hpc_magic's, for `check`, `predict` and `debug`."""
        return self._launcher.kernel

    def __call__(
        self, grid: tuple[int, ...], block: tuple[int, ...], args: Any, *, shared_mem: int = 0, stream: Any = None
    ) -> None:
        if not (isinstance(grid, tuple) and isinstance(block, tuple)):
            raise TypeError(f"The grid and the block are tuples, such as (4,) and (256,), not {grid!r} and {block!r}.")
        blocks, threads = _sizes(grid, "grid"), _sizes(block, "block")
        self._launcher.run(blocks, threads, shared_mem, [_argument(each) for each in args])

    def compile(self, log_stream: TextIO | None = None) -> None:
        """Compile now."""
        self._owner.compile(log_stream)
        self._owner._kernel(self.name)

    @property
    def attributes(self) -> dict[str, int]:
        """Its registers, shared memory and limits. Each is an attribute too."""
        return self._launcher.attributes() | {"preferred_shared_memory_carveout": self.preferred_shared_memory_carveout}

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        """Set it to launch with more than 48 KiB."""
        return int(self._launcher.max_dynamic_shared)

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, nbytes: int) -> None:
        self._launcher.max_dynamic_shared = nbytes

    def __getattr__(self, name: str) -> int:
        # Other libraries' probes must not start a compile.
        if name.endswith(("_bytes", "_version", "_per_block", "_regs", "_ca")) and name in self.attributes:
            return self.attributes[name]
        raise lacking("cupy.RawKernel", name)


def _argument(value: Any) -> Argument | Sampled:
    if isinstance(value, Sampled):
        return value
    if is_on_device(value):
        return memory_of(value)
    if value is None:
        return np.zeros((), np.uintp)
    if not (
        isinstance(value, int | float | complex | np.generic) or (isinstance(value, np.ndarray) and value.size == 1)
    ):
        raise host_array_refused(ndarray, value)
    return np.asarray(value, np.int64 if type(value) is int and value < 2**63 else None)


def _sizes(given: Sequence[Any], what: str) -> list[int]:
    """CuPy takes 4.0 for 4, and 0 for 1."""
    whole = [int(size) if isinstance(size, float) and size.is_integer() else size for size in given]
    return [max(size, 1) for size in whole_numbers(whole, what)]
