"""Fills in `math.wgsl` for each float type, and adds the functions that a kernel calls to its source."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from string import Template

import numpy as np

_TYPED_NAME = re.compile(r"\b\w+_f(?:32|64)\b")
_LIMB_BITS = 16
_TABLE_PADDING = 64
"""Zero bits before those of 2 / pi, for the windows of small angles."""
_PRECISION = 1400


def with_functions(code: str, has_doubles: bool) -> str:
    """`code`, and every declaration of the library that it needs."""
    library = _declarations(32, 64) | _declarations(64, 64) if has_doubles else _declarations(32, 32)
    needed: dict[str, str] = {}
    pending = [code]
    while pending:
        for name in _TYPED_NAME.findall(pending.pop()):
            if name not in needed:
                needed[name] = library[name]
                pending.append(library[name])
    return "\n".join([code, "var<private> unseen_zero: u32;", "var<private> other_zero: u32;", *needed.values()])


@functools.cache
def _declarations(bits: int, widest: int) -> dict[str, str]:
    text = Template(Path(__file__).with_name("math.wgsl").read_text("utf-8")).substitute(_constants(bits, widest))
    blocks = [re.sub(r"//.*", "", block).strip() for block in text.split("\n\n")]
    return {_TYPED_NAME.findall(block)[0]: block for block in blocks if block}


def _constants(bits: int, widest: int) -> dict[str, object]:
    info, single = np.finfo(f"f{bits // 8}"), bits == 32
    fraction, bias = info.nmant, info.maxexp - 1
    infinity = (2 * bias + 1) << fraction
    masks = {
        "SIGN": 1 << (bits - 1),
        "INF": infinity,
        "NAN": infinity | 1 << (fraction - 1),
        "ONE": bias << fraction,
        "MANTISSA": (1 << fraction) - 1,
    }
    # The high part is short enough for its product with any exponent to be exact.
    ln2 = sum(Fraction(1, k << k) for k in range(1, 128))
    ln2_high = Fraction(round(ln2 * 2 ** (bits // 2 - 1)), 2 ** (bits // 2 - 1))
    limbs, exp_terms, log_terms, sine_terms = (7, 7, 5, 5) if single else (12, 12, 11, 9)
    return {
        **{name: f"{mask}{'u' if single else 'lu'}" for name, mask in masks.items()},
        "T": f"f{bits}",
        "U": f"u{bits}",
        "W": f"f{widest}",
        "BITS": bits,
        "FRACTION": fraction,
        "BIAS": bias,
        "EXP_LIMIT": math.ceil((bias + fraction) * math.log(2)) + 1,
        "LOG2_E": math.log2(math.e),
        "LN2_HIGH": float(ln2_high),
        "LN2_LOW": f"({float(ln2 - ln2_high)})",
        "SQRT_2": math.sqrt(2),
        "HALF_PI": math.pi / 2,
        "EXP_SERIES": _horner(1 / math.factorial(n + 2) for n in range(exp_terms)),
        "LOG_SERIES": _horner(2 / (2 * n + 3) for n in range(log_terms)),
        "SIN_SERIES": _horner((-1) ** (n + 1) / math.factorial(2 * n + 3) for n in range(sine_terms)),
        "COS_SERIES": _horner((-1) ** (n + 1) / math.factorial(2 * n + 2) for n in range(sine_terms)),
        "LIMBS": limbs,
        "TABLE_PADDING": _TABLE_PADDING,
        "TWO_OVER_PI": _two_over_pi((bias + _TABLE_PADDING) // _LIMB_BITS + limbs + 1),
    }


def _horner(coefficients: Iterable[float]) -> str:
    """The polynomial in `r` with these coefficients, lowest power first."""
    first, *rest = coefficients
    return f"({first} + r * {_horner(rest)})" if rest else f"({first})"


def _two_over_pi(limbs: int) -> str:
    """An array of the binary digits of 2 / pi, with pi from Machin's formula."""
    pi = 16 * _arctangent_of_inverse(5) - 4 * _arctangent_of_inverse(239)
    digits = (2 << (_PRECISION + limbs * _LIMB_BITS - _TABLE_PADDING)) // pi
    words = [digits >> (_LIMB_BITS * index) & 0xFFFF for index in reversed(range(limbs))]
    return f"array<u32, {limbs}>({', '.join(map(str, words))})"


def _arctangent_of_inverse(n: int) -> int:
    """atan(1 / n), scaled by 2 ** _PRECISION."""
    total, power, k = 0, (1 << _PRECISION) // n, 1
    while power:
        total += power // k if k % 4 == 1 else -(power // k)
        power, k = power // (n * n), k + 2
    return total
