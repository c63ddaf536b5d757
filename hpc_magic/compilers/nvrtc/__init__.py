"""CUDA C++ to PTX or a cubin, with NVRTC. It needs no driver."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from hpc_magic import cache
from hpc_magic.compilers import assembler, cuda_interface, diagnostics, templates
from hpc_magic.compilers.compiled import Compiled
from hpc_magic.compilers.nvrtc import library, shared_variables
from hpc_magic.compilers.nvrtc.library import available, version
from hpc_magic.compilers.side_by_side import side_by_side
from hpc_magic.errors import CompileError, Diagnostic
from hpc_magic.ptx.declarations import Declarations
from hpc_magic.source import FOR_CLUSTERS, Source

__all__ = [
    "CLUSTER_ARCHITECTURE",
    "STAND_INS",
    "assembler_options",
    "available",
    "compile_source",
    "complaint_without_help",
    "describe_shared",
    "usage",
    "version",
]

STAND_INS = Path(__file__).parent / "include"
"""Small versions of the C headers that NVRTC lacks."""
_LIBRARY_STAND_INS = Path(__file__).parent / "libraries"

Value = TypeVar("Value")

_TENSOR_MAP_HEADER = "--pre-include=cuda.h"
CLUSTER_ARCHITECTURE = 90

_RELOCATABLE = "-rdc=true"
_LAUNCH_BRACKETS = re.compile(r"<<\s*<")
_DEBUG = ("-G", "--device-debug")
_ONLY_FOR_OPTIMISED = re.compile(r"--?(lineinfo|generate-line-info|dopt|Ofc|Ofast-compile|Xptxas|ptxas-options)\b")
# nvcc's own headers define these for every source.
_MATH_MACROS = re.compile(r"\b(?:INFINITY|NAN|M_PI|M_E|M_SQRT2)\b")


def compile_source(source: Source, arch: int = 80, cubin: bool = False) -> Compiled:
    """Compile for `sm_<arch>`, or fetch the result from the cache."""
    if source.ready:
        return source.ready.assembled(arch, assembler_options(source))
    arch = CLUSTER_ARCHITECTURE if FOR_CLUSTERS in source.options and not cubin else arch
    return _cached(source, ("code", arch, cubin), functools.partial(_build, source, arch, cubin))


def usage(source: Source, arch: int) -> dict[str, assembler.Usage]:
    """What each kernel takes on `sm_<arch>`, by its entry, as NVIDIA's assembler reports it."""
    verbose = dataclasses.replace(source, options=(*source.options, "--ptxas-options=-v"))
    return assembler.usage(compile_source(verbose, arch, cubin=True).log)


def complaint_without_help(source: Source, options: Sequence[str], arch: int) -> str | None:
    """Why NVRTC refuses the source with these very options and without our C headers, if it does."""

    def complain() -> str | None:
        folders = (f"-I{each}" for each in (_LIBRARY_STAND_INS, *library.include_dirs()))
        result = library.run(source, [f"-arch=compute_{arch}", "-default-device", *options, *folders])
        if result.ptx is not None:
            return None
        return str(source.compile_error(diagnostics.parse(result.log, source), result.log))

    return _cached(source, ("without help", options, arch), complain)


def assembler_options(source: Source) -> tuple[str, ...]:
    """Those of the source's options that are for the assembler."""
    return tuple(each for each in _options(source) if each.lstrip("-").startswith(("maxrregcount", "Xptxas", "ptxas")))


def describe_shared(source: Source, symbols: Mapping[str, int]) -> Declarations:
    """The shapes of the shared variables that functions declare, given their sizes by symbol.

    NVRTC's debug information leaves them out, so they are compiled once more as plain local variables.
    """
    arch = CLUSTER_ARCHITECTURE if FOR_CLUSTERS in source.options else 80
    return _cached(source, ("shared", sorted(symbols.items())), lambda: _describe_shared(source, symbols, arch))


def _cached(source: Source, what: object, build: Callable[[], Value]) -> Value:
    return build() if _reads_other_files(source) else cache.cached(("nvrtc", library.identity(), source, what), build)


def _reads_other_files(source: Source) -> bool:
    """Whether an option such as `--include-path` makes the compiler read files that the source does not hold."""
    return any("include" in option for option in source.options)


def _describe_shared(source: Source, symbols: Mapping[str, int], arch: int) -> Declarations:
    debug = _run_debug_build(shared_variables.as_locals(source), _debug_options(source, arch))
    if debug.ptx is None and (mended := _with_more_features(source, arch, debug.log, is_simulated=True)):
        return _describe_shared(mended[0], symbols, mended[1])
    return shared_variables.matched(cuda_interface.parsed(debug.ptx or ""), symbols)


