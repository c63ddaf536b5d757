"""The one reader of nvcc's command line: which words make an option, and what it is called."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# Each short name, with its long one.
_WITH_A_VALUE = {
    "-o": "--output-file", "-x": "--x", "-m": "--machine", "-t": "--threads", "-std": "--std", "-O": "--optimize",
    "-D": "--define-macro", "-U": "--undefine-macro", "-I": "--include-path", "-isystem": "--system-include",
    "-include": "--pre-include", "-L": "--library-path", "-l": "--library", "-optf": "--options-file",
    "-arch": "--gpu-architecture", "-code": "--gpu-code", "-gencode": "--generate-code",
    "-ccbin": "--compiler-bindir", "-rdc": "--relocatable-device-code", "-cudart": "--cudart",
    "-default-stream": "--default-stream", "-maxrregcount": "--maxrregcount", "-fmad": "--fmad", "-ftz": "--ftz",
    "-prec-div": "--prec-div", "-prec-sqrt": "--prec-sqrt", "-diag-suppress": "--diag-suppress",
    "-Xcompiler": "--compiler-options", "-Xlinker": "--linker-options", "-Xptxas": "--ptxas-options",
    "-Xnvlink": "--nvlink-options", "-Xarchive": "--archive-options", "-Xcudafe": "--cudafe-options",
    "-Werror": "--Werror",
    "-run-args": "--run-args", "-MF": "--dependency-output", "-MT": "--dependency-target-name",
}  # fmt: skip
_SWITCHES = {
    "-c": "--compile", "-dc": "--device-c", "-dlink": "--device-link", "-link": "--link", "-lib": "--lib",
    "-shared": "--shared", "-run": "--run", "-ptx": "--ptx", "-cubin": "--cubin", "-fatbin": "--fatbin",
    "-E": "--preprocess", "-dryrun": "--dryrun", "-keep": "--keep", "-v": "--verbose", "-w": "--disable-warnings",
    "-g": "--debug", "-G": "--device-debug", "-lineinfo": "--generate-line-info", "-res-usage": "--resource-usage",
    "-src-in-ptx": "--source-in-ptx", "-lto": "--lto", "-ltoir": "--ltoir", "-ldir": "--libdevice-directory",
    "-use_fast_math": "--use_fast_math", "-restrict": "--restrict", "-extended-lambda": "--extended-lambda",
    "-expt-extended-lambda": "--expt-extended-lambda", "-expt-relaxed-constexpr": "--expt-relaxed-constexpr",
    "-extra-device-vectorization": "--extra-device-vectorization",
    "-allow-unsupported-compiler": "--allow-unsupported-compiler",
    "-forward-unknown-to-host-compiler": "--forward-unknown-to-host-compiler",
}  # fmt: skip
_SHORT_NAMES = {
    spelling: short
    for short, long in (_WITH_A_VALUE | _SWITCHES).items()
    for spelling in (short, f"-{short}", long, long[1:])
}
_RUN_TOGETHER = re.compile(r"(-[DUILlO])(.+)|(-[mt])(\d+)", re.DOTALL)


class Option(NamedTuple):
    """`name` is the short one. It is the word itself for an option that is not in our table, and empty for a file.

    `value` is None for a switch, and where the line ends before it. `words` are as they were given.
    """

    name: str
    value: str | None
    words: tuple[str, ...]

    @property
    def lacks_value(self) -> bool:
        return self.value is None and self.name in _WITH_A_VALUE

    @property
    def items(self) -> list[str]:
        """The value as a list, such as the arguments for another tool."""
        return [item for item in re.split(r"[,\s]+", self.value or "") if item]

    @property
    def asks_for_usage(self) -> bool:
        """Whether it has the assembler say what each kernel uses."""
        return self.name == "-res-usage" or (self.name == "-Xptxas" and bool({"-v", "--verbose"} & set(self.items)))


def read(given: Iterable[str]) -> Iterator[Option]:
    """Every word is in exactly one option."""
    words = iter(given)
    for word in words:
        spelling, equals, value = word.partition("=")
        name = _SHORT_NAMES.get(spelling)
        if name in _WITH_A_VALUE and not equals:
            following = next(words, None)
            yield Option(name, following, (word,) if following is None else (word, following))
        elif name is not None:
            yield Option(name, value if equals else None, (word,))
        elif joined := _RUN_TOGETHER.fullmatch(word):
            yield Option(joined[1] or joined[3], joined[2] or joined[4], (word,))
        else:
            yield Option(word, None, (word,)) if word.startswith("-") else Option("", word, (word,))


def with_host_options(given: Iterable[str]) -> Iterator[Option]:
    """The same, with those for the host's compiler in the place of `-Xcompiler`."""
    for option in read(given):
        if option.name != "-Xcompiler":
            yield option
        else:  # The host's -Werror, unlike nvcc's, takes no value.
            yield from read(item for item in option.items if item != "-Werror")
