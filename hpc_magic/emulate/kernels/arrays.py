"""Device arrays, and the one mechanism by which NumPy does their arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from hpc_magic.core.buffer import Buffer
from hpc_magic.core.dtypes import dtype_of_interface, plain_dtype, plain_shape
from hpc_magic.emulate.kernels.memory import Allocation, Pointer, address_of, buffer_over, bytes_of
from hpc_magic.emulate.kernels.namespaces import Partial
from hpc_magic.errors import ArgumentError

_WIDEST_ACCESS = 16
Array = TypeVar("Array", bound="DeviceArray")


def _described(name: str) -> Any:
    return property(lambda array: getattr(array._layout, name))


class DeviceArray(Partial):
    """A NumPy view of an allocation, which NumPy itself is not shown."""

    _upload: str
    """The library's call that moves a host array to the device, for messages."""
    _allocation: Allocation
    _layout: NDArray[Any]
    """The view, for its shape and place. `_values` is the same, once kernels have finished with it."""
    base: Any = None
    shape, dtype, strides, flags = map(_described, ("shape", "dtype", "strides", "flags"))
    size, ndim, nbytes, itemsize = map(_described, ("size", "ndim", "nbytes", "itemsize"))

    def _place(self, shape: Any, dtype: Any, pointer: Pointer | None, strides: Any, order: Any) -> None:
        sizes, element = plain_shape(shape), plain_dtype(dtype)
        pointer = pointer or Pointer(Allocation.empty(math.prod(sizes) * element.itemsize))
        self._allocation = pointer._allocation
        self._layout = np.ndarray(sizes, element, self._allocation.data, pointer._offset, strides, order)

    @classmethod
    def _over(cls, values: NDArray[Any], allocation: Allocation | None = None) -> Self:
        """With no allocation, `values` is contiguous and becomes the array's own."""
        plain_dtype(values.dtype)
        if allocation is None and values.ctypes.data % _WIDEST_ACCESS:
            values = values.copy("K")
        array = object.__new__(cls)
        array._layout, array._allocation = values, allocation or Allocation(bytes_of(values))
        return array

    @classmethod
    def _sharing(cls, foreign: Any) -> Self:
        """An array over the memory of a buffer, a pointer, or another library's array."""
        if isinstance(foreign, DeviceArray):
            return cls._over(foreign._layout, foreign._allocation)
        if not isinstance(foreign, Buffer | Pointer):
            return cls._described_by(foreign.__cuda_array_interface__, foreign)
        buffer = foreign._buffer if isinstance(foreign, Pointer) else foreign
        array = object.__new__(cls)
        array._place(buffer.shape, buffer.dtype, Pointer.to(buffer), None, "C")
        return array

    @classmethod
    def _described_by(cls, interface: Mapping[str, Any], owner: object) -> Self:
        array, address = object.__new__(cls), interface["data"][0]
        dtype = dtype_of_interface(interface)
        pointer = Pointer.to(address) if all(interface["shape"]) else None
        array._place(interface["shape"], dtype, pointer, interface.get("strides"), "C")
        array.base = owner
        return array

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """It has the host's address, since a library that followed the simulator's would crash."""
        address = address_of(Pointer(self._allocation, self._offset)._buffer, for_host=True) if self.size else 0
        described = {name: self._values.__array_interface__[name] for name in ("shape", "typestr", "descr", "strides")}
        return {**described, "data": (address, False), "stream": None, "version": 3}

    @property
    def _values(self) -> NDArray[Any]:
        self._allocation.settle()
        return self._layout

    @property
    def _offset(self) -> int:
        return self._layout.ctypes.data - self._allocation.data.ctypes.data if self.size else 0

    @property
    def _buffer(self) -> Buffer:
        if not self.flags.c_contiguous:
            raise ArgumentError("Only an array in C order can be shared with this kernel. Pass a contiguous copy.")
        return buffer_over(self._allocation.storage, self._offset, self.shape, self.dtype)

    def __array__(self, *args: Any, **named: Any) -> Any:
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()` to copy it to the host.")

    def __len__(self) -> int:
        return len(self._layout)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        parts = key if isinstance(key, tuple) else (key,)
        # With an ellipsis, NumPy gives one element as a 0-d view and not as a number.
        if not isinstance(key, str) and not any(part is Ellipsis for part in parts):
            key = (*parts, ...)
        selected: Self = forward(type(self), np.ndarray.__getitem__, (self, key), takes_host=True)
        return selected

    def __bool__(self) -> bool:
        return bool(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def __str__(self) -> str:
        return str(self._values)


def is_on_device(value: object) -> bool:
    """Whether it is a buffer, a stand-in's pointer, or any library's device array."""
    return isinstance(value, Buffer | DeviceArray | Pointer) or hasattr(value, "__cuda_array_interface__")


def host_array_refused(kind: type[DeviceArray], value: object) -> TypeError:
    """The error for host data among device arrays."""
    return TypeError(f"Unsupported type {type(value)}: it is on the host. Move it to the device with {kind._upload}.")


def forward(
    kind: type[DeviceArray],
    function: Callable[..., Any],
    args: Sequence[Any],
    named: Mapping[str, Any] | None = None,
    *,
    takes_host: bool = False,
    keeps_order: bool = False,
) -> Any:
    """Call a NumPy function on device arrays. Its arrays and numbers come back as arrays of `kind`.

    A new array is in C order, as on a GPU, unless the function `keeps_order`.
    """
    crossing = _Crossing(kind, takes_host, keeps_order)
    given = crossing.to_numpy(tuple(args))
    given_by_name = {name: crossing.to_numpy(value) for name, value in (named or {}).items()}
    with np.errstate(all="ignore"):  # A GPU divides by zero in silence.
        return crossing.to_device(function(*given, **given_by_name))


class _Crossing(Generic[Array]):
    """One call's way to NumPy and back. It notes the arguments, since a result may be a view of one."""

    def __init__(self, kind: type[Array], takes_host: bool, keeps_order: bool) -> None:
        self._kind, self._takes_host, self._keeps_order = kind, takes_host, keeps_order
        self._on_device: list[DeviceArray] = []
        self._on_host: list[NDArray[Any]] = []

    def to_numpy(self, value: Any) -> Any:
        if isinstance(value, DeviceArray):
            self._on_device.append(value)
            return value._values
        if type(value) in (list, tuple):
            return type(value)(map(self.to_numpy, value))
        if isinstance(value, slice):
            return slice(*self.to_numpy((value.start, value.stop, value.step)))
        if isinstance(value, np.ndarray):
            if value.ndim and not self._takes_host:
                raise host_array_refused(self._kind, value)
            self._on_host.append(value)
        elif isinstance(value, FunctionType):
            return lambda *args, **named: self.to_numpy(value(*self.to_device(args), **named))
        elif not isinstance(value, int | float | type) and is_on_device(value):
            return self.to_numpy(self._kind._sharing(value))
        return value

    def to_device(self, result: Any) -> Any:
        if isinstance(result, list | tuple):
            parts = [self.to_device(part) for part in result]
            return getattr(result, "_make", type(result))(parts)
        if not isinstance(result, np.ndarray | np.generic):
            return result
        for given in self._on_device:
            if result is given._layout and isinstance(given, self._kind):
                return given
            if result.base is not None and np.may_share_memory(result, given._allocation.data):
                view = self._kind._over(np.asarray(result), given._allocation)
                view.base = given if given.base is None else given.base
                return view
        values = np.asarray(result)
        is_laid_out = values.flags.forc if self._keeps_order else values.flags.c_contiguous
        is_borrowed = not values.flags.writeable or any(np.may_share_memory(values, each) for each in self._on_host)
        if is_borrowed or not is_laid_out or not values.dtype.isnative:
            values = values.astype(plain_dtype(values.dtype), "K" if self._keeps_order else "C")
        return self._kind._over(values)
