"""The Python text of a kernel and its device functions, and LLVM modules that count lines from each decorator."""

from __future__ import annotations

import copy
import dis
import inspect
import textwrap
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from llvmlite import ir as llvm

from hpc_magic.source import MAIN_FILE, Header

_IDLE = ("RESUME", "NOP", "LOAD_CONST", "RETURN_CONST", "RETURN_VALUE")


class Text(NamedTuple):
    """A function of the user's, which starts on `first_line` of `path`."""

    name: str
    path: str
    first_line: int
    code: str

    def holds(self, path: str, line: int) -> bool:
        return path == self.path and 0 <= line - self.first_line <= self.code.count("\n")

    @property
    def header(self) -> Header:
        """As a device function, which messages cite by its name."""
        key = f"{zlib.crc32(repr(self).encode()):08x}.py"
        return Header(key, self.name, self.code, key)


def text_of(function: Callable[..., Any]) -> Text | None:
    """None for Numba's own functions, and for those that were made from a string."""
    if (function.__module__ or "").partition(".")[0] in ("numba", "numba_cuda"):
        return None
    code = function.__code__
    try:
        found, first_line = inspect.getsourcelines(code)
    except OSError:
        return None
    return Text(function.__name__, code.co_filename, first_line, textwrap.dedent("".join(found)).rstrip("\n"))


def does_nothing(function: Callable[..., Any]) -> bool:
    """Such a function needs no lines, and Numba's search for them fails if it has only a docstring."""
    return all(each.opname in _IDLE for each in dis.get_instructions(function))


def texts_in(modules: Iterable[Any]) -> list[Text]:
    """Of the functions that `hooks` has seen compiled into these modules."""
    return list(dict.fromkeys(each.hpc_text for each in modules if hasattr(each, "hpc_text")))


def renumbered(module: Any, is_main: bool, has_variables: bool) -> str:
    """A module's IR, citing our names for its files. The module stays as it is, since Numba keeps it."""
    twin = copy.copy(module)
    # Nothing on a GPU uses a function's environment, and it would be listed among the arrays.
    twin.globals = {name: each for name, each in module.globals.items() if not name.startswith("_ZN08NumbaEnv")}
    text: Text | None = getattr(module, "hpc_text", None)
    changes: dict[str, Any] = {"emissionKind": llvm.DIToken("FullDebug" if has_variables else "DebugDirectivesOnly")}
    if text:
        changes |= {"directory": "", "filename": MAIN_FILE if is_main else text.header.key}
    twin.metadata = [_changed(node, changes, text.first_line - 1 if text else 0) for node in module.metadata]
    return str(twin)


def _changed(node: Any, changes: dict[str, Any], lines_before: int) -> Any:
    if not isinstance(node, llvm.DIValue):
        return node
    twin = copy.copy(node)
    twin.operands = tuple(
        (key, max(value - lines_before, 0) if key in ("line", "scopeLine") else changes.get(key, value))
        for key, value in node.operands
    )
    twin._clear_string_cache()
    return twin
