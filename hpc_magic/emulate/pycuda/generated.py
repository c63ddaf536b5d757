"""What PyCUDA's elementwise, reduction and scan kernels share."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpc_magic.emulate.kernels import generating
from hpc_magic.emulate.kernels.launching import Argument, Launcher, dtype_of, memory_of
from hpc_magic.emulate.pycuda.driver.contexts import require_context
from hpc_magic.emulate.pycuda.driver.modules import FROM_NVCC
from hpc_magic.emulate.pycuda.gpuarray import GPUArray, require_contiguous
from hpc_magic.errors import ArgumentError
from hpc_magic.signature import Parameter


def build(name: str, preamble: str, kernel: str, options: Sequence[str] | None) -> Launcher:
    """Compile a generated kernel, with the headers that PyCUDA would give it."""
    require_context()
    text = f"{preamble}\n{kernel}"
    before = FROM_NVCC + "#include <stdio.h>\n" + "#include <pycuda-complex.hpp>" * ("pycuda::" in text)
    return generating.build(name, text, options or (), before)


def arguments(name: str, parameters: Sequence[Parameter], args: Sequence[Any]) -> tuple[list[Argument], int]:
    """Numbers take their parameters' types, but arrays go as they are. Also gives the first array's size."""
    if len(args) != len(parameters):
        raise ArgumentError(f"{name}({', '.join(map(str, parameters))}) got {len(args)} arguments.")
    converted = [_argument(name, *pair) for pair in zip(parameters, args, strict=True)]
    sizes = [value.size for parameter, value in zip(parameters, args, strict=True) if parameter.passing == "pointer"]
    if not sizes:
        raise ArgumentError(f"{name} needs at least one array, whose size says how many elements there are.")
    return converted, sizes[0]


def _argument(name: str, parameter: Parameter, value: Any) -> Argument:
    if parameter.passing == "pointer":
        if not isinstance(value, GPUArray):
            raise ArgumentError(f"{name}: `{parameter}` needs a GPUArray, not a {type(value).__name__}. Use to_gpu.")
        require_contiguous(value)
        return memory_of(value)
    dtype = dtype_of(parameter.element)
    if dtype.kind == "V":
        is_complex = isinstance(value, numbers.Number) and dtype.itemsize in (8, 16)  # No other struct takes a number.
        return np.asarray(value, f"c{dtype.itemsize}" if is_complex else None)
    if dtype.kind in "iu" and isinstance(value, float | np.floating):
        raise ArgumentError(f"{name}: `{parameter}` needs an integer, not {value!r}.")
    return np.array(value, dtype)