def _debug_options(source: Source, arch: int) -> list[str]:
    kept = [each for each in _options(source) if not _ONLY_FOR_OPTIMISED.match(each) and each not in _DEBUG]
    # It must see the same macros as the real build, or a typedef under #ifdef could differ.
    return [f"-arch=compute_{library.with_own_features(arch)}", "-G", "-U__CUDACC_DEBUG__", *kept]


def _build(source: Source, arch: int, cubin: bool) -> Compiled:
    options = _options(source)
    target = f"-arch={'sm' if cubin else 'compute'}_{library.with_own_features(arch)}"
    # Names and exact types are only in a debug build, which runs beside the real one.
    debug_options = _debug_options(source, arch)
    marked = templates.with_markers(source)
    if any(option in _DEBUG for option in options) and not cubin and marked == source:
        result = debug = _run_debug_build(source, debug_options)
    else:
        line_info = [] if any(option in _DEBUG for option in options) else ["-lineinfo"]
        result, debug = side_by_side(
            lambda: _run_lean_first(source, [target, *line_info, *options], cubin),
            lambda: _run_debug_build(marked, debug_options),
        )
    if result.ptx is None and (mended := _with_more_features(source, arch, result.log, is_simulated=not cubin)):
        return _build(*mended, cubin)
    if result.ptx is None and debug.ptx is not None and cubin:
        unassembled = library.run(source, [target.replace("sm_", "compute_"), "-lineinfo", *options])
        raise _error(source, result.log, assembler.errors(result.log, unassembled.ptx or "", source))
    for each in (result, debug):
        if each.ptx is None:
            raise _error(source, each.log)
    assert result.ptx is not None and debug.ptx is not None
    code = cuda_interface.parsed(result.ptx)
    described = code if debug is result else cuda_interface.parsed(debug.ptx)
    kernels, symbols, declared = cuda_interface.read(source, code, described, result.lowered.values())
    names = {entry: instance for instance, entry in result.lowered.items()}
    return Compiled(
        ptx=result.ptx,
        kernels=tuple(dataclasses.replace(kernel, name=names.get(kernel.entry, kernel.name)) for kernel in kernels),
        templates=templates.find_templates(source, described.variables),
        symbols=symbols,
        instances=result.lowered,
        log=result.log,
        warnings=tuple(each for each in diagnostics.parse(result.log, source) if _concerns_user(each, source)),
        cubin=result.cubin,
        declarations=declared,
    )


def _run_lean_first(source: Source, options: list[str], cubin: bool) -> library.Result:
    """Without the declarations of textures and the runtime, which few kernels need, a small one takes a fifth less."""
    if cubin and "#include" not in source.code and (lean := library.run(source, [*options, "--minimal"], cubin)).ptx:
        return lean
    return library.run(source, options, cubin)


def _with_more_features(source: Source, arch: int, log: str, is_simulated: bool) -> tuple[Source, int] | None:
    """What to try after a failed compile, so that no kernel needs a flag, and no other pays for what few need."""
    complaints = " ".join(each.message for each in diagnostics.parse(log, source))
    hints = {
        # nvcc's headers declare the type for every source. Ours do only at need, since a source may declare its own.
        _TENSOR_MAP_HEADER: "CUtensorMap" in complaints,
        _RELOCATABLE: any(_LAUNCH_BRACKETS.search(text) for text in source.texts),
    }
    if added := [option for option, is_hinted in hints.items() if is_hinted and option not in source.options]:
        return dataclasses.replace(source, options=(*source.options, *added)), arch
    if is_simulated and arch < CLUSTER_ARCHITECTURE and "cluster" in complaints.lower():
        return source, CLUSTER_ARCHITECTURE
    return None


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
    own_folders = [source.folder, *source.include_dirs] if _reads_other_files(source) else []
    folders = [*filter(None, own_folders), str(STAND_INS), str(_LIBRARY_STAND_INS), *library.include_dirs()]
    # The seed names anonymous namespaces, which must be the same in both builds.
    seed = ["-frandom-seed=1"] if version() >= (12, 9) else []
    return ["-default-device", "--pre-include=promotions.h", *seed, *options, *(f"-I{folder}" for folder in folders)]


def _concerns_user(warning: Diagnostic, source: Source) -> bool:
    """Not a library's own warning, nor that nothing calls a static kernel: Python does."""
    is_own = warning.file is None or any(header.name == warning.file for header in source.headers)
    return is_own and not re.fullmatch(r'function ".*" was declared but never referenced', warning.message)


def _error(source: Source, log: str, found: list[Diagnostic] | None = None) -> CompileError:
    error = source.compile_error(found or [*map(diagnostics.with_cure, diagnostics.parse(log, source))], log)
    if source.instances:
        return CompileError(f"While compiling {source.instances[0]}:\n{error}", error.diagnostics, log)
    return error
