"""Runs the kernels that Numba's own dispatcher has chosen and compiled."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.cuda import types
from numba.cuda.args import ArgHint, In, Out
from numba.cuda.cudadrv import devicearray

from hpc_magic.backend import Dim3
from hpc_magic.core.kernel import Kernel
from hpc_magic.cudaapi.shapes import DEFAULT_MAX_SHARED
from hpc_magic.emulate.kernels.launching import run_to_its_end
from hpc_magic.emulate.kernels.memory import simulator
from hpc_magic.emulate.numba import exceptions, memory, passing
from hpc_magic.emulate.numba.translation import Translation
from hpc_magic.errors import ArgumentError, LaunchError
from hpc_magic.simulator import module as simulated
from hpc_magic.simulator import target

_CopiesBack = list[Callable[[], object]]


def bind(made: Any) -> None:
    """In place of `_Kernel.bind`, which loads the code."""
    options = {
        "fastmath": made.library._nvvm_options.get("fastmath"),
        "max_registers": made.library._max_registers,
        "link": tuple(made.library._linking_files),
        "debug": made.debug,
        "launch_bounds": made.launch_bounds,
    }
    translation = Translation(made.py_func, tuple(made.argtypes), options)
    made.hpc_kernel = translation.kernel(made, simulator())


def launch(made: Any, args: Sequence[Any], griddim: Dim3, blockdim: Dim3, stream: Any = 0, sharedmem: int = 0) -> None:
    """In place of `_Kernel.launch`. It waits, so that a fault is raised, and output shown, at the launch's own line."""
    kernel: Kernel = made.hpc_kernel
    _refuse_what_a_gpu_would(kernel, griddim, blockdim, sharedmem)
    if isinstance(stream, int) and stream:
        raise LaunchError(
            f"{kernel.name}: the third in Numba's brackets is a stream, not {stream}. "
            "Bytes of shared memory come fourth, as in k[blocks, threads, 0, size]."
        )
    if len(args) != len(made.argtypes):
        raise ArgumentError(f"{kernel.name} takes {len(made.argtypes)} arguments, but got {len(args)}.")
    copies_back: _CopiesBack = []
    values: list[Any] = []
    for kind, value in zip(made.argtypes, args, strict=True):
        for extension in reversed(made.extensions):
            kind, value = extension.prepare_args(kind, value, stream=stream, retr=copies_back)
        values += passing.values(kind, _on_device(kernel, kind, value, copies_back))
    run_to_its_end(kernel[tuple(griddim), tuple(blockdim), sharedmem], values)
    if made.debug:
        exceptions.raise_recorded(kernel.module, made.call_helper)
    for copy_back in copies_back:
        copy_back()


def _refuse_what_a_gpu_would(kernel: Kernel, grid: Dim3, block: Dim3, dynamic_shared: int) -> None:
    if 0 in grid or 0 in block:
        raise LaunchError(
            f"{kernel.name}: a GPU refuses the grid {grid} with the block {block}, which has no threads. "
            "Round up, as in (n + threads - 1) // threads."
        )
    if (shared := kernel._signature_as_last_compiled().static_shared + dynamic_shared) > DEFAULT_MAX_SHARED:
        raise LaunchError(
            f"{kernel.name}: a block asks for {shared} bytes of shared memory, and Numba gets at most "
            f"{DEFAULT_MAX_SHARED}. Use smaller tiles."
        )


def _on_device(kernel: Kernel, kind: Any, value: Any, copies_back: _CopiesBack) -> Any:
    """As in Numba, each host array gets a copy of its own, and they come back in the order of the arguments."""
    if isinstance(kind, types.BaseTuple):
        return [_on_device(kernel, member, item, copies_back) for member, item in zip(kind, value, strict=True)]
    if not isinstance(kind, types.Array | types.Record):
        return value
    hint, value = (type(value), value.value) if isinstance(value, ArgHint) else (None, value)
    array, is_copy = devicearray.auto_device(value, copy=hint is not Out)
    _require_declared_type(kernel, kind, array)
    if is_copy and hint is not In and (not isinstance(value, np.ndarray) or value.flags.writeable):
        copies_back.append(lambda: memory.device_to_host(value, array, array.alloc_size))
    return memory.strided(array)


def _require_declared_type(kernel: Kernel, kind: Any, array: Any) -> None:
    """Numba trusts a kernel's one signature, and a GPU would read the bytes as that type."""
    if not isinstance(kind, types.Array) or isinstance(array, np.ndarray):
        return
    given = array._numba_type_
    are_whole = all(isinstance(each.dtype, types.Integer) for each in (given, kind))
    has_elements = given.dtype.bitwidth == kind.dtype.bitwidth if are_whole else given.dtype == kind.dtype
    has_layout = kind.layout == "A" or array.flags[f"{kind.layout}_CONTIGUOUS"]
    if not (has_elements and has_layout and given.ndim == kind.ndim):
        raise ArgumentError(
            f"{kernel.name} is declared for an {kind}, but got an {given}. A GPU would misread it without a word. "
            "Convert the array, or change the signature."
        )


def loaded(made: Any) -> simulated.Kernel:
    """The simulator's own kernel, which knows what it uses."""
    program, signature = made.hpc_kernel._compiled_for(simulator())
    kernel: simulated.Kernel = program.handle.module.kernels[signature.entry]
    return kernel


def constant_bytes(made: Any) -> int:
    return sum(each.size for each in loaded(made).arrays.variables if each.space == "const")


def max_cooperative_grid_blocks(made: Any, blockdim: int | tuple[int, ...], dynsmemsize: int = 0) -> int:
    threads = math.prod(blockdim) if isinstance(blockdim, tuple) else blockdim
    return loaded(made).resident_blocks(threads, dynsmemsize) * target.MULTIPROCESSORS
