"""WGSL's memory layout rules, and each type as a NumPy dtype with the same offsets."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from hpc_magic.compilers.wgsl.declarations import Declaration
from hpc_magic.compilers.wgsl.tokens import Tokens, spell, split_at_commas
from hpc_magic.signature import CType

Evaluate = Callable[[str], int]
"""Gives the value of an integer expression in the module's scope."""

# A bool cannot be in a binding, but it takes 4 bytes of workgroup memory.
_SCALARS = {
    "f16": "f2", "f32": "f4", "f64": "f8", "i16": "i2", "u16": "u2",
    "i32": "i4", "u32": "u4", "i64": "i8", "u64": "u8", "bool": "u4",
}  # fmt: skip
_SUFFIXES = {"f": "f32", "h": "f16", "i": "i32", "u": "u32"}
_VECTOR_OR_MATRIX = re.compile(r"(?:vec|mat(?P<columns>[234])x)(?P<rows>[234])(?P<suffix>[fhiu]?)")
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]+|0|[1-9][0-9]*)[iu]?")


@dataclass(frozen=True)
class Layout:
    """A type in memory. An array without a length counts as having one element, the least that can be bound."""

    name: str
    kind: Literal["scalar", "vector", "array", "struct"]
    size: int
    align: int
    element: Layout | None = None
    """An array's element, a matrix's column or a vector's lane."""
    count: int = 1
    members: tuple[tuple[str, int, Layout], ...] = ()
    runtime_sized: bool = False
    atomic: bool = field(default=False, compare=False)
    has_attributes: bool = False
    """Whether a member has `@align` or `@size`."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type with the same size and offsets."""
        if self.kind == "scalar":
            return np.dtype(_SCALARS[self.name])
        if self.element is None:
            return _record([(name, offset, member.dtype) for name, offset, member in self.members], self.size)
        item, stride = self.element.dtype, self.size // self.count
        if stride != item.itemsize:  # Only 3-vectors are padded.
            item = _record([(lane, index * item.base.itemsize, item.base) for index, lane in enumerate("xyz")], stride)
        return np.dtype((item.base, (self.count, *item.shape)))

    def as_value(self) -> CType:
        """The type as a uniform takes it."""
        if self.kind == "scalar":
            return CType.scalar(self.name, self.dtype)
        if self.kind == "vector":
            return CType(self.name, "vector", _round_up(self.size, self.align), self.align, self.dtype.base, self.count)
        return CType(self.name, "struct", self.size, self.align, self.dtype)

    def as_pointee(self) -> CType:
        """What the elements of an array must be, for it to be bound as storage of this type."""
        if self.kind == "array" and self.element is not None:
            return self.element.as_pointee()
        if len(self.members) == 1 and self.members[0][2].kind == "array" and self.members[0][2].size == self.size:
            return self.members[0][2].as_pointee()
        if not self.runtime_sized:
            return self.as_value()
        # A header with an array behind it has no one element type, unless all of its numbers are alike.
        scalars = self._scalars()
        return scalars.pop().as_value() if len(scalars) == 1 else CType(self.name, "void", 0, self.align)

    def survives_glsl(self, uniform: bool) -> bool:
        """Whether OpenGL lays it out alike: naga drops layout attributes, and there a uniform's columns are padded."""
        if self.kind == "array" and self.element is not None:
            return not (uniform and self.size // self.count % 16) and self.element.survives_glsl(uniform)
        return not self.has_attributes and all(member.survives_glsl(uniform) for _, _, member in self.members)

    def _scalars(self) -> set[Layout]:
        if self.element is not None:
            return self.element._scalars()
        return {scalar for _, _, member in self.members for scalar in member._scalars()} or {self}


def _record(fields: list[tuple[str, int, np.dtype[Any]]], size: int) -> np.dtype[Any]:
    names, offsets, formats = map(list, zip(*fields, strict=True))
    description: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
    record: np.dtype[Any] = np.dtype(description)
    return record


def _round_up(size: int, align: int) -> int:
    return -(-size // align) * align


def _scalar(name: str) -> Layout:
    size = np.dtype(_SCALARS[name]).itemsize
    return Layout(name, "scalar", size, size)


def _vector(lane: Layout, lanes: int) -> Layout:
    align = lane.size * (2 if lanes == 2 else 4)
    return Layout(f"vec{lanes}<{lane.name}>", "vector", lane.size * lanes, align, lane, lanes)


def _array(name: str, element: Layout, count: int) -> Layout:
    return Layout(name, "array", count * _round_up(element.size, element.align), element.align, element, count)


class Scope:
    """The types and integer constants of one module."""

    def __init__(self, declarations: Mapping[str, Declaration], evaluate: Evaluate) -> None:
        self._declarations = declarations
        self._evaluate = evaluate
        self._structs: dict[str, Layout] = {}

    def integer(self, expression: Tokens) -> int:
        """The value of a constant expression. All but plain numbers are left to the real compiler."""
        text = spell(expression)
        while text in self._declarations and len(self._declarations[text].value) == 1:
            text = self._declarations[text].value[0].text
        literal = _INTEGER.fullmatch(text)
        return int(literal[1], 0) if literal else self._evaluate(text)

    def layout(self, tokens: Tokens) -> Layout:
        """The layout of a type. Raises `LookupError` for one that is not plain data."""
        name, arguments = tokens[0].text, list(split_at_commas(tokens[2:-1]))
        if declaration := self._declarations.get(name):
            return self._struct(declaration) if declaration.keyword == "struct" else self.layout(declaration.value)
        if name in _SCALARS:
            return _scalar(name)
        if name == "atomic":
            return dataclasses.replace(self.layout(arguments[0]), atomic=True)
        if name == "array":
            count = self.integer(arguments[1]) if arguments[1:] else 1
            array = _array(spell(tokens), self.layout(arguments[0]), count)
            return dataclasses.replace(array, runtime_sized=not arguments[1:])
        if shape := _VECTOR_OR_MATRIX.fullmatch(name):
            lane = _scalar(_SUFFIXES[shape["suffix"]]) if shape["suffix"] else self.layout(arguments[0])
            vector = _vector(lane, int(shape["rows"]))
            return _array(spell(tokens), vector, int(shape["columns"])) if shape["columns"] else vector
        raise LookupError(name)

    def _struct(self, declaration: Declaration) -> Layout:
        name = declaration.name.text
        if name not in self._structs:
            members, end, alignment = [], 0, 1
            for member in declaration.members:
                layout = self.layout(member.type)
                align = self._attribute(member, "align", layout.align)
                offset = _round_up(end, align)
                members.append((member.name.text, offset, layout))
                end, alignment = offset + self._attribute(member, "size", layout.size), max(alignment, align)
            self._structs[name] = Layout(
                name,
                "struct",
                _round_up(end, alignment),
                alignment,
                members=tuple(members),
                runtime_sized=members[-1][2].runtime_sized,
                has_attributes=any(each.attributes.keys() & {"align", "size"} for each in declaration.members),
            )
        return self._structs[name]

    def _attribute(self, member: Declaration, name: str, default: int) -> int:
        return self.integer(member.attributes[name][0]) if name in member.attributes else default
