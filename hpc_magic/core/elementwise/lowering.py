"""NumPy's operations in terms of primitives, with the cases that C and WGSL leave open decided as NumPy does."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from hpc_magic.core.elementwise.terms import BOOL, Code, DType, Term, unsigned
from hpc_magic.core.elementwise.tracing import Expression, Step

_RELATIONS: dict[str, Callable[[Term, Term], Term]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Term.equals,
    "not_equal": lambda left, right: ~left.equals(right),
}


def lower(expression: Expression, code: Code) -> Term:
    """Write the expression's statements into `code`, and return the variable with its result."""
    terms = {expression.steps[0]: code.assign(expression.steps[0].dtype, "x")}
    for step in expression.steps[1:]:
        code.require(step.dtype)
        terms[step] = _lower_step(
            step, code, [terms[each] if isinstance(each, Step) else each for each in step.operands]
        )
    return terms[expression.result]


def _lower_step(step: Step, code: Code, operands: list[Any]) -> Term:
    def typed(operand: Any, dtype: DType = step.dtype) -> Term:
        return _cast(operand, dtype) if isinstance(operand, Term) else code.constant(operand, dtype)

    if step.name in _RELATIONS:
        return _compare(step, code, operands, typed)
    if step.name in ("isnan", "isinf", "isfinite"):
        return _classify(step.name, operands[0])
    if step.name == "where":
        return typed(operands[0], BOOL).select(typed(operands[1]), typed(operands[2]))
    if step.name == "power" and not isinstance(operands[1], Term):
        return _constant_power(typed(operands[0]), operands[1])
    family = {"b": _ON_BOOLS, "f": _ON_FLOATS}.get(step.dtype.kind, _ON_INTEGERS)
    return (family.get(step.name) or _ON_ALL[step.name])(*map(typed, operands))


def _cast(term: Term, dtype: DType) -> Term:
    if term.dtype == dtype:
        return term
    if dtype == BOOL:
        return ~term.equals(0)
    if term.dtype == BOOL:
        return term.select(term.code.literal(1, dtype), 0)
    if term.dtype.kind == "f" and dtype.kind != "f":
        return _truncate(term, dtype)
    return term.convert(dtype)


def _truncate(value: Term, dtype: DType) -> Term:
    """NumPy leaves what does not fit to the processor, so a kernel is told what this one gives."""
    signed, limits = np.dtype(f"i{dtype.itemsize}"), np.iinfo(dtype)
    with np.errstate(invalid="ignore"):
        nan, above, below, minus_one = np.array([np.nan, np.inf, -np.inf, -1], value.dtype).astype(dtype).tolist()
    too_high, too_low = value >= float(limits.max + 1), value < float(np.iinfo(signed).min)
    is_nan = value.call("isnan")
    fitting = (too_high | too_low | is_nan).select(0, value)
    if dtype.kind == "i":
        result = fitting.convert(dtype)
    else:
        is_negative = fitting < 0
        wrapped = is_negative.select(fitting, 0).convert(signed).view(dtype) if minus_one else 0
        result = is_negative.select(wrapped, is_negative.select(0, fitting).convert(dtype))
    return is_nan.select(nan, too_high.select(above, too_low.select(below, result)))


def _compare(step: Step, code: Code, operands: list[Any], typed: Callable[[Any, DType], Term]) -> Term:
    relation = _RELATIONS[step.name]
    common = np.result_type(*(each.dtype if isinstance(each, Term) else each for each in operands))
    common = np.dtype("i4") if common == BOOL else common
    if common.kind in "iu":
        limits = np.iinfo(common)
        if any(isinstance(each, int) and not limits.min <= each <= limits.max for each in operands):
            return code.constant(step.sample()[0], BOOL)  # Every element is on the same side of it.
    kinds = [each.dtype.kind if hasattr(each, "dtype") else "" for each in operands]
    if common.kind == "f" and sorted(kinds) == ["i", "u"]:
        # No type holds both, but NumPy compares them exactly: a negative number is below every unsigned one.
        wide = [typed(each, np.dtype(f"{kind}8")) for each, kind in zip(operands, kinds, strict=True)]
        if_negative = bool(getattr(np, step.name)(*(-1 if kind == "i" else 0 for kind in kinds)))
        as_unsigned = relation(*(each.view(np.dtype("u8")) for each in wide))
        return (wide[kinds.index("i")] < 0).select(if_negative, as_unsigned)
    return relation(typed(operands[0], common), typed(operands[1], common))


def _classify(name: str, value: Term) -> Term:
    if value.dtype.kind != "f":
        return value.code.literal(name == "isfinite", BOOL)
    return ~(value.call("isnan") | value.call("isinf")) if name == "isfinite" else value.call(name)


def _constant_power(base: Term, exponent: Any) -> Term:
    if base.dtype.kind != "f":
        result, remaining = base.like(1), int(exponent)
        while remaining:
            result, base, remaining = result * base if remaining & 1 else result, base * base, remaining >> 1
        return result
    # NumPy has the same short cuts.
    if exponent == 2:
        return base * base
    if exponent == 0.5:
        return base.call("sqrt")
    if exponent == -1:
        return base.like(1) / base
    return base if exponent == 1 else base.call("pow", base.code.constant(exponent, base.dtype))


