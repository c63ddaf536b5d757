"""PTX that another compiler has made, in place of a source that we compile."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from hpc_magic.compilers import sass
from hpc_magic.compilers.compiled import Compiled
from hpc_magic.ptx import parser, printer
from hpc_magic.ptx.declarations import Declarations
from hpc_magic.ptx.syntax import Declaration, Document, File, Item, Loc, Routine, Statement


class Overriding(Declarations):
    """They win over the PTX's own debug information, whose parameters are another language's."""

    def __or__(self, other: Declarations) -> Declarations:
        return Overriding({**other.variables, **self.variables}, {**other.parameters, **self.parameters})


@dataclass(frozen=True, eq=False)
class Ready:
    """Its lines cite `source.MAIN_FILE` and the keys of its source's headers."""

    compiled: Compiled
    unoptimised: Callable[[], Compiled] | None = None
    """Gives the build that stands for `-G`. It has the same entries."""
    written_in: str = "python"

    def build(self, options: Collection[str]) -> Compiled:
        """The build that these compiler options ask for."""
        return self.unoptimised() if self.unoptimised and "-G" in options else self.compiled

    def assembled(self, arch: int, options: tuple[str, ...]) -> Compiled:
        """With a cubin for `sm_<arch>`, and the assembler's log."""
        text = printer.text_of(Document(list(_for_assembler(parser.parse(self.compiled.ptx)))))
        log, cubin = sass.assemble_text(text, arch, ("-lineinfo", *options))
        return dataclasses.replace(self.compiled, log=log, cubin=cubin)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only this process's simulator asks for the other build."""
        return Ready, (self.compiled, None, self.written_in)


def _for_assembler(document: Document) -> Iterator[Item]:
    """The text goes inside a file of NVRTC's, which has a header, and takes the file number 1."""
    for item in document.items:
        if isinstance(item, File):
            yield File(item.number + 1, item.path)
        elif isinstance(item, Routine):
            item.body = [_with_next_file(each) for each in item.body]
            yield item
        elif isinstance(item, Declaration):
            yield item


def _with_next_file(statement: Statement) -> Statement:
    if not isinstance(statement, Loc):
        return statement
    return Loc(statement.position._replace(file=statement.position.file + 1))
