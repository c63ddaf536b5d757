"""nvcc's command line, sorted into files, what concerns each file, and what concerns the program."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpc_magic import settings
from hpc_magic.emulate.shell import scripts
from hpc_magic.errors import ArgumentError
from hpc_magic.programs import nvcc_options
from hpc_magic.programs.arguments import split

_PHASES = ("c", "dc", "dlink", "lib", "ptx", "cubin", "fatbin", "E", "M", "MM", "dryrun", "run", "shared")
_WITHOUT_EFFECT = ("MP", "keep", "v", "link", "src-in-ptx", "dlto", "Werror")
_LANGUAGES = {"cu": "cuda", "c": "c", "c++": "c++", "cpp": "c++", "cc": "c++", "cxx": "c++"}
"""By a file's suffix, or the value of -x."""


@dataclass
class CommandLine:
    """`preamble` is the macros and forced includes, as lines of C. `others` are for `programs.arguments`."""

    inputs: list[Path] = field(default_factory=list)
    phases: set[str] = field(default_factory=set)
    output: Path | None = None
    preamble: list[str] = field(default_factory=list)
    include_dirs: list[str] = field(default_factory=list)
    library_dirs: list[str] = field(default_factory=list)
    run_arguments: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    wants_usage: bool = False
    dependency_options: dict[str, str] = field(default_factory=dict)
    language: str | None = None
    """Of all the sources, if it is given."""

    def is_source(self, path: Path) -> bool:
        """As against an object or an archive."""
        return path.suffix not in (".o", ".obj", ".a", ".so") if self.language else path.suffix[1:] in _LANGUAGES

    def language_of(self, path: Path) -> str:
        """For a source."""
        return self.language or _LANGUAGES[path.suffix[1:]]


def read(given: Sequence[str]) -> CommandLine:
    """Raises for an option that lacks its value."""
    line = CommandLine()
    first, last = (split(each.value, each.name) for each in (settings.NVCC_PREPEND_FLAGS, settings.NVCC_APPEND_FLAGS))
    for option in nvcc_options.read([*first, *given, *last]):
        if option.lacks_value:
            raise ArgumentError(f"{option.words[0]} needs a value.")
        if (bare := option.name.lstrip("-")) in _PHASES:
            line.phases.add(bare)
        elif option.asks_for_usage:
            line.wants_usage = True
        elif bare not in _WITHOUT_EFFECT:
            _take(line, option)
    line.include_dirs += _of_the_user(settings.HOST_INCLUDES.value.split(os.pathsep))
    return line


def _of_the_user(folders: list[str]) -> list[str]:
    """The simulator's programs have CUDA headers of their own."""
    return [each for each in folders if each and not Path(each, "cuda_runtime.h").exists()]


def _take(line: CommandLine, option: nvcc_options.Option) -> None:
    name, value = option.name, option.value or ""
    match name:
        case "":
            line.inputs.append(Path(value))
        case "-o":
            line.output = Path(value)
        case "-D":
            for definition in re.split(r"(?<!\\),", value):
                macro, equals, text = definition.replace("\\,", ",").partition("=")
                line.preamble.append(f"#define {macro} {text if equals else 1}")
                line.others += ["-DNDEBUG"] * (macro == "NDEBUG")  # The C library's header is read before the preamble.
        case "-MD" | "-MMD" | "-MF" | "-MT":
            line.dependency_options[name] = value
        case "-U":
            line.preamble.append(f"#undef {value}")
        case "-include" if value == str(scripts.WARNING_HEADER):
            pass
        case "-include":
            line.preamble.append(f'#include "{value}"')
        case "-I" | "-isystem":
            line.include_dirs += _of_the_user(value.split(","))
        case "-L":
            line.library_dirs.append(os.path.abspath(value))
        case "-x" if value not in _LANGUAGES:
            raise ArgumentError(f"nvcc: -x takes cu, c or c++, not {value}.")
        case "-x":
            line.language = _LANGUAGES[value]
        case "-run-args":
            line.run_arguments += split(value.replace(",", " "), name)
        case "-l":  # Spelled in one way, as the next ones are, since linking looks for them.
            line.others += [f"-l{each}" for each in option.items]
        case "-std":  # A host compiler's command may name one for C, or GNU's.
            line.others += [f"-std=c++{value.partition('++')[2]}"] * ("++" in value)
        case "-fopenmp" | "-Xcompiler" if "-fopenmp" in (name, *option.items):
            line.others += [f"-Xcompiler={each}" for each in option.items or [name]]
        case "-ftz" | "-fmad" | "-rdc":
            line.others.append(f"{name}={value}")
        case "-O":
            line.others.append(f"{name}{value}")
        case "-G" | "-use_fast_math":
            line.others.append(name)
        case _:
            line.others += option.words


def values_by_option(words: Sequence[str]) -> dict[str, str]:
    """What follows each word of another tool's command line, after a space or an equals sign."""
    return dict(itertools.pairwise(part for word in words for part in word.split("=", 1)))
