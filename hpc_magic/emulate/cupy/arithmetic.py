"""The NumPy functions that would give other values than CuPy's, or take arguments that it refuses."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ADD_UP = ("sum", "mean", "std", "var", "cumsum", "nansum", "nanmean", "nanstd", "nanvar", "nancumsum")
_ONLY_IN_NUMPY = ("where", "initial")


def as_in_cupy(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """For a function, or a method of arrays."""
    replacement = _add_up if name in _ADD_UP else _REPLACEMENTS.get(name)
    return functools.partial(replacement, function) if replacement else function


def refuse_numpys_keywords(name: str, named: Mapping[str, Any]) -> None:
    """CuPy's reductions and ufuncs have no mask and no starting value."""
    for keyword in _ONLY_IN_NUMPY:
        if keyword in named and name != "copyto":
            raise TypeError(f"CuPy's {name} takes no {keyword}=. Use cupy.where, or index with a mask, instead.")


def _add_up(function: Callable[..., Any], a: Any, axis: Any = None, dtype: Any = None, *rest: Any, **named: Any) -> Any:
    """Along an axis NumPy adds one by one, and float32 then stalls. A GPU adds in parts, which loses far less."""
    is_short = getattr(a, "dtype", None) in (np.float16, np.float32) and dtype is None
    is_pairwise = axis is None and "cum" not in function.__name__
    if not is_short or is_pairwise or rest or named.get("out") is not None:
        return function(a, axis, dtype, *rest, **named)
    return function(a, axis, np.float64, **named).astype(a.dtype)


def _in_double(function: Callable[..., Any], a: Any, *rest: Any, **named: Any) -> Any:
    """The same, for functions that take no dtype. Weights have a say in the result's."""
    has_weights = function is np.average and (len(rest) > 1 or "weights" in named or "returned" in named)
    if getattr(a, "dtype", None) != np.float32 or a.ndim < 2 or has_weights:
        return function(a, *rest, **named)
    return function(a.astype(np.float64), *rest, **named).astype(np.float32)


def _sort(function: Callable[..., Any], a: Any, axis: Any = -1, kind: str | None = None) -> Any:
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    # Only indices tell equal elements apart, and NumPy's other sorts are faster.
    return function(a, axis, "stable" if function.__name__ == "argsort" else None)


def _astype(function: Callable[..., Any], a: NDArray[Any], dtype: Any, *rest: Any, **named: Any) -> Any:
    """A GPU clamps a float to what 32 or 64 bits hold, and then drops the bits that a shorter integer lacks."""
    converted = function(a, dtype, *rest, **named)
    if a.dtype.kind == "f" and converted.dtype.kind in "iu":
        limits = np.iinfo(f"{converted.dtype.kind}{max(converted.itemsize, 4)}")
        is_narrow = max(a.itemsize, limits.bits // 8) < 8
        ends = limits.min, limits.max, 0 if is_narrow else 1 << limits.bits - 1
        outside = a < np.float64(limits.min), a >= np.float64(limits.max + 1), np.isnan(a)
        for is_outside, end in zip(outside, ends, strict=True):
            converted[is_outside] = np.array(end % 2**64, np.uint64).astype(converted.dtype)
    return converted


def _as_complex(function: Callable[..., Any], a: NDArray[Any]) -> Any:
    found, dtype = function(a), np.result_type(a.dtype, np.complex64)
    return tuple(each.astype(dtype) for each in found) if isinstance(found, tuple) else found.astype(dtype)


_REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "sort": _sort,
    "argsort": _sort,
    "astype": _astype,
    "average": _in_double,
    "norm": _in_double,
    "eig": _as_complex,
    "eigvals": _as_complex,
    "unique_values": lambda function, x: np.sort(function(x)),
}
