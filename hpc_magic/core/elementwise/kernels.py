"""Runs a traced expression on a device, as a generated kernel."""

from __future__ import annotations

import functools

import numpy as np

from hpc_magic.core import commands, creation
from hpc_magic.core.buffer import Buffer
from hpc_magic.core.device import Device
from hpc_magic.core.elementwise.c_dialects import NO_DOUBLES, Cuda, OpenCl
from hpc_magic.core.elementwise.lowering import lower
from hpc_magic.core.elementwise.terms import THREADS, Code, DType
from hpc_magic.core.elementwise.tracing import NEGATIVE_POWER, Expression
from hpc_magic.core.elementwise.wgsl_dialect import Wgsl, lacks
from hpc_magic.core.kernel import Kernel
from hpc_magic.core.module import Module
from hpc_magic.errors import ArgumentError, CompileError
from hpc_magic.source import make_source

_MAX_PIECE = 1 << 30
"""Elements in one launch, so that 32 bits index them."""


def run_on_device(expression: Expression, buffer: Buffer, result: Buffer) -> None:
    """Queue the computation of `result`, on the device where it has been allocated."""
    device = commands.working_device(result._storage)
    code = _code_for(device)
    value = lower(expression, code)
    kernel = _compiled(code.kernel(buffer.dtype, value), code.language, device)
    constants = creation.array(np.array(code.words, np.uint32), device=device)
    refused = [creation.zeros(1, np.uint32, device)] if code.may_refuse else []
    piece = _piece_size(device, max(buffer.dtype.itemsize, result.dtype.itemsize))
    block = None if code.language == "wgsl" else min(THREADS, device._spec.limits.max_threads)
    for start in range(0, buffer.size, piece):
        count = min(piece, buffer.size - start)
        source, target = (_part(each, start, count, code.stored_as(each.dtype)) for each in (buffer, result))
        kernel.over(code.threads(count, result.dtype), block)(count, constants, source, target, *refused)
    if refused and refused[0][0]:
        raise ArgumentError(NEGATIVE_POWER)


def _code_for(device: Device) -> Code:
    if device.framework == "wgpu":
        return Wgsl(device.id, device.info["features"])
    return Cuda(device.id) if device.framework == "cuda" else OpenCl(device.id)


@functools.lru_cache(maxsize=128)
def _compiled(text: str, language: str, device: Device) -> Kernel:
    try:
        return Module(make_source(text, language), device)["apply"]
    except CompileError as error:
        if any(NO_DOUBLES in diagnostic.message for diagnostic in error.diagnostics):
            raise lacks(device.id, np.dtype("f8")) from None
        raise


def _piece_size(device: Device, itemsize: int) -> int:
    """A power of two, so that every piece is as well aligned as the first."""
    bindable = device._spec.limits.max_binding // itemsize
    return min(1 << (bindable.bit_length() - 1), _MAX_PIECE)


def _part(buffer: Buffer, start: int, count: int, stored_as: DType) -> Buffer:
    """A range of elements, under the type by which the kernel knows them."""
    part = Buffer(buffer._storage, (count,), stored_as)
    part._start = buffer._start + start * buffer.dtype.itemsize
    part._stop = part._start + count * buffer.dtype.itemsize
    return part
