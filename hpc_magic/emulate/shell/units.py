"""The files on nvcc's command line as sources, each in the language that nvcc takes it for."""

from __future__ import annotations

from pathlib import Path

from hpc_magic.compilers import includes
from hpc_magic.compilers.clang.stages import NVIDIA_HEADER
from hpc_magic.emulate.shell.command_line import CommandLine
from hpc_magic.programs import groups
from hpc_magic.programs.files import NATIVE
from hpc_magic.programs.toolchain import has_nvcc
from hpc_magic.source import Source, make_source

_OF_THE_HOST = ("omp.h", "bits/stdc++.h")


def source_of(path: Path, line: CommandLine) -> Source:
    """Our CUDA headers serve only CUDA, so a file that includes one is compiled as that, or if it is C by nvcc."""
    language = line.language_of(path)
    source = _read(path, line, language)
    if language == "cuda" or not any(map(_is_cudas, includes.of_libraries(source))) or (language == "c" and has_nvcc()):
        return source
    return _read(path, line, "cuda", has_c_linkage=language == "c")


def _read(path: Path, line: CommandLine, language: str, has_c_linkage: bool = False) -> Source:
    def make(text: str) -> Source:
        lines = ['extern "C" {', text, "}"] if has_c_linkage else [text]
        return make_source("\n".join([*line.preamble, *lines]), language, include_dirs=line.include_dirs)

    return groups.source_of_file(path, make)


def _is_cudas(header: str) -> bool:
    return header not in _OF_THE_HOST and bool(NVIDIA_HEADER.match(header) or (NATIVE / "include" / header).is_file())
