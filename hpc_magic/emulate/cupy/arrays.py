"""`cupy.ndarray`, and the calls that move it to and from the host."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc_magic.emulate.cupy import arithmetic
from hpc_magic.emulate.cupy.cuda import Device, MemoryPointer
from hpc_magic.emulate.kernels.arrays import DeviceArray, forward, host_array_refused, is_on_device

_METHODS = """all any argmax argmin argpartition argsort astype choose clip compress conj conjugate copy cumprod cumsum
    diagonal dot fill flatten max mean min nonzero partition prod put ravel repeat reshape round searchsorted sort
    squeeze std sum swapaxes take trace transpose var view __neg__ __pos__ __abs__ __invert__"""
_TO_PYTHON = "item tolist tobytes tofile dump dumps __format__"
_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
_FOLDING = {"reduce": ("add", "multiply"), "accumulate": ("add", "multiply"), "reduceat": ("add",)}
_SUMS = {"reduce": "sum", "accumulate": "cumsum"}
_COMPARISONS = {"less", "less_equal", "equal", "not_equal", "greater", "greater_equal"}


def _part(name: str) -> property:
    def read(array: ndarray) -> Any:
        return forward(ndarray, operator.attrgetter(name), (array,))

    def write(array: ndarray, value: Any) -> None:
        forward(ndarray, setattr, (array, name, value))

    return property(read, write)


class ndarray(DeviceArray):
    """An array on the simulator."""

    __module__ = "cupy"
    _upload = "cupy.asarray(...)"
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]
    T, mT, real, imag = map(_part, ("T", "mT", "real", "imag"))

    def __init__(
        self, shape: Any, dtype: Any = float, memptr: MemoryPointer | None = None, strides: Any = None, order: str = "C"
    ) -> None:
        self._place(shape, dtype, memptr, strides, order)

    def __class_getitem__(cls, parameters: Any) -> Any:
        return cls

    @property
    def shape(self) -> tuple[int, ...]:
        """It can be set, as NumPy's can."""
        return self._layout.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        reshaped = self._layout.reshape(shape)
        if self.size and not np.may_share_memory(reshaped, self._layout):
            raise AttributeError("Incompatible shape for in-place modification. Use reshape(), which copies.")
        self._layout = reshaped

    @property
    def data(self) -> MemoryPointer:
        """The pointer to its first element."""
        return MemoryPointer(self._allocation, self._offset)

    @property
    def device(self) -> Device:
        """Always device 0."""
        return Device()

    @property
    def flat(self) -> Flat:
        """Its elements in C order."""
        return Flat(self)

    def ptp(self, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        """The largest less the least."""
        return forward(ndarray, np.ptp, (self, axis, out, keepdims))

    def get(self, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True) -> NDArray[Any]:
        """A copy on the host."""
        if out is None:
            return self._values.copy(order)
        self._require_twin(out)
        np.copyto(out, self._values)
        return out  # type: ignore[no-any-return]

    def set(self, arr: NDArray[Any], stream: Any = None) -> None:
        """Copy a host array into this one."""
        self._require_twin(arr)
        np.copyto(self._values, arr)

    def _require_twin(self, host: Any) -> None:
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError(f"Only a numpy.ndarray of {self.dtype} can be copied to or from this array.")
        if host.shape != self.shape:
            raise ValueError(f"Shape mismatch: the host array has {host.shape}, and the device array {self.shape}.")

    def __setitem__(self, key: Any, value: Any) -> None:
        parts = key if isinstance(key, tuple) else (key,)
        is_scatter = any(isinstance(part, list | np.ndarray | ndarray) and np.ndim(part) for part in parts)
        if not is_scatter and isinstance(value, list | tuple | np.ndarray) and np.ndim(value):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill. Assign cupy.asarray(it).")
        forward(ndarray, operator.setitem, (self, key, _as_integers(value, self.dtype)), takes_host=True)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **named: Any) -> Any:
        if ufunc.__name__ in _COMPARISONS:  # NumPy's scalars arrive as 0-d arrays.
            inputs = tuple(each[()] if isinstance(each, np.ndarray) else each for each in inputs)
        return getattr(Ufunc(ufunc), method)(*inputs, **named)

    def __array_function__(self, function: Any, types: Any, args: Any, named: Any) -> Any:
        from hpc_magic.emulate import cupy

        try:
            ours = functools.reduce(getattr, [*function.__module__.split(".")[1:], function.__name__], cupy)
        except AttributeError:
            return NotImplemented
        return ours(*args, **named)  # type: ignore[operator]

    def __int__(self) -> int:
        return int(self._values.item())

    def __float__(self) -> float:
        return float(self._values.item())

    def __complex__(self) -> complex:
        return complex(self._values.item())

    def __reduce__(self) -> tuple[Any, ...]:
        return array, (self.get(order="A"),)


