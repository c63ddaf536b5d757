"""What lies under Numba's own device arrays here: one of our buffers, or host memory that kernels may use."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numba.cuda.cudadrv import devicearray, driver

from hpc_magic.backend import Bytes
from hpc_magic.core import interop
from hpc_magic.core.buffer import Buffer
from hpc_magic.emulate.kernels.arrays import DeviceArray, is_on_device
from hpc_magic.emulate.kernels.memory import Allocation
from hpc_magic.emulate.numba import passing
from hpc_magic.emulate.numba.passing import Strided
from hpc_magic.errors import ArgumentError, Unsupported

_BYTE = np.dtype("u1")


class Memory:
    """Stands for Numba's `MemoryPointer`."""

    __cuda_memory__ = True

    def __init__(self, data: Buffer | Bytes) -> None:
        self.data = data

    @property
    def size(self) -> int:
        return self.data.nbytes

    def view(self, start: int, stop: int | None = None) -> Memory:
        return Memory(self.data[start:stop])

    def free(self) -> None:
        """It goes with its last array."""


class HostMemory(bytearray):
    """Pinned, mapped or managed memory, over which Numba makes a NumPy array."""

    __cuda_memory__ = True

    @property
    def data(self) -> Bytes:
        return np.frombuffer(self, _BYTE)


def host_bytes(owner: Any, size: int, readonly: bool = False) -> Bytes:
    """Valid while `owner` lives."""
    if not size:
        return np.empty(0, _BYTE)
    array = (ctypes.c_uint8 * size).from_address(driver.host_pointer(owner, readonly))
    array.__dict__["owner"] = owner
    return np.frombuffer(memoryview(array), _BYTE)


def _bytes_under(array: Any, size: int) -> Any:
    if isinstance(array, np.ndarray):
        return host_bytes(np.asarray(array), size)
    data = getattr(array, "gpu_data", array).data
    if size > data.nbytes:
        raise ArgumentError(f"A copy of {size} bytes does not fit in a device array of {data.nbytes}.")
    return data[:size]


def _copy(target: Buffer | Bytes, source: Buffer | Bytes) -> None:
    if isinstance(target, Buffer):
        target.write(source)
    elif isinstance(source, Buffer):
        source.read(out=target)
    else:
        target[:] = source


def host_to_device(dst: Any, src: Any, size: int, stream: object = 0) -> None:
    if size:
        _copy(_bytes_under(dst, size), host_bytes(src, size, readonly=True))


def device_to_host(dst: Any, src: Any, size: int, stream: object = 0) -> None:
    if size:
        _copy(host_bytes(dst, size), _bytes_under(src, size))


def device_to_device(dst: Any, src: Any, size: int, stream: object = 0) -> None:
    if size:
        _copy(_bytes_under(dst, size), _bytes_under(src, size))


def device_memset(dst: Any, val: int, size: int, stream: object = 0) -> None:
    if size:
        _bytes_under(dst, size).fill(val & 0xFF)


def strided(array: Any) -> Strided:
    """One of Numba's device arrays, here or on a GPU."""
    shape, strides, dtype = tuple(array.shape), tuple(array.strides), array.dtype
    size = passing.extent(shape, strides, dtype.itemsize)
    if not size:
        return Strided(np.empty(0, _BYTE), shape, strides, dtype)
    is_ours = isinstance(array, np.ndarray) or isinstance(array.gpu_data, Memory)
    return Strided(_bytes_under(array, size) if is_ours else interop.wrap(_OnGpu(array, size)), shape, strides, dtype)


class _OnGpu:
    """The bytes of an array of any layout, for `hpc.wrap`."""

    def __init__(self, array: Any, size: int) -> None:
        self._array = array
        flat = {"shape": (size,), "strides": None, "typestr": "|u1"}
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | flat


def as_device_array(value: Any) -> Any:
    """Numba's array over the memory of another library's. Other values stay as they are."""
    if type(value) is tuple:
        return tuple(map(as_device_array, value))
    if isinstance(value, devicearray.DeviceNDArrayBase) or not is_on_device(value):
        return value
    array = passing.of_ours(value) or passing.of_ours(DeviceArray._sharing(value))
    assert array is not None
    assert isinstance(array.data, Buffer)
    data = Memory(passing.retyped(array.data, (array.data.nbytes,), _BYTE))
    return devicearray.DeviceNDArray(array.shape, array.strides, array.dtype, gpu_data=data)


def buffer_of(array: Any) -> Buffer:
    """What hpc_magic's own kernels take."""
    data = strided(array).data
    if not (array.is_c_contiguous() and isinstance(data, Buffer)):
        raise Unsupported("Only a Numba device array in C order, and not empty, can be shared here. Pass a copy.")
    return passing.retyped(data, array.shape, array.dtype)


def interface_of(array: Any) -> dict[str, Any]:
    """The `__cuda_array_interface__` of one of Numba's arrays."""
    if "hpc_twin" not in vars(array):  # It keeps host memory known to the simulator.
        data, shape, strides, dtype = strided(array)
        allocation = Allocation(data) if isinstance(data, np.ndarray) else Allocation.under(data)
        start = 0 if isinstance(data, np.ndarray) else data._start
        array.hpc_twin = DeviceArray._over(np.ndarray(shape, dtype, allocation.data, start, strides), allocation)
    interface: dict[str, Any] = array.hpc_twin.__cuda_array_interface__
    return interface


def from_interface(desc: dict[str, Any], owner: object = None, sync: bool = True) -> Any:
    """In place of `cuda.from_cuda_array_interface`."""
    return as_device_array(DeviceArray._described_by(desc, owner))
