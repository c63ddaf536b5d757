"""The files of a build, whichever compiler makes it."""

from __future__ import annotations

import collections
import dataclasses
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpc_magic.programs import libraries
from hpc_magic.source import MAIN_FILE, Source

PROGRAM_FILE = "hpc_magic_program" + ".dll" * (sys.platform == "win32")
RUNTIME_FILE = "libhpc_magic_runtime.so"
NATIVE = Path(__file__).with_name("native")
SUFFIXES = {"cuda": ".cu", "c++": ".cpp", "c": ".c"}
"""By the language of a program's source. Only the first has device code."""


@dataclass(frozen=True)
class Binary:
    """A built program. `runtime` is a library that it needs beside it."""

    program: bytes
    runtime: bytes | None
    warnings: str
    registers: Callable[[], Mapping[str, int]]
    """What each kernel takes, by entry."""

    def save(self, folder: Path) -> None:
        """Write the files to run."""
        (folder / PROGRAM_FILE).write_bytes(self.program)
        (folder / PROGRAM_FILE).chmod(0o700)
        if self.runtime is not None:
            (folder / RUNTIME_FILE).write_bytes(self.runtime)


def own_code() -> list[tuple[str, int, int]]:
    """What changes when our own part of a program does, for cache keys."""
    found = [*NATIVE.rglob("*.*"), *NATIVE.parent.rglob("*.py"), *NATIVE.parents[1].glob("cudaapi/**/*.py")]
    return [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in sorted(found)]


def as_cited(sources: Sequence[Source]) -> Source:
    """One source with every file that a message may cite."""
    headers = tuple(header for each in sources for header in each.headers)
    return dataclasses.replace(sources[0], language="cuda", headers=headers)


def plain_file_names(sources: Sequence[Source]) -> list[str]:
    """A host compiler's arguments under which `__FILE__` lacks the digest that starts a header's key."""
    digests = (header.key.partition("_")[0] for each in sources for header in each.headers)
    return [f"-fmacro-prefix-map={digest}_=" for digest in dict.fromkeys(digests)]


def write_units(sources: Sequence[Source], root: Path, as_one: bool) -> tuple[list[Path], list[str]]:
    """The files to compile, each beside its own headers, and the arguments that find the other headers."""
    unpacked = [source.unpack(root) for source in sources]
    first = next((index for index, source in enumerate(sources) if source.language == "cuda"), 0)
    texts: dict[int, str] = collections.defaultdict(str)
    for index, source in enumerate(sources):
        texts[first if as_one and source.language == "cuda" else index] += source.translation_unit(root)
    units = []
    for index, text in texts.items():
        units.append(unpacked[index].folder / f"{MAIN_FILE}_{index}{SUFFIXES[sources[index].language]}")
        units[-1].write_text(text, encoding="utf-8", errors="replace")
    return units, list(dict.fromkeys(f"-I{folder}" for each in unpacked for folder in each.include_dirs))


def has_device_code(unit: Path) -> bool:
    """For one of `write_units`' files."""
    return unit.suffix == SUFFIXES["cuda"]


def last_resorts(folder: Path, simulated: bool) -> list[Path]:
    """Headers for the libraries that are not installed. Programs often include one that they never call."""
    (folder / "absent").mkdir()
    for library in libraries.LIBRARIES:
        for header in library.headers:
            (folder / "absent" / header).touch()
    return [NATIVE / "stand_ins", *[NATIVE / "libraries"] * simulated, folder / "absent"]


def wrapped_by(file: str) -> list[str]:
    """The functions whose calls go to the wrappers that one of our files declares."""
    return re.findall(r"^(?:WATCH\w*\(|\w[\w *]*?\b__wrap_)(\w+)", (NATIVE / file).read_text(), re.MULTILINE)
