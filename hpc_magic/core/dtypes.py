"""NumPy data as buffers hold it: native byte order, C order, and no silent loss in a cast."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from hpc_magic.backend import Bytes
from hpc_magic.errors import ArgumentError

SMALL_FLOATS: dict[np.dtype[Any], int] = {
    np.dtype(getattr(ml_dtypes, name)): code
    for name, code in (("bfloat16", 4), ("float8_e4m3fn", 10), ("float8_e5m2", 12), ("float8_e8m0fnu", 14))
    if hasattr(ml_dtypes, name)
}
"""The floats that CUDA has and NumPy lacks, with DLPack's code for each."""


def bits_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The unsigned type of the same size for a small float, and any other type as it is."""
    return np.dtype(f"u{dtype.itemsize}") if dtype in SMALL_FLOATS else dtype


def dtype_named(dtype: object) -> np.dtype[Any] | None:
    """NumPy's type for any library's, if there is one of that name."""
    if isinstance(dtype, np.dtype):
        return dtype
    name = str(dtype).rpartition(".")[2]
    return np.dtype(name) if name in np.sctypeDict else None


def dtype_of_interface(interface: Mapping[str, Any]) -> np.dtype[Any]:
    """The element of a `__cuda_array_interface__`. A struct's fields are only in `descr`."""
    dtype: np.dtype[Any] = np.dtype(interface["descr"] if interface["typestr"][1] == "V" else interface["typestr"])
    return dtype


def plain_dtype(dtype: Any) -> np.dtype[Any]:
    """`dtype` in native byte order, if a kernel can read it."""
    try:
        return _by_name(dtype) if type(dtype) is str else _native(np.dtype(dtype))
    except TypeError as error:
        if isinstance(error, ArgumentError):
            raise
        raise ArgumentError(f"{dtype!r} is no NumPy dtype. Try 'float32', 'int32' or np.uint8.") from None


@functools.lru_cache(maxsize=256)
def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.hasobject or dtype.kind in "UMmT" or dtype.itemsize == 0:
        raise ArgumentError(f"A buffer holds numbers or structs of numbers, not {dtype}. Convert it with astype.")
    return dtype if dtype.isnative else dtype.newbyteorder("=")


@functools.lru_cache(maxsize=64)
def _by_name(name: str) -> np.dtype[Any]:
    return _native(np.dtype(name))


def plain_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    """A shape as a tuple of sizes."""
    if type(shape) is int and shape >= 0:
        return (shape,)
    try:
        sizes = tuple(map(operator.index, shape if hasattr(shape, "__iter__") else (shape,)))
    except TypeError:
        raise ArgumentError(f"A shape is a whole number or a tuple of them, not {shape!r}.") from None
    if sizes and min(sizes) < 0:
        raise ArgumentError(f"A shape has no negative size, but {shape!r} was given.")
    return sizes


def cast(data: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`data` as a C-ordered array of `dtype`. Floats may round; any other change of value raises."""
    refuse_mask(data)
    try:
        if dtype.names is not None and not isinstance(data, np.ndarray | np.void) and not hasattr(data, "dtype"):
            data = np.array(data, [(name, object, dtype[name].shape) for name in dtype.names])
        given = np.asarray(data)
        if given.dtype == dtype:
            return np.asarray(given, order="C")
        if dtype.names is not None and given.dtype.names == dtype.names:
            records = np.zeros(given.shape, dtype)
            for name in dtype.names:
                field = given[name]
                records[name] = cast(field.tolist() if field.dtype == object else field, dtype[name].base)
            return records
        if given.dtype.kind == "c" and dtype.kind != "c":
            raise ValueError("the imaginary part would be lost")
        if given.dtype.kind in "OU" or given.dtype.names != dtype.names:
            raise ValueError(f"it holds {given.dtype}")
        with np.errstate(over="raise", invalid="ignore"):
            converted = given.astype(dtype, order="C")
        if dtype.kind in "iub" and not np.array_equal(converted, given):
            raise ValueError("some values are fractions or out of range")
    except ArgumentError:
        raise
    except (ValueError, TypeError, ArithmeticError) as error:
        raise ArgumentError(f"Cannot store this data as {dtype}: {error}. Convert it with astype first.") from None
    return converted


def refuse_mask(data: Any) -> None:
    """Raise for a masked array that hides any value."""
    if isinstance(data, np.ndarray) and type(data) is not np.ndarray and np.ma.is_masked(data):
        raise ArgumentError("A kernel would see the masked values too. Pass data.filled(value).")


def broadcast(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """`values` repeated to `shape`, by NumPy's rules."""
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise ArgumentError(f"Values of shape {values.shape} do not fit a selection of shape {shape}.") from None


def as_bytes(array: NDArray[Any]) -> Bytes:
    """The memory of a C-ordered array."""
    return np.frombuffer(array, np.uint8) if array.dtype.isbuiltin == 1 else array.reshape(-1).view(np.uint8)
