"""nvcc's arguments, in clang's words."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from hpc_magic.programs import libraries, nvcc_options
from hpc_magic.programs.arguments import ABSORBED_LIBRARIES, Arguments
from hpc_magic.programs.build_log import NeedsNvcc

_IGNORED = {
    *("-L", "-x", "-m", "-t", "-maxrregcount", "-Xptxas", "-Xcudafe", "-diag-suppress", "-res-usage", "-g"),
    *("-lineinfo", "-prec-div", "-prec-sqrt", "-restrict", "-extra-device-vectorization"),
    *("-expt-relaxed-constexpr", "-expt-extended-lambda", "-extended-lambda"),
    *("-allow-unsupported-compiler", "-forward-unknown-to-host-compiler"),
}
_IGNORED_OF_THE_HOST = re.compile(
    r"-W.*|-f(PIC|pic|PIE|no-.*|permissive|unroll-loops|fast-math)|-pthread|-pedantic|-m(arch|tune)=.*"
)
_ALWAYS_LINKED = ("m", "pthread", "dl", "rt", "stdc++", "gomp", "cuda", *ABSORBED_LIBRARIES)


@dataclass
class Options:
    """`defines` and `common` go to both passes."""

    defines: list[str] = field(default_factory=list)
    common: list[str] = field(default_factory=list)
    standard: str = "-std=c++17"
    optimisation: str = "-O0"
    is_debug: bool = False
    contracts: bool = True
    flushes_denormals: bool = False
    wants_openmp: bool = False


def read(arguments: Arguments) -> Options:
    """Raises `NeedsNvcc` for what only nvcc and the system's compiler can do."""
    nvidias = [library.link for library in libraries.LIBRARIES]
    if linked := [name for name in arguments.libraries if name not in (*_ALWAYS_LINKED, *nvidias)]:
        raise NeedsNvcc(f"Linking -l{linked[0]} needs nvcc and the system's C++ compiler.")
    options = Options()
    for name, value, words in nvcc_options.with_host_options(arguments.passed):
        match name, value:
            case "-D", str():
                options.defines.append(value)
            case "-U", str():
                options.common += [name, value]
            case "-I" | "-isystem" | "-include", str():
                options.common += [name, os.path.abspath(value)]
            case "-std", str():
                # Our headers need C++17, which older programs nearly always are too.
                options.standard = "-std=c++20" if value.endswith(("20", "2a")) else options.standard
            case "-O", "0" | "1" | "2" | "3" | "s" | "fast":
                options.optimisation = "-O3" if value == "fast" else f"-O{value}"
            case "-fmad", _:
                options.contracts = value != "false"
            case "-ftz" | "-use_fast_math", _:
                options.flushes_denormals = value != "false"
            case "-G", _:
                options.is_debug = True
            case "-w", _:
                options.common.append("-w")
            case "-fopenmp", _:
                options.wants_openmp = True
            case _ if name not in _IGNORED and not _IGNORED_OF_THE_HOST.fullmatch(name):
                raise NeedsNvcc(f"The argument {words[0]} needs nvcc and the system's C++ compiler.")
    return options
