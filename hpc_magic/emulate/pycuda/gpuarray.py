"""`pycuda.gpuarray`. It does less than NumPy: no broadcasting, and arithmetic on contiguous arrays only."""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc_magic.emulate.kernels.arrays import DeviceArray, forward
from hpc_magic.emulate.kernels.memory import Pointer
from hpc_magic.emulate.kernels.namespaces import refusing
from hpc_magic.emulate.pycuda import vectors
from hpc_magic.emulate.pycuda.driver import DeviceAllocation, mem_alloc
from hpc_magic.emulate.pycuda.driver.contexts import require_context
from hpc_magic.errors import warn

__getattr__ = refusing(__name__)
vec = vectors


def forwarded(function: Callable[..., Any], takes_host: bool = False) -> Callable[..., Any]:
    """A NumPy function on `GPUArray`s. Streams and allocators change nothing here."""

    def call(*args: Any, stream: Any = None, allocator: Any = None, **named: Any) -> Any:
        require_context()
        return forward(GPUArray, function, args, named, takes_host=takes_host, keeps_order=True)

    return call


def require_contiguous(*arrays: Any) -> None:
    """PyCUDA's kernels know no strides."""
    if not builtins.all(each.flags.forc for each in arrays):
        raise RuntimeError("only contiguous arrays may be used as arguments to this operation. Pass a copy().")


def _in_memory_order(function: Callable[..., Any], first: NDArray[Any], second: Any) -> Any:
    """`function` of each pair of elements, as PyCUDA's kernels pair them."""
    arrays = [each for each in (first, second) if np.ndim(each)]
    require_contiguous(*arrays)
    if len(arrays) == 2 and first.shape != second.shape:
        raise NotImplementedError(f"The shapes {first.shape} and {second.shape} differ, and PyCUDA does not broadcast.")
    if len(arrays) == 2 and first.flags.fnc != second.flags.fnc:
        warn("One array is in C order and the other in Fortran's, and PyCUDA pairs them as they lie in memory.")
        second = second.ravel("K").reshape(first.shape, order="F" if first.flags.fnc else "C")
    return function(first, second)


def _operator(name: str, form: str = "") -> Callable[..., Any]:
    operation = getattr(operator, name)
    is_comparison = name in ("lt", "le", "eq", "ne", "gt", "ge")

    def compute(ours: NDArray[Any], other: Any) -> Any:
        dtype = ours.dtype if is_comparison or form == "i" else np.result_type(ours, other)
        if name == "truediv" and dtype.kind in "iu":
            warn(f"PyCUDA keeps {dtype} in a division, so fractions are lost. Convert with astype(np.float32) first.")
        result = np.asarray(operation(other, ours) if form == "r" else operation(ours, other))
        if form == "i":
            ours[...] = result
        return ours if form == "i" else result.astype(dtype, copy=False)

    def apply(array: GPUArray, other: Any) -> Any:
        if not (np.isscalar(other) or isinstance(other, GPUArray | np.ndarray)):
            return NotImplemented
        return forwarded(functools.partial(_in_memory_order, compute))(array, other)

    return apply


