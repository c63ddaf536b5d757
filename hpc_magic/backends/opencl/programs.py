"""Builds OpenCL programs, and reads their kernels' signatures."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import struct
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hpc_magic.backend import Program
from hpc_magic.backends.common import Output
from hpc_magic.backends.opencl import discovery, macros
from hpc_magic.backends.opencl.library import cl
from hpc_magic.compilers import clang, diagnostics
from hpc_magic.errors import CompileError, Error, Unsupported
from hpc_magic.ptx import parser, reader
from hpc_magic.ptx.locations import Locations
from hpc_magic.signature import VOID, CType, Image, Parameter, Signature
from hpc_magic.source import MAIN_FILE, Source
from hpc_magic.text import without_comments

_SCALARS = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
_BUILT_IN = re.compile(rf"({'|'.join(_SCALARS)})(2|3|4|8|16)?")
_IMAGES = ("image1d_t", "image2d_t", "image3d_t")
_NOT_SET = object()


class Entry:
    """A driver's kernel object, with the arguments that it was last given."""

    def __init__(self, kernel: Any, signature: Signature, prints: bool) -> None:
        self.kernel = kernel
        self.prints = prints
        self.encoders = [_encoder(parameter) for parameter in signature.parameters]
        self.arguments = [_NOT_SET] * len(self.encoders)

    def forget_arguments(self) -> None:
        """Let go of buffers, so that they can be released."""
        self.arguments[:] = [_NOT_SET] * len(self.encoders)


def _encoder(parameter: Parameter) -> Callable[[Any], Any]:
    if parameter.passing == "value" and not parameter.image:
        return struct.Struct(f"<{parameter.element.struct_code}").pack
    return cl.LocalMemory if parameter.passing == "local" else lambda pointer: pointer


def build(context: Any, source: Source) -> Program:
    """Compile for the context's device. The program's handle maps each kernel's name to its `Entry`."""
    try:
        return clang.build_with_features(functools.partial(_build, context), source, discovery.info(context.devices[0]))
    except (CompileError, cl.Error):
        if not context.devices[0].double_fp_config:
            refuse_doubles(source, context.devices[0].name.strip())
        raise


def refuse_doubles(source: Source, device_name: str) -> None:
    """Apple's compiler says only that it failed. Ours tells whether the code computes in `double`, and where."""
    # Such devices take a literal like 0.5 for a float.
    variant = dataclasses.replace(source, options=("-G", "-cl-single-precision-constant"))
    try:
        unit = reader.read(parser.parse(clang.compile_source(variant).ptx))
    except Error:  # The driver's own complaint stands.
        return
    code = (each for function in unit.functions.values() for each in function.body or ())
    places = (Locations(source, unit.files).locate(each.place).place for each in code if "f64" in each.types)
    if place := next(filter(None, places), None):
        cure = "Use float, or run it on a CPU device or on opencl:sim."
        raise Unsupported(f"{place}: this uses double, which {device_name} does not have. {cure}", place.line, place)


def _build(context: Any, source: Source, prologue: str) -> Program:
    device = context.devices[0]
    try:
        program, log = _compile(context, source, prologue, ["-cl-kernel-arg-info"])
    except CompileError as error:
        if any(each.line is not None and each.severity == "error" for each in error.diagnostics):
            raise
        # NVIDIA cannot describe a kernel that has no parameters, and fails the whole build.
        program, log = _compile(context, source, prologue, [])
    kernels = program.all_kernels() if program.num_kernels else []
    declared = _declared(context, kernels, source)
    signatures = tuple(_signature(kernel, device, declared[kernel.function_name]) for kernel in kernels)
    prints = any("printf" in without_comments(text) for text in source.texts if "printf" in text)
    entries = {each.entry: Entry(kernel, each, prints) for kernel, each in zip(kernels, signatures, strict=True)}
    found = tuple(diagnostic for diagnostic in diagnostics.parse(log, source) if diagnostic.line)
    return Program(entries, signatures, log=log, warnings=found)


def _compile(context: Any, source: Source, prologue: str, extra: list[str]) -> tuple[Any, str]:
    device = context.devices[0]
    with tempfile.TemporaryDirectory(prefix="hpc_magic_", dir=_folder_without_spaces()) as root:
        here, include_dirs = source.unpack(Path(root)) if source.headers else (None, [])
        folders = [_plain_path(folder, Path(root, str(n))) for n, folder in enumerate([here, *include_dirs]) if folder]
        program = cl.Program(context, prologue + source.translation_unit(Path(root)))
        options = [*extra, *source.options, *(word for folder in folders for word in ("-I", folder))]
        # Drivers count their errors on stderr, and pyopencl warns of any log at all.
        with Output(2).capturing(), warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            try:
                program.build(options, cache_dir=False)
            except cl.Error as error:
                log = _with_editor_lines(str(error), source, device)
                raise source.compile_error(diagnostics.parse(log, source), log) from None
    return program, _with_editor_lines(program.get_build_info(device, cl.program_build_info.LOG), source, device)


