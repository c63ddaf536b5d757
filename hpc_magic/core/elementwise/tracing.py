"""Calls the user's function once, on a stand-in that records each operation. NumPy itself decides every dtype."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from hpc_magic.core.dtypes import plain_dtype
from hpc_magic.errors import ArgumentError, Unsupported

MAX_STEPS = 2000
UFUNCS = frozenset({
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "power", "negative", "positive",
    "absolute", "fabs", "sign", "square", "minimum", "maximum", "floor", "ceil", "trunc", "rint",
    "sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "isnan", "isinf", "isfinite",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal",
    "logical_and", "logical_or", "logical_xor", "logical_not",
    "bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift",
})  # fmt: skip
NEGATIVE_POWER = "NumPy refuses integers to negative integer powers. Convert with astype(np.float32) first."
_KNOWN = f"It knows Python's operators, astype, and NumPy's where, clip, round, {', '.join(sorted(UFUNCS))}."


@dataclass(frozen=True, eq=False)
class Step:
    """One operation. An operand is an earlier step, or a number as the user gave it."""

    name: str
    dtype: np.dtype[Any]
    operands: tuple[Any, ...] = ()
    function: Callable[..., Any] | None = None

    def sample(self) -> Any:
        """Its value where every earlier step gives 1."""
        assert self.function is not None
        return _sample(self.function, self.operands)


@dataclass(frozen=True)
class Expression:
    """The input, then every step that the result needs, in order."""

    steps: tuple[Step, ...]
    result: Step

    @property
    def dtype(self) -> np.dtype[Any]:
        """The result's."""
        return self.result.dtype

    def evaluate(self, values: NDArray[Any]) -> Any:
        """The result for a flat array, by NumPy."""
        known = {self.steps[0]: values}
        for step in self.steps[1:]:
            assert step.function is not None
            operands = [known[each] if isinstance(each, Step) else each for each in step.operands]
            if step.name == "power" and step.dtype.kind == "i" and np.any(operands[1] < 0):
                raise ArgumentError(NEGATIVE_POWER)
            known[step] = step.function(*operands)
        return known[self.result]


def trace(function: Callable[[Any], Any], dtype: np.dtype[Any]) -> Expression:
    """What `function` does to an array of `dtype`."""
    if not callable(function):
        raise ArgumentError(f"apply() takes a function, such as lambda x: x * 2, not a {type(function).__name__}.")
    if dtype.kind not in "biufc":
        raise ArgumentError(f"apply() works on numbers, but this buffer holds {dtype}. Write a kernel for it.")
    if isinstance(function, np.ufunc) and function.nin != 1:
        raise ArgumentError(f"np.{function.__name__} takes {function.nin} arguments. Wrap it in a lambda of one.")
    steps = [Step("input", dtype)]
    returned = function(Element(steps[0], steps))
    if _is_number(returned):
        returned = _record(steps, "positive", np.asarray, [np.asarray(returned)[()]])
    if not isinstance(returned, Element) or returned._steps is not steps:
        raise ArgumentError(
            f"The function given to apply() must return one expression of its argument, not {returned!r:.60}."
        )
    needed = {steps[0], returned._step}
    for step in reversed(steps):
        if step in needed:
            needed.update(each for each in step.operands if isinstance(each, Step))
    return Expression(tuple(step for step in steps if step in needed), returned._step)


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.shape == () and value.dtype.kind in "biufc"
    return isinstance(value, int | float | complex)


def _sample(function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    with np.errstate(all="ignore"):
        return function(*(np.ones(1, each.dtype) if isinstance(each, Step) else each for each in operands))


def _record(steps: list[Step], name: str, function: Callable[..., Any], given: list[Any]) -> Element:
    if len(steps) > MAX_STEPS:
        raise Unsupported(f"apply() takes up to {MAX_STEPS} operations, and it unrolls loops. Write a kernel instead.")
    operands = tuple(_operand(steps, each) for each in given)
    try:
        dtype = plain_dtype(_sample(function, operands).dtype)
    except (TypeError, ValueError, OverflowError) as error:
        described = " and ".join(str(each.dtype) if isinstance(each, Step) else f"{each!r:.40}" for each in operands)
        raise ArgumentError(
            f"apply(): NumPy refuses {name} of {described}: {str(error).rstrip('.')}. Convert with astype first."
        ) from None
    steps.append(Step(name, dtype, operands, function))
    return Element(steps[-1], steps)


def _operand(steps: list[Step], value: Any) -> Any:
    if isinstance(value, Element) and value._steps is steps:
        return value._step
    if not _is_number(value):
        raise Unsupported(
            f"apply() combines one buffer with single numbers, but got a {type(value).__name__}. "
            "For several arrays, write a kernel."
        )
    return value[()] if isinstance(value, np.ndarray) else value


def _unary(name: str, function: Callable[[Any], Any]) -> Callable[[Element], Element]:
    return lambda self: _record(self._steps, name, function, [self])


def _binary(name: str, function: Callable[[Any, Any], Any]) -> Callable[[Element, Any], Any]:
    return lambda self, other: _record(self._steps, name, function, [self, other])


def _operators(name: str, function: Callable[[Any, Any], Any]) -> tuple[Callable[[Element, Any], Any], ...]:
    """The methods for `x + y`, `y + x` and `x += y`."""

    def in_place(self: Element, other: Any) -> Element:
        result = _record(self._steps, name, function, [self, other])
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise ArgumentError(f"apply(): NumPy cannot {name} in place, since {result.dtype} is no {self.dtype}.")
        self._step = result.astype(self.dtype)._step
        return self

    return _binary(name, function), lambda self, other: _record(self._steps, name, function, [other, self]), in_place


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **named: Any) -> NoReturn:
        raise Unsupported(f"apply() cannot trace {message}")

    return refuse


