"""Straight-line kernel code, written with Python's operators. A dialect spells each primitive."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from hpc_magic.errors import Unsupported

DType: TypeAlias = np.dtype[Any]
BOOL = np.dtype(bool)
THREADS = 256
_DEVICE_TYPES = ("bool", "int32", "uint32", "float32", "int64", "uint64", "float64")
_COMPARISONS = ("<", "<=", "==")
_TESTS = ("isnan", "isinf")


def unsigned(dtype: DType) -> DType:
    """The unsigned integer of the same width."""
    return np.dtype(f"u{dtype.itemsize}")


def _operator(symbol: str) -> Callable[[Term, Any], Term]:
    return lambda self, other: self.code.binary(symbol, self, self.like(other))


@dataclass(frozen=True, eq=False)
class Term:
    """A variable of the kernel. Operands have one type, and a Python number takes that of the other."""

    code: Code
    name: str
    dtype: DType

    __add__, __sub__, __mul__ = _operator("+"), _operator("-"), _operator("*")
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lt__, __le__, equals = _operator("<"), _operator("<="), _operator("==")
    # For integers these are C's, and are only given operands for which C defines them.
    __truediv__, __lshift__, __rshift__ = _operator("/"), _operator("<<"), _operator(">>")

    def __gt__(self, other: Any) -> Term:
        return self.like(other) < self

    def __ge__(self, other: Any) -> Term:
        return self.like(other) <= self

    def __invert__(self) -> Term:
        return self.code.assign(self.dtype, f"{'!' if self.dtype == BOOL else '~'}{self}")

    def __str__(self) -> str:
        return self.name

    def like(self, value: Any) -> Term:
        """`value` as a term of this one's type."""
        return value if isinstance(value, Term) else self.code.literal(value, self.dtype)

    def call(self, function: str, *others: Term) -> Term:
        """A function of C's math library."""
        result = BOOL if function in _TESTS else self.dtype
        return self.code.assign(result, self.code.spell_call(function, self, *others))

    def select(self, if_true: Any, if_false: Any) -> Term:
        """One of two values, of which at least one is a term, by this condition."""
        model = if_true if isinstance(if_true, Term) else if_false
        return self.code.assign(model.dtype, self.code.spell_select(self, model.like(if_true), model.like(if_false)))

    def convert(self, dtype: DType) -> Term:
        """The value in another type. Integers wrap, and a float must fit."""
        if {self.dtype.kind, dtype.kind} == {"i", "u"}:
            # Width first, then sign: naga's u64(-1i) does not extend the sign.
            return self.convert(np.dtype(f"{self.dtype.kind}{dtype.itemsize}")).view(dtype)
        return self if dtype == self.dtype else self.code.assign(dtype, self.code.spell_conversion(self, dtype))

    def view(self, dtype: DType) -> Term:
        """The same bits as another type."""
        return (
            self if dtype == self.dtype else self.code.assign(dtype, self.code.spell_view(self.name, self.dtype, dtype))
        )


class Code(ABC):
    """The statements that compute one element from `x`, and the constants that they read.

    The user's numbers travel in an array of words, so that one compiled kernel serves all their values.
    """

    language: str

    def __init__(self, device_id: str) -> None:
        self.device_id = device_id
        self.statements: list[str] = []
        self.words = [0, 0]
        """The first two are zeros that no compiler can see through."""
        self.may_refuse = False
        self.types_used: set[DType] = set()
        self._known: dict[tuple[DType, str], Term] = {}

    def assign(self, dtype: DType, expression: str) -> Term:
        """A variable with this value."""
        if (dtype, expression) not in self._known:
            self.require(dtype)
            term = self._known[dtype, expression] = Term(self, f"v{len(self._known)}", dtype)
            self.statements.append(self.spell_assignment(term, expression))
        return self._known[dtype, expression]

    def require(self, dtype: DType) -> None:
        """Raise unless kernels can have this type."""
        if dtype.name not in _DEVICE_TYPES:
            raise Unsupported(
                f"apply() cannot compute with {dtype} on {self.device_id}, only with {', '.join(_DEVICE_TYPES)}. "
                "Convert to one of those, or compute on the host: hpc.array(buffer).apply(...)."
            )
        self.types_used.add(dtype)

    def binary(self, symbol: str, left: Term, right: Term) -> Term:
        """An operator's result. Signed integers wrap, since they go through the unsigned type."""
        dtype = left.dtype
        if dtype.kind == "i" and symbol in ("+", "-", "*", "<<"):
            return self.binary(symbol, left.view(unsigned(dtype)), right.view(unsigned(dtype))).view(dtype)
        return self.assign(BOOL if symbol in _COMPARISONS else dtype, self.spell_binary(symbol, left, right))

    def constant(self, value: Any, dtype: DType) -> Term:
        """One of the user's numbers, which is read at run time."""
        self.require(dtype)
        with np.errstate(all="ignore"):
            number = np.asarray(value).astype(dtype).reshape(1)
        words = []
        for word in (number.astype("u4") if dtype == BOOL else number.view("u4")).tolist():
            words.append(self.assign(np.dtype("u4"), f"constants[{len(self.words)}]"))
            self.words.append(word)
        if dtype == BOOL:
            return words[0].equals(1)
        low, *high = (word.convert(unsigned(dtype)) for word in words)
        return (low | high[0] << 32 if high else low).view(dtype)

    def literal(self, value: Any, dtype: DType) -> Term:
        """A number that is part of the code."""
        self.require(dtype)
        if dtype == BOOL:
            return self.assign(dtype, "true" if value else "false")
        bits = np.array(value, dtype).view(unsigned(dtype)).item()
        return self.assign(unsigned(dtype), self.spell_unsigned(bits, unsigned(dtype))).view(dtype)

    def refuse_if(self, condition: Term) -> None:
        """Tell the host that NumPy would have raised."""
        self.may_refuse = True
        self.statements.append(f"if ({condition}) {{ refused[0] = 1u; }}")

    @abstractmethod
    def spell_assignment(self, term: Term, expression: str) -> str:
        """The declaration of a variable."""

    @abstractmethod
    def spell_unsigned(self, value: int, dtype: DType) -> str:
        """An unsigned number."""

    @abstractmethod
    def spell_binary(self, symbol: str, left: Term, right: Term) -> str:
        """An operator, rounded once as IEEE 754 says."""

    @abstractmethod
    def spell_call(self, function: str, *operands: Term) -> str:
        """A function of C's math library."""

    @abstractmethod
    def spell_select(self, condition: Term, if_true: Term, if_false: Term) -> str:
        """A choice."""

    @abstractmethod
    def spell_conversion(self, term: Term, dtype: DType) -> str:
        """A conversion between numeric types."""

    @abstractmethod
    def spell_view(self, name: str, source: DType, target: DType) -> str:
        """A reinterpretation of bits."""

    @abstractmethod
    def stored_as(self, dtype: DType) -> DType:
        """The element type of the kernel's array for data of this type."""

    @abstractmethod
    def kernel(self, given: DType, result: Term) -> str:
        """The source of `apply(count, constants, source, result)`, with `refused` last if it `may_refuse`."""

    def threads(self, count: int, result: DType) -> tuple[int, int]:
        """The launch's size for `count` elements."""
        return count, 1