def _with_editor_lines(log: str, source: Source, device: Any) -> str:
    """NVIDIA's compiler ignores `#line`."""
    if "NVIDIA" in device.platform.name:
        shifts = {h.key: h.first_line - h.preamble.count("\n") - 2 for h in source.headers}
        shifts[MAIN_FILE] = source.first_line - len(source.defines) - 2
        for header in source.headers:
            log = re.sub(rf"\S*/{re.escape(os.path.basename(header.path))}(?=:\d)", header.key, log)
        place = rf"({'|'.join(map(re.escape, shifts))}):(\d+):"
        log = re.sub(place, lambda m: f"{m[1]}:{int(m[2]) + shifts[m[1]]}:", log.replace("<kernel>", MAIN_FILE))
    return log.strip()


def _folder_without_spaces() -> str | None:
    """PoCL splits its options at every space, even inside quotes."""
    usable = (each for each in (tempfile.gettempdir(), "/tmp", "/var/tmp") if os.access(each, os.W_OK))
    return next((folder for folder in usable if " " not in folder), None)


def _plain_path(folder: Path, link: Path) -> str:
    if " " not in str(folder):
        return str(folder)
    if os.name == "nt":  # Making a link needs a privilege there.
        return f'"{folder}"'
    link.symlink_to(folder)
    return str(link)


def _declared(context: Any, kernels: list[Any], source: Source) -> dict[str, tuple[Parameter, ...]]:
    """Each kernel's parameters. Drivers leave typedefs and structs unresolved, so clang resolves those."""
    declared = {}
    for kernel in kernels:
        parameters = [_parameter(kernel, index) for index in range(kernel.num_args)]
        # Only our own compiler tells whether an image is read as floats or as integers.
        if None in parameters or (any(each and each.image for each in parameters) and clang.available()):
            resolved = clang.signatures(source, macros.predefined(context, source))
            return {signature.name: signature.parameters for signature in resolved}
        declared[kernel.function_name] = tuple(filter(None, parameters))
    return declared


def _parameter(kernel: Any, index: int) -> Parameter | None:
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    try:
        name, spelled = (kernel.get_arg_info(index, what).strip("\0 ") for what in (info.NAME, info.TYPE_NAME))
    except cl.Error as error:
        if error.code != cl.status_code.KERNEL_ARG_INFO_NOT_AVAILABLE:
            raise
        return None
    if spelled == "sampler_t":
        return Parameter(name, spelled, CType.scalar(spelled, "u4"), "value", image=Image("sampler"))
    if spelled in _IMAGES:
        writes = kernel.get_arg_info(index, info.ACCESS_QUALIFIER) != cl.kernel_arg_access_qualifier.READ_ONLY
        image = Image("image", _IMAGES.index(spelled) + 1, writes)
        return Parameter(name, spelled, CType.scalar(spelled, "u8"), "value", image=image)
    element = _built_in_type(spelled.removesuffix("*").strip().replace("unsigned ", "u"))
    if element is None:
        return None
    if not spelled.endswith("*"):
        return Parameter(name, element.name, element, "value")
    space = kernel.get_arg_info(index, info.ADDRESS_QUALIFIER)
    const = bool(kernel.get_arg_info(index, info.TYPE_QUALIFIER) & cl.kernel_arg_type_qualifier.CONST)
    if space == spaces.CONSTANT:
        return Parameter(name, f"__constant {element.name}*", element, "pointer", True)
    pointee = f"{'const ' if const else ''}{element.name}*"
    if space == spaces.LOCAL:
        return Parameter(name, f"__local {pointee}", element, "local", const)
    return Parameter(name, f"__global {pointee}", element, "pointer", const)


def _built_in_type(name: str) -> CType | None:
    match = _BUILT_IN.fullmatch(name)
    if match is None:
        return VOID if name == "void" else None
    lane = np.dtype(_SCALARS[match[1]])
    if match[2] is None:
        return CType.scalar(name, lane)
    size = lane.itemsize * (4 if match[2] == "3" else int(match[2]))
    return CType(name, "vector", size, size, lane, int(match[2]))


def _signature(kernel: Any, device: Any, parameters: tuple[Parameter, ...]) -> Signature:
    info = cl.kernel_work_group_info
    x, y, z = kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device)
    # NVIDIA answers 256 for every kernel, and runs larger groups all the same.
    max_threads = None if "NVIDIA" in device.platform.name else kernel.get_work_group_info(info.WORK_GROUP_SIZE, device)
    shared = kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device)
    name = kernel.function_name
    return Signature(name, name, parameters, max_threads, (x, y, z) if x else None, shared)
