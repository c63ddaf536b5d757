"""The declaration that a puzzle's kernel must have, in a form that suits both CUDA and OpenCL."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hpc_magic.errors import ArgumentError

LANGUAGES = ("cuda", "opencl")
_DTYPES = {
    "float": "f4", "double": "f8", "int": "i4", "unsigned int": "u4", "unsigned": "u4",
    "short": "i2", "unsigned short": "u2", "signed char": "i1", "unsigned char": "u1",
}  # fmt: skip
_PROTOTYPE = re.compile(r"(?:void )?([A-Za-z_]\w*) ?\((.+)\) ?;?", re.ASCII)
_DECORATION = re.compile(r"\b(?:__global__|__global|__kernel|__restrict__|restrict)\b")
_PARAMETER = re.compile(rf"(const )?({'|'.join(_DTYPES)})( ?\* ?| )([A-Za-z_]\w*)", re.ASCII)


class Slot(NamedTuple):
    """One parameter."""

    name: str
    type: str
    pointer: bool
    const: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its value, or of its elements."""
        return np.dtype(_DTYPES[self.type])

    def spelled(self, language: str) -> str:
        """As a kernel declares it."""
        space = "__global " if self.pointer and language == "opencl" else ""
        return f"{space}{'const ' * self.const}{self.type}{'*' * self.pointer} {self.name}"


@dataclass(frozen=True)
class Prototype:
    """A kernel's name and parameters."""

    name: str
    slots: tuple[Slot, ...]

    @classmethod
    def parse(cls, text: str) -> Prototype:
        """Read `name(const float* x, float* out, int n)`, or a whole declaration in either language."""
        plain = re.sub(r"(\w+)\s*\[\s*\]", r"* \1", _DECORATION.sub("", str(text)))
        whole = _PROTOTYPE.fullmatch(" ".join(plain.split()))
        if whole is None:
            raise ArgumentError(f"A puzzle's kernel is declared as in 'twice(float* x, int n)', not as {text!r}.")
        slots: dict[str, Slot] = {}
        for part in map(str.strip, whole[2].split(",")):
            match = _PARAMETER.fullmatch(part)
            if match is None:
                raise ArgumentError(
                    f"A puzzle cannot have the parameter {part!r}. Each is a named value of, or pointer to, one of "
                    f"{', '.join(_DTYPES)}, with no qualifier but a leading const."
                )
            if match[4] in slots:
                raise ArgumentError(f"{whole[1]} has two parameters named {match[4]}.")
            slots[match[4]] = Slot(match[4], match[2], "*" in match[3], bool(match[1]))
        return cls(whole[1], tuple(slots.values()))

    def spelled(self, language: str) -> str:
        """The kernel's first line, without the brace."""
        if language not in LANGUAGES:
            raise ArgumentError(f"Puzzles are solved in {' or '.join(LANGUAGES)}, not in {language!r}.")
        marker = "__global__" if language == "cuda" else "__kernel"
        return f"{marker} void {self.name}({', '.join(slot.spelled(language) for slot in self.slots)})"
