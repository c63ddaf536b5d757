"""Kernel cells that IPython would take for Python: mends those whose meaning is plain, and explains the others."""

from __future__ import annotations

import re
import sys
from typing import Any

_MAGIC = re.compile(r"[\s\ufeff]*%%(?:cuda|opencl|wgsl|cu)(?:\s|$)")
_COMMENT_OR_BLANK = re.compile(r"[\s\ufeff]*(?:#|//|$)")
_DIRECTIVE = re.compile(r"\s*#(?:include|define|undef|pragma|if|ifdef|ifndef|else|endif)\b")
_CHEVRONS = re.compile(r"(\w+)\s*<<<(.*?)>>>")


def magic_first(lines: list[str]) -> list[str]:
    """Move a kernel magic above the comments and blank lines before it. The source keeps its line numbers."""
    for index, line in enumerate(lines):
        if match := _MAGIC.match(line):
            before = [each if _DIRECTIVE.match(each) else "\n" for each in lines[:index]]
            return [line[match[0].index("%") :].rstrip("\r\n") + "\n", *before, *lines[index + 1 :]]
        if not _COMMENT_OR_BLANK.match(line):
            break
    return lines


def explain_syntax_error(namespace: dict[str, Any], cell: str) -> None:
    """If a cell that is no Python holds a kernel, say what it lacks, and stop its old code from running."""
    from hpc_magic.notebook import binding
    from hpc_magic.source import language_of

    if language := language_of(cell):
        binding.unbind(namespace, cell, language, None)
        cure = f"A kernel needs a cell of its own, with %%{language} (two percent signs) on its first line."
    elif launch := _CHEVRONS.search(cell):
        cure = f"In Python a launch is written {launch[1]}[{launch[2]}](...)."
    else:
        return
    print(cure, file=sys.stderr)