class _NoSuchAttribute(Unsupported, AttributeError):
    """An `AttributeError` too, since libraries ask with `hasattr`."""


class Element:
    """Stands for every element of the buffer at once."""

    def __init__(self, step: Step, steps: list[Step]) -> None:
        self._step = step
        self._steps = steps

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type."""
        return self._step.dtype

    def astype(self, dtype: Any, *, copy: bool = True) -> Element:
        """As NumPy's. `copy` makes no difference to one element."""
        target = plain_dtype(dtype)
        if target.kind not in "biufc":
            raise ArgumentError(f"apply() works on numbers, so it cannot convert to {target}.")
        return _record(self._steps, "astype", operator.methodcaller("astype", target), [self])

    def clip(self, min: Any = None, max: Any = None) -> Any:
        """As NumPy's, which ignores a Python integer bound that the type cannot reach."""
        limits = np.iinfo(self.dtype) if self.dtype.kind in "iu" else None
        result: Any = self.astype(self.dtype)
        if min is not None and not (limits and type(min) is int and min <= limits.min):
            result = np.maximum(result, min)
        if max is not None and not (limits and type(max) is int and max >= limits.max):
            result = np.minimum(result, max)
        return result

    def round(self, decimals: int = 0) -> Element:
        """As NumPy's, to whole numbers only."""
        if decimals:
            raise Unsupported("apply() rounds to whole numbers only. Scale first, as in np.rint(x * 100) / 100.")
        return self.astype(self.dtype) if self.dtype.kind in "iu" else _record(self._steps, "rint", np.rint, [self])

    __add__, __radd__, __iadd__ = _operators("add", operator.add)
    __sub__, __rsub__, __isub__ = _operators("subtract", operator.sub)
    __mul__, __rmul__, __imul__ = _operators("multiply", operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide", operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide", operator.floordiv)
    __mod__, __rmod__, __imod__ = _operators("remainder", operator.mod)
    __pow__, __rpow__, __ipow__ = _operators("power", operator.pow)
    __and__, __rand__, __iand__ = _operators("bitwise_and", operator.and_)
    __or__, __ror__, __ior__ = _operators("bitwise_or", operator.or_)
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor", operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift", operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift", operator.rshift)
    __lt__ = _binary("less", operator.lt)
    __le__ = _binary("less_equal", operator.le)
    __gt__ = _binary("greater", operator.gt)
    __ge__ = _binary("greater_equal", operator.ge)
    __eq__ = _binary("equal", operator.eq)
    __ne__ = _binary("not_equal", operator.ne)
    __neg__ = _unary("negative", operator.neg)
    __pos__ = _unary("positive", operator.pos)
    __abs__ = _unary("absolute", operator.abs)
    __invert__ = _unary("invert", operator.invert)

    __bool__ = _refusal(
        "`if`, `and`, `or`, `not`, min(), max() or a chained comparison, since each needs one answer for all "
        "elements. Use np.where(condition, a, b), &, |, ~, np.minimum or np.maximum."
    )
    __float__ = __int__ = __complex__ = __index__ = __round__ = __trunc__ = __array__ = _refusal(
        "a conversion to one number or array, as by float(x), round(x), math.sqrt(x), np.float32(x) or table[x]. "
        "Use NumPy's functions, such as np.sqrt(x), and x.astype(np.float32)."
    )
    __getitem__ = __setitem__ = __iter__ = __len__ = __matmul__ = __rmatmul__ = _refusal(
        "indexing, len(), @ or a loop over the array: the function sees one element. "
        "In place of a mask, use np.where(condition, a, b); for neighbours, write a kernel."
    )

    def __divmod__(self, other: Any) -> tuple[Element, Element]:
        return self // other, self % other

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Element:
        name = ufunc.__name__
        if method != "__call__" or name not in UFUNCS or getattr(np, name) is not ufunc:
            spelled = name if method == "__call__" else f"{name}.{method}"
            raise Unsupported(f"apply() cannot trace {spelled}. {_KNOWN}")
        if options:
            raise Unsupported(f"apply() cannot trace np.{name} with {next(iter(options))}=. Use astype or np.where.")
        return _record(self._steps, name, ufunc, list(inputs))

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if function is np.where and len(args) == 3:
            return _record(self._steps, "where", np.where, list(args))
        named = {name.removeprefix("a_"): value for name, value in named.items()}
        if args and args[0] is self:
            if function is np.clip and len(args) <= 3 and named.keys() <= {"min", "max"}:
                return self.clip(*args[1:], **named)
            if function in (np.round, np.around) and len(args) <= 2 and named.keys() <= {"decimals"}:
                return self.round(*args[1:], **named)
        raise Unsupported(f"apply() cannot trace this call of np.{function.__name__}. {_KNOWN}")

    def __getattr__(self, name: str) -> NoReturn:
        raise _NoSuchAttribute(f"apply() cannot trace .{name}: the function sees one element. {_KNOWN}")

    def __repr__(self) -> str:
        return f"<each {self.dtype} element>"
