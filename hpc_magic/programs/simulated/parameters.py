"""A kernel's parameters as the source names them, so that a fault can say `x[1000]`.

Only messages depend on this, so a parameter that cannot be read simply has no name.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from hpc_magic.source import Source, bare_name, without_comments

_SIZES = {
    "bool": 1, "char": 1, "short": 2, "int": 4, "long": 8, "longlong": 8, "float": 4, "double": 8,
    "__half": 2, "__half2": 4, "__nv_bfloat16": 2, "__nv_bfloat162": 4,
}  # fmt: skip


@dataclass(frozen=True)
class Parameter:
    """`itemsize` is that of what a pointer points at, or 0 if unknown."""

    name: str
    is_pointer: bool
    itemsize: int


def describe(demangled: str, count: int, source: Source) -> tuple[str, list[Parameter]]:
    """The name of a kernel with `count` parameters, and those parameters."""
    head, _, tail = demangled.removeprefix("void ").replace("(anonymous namespace)::", "").partition("(")
    declared = _declared_parameters(bare_name(head), count, source)
    names = [_declared_name(text) for text in declared] or [""] * count
    # A mangled name has the types with their typedefs resolved; an extern "C" one has none.
    types = _split(tail)
    if len(types) != count:
        types = [re.sub(r"\w+\s*$", "", text) for text in declared] or [""] * count
    return head, [
        Parameter(name or f"argument {index + 1}", "*" in type, _itemsize(type))
        for index, (name, type) in enumerate(zip(names, types, strict=True))
    ]


def _declared_parameters(name: str, count: int, source: Source) -> list[str]:
    code = without_comments("\n".join([source.text, *(header.code for header in source.headers)]))
    found = (_split(code[match.end() :]) for match in re.finditer(rf"__global__[^;{{]*?\b{re.escape(name)}\s*\(", code))
    return next((texts for texts in reversed(list(found)) if len(texts) == count), [])


def _split(text: str) -> list[str]:
    """The comma-separated items before the bracket that closes a list."""
    items, depth, start = [], 0, 0
    for mark in re.finditer(r"[(\[<,>\])]", text):
        depth += (mark[0] in "([<") - (mark[0] in ")]>")
        if depth < 0 or (depth == 0 and mark[0] == ","):
            items.append(text[start : mark.start()])
            start = mark.end()
        if depth < 0:
            break
    return items


def _declared_name(declaration: str) -> str:
    words = re.findall(r"[A-Za-z_]\w*", re.sub(r"\[.*?\]|=.*", "", declaration))
    return words[-1] if len(words) > 1 else ""


def _itemsize(type: str) -> int:
    element = re.sub(r"\b(?:const|volatile|unsigned|signed|__restrict__|restrict)\b|\s", "", type).removesuffix("*")
    if "*" in element and "(" not in element:
        return 8
    if vector := re.fullmatch(r"u?([a-z]+)([1-4])", element):
        return _SIZES.get(vector[1], 0) * int(vector[2])
    return _SIZES.get(element, 0)
