"""The shapes of a source's arrays, which PTX knows only as so many bytes.

Debug information has them, except for shared arrays in NVRTC's. So they are also read from the text, where a guess
counts only if it accounts for the array's size.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hpc_magic.compilers import dwarf, dwarf_types
from hpc_magic.source import Source, bare_name, without_comments

_SIZES = {
    "bool": 1, "char": 1, "short": 2, "half": 2, "__half": 2, "__nv_bfloat16": 2, "int": 4, "unsigned": 4,
    "float": 4, "long": 8, "double": 8, "size_t": 8,
}  # fmt: skip
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.floordiv,
    ast.Mod: operator.mod, ast.LShift: lambda a, b: a << min(b, 64), ast.RShift: operator.rshift,
}  # fmt: skip
_DEFINITIONS = (
    r"#\s*define\s+(?P<name>\w+)[ \t]+(?P<value>[^\n]+)",
    r"\b(?:const|constexpr|using)\b[\w \t]*?\b(?P<name>\w+)\s*=\s*(?P<value>[^;,{]+)",
    r"\btypedef\s+(?P<value>[\w ]+?)\s+(?P<name>\w+)\s*;",
)
_ARRAY = re.compile(r"\b(\w+)\s*((?:\[[^\][;]*\]\s*)*)(?=[,;=])")
_VARIABLES = re.compile(r"\b(?:__shared__|__local|local|__device__|__constant__|__constant)\b[^;{}]*[;{]")
_EXPANSIONS, _LONGEST_EXPANSION = 8, 500


class Layout(NamedTuple):
    """A variable's shape, which is () for a scalar, and the bytes of one element."""

    shape: tuple[int, ...]
    itemsize: int


class Declarations:
    """Looks variables up by name. `kernel` may carry template arguments, as in `sum<float, 256>`."""

    def __init__(self, source: Source, kernel: str, debug_ptx: str) -> None:
        self._compiled = _from_debug_information(debug_ptx)
        self._code = without_comments("\n".join([*(header.code for header in source.headers), source.text]))
        self._names = {m["name"]: m["value"] for each in _DEFINITIONS for m in re.finditer(each, self._code)}
        self._names.update(source.defines)
        arguments = kernel.rstrip(">").partition("<")[2]
        short_name = re.escape(bare_name(kernel))
        if template := re.search(rf"template\s*<([^<>]*)>[^;{{}}]*\b{short_name}\s*\(", self._code):
            parameters = re.findall(r"(\w+)\s*(?:=[^,]*)?(?:,|$)", template[1])
            self._names.update(zip(parameters, arguments.split(","), strict=False))

    def layout(self, name: str, nbytes: int) -> Layout | None:
        """The layout of the variable of this name and size. One declared as `name[]` gets the length that fits."""
        for shape, itemsize in [*self._compiled.get(name, ()), *self._written(name, nbytes)]:
            if shape[:1] == (0,) and math.prod(shape[1:]):
                return Layout((nbytes // itemsize // math.prod(shape[1:]), *shape[1:]), itemsize)
            if math.prod(shape) * itemsize == nbytes:
                return Layout(shape, itemsize)
        return None

    def is_extern(self, name: str) -> bool:
        """Whether it is shared memory that the launch sizes."""
        return re.search(rf"\bextern\b[^;{{}}]*\b{re.escape(name)}\s*\[", self._code) is not None

    def _written(self, name: str, nbytes: int) -> Iterator[Layout]:
        for statement in _VARIABLES.findall(self._code):
            for match in _ARRAY.finditer(statement):
                if match[1] != name:
                    continue
                shape = tuple(map(self._number, re.findall(r"\[([^]]*)\]", match[2])))
                itemsize = self._type_size(statement[: match.start()])
                if itemsize and shape and 0 in shape[1:]:
                    shape = (0,)
                if itemsize or (0 not in shape and nbytes >= math.prod(shape)):
                    yield Layout(shape, itemsize or nbytes // math.prod(shape))

    def _expanded(self, text: str, form: str) -> str:
        for _ in range(_EXPANSIONS):
            if len(text) < _LONGEST_EXPANSION:
                text = re.sub(r"\w+", lambda m: form.format(self._names[m[0]]) if m[0] in self._names else m[0], text)
        return text

    def _type_size(self, words: str) -> int:
        """The size of the built-in type that the words name, or 0."""
        text = self._expanded(re.sub(r"\[[^]]*\]|__align__\s*\(.*?\)+", "", words), "{}")
        if "*" in text or "<" in text:
            return 0
        if exact := re.search(r"\bu?int(\d+)_t\b", text):
            return int(exact[1]) // 8
        found = re.findall(rf"\bu?({'|'.join(_SIZES)})(2|4|8|16)?\b", text)
        # In `unsigned short int`, the word that is no plain int decides.
        sizes = [_SIZES[base] * int(lanes or 1) for base, lanes in found]
        return next((size for size in sizes if size != 4), 4 if sizes else 0)

    def _number(self, expression: str) -> int:
        """The value of a constant expression, or 0 if it is not simple arithmetic."""
        text = re.sub(r"\b(\d+)[uUlL]+\b", r"\1", self._expanded(expression, "({})"))
        try:
            return max(_evaluate(ast.parse(text.strip(), mode="eval").body), 0)
        except (SyntaxError, ValueError, ZeroDivisionError, RecursionError):
            return 0


def _evaluate(node: ast.expr) -> int:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_evaluate(node.left), _evaluate(node.right))
    raise ValueError("not simple arithmetic")


@functools.lru_cache(maxsize=8)
def _from_debug_information(ptx: str) -> dict[str, list[Layout]]:
    layouts: dict[str, list[Layout]] = {}
    for entry in dwarf.read(ptx):
        # An address marks a variable in memory; the others are in registers.
        location = entry.attributes.get(dwarf.Attribute.LOCATION)
        if entry.tag == dwarf.Tag.VARIABLE and isinstance(location, bytes) and location.startswith(b"\x03"):
            element, shape, _ = dwarf_types.array_of(entry.type)
            inner = dwarf_types.unqualified(element)[0]
            if itemsize := (inner and inner.get(dwarf.Attribute.BYTE_SIZE)) or dwarf_types.c_type(element).size:
                layouts.setdefault(entry.name, []).append(Layout(shape, itemsize))
    return layouts
