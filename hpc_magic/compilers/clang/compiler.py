"""Source to PTX for sm_80, and to signatures."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from hpc_magic.compilers import cache, cuda_interface, diagnostics, templates
from hpc_magic.compilers.clang import executable, opencl_interface, options, rewriting
from hpc_magic.compilers.clang.stages import Build
from hpc_magic.compilers.compiled import Compiled
from hpc_magic.errors import CompileError, Diagnostic
from hpc_magic.signature import Signature, Template
from hpc_magic.source import Source, without_comments

_COMPUTED_INCLUDE = re.compile(r"^\s*#\s*include\s+\w", re.MULTILINE)
_INSTANCE = "hpc_magic_instance_"
_EXTERNAL = re.compile(r"^\.extern \.func\s+(?:\([^)]*\)\s*)?([\w$]+)", re.MULTILINE)
_PROVIDED = ("vprintf", "__assertfail", "malloc", "free")

Value = TypeVar("Value")


def compile_source(source: Source) -> Compiled:
    """Compile OpenCL C or CUDA, or fetch the result from the cache. `-G` keeps every access of the source."""
    return _cached(_compile, source)


def signatures(source: Source) -> tuple[Signature, ...]:
    """The kernels of an OpenCL source, even one that calls built-ins that only a real driver has."""
    return _cached(_read_signatures, source)


def _cached(build: Callable[[Source], Value], source: Source) -> Value:
    if any(map(_COMPUTED_INCLUDE.search, [source.code, *(header.code for header in source.headers)])):
        return build(source)  # The key cannot name the files that it reads.
    return cache.cached(("clang", build.__name__, executable.identity(), source), functools.partial(build, source))


def _compile(source: Source) -> Compiled:
    chosen = options.read(source)
    chosen.refuse_unknown(source.language)
    with Build(source, chosen.front_end) as build:
        ir, log = build.to_ir(source, _instance_references(source))
        ir, instances = _take_instances(source, ir)
        ir = rewriting.for_opencl(ir, chosen.optimised) if source.language == "opencl" else rewriting.for_cuda(ir)
        if chosen.optimised:
            # Names and exact types are only in a debug build, which runs beside the real one.
            with ThreadPoolExecutor(1) as pool:
                pending = pool.submit(build.to_described_ptx, ir)
                ptx, debug_ptx = build.to_optimised_ptx(ir), pending.result()
        else:
            ptx = debug_ptx = build.to_debug_ptx(ir)
        found = _templates(build, source)
    _refuse_undefined(source, ptx)
    warnings = (*chosen.warnings, *diagnostics.parse(log, source))
    if source.language == "opencl":
        return Compiled(ptx, opencl_interface.read(source, ir, ptx, debug_ptx), log=log, warnings=warnings)
    kernels, symbols = cuda_interface.read(source, ptx, debug_ptx, instances.values())
    names = {entry: instance for instance, entry in instances.items()}
    kernels = tuple(dataclasses.replace(kernel, name=names.get(kernel.entry, kernel.name)) for kernel in kernels)
    return Compiled(ptx, kernels, found, symbols, instances, log, warnings)


def _read_signatures(source: Source) -> tuple[Signature, ...]:
    # The driver has judged the source and its options already.
    versions = [word for word in source.options if re.fullmatch(r"-cl-std=CL[23]\.0", word)]
    lenient = ["-w", "-cl-ext=+cl_khr_fp16", *(["-cl-std=CL2.0"] if versions else [])]
    with Build(source, [*options.read(source).front_end, *lenient]) as build:
        ir = build.declarations_to_ir()
        ptx = build.to_described_ptx(ir)
    return opencl_interface.read(source, ir, ptx, ptx)


def _templates(build: Build, source: Source) -> tuple[Template, ...]:
    marked = templates.with_markers(source) if source.language == "cuda" else source
    return () if marked == source else templates.find_templates(source, build.to_ir(marked)[0])


def _instance_references(source: Source) -> str:
    """A pointer to each wanted instance makes the compiler build it, and tells its mangled name."""
    lines = (f"__device__ auto {_INSTANCE}{index} = &{instance};\n" for index, instance in enumerate(source.instances))
    return "".join(['#line 1 "the instance"\n', *lines])


def _take_instances(source: Source, ir: str) -> tuple[str, dict[str, str]]:
    instances = {}
    for index, instance in enumerate(source.instances):
        pointer = re.search(rf"^(@{_INSTANCE}{index} = .*? global ptr )@([\w$]+)", ir, re.MULTILINE)
        if pointer is None:
            raise CompileError(f"{instance} is no kernel.")
        instances[instance] = pointer[2]
        ir = ir.replace(pointer[0], f"{pointer[1]}null")
    return ir, instances


def _refuse_undefined(source: Source, ptx: str) -> None:
    """There is no linker, so a function that is only declared is an error of this compile."""
    for symbol in _EXTERNAL.findall(ptx):
        if symbol not in _PROVIDED:
            name = (templates.namespaces(symbol) or [symbol])[-1]
            code = without_comments(source.code)
            use = re.search(rf"\b{re.escape(name)}\b", code)
            line = source.first_line + code.count("\n", 0, use.start()) if use else None
            message = f"`{name}` is declared and called, but has no body. Define it here, or #include its definition"
            raise source.compile_error([Diagnostic(line, None, "error", message)], "")
