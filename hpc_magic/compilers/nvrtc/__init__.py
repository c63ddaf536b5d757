"""CUDA C++ to PTX or a cubin, with NVRTC. It needs no driver."""

from __future__ import annotations

import dataclasses
import functools
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hpc_magic.compilers import cache, cuda_interface, diagnostics, templates
from hpc_magic.compilers.compiled import Compiled
from hpc_magic.compilers.nvrtc import library
from hpc_magic.compilers.nvrtc.library import available, version
from hpc_magic.errors import CompileError, Diagnostic
from hpc_magic.source import Source

__all__ = ["STAND_INS", "available", "compile_source", "version"]

STAND_INS = Path(__file__).parent / "include"
"""Small versions of the C headers that NVRTC lacks."""

_DEBUG = ("-G", "--device-debug")
_ONLY_FOR_OPTIMISED = re.compile(r"--?(lineinfo|generate-line-info|dopt|Ofc|Ofast-compile|Xptxas|ptxas-options)\b")
# nvcc's own headers define these for every source.
_MATH_MACROS = re.compile(r"\b(?:INFINITY|NAN|M_PI|M_E|M_SQRT2)\b")
_COMPUTED_INCLUDE = re.compile(r"^\s*#\s*include\s+\w", re.MULTILINE)


def compile_source(source: Source, arch: int = 80, cubin: bool = False) -> Compiled:
    """Compile for `sm_<arch>`, or fetch the result from the cache."""
    build = functools.partial(_build, source, arch, cubin)
    texts = [source.code, *(header.code for header in source.headers)]
    reads_unknown_files = any(map(_COMPUTED_INCLUDE.search, texts)) or any("include" in o for o in source.options)
    if reads_unknown_files:
        return build()
    return cache.cached(("nvrtc", library.identity(), source, arch, cubin), build)


def _build(source: Source, arch: int, cubin: bool) -> Compiled:
    options = _options(source)
    target = f"-arch={'sm' if cubin else 'compute'}_{arch}"
    # Names and exact types are only in a debug build, which runs beside the real one.
    debug_options = [
        f"-arch=compute_{arch}",
        "-G",
        *(o for o in options if not _ONLY_FOR_OPTIMISED.match(o) and o not in _DEBUG),
    ]
    marked = templates.with_markers(source)
    if any(option in _DEBUG for option in options) and not cubin and marked == source:
        result = debug = _run_debug_build(source, debug_options)
    else:
        line_info = [] if any(option in _DEBUG for option in options) else ["-lineinfo"]
        with ThreadPoolExecutor(1) as pool:
            pending = pool.submit(_run_debug_build, marked, debug_options)
            result = library.run(source, [target, *line_info, *options], cubin)
            debug = pending.result()
    for each in (result, debug):
        if each.ptx is None:
            raise _error(source, each.log)
    assert result.ptx is not None and debug.ptx is not None
    kernels, symbols = cuda_interface.read(source, result.ptx, debug.ptx, result.lowered.values())
    names = {entry: instance for instance, entry in result.lowered.items()}
    return Compiled(
        ptx=result.ptx,
        kernels=tuple(dataclasses.replace(kernel, name=names.get(kernel.entry, kernel.name)) for kernel in kernels),
        templates=templates.find_templates(source, debug.ptx),
        symbols=symbols,
        instances=result.lowered,
        log=result.log,
        warnings=tuple(each for each in diagnostics.parse(result.log, source) if _concerns_user(each, source)),
        cubin=result.cubin,
    )


def _run_debug_build(source: Source, options: list[str]) -> library.Result:
    """Some versions of NVRTC lack the dot products in a debug build, and then get ours."""
    result = library.run(source, options)
    if result.ptx is None and "unsupported operation" in result.log:
        return library.run(source, [*options, "--pre-include=dot_products.h"])
    return result


def _options(source: Source) -> list[str]:
    options, words = [], iter(source.options)
    for word in words:
        if word in ("-Xptxas", "--ptxas-options", "-maxrregcount", "--maxrregcount", "-std", "--std"):
            options.append(f"{word}={next(words, '')}")
        # Habits from nvcc: NVRTC always optimises, and the device sets the architecture.
        elif word in ("-arch", "--gpu-architecture"):
            next(words, "")
        elif not re.fullmatch(r"-O[1-3]|-lineinfo|(-arch|--gpu-architecture)=.*", word):
            options.append(word)
    if any(f"define {name}" not in source.code for name in _MATH_MACROS.findall(source.code)):
        options.append("--pre-include=math.h")
    folders = [*source.include_dirs, str(STAND_INS), *library.include_dirs()]
    # The seed names anonymous namespaces, which must be the same in both builds.
    seed = ["-frandom-seed=1"] if version() >= (12, 9) else []
    return ["-default-device", "--pre-include=promotions.h", *seed, *options, *(f"-I{folder}" for folder in folders)]


def _concerns_user(warning: Diagnostic, source: Source) -> bool:
    """Not a library's own warning, nor that nothing calls a static kernel: Python does."""
    is_own = warning.file is None or any(header.name == warning.file for header in source.headers)
    return is_own and not re.fullmatch(r'function ".*" was declared but never referenced', warning.message)


def _error(source: Source, log: str) -> CompileError:
    error = source.compile_error(diagnostics.parse(log, source), log)
    if source.instances:
        return CompileError(f"While compiling {source.instances[0]}:\n{error}", error.diagnostics, log)
    return error
