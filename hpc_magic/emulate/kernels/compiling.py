"""Compiles the libraries' sources for the simulator, and finds kernels as the driver would."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterable
from pathlib import Path

from hpc_magic.compilers import cuda_interface, includes
from hpc_magic.compilers.compiled import Compiled
from hpc_magic.compilers.ready import Ready
from hpc_magic.core.kernel import Kernel
from hpc_magic.core.module import Module, short_name
from hpc_magic.emulate.kernels.memory import simulator
from hpc_magic.errors import CompileError, Error
from hpc_magic.programs import build
from hpc_magic.programs.arguments import sort_arguments
from hpc_magic.ptx import parser
from hpc_magic.source import MAIN_FILE, Source, make_source

_HEADERS = Path(__file__).with_name("include")
_INCLUDES_OURS = re.compile(r"#\s*include\s*[<\"](cupy/|pycuda-)")
_FOR_HOST_OR_TARGET = ("-Xcompiler", "--compiler-options", "-ccbin", "-gencode", "--generate-code", "-arch", "-code")


def compile_module(
    text: str, options: Iterable[str] = (), before: str = "", after: str = "", by_nvcc: bool = False
) -> Module:
    """`before` and `after` surround the text, and leave its line numbers as they are.

    A library that compiles `by_nvcc` also takes host code and its headers.
    """
    folders = [_HEADERS] if _INCLUDES_OURS.search(before + text) else []
    source = make_source(text, "cuda", options=_for_device(options), include_dirs=folders)
    if before:
        code = f'#line 1 "prelude"\n{before}\n#line 1 "{MAIN_FILE}"\n{source.code}\n{after}'
        source = dataclasses.replace(source, code=code)
    source = includes.gather(source)
    try:
        return Module(source, simulator())
    except CompileError:
        if not by_nvcc:
            raise
    unoptimised = functools.cache(lambda: _beside_host_code(source, is_debug=True))
    ready = Ready(_beside_host_code(source, is_debug=False), unoptimised, "cuda")
    return Module(dataclasses.replace(source, ready=ready), simulator())


def _beside_host_code(source: Source, is_debug: bool) -> Compiled:
    ptx, described = build.device_code(source, sort_arguments(source.options), is_debug)
    kernels, symbols, declared = cuda_interface.read(source, parser.parse(ptx), parser.parse(described), ())
    return Compiled(ptx, kernels, symbols=symbols, declarations=declared)


def _for_device(options: Iterable[str]) -> list[str]:
    kept = []
    words = (word for option in options for word in ([option] if option[:2] in ("-I", "-D") else option.split()))
    for word in words:
        if word in _FOR_HOST_OR_TARGET:
            next(words, "")
        elif word.partition("=")[0] not in _FOR_HOST_OR_TARGET and not word.startswith("-Wno-"):
            kept.append(word.strip() if word[:2] != "-D" else "-D" + word[2:].strip())
    return kept


def kernel_named(module: Module, name: str, error: type[Error], cure: str) -> Kernel:
    """The kernel whose symbol is `name`. `cure` says how to reach one whose symbol C++ has mangled."""
    for key, signature in module._signatures.items():
        if signature.entry == name:
            return module[key]
    if name.partition("<")[0] in (*module, *map(short_name, module)):
        raise error(f"named symbol not found: C++ gives the kernel {name!r} another symbol. {cure}")
    raise error(f"named symbol not found: there is no kernel {name!r}. The source has: {', '.join(module) or 'none'}.")
