"""Chooses the compiler. For the simulator that is our own clang, and nvcc for what only nvcc can build."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hpc_magic import cache, settings
from hpc_magic.compilers import includes
from hpc_magic.errors import CompileError, DeviceUnavailable, Error, Unsupported
from hpc_magic.programs import files, nvcc
from hpc_magic.programs.arguments import Arguments
from hpc_magic.programs.build_log import NeedsNvcc
from hpc_magic.programs.clang.build import Build
from hpc_magic.programs.files import Binary
from hpc_magic.programs.toolchain import has_nvcc, how_to_get_nvcc
from hpc_magic.ptx.declarations import Declarations
from hpc_magic.source import Source

_OF_CLANG = (CompileError, Unsupported, DeviceUnavailable)


class Built(NamedTuple):
    """`sources` have every header that the compiler asked for."""

    sources: list[Source]
    binary: Binary
    describe: Callable[[], Declarations]


def build(sources: list[Source], arguments: Arguments, architecture: str | None, purpose: str = "run") -> Built:
    """For a GPU's architecture, such as `90`, or with None for the simulator.

    The purpose is `run`, `check`, `debug`, or `compile` for only the errors and warnings of a part of a program.
    """
    while True:
        try:
            return _build(sources, arguments, architecture, purpose)
        except CompileError as error:
            wider = [includes.with_missing(source, error) or source for source in sources]
            if wider == sources:
                raise
            sources = wider


def _build(sources: list[Source], arguments: Arguments, architecture: str | None, purpose: str) -> Built:
    if architecture is None and not (settings.NVCC.value or arguments.host_compiler):
        try:
            own = Build(sources, arguments, purpose)
            if not (own.options.wants_openmp and has_nvcc()):
                return Built(sources, own.binary(), functools.partial(_describe, sources, arguments))
        except _OF_CLANG as error:
            _require_nvcc(error)
    if purpose in ("check", "debug"):
        # Optimised code drops and merges the accesses that a check is about.
        added = ["-G", *(nvcc.checking_arguments(arguments) if purpose == "check" else ())]
        arguments = dataclasses.replace(arguments, passed=[*arguments.passed, *added])
    binary = nvcc.build(sources, arguments, architecture, is_whole=purpose != "compile")
    return Built(sources, binary, functools.partial(nvcc.describe, sources, arguments))


def device_code(source: Source, arguments: Arguments, is_debug: bool) -> tuple[str, str]:
    """The PTX of a source that also has host code: what runs, and what describes it."""

    def compile_it() -> tuple[str, str]:
        try:
            own = Build([source], arguments, "check" if is_debug else "run")
            return own.ptx()[0], own.described_ptx()[0]
        except _OF_CLANG as error:
            _require_nvcc(error)
        described = nvcc.ptx(source, arguments, is_debug=True)
        return described if is_debug else nvcc.ptx(source, arguments, is_debug=False), described

    if arguments.reads_unknown_files:
        return compile_it()
    return cache.cached(("device code", files.own_code(), source, arguments, is_debug), compile_it)


def _require_nvcc(of_clang: Error) -> None:
    """Without it, clang's error stands."""
    if has_nvcc():
        return
    if isinstance(of_clang, NeedsNvcc):
        raise Unsupported(f"{of_clang}\n{how_to_get_nvcc()}", of_clang.line) from None
    raise of_clang


def _describe(sources: Sequence[Source], arguments: Arguments) -> Declarations:
    return Build(sources, arguments).declarations()
