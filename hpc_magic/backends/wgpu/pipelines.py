"""Compiles a WGSL source into one pipeline for each of its kernels."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import wgpu

from hpc_magic.backend import Limits, Program
from hpc_magic.backends.wgpu.commands import Commands
from hpc_magic.backends.wgpu.loop_watch import Flag
from hpc_magic.compilers.wgsl import messages, wrapper
from hpc_magic.compilers.wgsl.defines import apply_defines
from hpc_magic.compilers.wgsl.interface import Binding, EntryPoint, entry_points
from hpc_magic.errors import CompileError, Unsupported
from hpc_magic.signature import Signature
from hpc_magic.source import Source

_EVALUATOR = """
@group(0) @binding(0) var<storage, read_write> hpc_magic_value: i32;
@compute @workgroup_size(1) fn hpc_magic_evaluate() {{ hpc_magic_value = i32({expression}); }}
"""


@dataclass(frozen=True)
class Pipeline:
    """A kernel that is ready to run, with the layout of each bind group up to its last."""

    native: Any
    layouts: list[Any]
    bindings: tuple[Binding, ...]
    flag: Flag | None


def compile_source(commands: Commands, limits: Limits, source: Source) -> Program:
    """A program whose handle maps each kernel's name to its `Pipeline`."""
    if source.options:
        raise CompileError(f"WGSL has no compiler options but -D, and got {' '.join(source.options)}. Leave them out.")
    device, code = commands.device, apply_defines(source)
    with _without_log():
        try:
            # Without that word, wgpu would guess that a text which starts with #version is GLSL.
            module = device.create_shader_module(code=f"{code} // @compute" if "#version" in code else code)
        except wgpu.GPUError as error:
            raise messages.module_error(source, code, error.message) from None
        kernels = entry_points(source, code, functools.cache(functools.partial(_evaluate, commands, source, code)))
        pipelines = {}
        for kernel in kernels:
            if device.adapter.info["backend_type"].startswith("OpenGL"):
                _refuse_other_layouts(kernel)
            try:
                if _can_launch(kernel.signature, limits):
                    pipelines[kernel.signature.entry] = _pipeline(commands, module, code, kernel)
            except wgpu.GPUError as error:
                raise messages.pipeline_error(source, code, kernel.line, error.message) from None
    return Program(pipelines, tuple(kernel.signature for kernel in kernels))


@contextmanager
def _without_log() -> Iterator[None]:
    """naga logs pieces of the errors that it then returns."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    wgpu.logger.addFilter(drop)
    try:
        yield
    finally:
        wgpu.logger.removeFilter(drop)


def _refuse_other_layouts(kernel: EntryPoint) -> None:
    for binding in kernel.bindings:
        if not binding.layout.survives_glsl(uniform=binding.parameter.passing == "value"):
            raise Unsupported(
                f"line {kernel.line}: this adapter goes through OpenGL, which would misplace the members of "
                f"`{binding.parameter}`. In place of @align, @size or a uniform matrix of two rows, use padding "
                "members and vectors; or install a Vulkan driver.",
                kernel.line,
            )


def _can_launch(kernel: Signature, limits: Limits) -> bool:
    """The core refuses the others at launch, as in every language. wgpu would let too much memory through."""
    block = kernel.required_block or (1, 1, 1)
    fits_axes = all(side <= limit for side, limit in zip(block, limits.max_block, strict=True))
    return fits_axes and math.prod(block) <= limits.max_threads and kernel.static_shared <= limits.max_shared


def _pipeline(commands: Commands, module: Any, code: str, kernel: EntryPoint) -> Pipeline:
    device, entry, flag = commands.device, kernel.signature.entry, None
    groups = 1 + max((binding.group for binding in kernel.bindings), default=-1)
    entries = [[_entry(each) for each in kernel.bindings if each.group == group] for group in range(groups)]
    if entries and (kernel.has_loop or kernel.shared) and "llvmpipe" in device.adapter.info["device"]:
        unused = min(set(range(len(entries[0]) + 1)) - {each["binding"] for each in entries[0]})
        flag = Flag(entry, commands.new_buffer(wrapper.FLAG_BYTES), unused)
        entries[0].append(_buffer_entry(unused, "storage"))
    if flag is not None or kernel.shared:
        module = device.create_shader_module(code=code + wrapper.wrap(kernel, flag.binding if flag else None))
        entry = wrapper.ENTRY
    layouts = [device.create_bind_group_layout(entries=each) for each in entries]
    native = device.create_compute_pipeline(
        layout=device.create_pipeline_layout(bind_group_layouts=layouts),
        compute={"module": module, "entry_point": entry},
    )
    return Pipeline(native, layouts, kernel.bindings, flag)


def _entry(binding: Binding) -> dict[str, Any]:
    parameter = binding.parameter
    kind = "uniform" if parameter.passing == "value" else "storage" if parameter.writes else "read-only-storage"
    return _buffer_entry(binding.index, kind)


def _buffer_entry(index: int, kind: str) -> dict[str, Any]:
    return {"binding": index, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}


def _evaluate(commands: Commands, source: Source, code: str, expression: str) -> int:
    """Run a constant expression on the device: wgpu has no reflection, and this cannot disagree with it."""
    device = commands.device
    try:
        module = device.create_shader_module(code=code + _EVALUATOR.format(expression=expression))
        stage = {"module": module, "entry_point": "hpc_magic_evaluate"}
        pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
    except wgpu.GPUError as error:
        raise messages.pipeline_error(source, code, None, error.message) from None
    value, buffer = np.empty(1, np.int32), commands.new_buffer(4)
    entries = [{"binding": 0, "resource": buffer}]
    with commands.encoder() as encoder:
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
        compute.dispatch_workgroups(1)
        compute.end()
    commands.download(buffer, 0, value.view(np.uint8), True)
    return int(value[0])
