"""Device memory that NumPy computes on in place, and that kernels reach through buffers."""

from __future__ import annotations

import functools
import math
import weakref
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from hpc_magic.backend import Bytes, Program
from hpc_magic.core import registry
from hpc_magic.core.buffer import Buffer
from hpc_magic.core.device import Device
from hpc_magic.core.locking import lock
from hpc_magic.core.storage import Storage
from hpc_magic.errors import ArgumentError, TransferError, Unsupported
from hpc_magic.simulator.memory import zeroed

UNTYPED = np.dtype("V1")
_POOL_UNIT = 512
_addressed: weakref.WeakKeyDictionary[Storage, tuple[int, int]] = weakref.WeakKeyDictionary()
"""Where each allocation whose address was asked for starts: for kernels, and for the host."""


@functools.cache
def simulator() -> Device:
    """The one device of the stand-ins."""
    device = registry.device("cuda:sim")
    if device.isolated:
        raise Unsupported('Emulation needs the simulator in this process: hpc.device("cuda:sim", isolate=False).')
    return device


def buffer_over(storage: Storage, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Buffer:
    """The bytes from `start` on, whatever was written there, as elements of `dtype`."""
    buffer = Buffer(storage, shape, dtype)
    buffer._start, buffer._stop = start, start + math.prod(shape) * dtype.itemsize
    return buffer


def address_of(buffer: Buffer, for_host: bool = False) -> int:
    """Where kernels see it, or where it really lies. `buffer_at` leads back from both."""
    with lock:
        window = buffer._storage.bring(simulator(), "its address").memory.window
    _addressed[buffer._storage] = window.address, window.host
    return int(window.host if for_host else window.address) + buffer._start


def buffer_at(address: int) -> Buffer:
    """All of an allocation from this address on."""
    for storage, start in ((storage, start) for storage, starts in _addressed.items() for start in starts):
        if start <= address < start + storage.nbytes and not storage.freed:
            return buffer_over(storage, address - start, (start + storage.nbytes - address,), UNTYPED)
    raise ArgumentError(
        f"{address:#x} is no address in device memory. Pass a device array, and keep it alive while it is in use."
    )


class Allocation:
    """One block of device memory. It costs the simulator nothing until a kernel needs it."""

    bytes_used: ClassVar[int] = 0
    most_bytes_used: ClassVar[int] = 0
    holds = UNTYPED
    """What raw memory was last filled with, so that a kernel that expects another type can be warned."""

    def __init__(self, data: Bytes, storage: Storage | None = None, unset: bool = False) -> None:
        self.data, self._storage, self._unset = data, storage, unset
        self._counted = 0 if storage else -(-data.size // _POOL_UNIT) * _POOL_UNIT
        Allocation.bytes_used += self._counted
        Allocation.most_bytes_used = max(Allocation.most_bytes_used, Allocation.bytes_used)

    def __del__(self) -> None:
        type(self).bytes_used -= self._counted

    @classmethod
    def empty(cls, nbytes: int) -> Allocation:
        """New memory. `check` reports a kernel that reads it before anything has written it."""
        if nbytes > simulator().memory:
            raise simulator()._out_of_memory(nbytes)
        return cls(zeroed(nbytes), unset=True)

    @classmethod
    def under(cls, buffer: Buffer) -> Allocation:
        """The memory of a buffer and its base, which from now on stays where NumPy can reach it."""
        storage = buffer._storage
        # A variable moves between the programs of a template's instances, so only its host copy lasts.
        is_variable = any(isinstance(copy.owner, Program) for copy in storage.copies.values())
        home = storage.home or (registry.host if is_variable else simulator())
        if home not in (registry.host, simulator()):
            raise ArgumentError(f"This buffer's memory stays on {home.id}. Pass its copy().")
        with lock, home._calls as driver:
            data = driver.host_view(storage.for_writing(home, "a stand-in's array", whole=False).memory)
            if storage.home is None:
                storage.wrote(home)
                storage.home = home
        assert data is not None
        return cls(data[: storage.nbytes], storage)

    @property
    def storage(self) -> Storage:
        """What buffers over it share."""
        if self._storage is None:
            storage, device = Storage(self.data.size), simulator()
            with lock, device._calls as driver:
                storage.attach(device, driver.wrap_host(self.data), self.data).current = True
            storage.home, storage.unset = device, self._unset
            self._storage = storage
        return self._storage

    def settle(self) -> None:
        """Call before NumPy reads or writes it: `hpc`'s and Numba's launches do not wait for their kernels."""
        self._unset = False
        if (storage := self._storage) is None:
            return
        if storage.freed:
            raise TransferError("This device memory has been freed. Allocate it again.")
        with lock:
            storage.settle(storage.holder())
            storage.warn_if_partial("This array")
            storage.unset = storage.partial = False


class Pointer:
    """A place in an allocation."""

    def __init__(self, allocation: Allocation, offset: int = 0) -> None:
        self._allocation, self._offset = allocation, offset

    @classmethod
    def to(cls, target: Any) -> Self:
        """The start of a device array or buffer, or the place that a pointer or an address names."""
        if isinstance(target, Pointer):
            return cls(target._allocation, target._offset)
        buffer = buffer_at(int(target)) if isinstance(target, int | np.integer) else getattr(target, "_buffer", target)
        if not isinstance(buffer, Buffer):
            raise ArgumentError(f"Device memory is needed here, not a {type(target).__name__}.")
        return cls(Allocation.under(buffer), buffer._start)

    @property
    def _buffer(self) -> Buffer:
        allocation = self._allocation
        count = (allocation.data.size - self._offset) // allocation.holds.itemsize
        return buffer_over(allocation.storage, self._offset, (count,), allocation.holds)

    def _bytes(self, nbytes: int) -> Bytes:
        self._allocation.settle()
        room = self._allocation.data.size - self._offset
        if not 0 <= nbytes <= room:
            raise TransferError(
                f"{nbytes} bytes do not fit the {room} that are allocated there. Check the size and the dtype."
            )
        return self._allocation.data[self._offset : self._offset + nbytes]

    def __int__(self) -> int:
        return address_of(self._buffer) if self._allocation.data.size else 0


def bytes_of(array: NDArray[Any]) -> Bytes:
    """The memory of an array in C or Fortran order."""
    if not array.flags.forc:
        raise ValueError("ndarray is not contiguous. Pass np.ascontiguousarray(it).")
    return array.ravel("K").view(np.uint8)