class Flat:
    """`ndarray.flat`."""

    def __init__(self, base: ndarray) -> None:
        self.base = base

    def __getitem__(self, key: Any) -> Any:
        return forward(ndarray, lambda values: np.array(values.flat[key]), (self.base,))

    def __setitem__(self, key: Any, value: Any) -> None:
        forward(ndarray, lambda values, new: operator.setitem(values.flat, key, new), (self.base, value))

    def __len__(self) -> int:
        return int(self.base.size)


class Ufunc:
    """One of NumPy's, on device arrays and numbers only."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc
        self.name = self.__name__ = ufunc.__name__

    def __call__(self, *args: Any, **named: Any) -> Any:
        _require_operands(args)
        arithmetic.refuse_numpys_keywords(self.name, named)
        return forward(ndarray, self._ufunc, args, named)

    def __getattr__(self, name: str) -> Any:
        if name in _FOLDING and self.name not in _FOLDING[name]:
            raise NotImplementedError(f"CuPy has `{name}` only for {' and '.join(_FOLDING[name])}, not {self.name}.")
        if self.name == "add" and name in _SUMS:
            return lambda array, axis=0, *rest, **named: getattr(array, _SUMS[name])(axis, *rest, **named)
        found = getattr(self._ufunc, name) if name[0] != "_" else object.__getattribute__(self, name)
        return (lambda *args, **named: forward(ndarray, found, args, named)) if callable(found) else found

    def __repr__(self) -> str:
        return f"<ufunc 'cupy_{self.name}'>"


def _as_integers(value: Any, dtype: Any) -> Any:
    """Floats on the device become integers by a GPU's rules, which only `astype` knows."""
    is_needed = isinstance(value, ndarray) and value.dtype.kind == "f" and np.dtype(dtype).kind in "iu"
    return value.astype(dtype) if is_needed else value


def _require_operands(operands: tuple[Any, ...]) -> None:
    for operand in operands:
        if isinstance(operand, list | tuple | range | np.ndarray):
            raise host_array_refused(ndarray, operand)


def _operator(name: str) -> Callable[..., Any]:
    def apply(array: ndarray, other: Any) -> Any:
        _require_operands((other,))
        if not (np.isscalar(other) or other is None or is_on_device(other)):
            return NotImplemented
        return forward(ndarray, getattr(np.ndarray, name), (array, other))

    return apply


def _method(name: str) -> Callable[..., Any]:
    function, keeps_order = arithmetic.as_in_cupy(getattr(np.ndarray, name), name), name in ("astype", "copy")

    def call(*args: Any, **named: Any) -> Any:
        arithmetic.refuse_numpys_keywords(name, named)
        return forward(ndarray, function, args, named, keeps_order=keeps_order)

    return call


def _on_host(name: str) -> Callable[..., Any]:
    return lambda array, *args, **named: getattr(array._values, name)(*args, **named)


_operators = [form + name for name in _ARITHMETIC.split() for form in ("", "r", "i")]
for _name in (*_operators, "divmod", "rdivmod", "lt", "le", "eq", "ne", "gt", "ge"):
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))
for _name in _METHODS.split():
    setattr(ndarray, _name, _method(_name))
for _name in _TO_PYTHON.split():
    setattr(ndarray, _name, _on_host(_name))


def array(
    obj: Any,
    dtype: Any = None,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    *,
    blocking: bool = False,
) -> ndarray:
    """An array on the device with the values of `obj`."""
    if not isinstance(obj, list | tuple) and not is_on_device(obj):
        obj = np.asarray(obj, dtype)  # Whatever lends its memory to NumPy must be seen to be on the host.

    def convert(values: Any) -> Any:
        converted = (np.array if copy else np.asarray)(values, dtype, order=order)
        return converted[(None,) * (ndmin - converted.ndim)] if ndmin > converted.ndim else converted

    made: ndarray = forward(ndarray, convert, (_as_integers(obj, dtype),), takes_host=True, keeps_order=True)
    return made


def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None, blocking: bool = False
) -> ndarray:
    """`a` itself if it is such an array already, else a copy on the device."""
    return array(a, dtype, copy, order or "K")


def empty(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    """An array whose elements are not set."""
    return ndarray(shape, dtype, order=order)


def asnumpy(a: Any, stream: Any = None, order: Any = "C", out: Any = None, *, blocking: bool = True) -> NDArray[Any]:
    """A host array with the values of `a`."""
    return asarray(a).get(order=order, out=out) if is_on_device(a) else np.asarray(a, order=order)