class GPUArray(DeviceArray):
    """An array on the simulator."""

    __module__ = "pycuda.gpuarray"
    _upload = "gpuarray.to_gpu(...)"
    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]
    allocator = staticmethod(mem_alloc)
    mem_size = DeviceArray.size
    T, real, imag = (
        property(forwarded(each)) for each in (np.transpose, lambda a: a.real.copy(), lambda a: a.imag.copy())
    )

    def __init__(
        self,
        shape: Any,
        dtype: Any,
        allocator: Any = None,
        base: Any = None,
        gpudata: Any = None,
        strides: Any = None,
        order: str = "C",
    ) -> None:
        require_context()
        self._place(shape, dtype, None if gpudata is None else Pointer.to(gpudata), strides, order)
        self.base = base

    @property
    def gpudata(self) -> DeviceAllocation:
        """The pointer to its first element."""
        self._allocation.holds = self.dtype
        return DeviceAllocation(self._allocation, self._offset)

    @property
    def ptr(self) -> int:
        """The address of its first element."""
        return int(self.gpudata)

    def get(self, ary: Any = None, pagelocked: bool = False, async_: bool = False, stream: Any = None) -> Any:
        """A copy on the host: a new array, or `ary`."""
        if ary is None:
            return self._values.copy("K")
        self._require_twin(ary)
        ary[...] = self._values.reshape(ary.shape)
        return ary

    def get_async(self, stream: Any = None, ary: Any = None) -> Any:
        """The same, on a stream."""
        return self.get(ary)

    def set(self, ary: Any, async_: bool = False, stream: Any = None) -> None:
        """Copy an array into this one."""
        self._require_twin(ary)
        values = (ary._values if isinstance(ary, GPUArray) else ary).reshape(self.shape)
        if self.flags.forc and values.flags.forc:
            _in_memory_order(np.copyto, self._values, values)
        else:
            self._values[...] = values

    set_async = set

    def _require_twin(self, other: Any) -> None:
        if (other.size, other.dtype) != (self.size, self.dtype):
            raise ValueError(f"The other array must have {self.size} {self.dtype} too, not {other.size} {other.dtype}.")

    def fill(self, value: Any, stream: Any = None) -> GPUArray:
        """Set every element."""
        require_contiguous(self)
        self._values.fill(value)
        return self

    def mul_add(self, selffac: Any, other: GPUArray, otherfac: Any, add_timer: Any = None, stream: Any = None) -> Any:
        """`selffac * self + otherfac * other`."""
        return selffac * self + otherfac * other

    def __getitem__(self, key: Any) -> GPUArray:
        if builtins.any(
            isinstance(each, list | np.ndarray | GPUArray) for each in (key if type(key) is tuple else [key])
        ):
            raise IndexError("PyCUDA takes only integers and slices as indices. Use gpuarray.take.")
        return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if np.isscalar(value):
            self[key].fill(value)
        else:
            self[key].set(value)


for _name in ("add", "sub", "mul", "truediv", "pow"):
    for _form in ("", "r", "i"):
        setattr(GPUArray, f"__{_form}{_name}__", _operator(_name, _form))
for _name in ("lt", "le", "eq", "ne", "gt", "ge"):
    setattr(GPUArray, f"__{_name}__", _operator(_name))
for _name in "__abs__ __neg__ __pos__ all any astype conj copy ravel reshape squeeze transpose view".split():  # noqa: SIM905
    setattr(GPUArray, _name, forwarded(getattr(np.ndarray, _name)))


def to_gpu(ary: NDArray[Any], allocator: Any = None, stream: Any = None) -> GPUArray:
    """A copy of a host array."""
    if not isinstance(ary, np.ndarray | np.generic):
        raise TypeError(f"to_gpu takes a NumPy array, not a {type(ary).__name__}. Use np.array(it, dtype).")
    copied: GPUArray = forwarded(np.array, takes_host=True)(ary)
    return copied


def zeros(shape: Any, dtype: Any = np.float64, allocator: Any = None, order: str = "C") -> GPUArray:
    """An array of zeros."""
    return GPUArray(shape, dtype, order=order).fill(0)


def ones(shape: Any, dtype: Any = np.float64, allocator: Any = None, order: str = "C") -> GPUArray:
    """An array of ones."""
    return GPUArray(shape, dtype, order=order).fill(1)


def empty_like(other_ary: Any, dtype: Any = None, order: str = "K") -> GPUArray:
    """An array whose elements are not set."""
    if order not in "CF":
        order = "F" if other_ary.flags.fnc else "C"
    return GPUArray(other_ary.shape, dtype or other_ary.dtype, order=order)


def _sum(a: NDArray[Any], dtype: Any = None) -> Any:
    require_contiguous(a)
    return a.sum(dtype=dtype or a.dtype)


def _dot(a: NDArray[Any], b: NDArray[Any], dtype: Any = None) -> Any:
    """Of all the elements: it is no matrix product."""
    require_contiguous(a, b)
    return _sum(a.ravel("K") * b.ravel("K"), dtype)


empty, to_gpu_async = GPUArray, to_gpu
zeros_like, ones_like = forwarded(np.zeros_like, takes_host=True), forwarded(np.ones_like, takes_host=True)
sum, dot = forwarded(_sum), forwarded(_dot)
max, min = forwarded(lambda a: a.max()), forwarded(lambda a: a.min())
all, any = forwarded(lambda a: a.all()), forwarded(lambda a: a.any())
if_positive = forwarded(lambda criterion, then_, else_: np.where(criterion > 0, then_, else_))
arange, take, where = forwarded(np.arange), forwarded(np.take), forwarded(np.where)
concatenate, stack = forwarded(np.concatenate), forwarded(np.stack)
reshape, transpose = forwarded(np.reshape), forwarded(np.transpose)
maximum, minimum = forwarded(np.maximum), forwarded(np.minimum)
logical_and, logical_or, logical_not = map(forwarded, (np.logical_and, np.logical_or, np.logical_not))