def _integer_power(base: Term, exponent: Term) -> Term:
    if exponent.dtype.kind == "i":
        base.code.refuse_if(exponent < 0)
    dtype, bits = base.dtype, exponent.view(unsigned(base.dtype))
    base = base.view(bits.dtype)
    result = base.like(1)
    for _ in range(dtype.itemsize * 8):
        result, base, bits = (bits & 1).equals(1).select(result * base, result), base * base, bits >> 1
    return result.view(dtype)


def _safe_divisor(divisor: Term) -> Term:
    """1 in place of 0, and of -1, which overflows on the lowest number."""
    is_special = divisor.equals(0) | divisor.equals(-1) if divisor.dtype.kind == "i" else divisor.equals(0)
    return is_special.select(1, divisor)


def _integer_fmod(left: Term, right: Term) -> Term:
    # Not %, whose sign some Vulkan drivers take from the divisor.
    divisor = _safe_divisor(right)
    return left - left / divisor * divisor


def _integer_divmod(left: Term, right: Term) -> tuple[Term, Term]:
    quotient, rest = left / _safe_divisor(right), _integer_fmod(left, right)
    if left.dtype.kind == "i":
        rounded_up = ~rest.equals(0) & ((rest ^ right) < 0)
        quotient = right.equals(-1).select(left.like(0) - left, rounded_up.select(quotient - 1, quotient))
        rest = rounded_up.select(rest + right, rest)
    return right.equals(0).select(0, quotient), rest


def _float_divmod(left: Term, right: Term) -> tuple[Term, Term]:
    """Python's algorithm, which takes the quotient from the exact remainder: 1 // 0.1 is 9."""
    rest = left.call("fmod", right)
    quotient = (left - rest) / right
    signs_differ = ~rest.equals(0) & ((right < 0) ^ (rest < 0))
    quotient = signs_differ.select(quotient - 1, quotient)
    floor = quotient.call("floor")
    floor = (quotient - floor > 0.5).select(floor + 1, floor)
    floor = quotient.equals(0).select(_signed_zero(left / right), floor)
    rest = rest.equals(0).select(_signed_zero(right), signs_differ.select(rest + right, rest))
    return right.equals(0).select(left / right, floor), rest


def _on_bits(value: Term, operation: Callable[[Term, Term], Term]) -> Term:
    """Combine a float's bits with its type's sign bit."""
    bits = value.view(unsigned(value.dtype))
    return operation(bits, bits.like(1 << (value.dtype.itemsize * 8 - 1))).view(value.dtype)


def _signed_zero(value: Term) -> Term:
    return _on_bits(value, operator.and_)


def _shift(value: Term, count: Term, left: bool) -> Term:
    """A count that is negative or too large shifts every bit out."""
    width = value.dtype.itemsize * 8
    in_range = count.view(unsigned(count.dtype)) < width
    count = in_range.select(count, width - 1)
    if left:
        return in_range.select(value << count, 0)
    return value >> count if value.dtype.kind == "i" else in_range.select(value >> count, 0)


def _same(value: Term) -> Term:
    return value


def _library(function: str) -> Callable[..., Term]:
    return lambda first, *others: first.call(function, *others)


def _float_sign(value: Term) -> Term:
    return (value > 0).select(1, (value < 0).select(-1, value.equals(0).select(0, value)))


_Table = dict[str, Callable[..., Term]]
_ON_ALL: _Table = {
    **dict.fromkeys(("positive", "astype", "floor", "ceil", "trunc"), _same),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "square": lambda value: value * value,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
}
_ON_BOOLS: _Table = {
    **dict.fromkeys(("add", "maximum", "logical_or"), operator.or_),
    **dict.fromkeys(("multiply", "minimum", "logical_and"), operator.and_),
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
    "absolute": _same,
}
_ON_INTEGERS: _Table = {
    "negative": lambda value: value.like(0) - value,
    "absolute": lambda value: (value < 0).select(value.like(0) - value, value),
    "sign": lambda value: _cast(value > 0, value.dtype) - _cast(value < 0, value.dtype),
    "minimum": lambda left, right: (left < right).select(left, right),
    "maximum": lambda left, right: (left > right).select(left, right),
    "floor_divide": lambda left, right: _integer_divmod(left, right)[0],
    "remainder": lambda left, right: _integer_divmod(left, right)[1],
    "fmod": _integer_fmod,
    "power": _integer_power,
    "left_shift": functools.partial(_shift, left=True),
    "right_shift": functools.partial(_shift, left=False),
}
_ON_FLOATS: _Table = {
    **{name: _library(name) for name in ("floor", "ceil", "trunc", "rint", "fmod")},
    **{name: _library(name) for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "tanh")},
    **dict.fromkeys(("absolute", "fabs"), lambda value: _on_bits(value, lambda bits, sign: bits & ~sign)),
    "negative": lambda value: _on_bits(value, operator.xor),
    "sign": _float_sign,
    "divide": operator.truediv,
    "power": _library("pow"),
    "minimum": lambda left, right: ((left < right) | left.call("isnan")).select(left, right),
    "maximum": lambda left, right: ((left > right) | left.call("isnan")).select(left, right),
    "floor_divide": lambda left, right: _float_divmod(left, right)[0],
    "remainder": lambda left, right: _float_divmod(left, right)[1],
}
