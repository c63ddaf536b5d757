"""CuPy's NumPy-like functions: NumPy's own, forwarded under CuPy's rules."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from hpc_magic.emulate.cupy import arithmetic
from hpc_magic.emulate.cupy.arrays import Ufunc, asnumpy, ndarray
from hpc_magic.emulate.kernels.arrays import forward, host_array_refused
from hpc_magic.emulate.kernels.namespaces import lacking


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NOT_IN_CUPY = {
    "numpy": _names(
        """False_ ScalarType True_ asmatrix block bmat busday_count busday_offset busdaycalendar bytes_ character
        clongdouble complex256 datetime64 datetime_as_string datetime_data einsum_path errstate flexible float128
        frompyfunc fromregex geomspace get_include getbufsize geterr geterrcall histogram_bin_edges info insert
        is_busday isnat little_endian long longdouble matrix matvec memmap nanpercentile nanquantile ndenumerate nditer
        nested_iters object_ polyder polydiv polyint recarray record sctypeDict setbufsize seterr seterrcall
        show_runtime spacing str_ test timedelta64 typecodes ulong unstack vecdot vecmat void"""
    ),
    "numpy.linalg": _names("diagonal matrix_norm multi_dot outer svdvals tensordot test trace vecdot vector_norm"),
    "numpy.fft": _names("test"),
}
# These would hand out objects that hold host arrays, or that describe NumPy.
_LEFT_OUT = _names("broadcast flatiter from_dlpack poly1d show_config ufunc")
# CuPy converts these functions' arguments itself, or only looks at them.
_TAKE_HOST = _names(
    """allclose append around asarray_chkfinite atleast_1d atleast_2d atleast_3d average can_cast common_type corrcoef
    cov cross diag diagflat diff dstack einsum empty_like fftshift full_like gradient hstack ifftshift imag isclose
    iscomplex iscomplexobj isreal isrealobj ix_ linspace logspace ndim norm ones_like pad percentile quantile real
    require resize result_type round save savetxt savez savez_compressed shape size take tile tril triu unique unwrap
    vander vstack zeros_like"""
)
# These call their argument's own methods, and so leave a NumPy array on the host.
_STAY_ON_HOST = _names(
    """amax amin argsort array2string array_repr array_str copy diagonal flip fliplr flipud isfortran isscalar iterable
    matrix_transpose max mean min permute_dims prod ravel rot90 sort squeeze std sum trace transpose var"""
)
_TAKE_NO_LISTS = _names(
    """angle ascontiguousarray asfortranarray bincount convolve copyto correlate dot inner intersect1d isin kron
    meshgrid outer searchsorted setdiff1d setxor1d trapezoid union1d vdot"""
)
_KEEP_ORDER = _names("asfortranarray copy empty_like eye full full_like ones ones_like require zeros zeros_like")
_ZERO_DIMENSIONAL = _names("allclose array_equal array_equiv count_nonzero")
_ARRAY_PARAMETERS = _names("a A ar arr ary m x")


def forwarded(function: Callable[..., Any], name: str, takes_host: bool = False) -> Callable[..., Any]:
    """`function` on device arrays."""
    takes_host = takes_host or name in _TAKE_HOST
    needs_array = not takes_host and _first_parameter(function) in _ARRAY_PARAMETERS
    leading_arrays = 2 if name in _TAKE_NO_LISTS else int(needs_array)
    exact = arithmetic.as_in_cupy(function, name)

    def compute(*args: Any, **named: Any) -> Any:
        result = exact(*args, **named)
        return np.asarray(result) if name in _ZERO_DIMENSIONAL else result

    @functools.wraps(function, updated=())
    def call(*args: Any, **named: Any) -> Any:
        arithmetic.refuse_numpys_keywords(name, named)
        if name in _STAY_ON_HOST and args and isinstance(args[0], np.ndarray):
            return function(*args, **named)
        for each in args[:leading_arrays]:
            if isinstance(each, list | tuple | range):
                raise host_array_refused(ndarray, each)
        return forward(ndarray, compute, args, named, takes_host=takes_host, keeps_order=name in _KEEP_ORDER)

    return call


def _first_parameter(function: Callable[..., Any]) -> str | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code.co_varnames[0] if code and code.co_argcount else None


class _Indexed:
    """`mgrid`, `r_` and their kind."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getitem__(self, key: Any) -> Any:
        return forward(ndarray, self._original.__getitem__, (key,))


def offered(original: str) -> list[str]:
    """The names of a NumPy or SciPy module that the stand-in has."""
    module = importlib.import_module(original)
    refused = _NOT_IN_CUPY.get(original, frozenset()) | _LEFT_OUT
    public = (name for name in dir(module) if name[0] != "_" and name not in refused)
    return [name for name in public if name in vars(module) and not inspect.ismodule(vars(module)[name])]


@functools.cache
def look_up(original: str, ours: str, name: str) -> Any:
    """What the module `ours` has for a name of the module `original`."""
    if name in _NOT_IN_CUPY.get(original, ()):
        raise lacking(ours, name, "CuPy has none either. Use NumPy's, on cupy.asnumpy(...) of your arrays.")
    if name not in offered(original):
        raise lacking(ours, name)
    found = getattr(importlib.import_module(original), name)
    if isinstance(found, np.ufunc):
        return Ufunc(found)
    if name in ("c_", "mgrid", "ogrid", "r_"):
        return _Indexed(found)
    if found is np.vectorize:
        return lambda *args, **named: forwarded(np.vectorize(*args, **named), name)
    if isinstance(found, type) and not original.startswith("numpy"):
        raise lacking(ours, name)  # Its methods would return host arrays.
    name = name if original.startswith("numpy") else f"{original}.{name}"  # The rules above are for NumPy's names.
    return forwarded(found, name) if callable(found) and not isinstance(found, type) else found


def assertion(ours: str, name: str) -> Callable[..., None]:
    """One of `cupy.testing`'s, which compare arrays wherever they are."""
    if not name.startswith(("assert_allclose", "assert_array_")) or not hasattr(np.testing, name):
        raise lacking(ours, name)
    compare = getattr(np.testing, name)
    return lambda actual, desired, *args, **named: compare(asnumpy(actual), asnumpy(desired), *args, **named)
