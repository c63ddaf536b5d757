"""`-ptx`, `-cubin` and `-Xptxas -v`, which need no GPU: from nvcc, or else from clang and NVIDIA's assembler."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from hpc_magic.compilers import nvrtc, sass
from hpc_magic.compilers.nvrtc import library
from hpc_magic.emulate.shell import running
from hpc_magic.emulate.shell.command_line import CommandLine
from hpc_magic.errors import Unsupported
from hpc_magic.programs import nvcc_options
from hpc_magic.programs.arguments import sort_arguments
from hpc_magic.programs.clang.build import Build
from hpc_magic.programs.toolchain import find_toolchain, has_nvcc, how_to_get_nvcc
from hpc_magic.ptx import parser
from hpc_magic.simulator import target
from hpc_magic.source import Source

PHASES = {"ptx", "cubin", "fatbin", "E", "M", "MM", "dryrun"}
_TARGETS = ("-arch", "-code", "-gencode")


def write(line: CommandLine, words: Sequence[str], units: Mapping[Path, Source]) -> int:
    """Returns the exit status."""
    phase = min(line.phases & PHASES)
    if has_nvcc():
        running.announce(f"nvcc is hpc_magic's stand-in. For -{phase} it calls {find_toolchain().nvcc}.")
        kept = [word for each in nvcc_options.read(words) if each.name not in _TARGETS for word in each.words]
        return subprocess.call([*find_toolchain().command(), *kept, f"-arch=sm_{_architecture(line)}"])
    if phase not in ("ptx", "cubin"):
        raise Unsupported(f"-{phase} needs the real nvcc. {how_to_get_nvcc()}")
    running.announce("nvcc is hpc_magic's stand-in. With no real nvcc here, the PTX is clang's.")
    for path, unit in units.items():
        output = line.output or Path(f"{path.stem}.{phase}")
        output.write_bytes(_ptx(line, unit).encode() if phase == "ptx" else _assembled(line, unit)[1])
        if line.wants_usage:
            print_usage(line, path, unit)
    return 0


def print_usage(line: CommandLine, path: Path, unit: Source) -> None:
    """What the assembler says of one file's kernels."""
    if unit.language != "cuda":
        return
    if not has_nvcc():
        running.say(_assembled(line, unit)[0].strip())
        return
    toolchain, arguments = find_toolchain(), sort_arguments(line.others)
    macros = [f"-D{'='.join(each.split(' ', 2)[1:])}" for each in line.preamble if each.startswith("#define")]
    words = [*macros, *(f"-I{each}" for each in line.include_dirs), *arguments.passed]
    words += ["-rdc=true"] * (arguments.relocatable or "dc" in line.phases)
    goal = ["-cubin", f"-arch=sm_{_architecture(line)}", "-Xptxas=-v", "-w", "-o", os.devnull]
    subprocess.call([*toolchain.command(), *words, *goal, "-x", "cu", str(path)])


def _architecture(line: CommandLine) -> str:
    """The one asked for, unless the assembler has dropped it."""
    known = library.architectures() if nvrtc.available() else []
    asked = sort_arguments(line.others).architectures
    return next((each for each in asked if int(each.rstrip("af")) in known), str(target.ARCHITECTURE))


def _ptx(line: CommandLine, unit: Source) -> str:
    return "".join(Build([unit], sort_arguments(line.others)).ptx())


def _assembled(line: CommandLine, unit: Source) -> tuple[str, bytes]:
    if not nvrtc.available():
        raise Unsupported("-cubin and -Xptxas -v need NVIDIA's assembler, which there is none of for this system.")
    return sass.assemble_all(parser.parse(_ptx(line, unit)), int(_architecture(line).rstrip("af")))
