"""Device memory: host memory that kernels see through *windows*, each with its own address and bounds."""

from __future__ import annotations

import bisect
import collections
import ctypes
import functools
import itertools
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc_magic.simulator.runtime import abi
from hpc_magic.simulator.runtime.abi import Array

ALIGNMENT = 256
MAX_BYTES = 1 << abi.SLOT_BITS - 1
_SLOTS_BEFORE_REUSE = 4096
"""A freed slot rests for a while, so that a stale pointer faults and does not reach a newer array."""

_table = np.zeros((abi.SLOT_COUNT, Array.SIZE // 8), np.int64)
_unused_slots = iter(range(abi.FIRST_FREE_SLOT, abi.SLOT_COUNT))
# Windows are closed by the garbage collector, on any thread and at any time, so all this is without locks.
_freed_slots: collections.deque[int] = collections.deque()
_open: weakref.WeakValueDictionary[int, Window] = weakref.WeakValueDictionary()
_host_ranges: dict[int, int] = {}
_changes = itertools.count()
_version = next(_changes)
TABLE_ADDRESS = _table.ctypes.data


def zeroed(nbytes: int) -> NDArray[np.uint8]:
    """Host memory that is aligned as a GPU's is, and costs nothing until it is touched."""
    whole = np.zeros(nbytes + ALIGNMENT, np.uint8)
    return whole[-whole.ctypes.data % ALIGNMENT :][:nbytes]


class Window:
    """`nbytes` at host address `host`, as kernels see them. It is closed when it is collected.

    With no `address`, it gets a slot of its own, which is not a host address. `owner` is kept alive.
    """

    def __init__(self, host: int, nbytes: int, address: int | None = None, owner: Any = None, name: str = "") -> None:
        self.slot = 0
        if nbytes > MAX_BYTES:
            raise MemoryError(f"One array holds at most {MAX_BYTES} bytes.")
        slot = _freed_slots.popleft() if len(_freed_slots) > _SLOTS_BEFORE_REUSE else next(_unused_slots, 0)
        if not slot:
            raise MemoryError(f"The simulator holds at most {abi.SLOT_COUNT} arrays and views at a time.")
        self.slot, self.host, self.nbytes, self.owner, self.name = slot, host, nbytes, owner, name
        self.address = (slot << abi.SLOT_BITS) + MAX_BYTES + host % ALIGNMENT if address is None else address
        self.space = "global"
        _table[slot] = self.address, nbytes, host, 0
        _open[slot] = self
        if address is not None:
            _host_ranges[slot] = address
            _note_change()

    @property
    def bytes(self) -> NDArray[np.uint8]:
        """The memory itself, which keeps its owner alive."""
        view = (ctypes.c_uint8 * self.nbytes).from_address(self.host)
        view.__dict__["owner"] = self.owner
        return np.frombuffer(memoryview(view), np.uint8)

    def close(self) -> None:
        """Make its addresses fault. No kernel that uses it may be running."""
        slot, self.slot = self.slot, 0
        if slot:
            _table[slot] = 0
            _open.pop(slot, None)
            if _host_ranges.pop(slot, None) is not None:
                _note_change()
            _freed_slots.append(slot)

    def __del__(self) -> None:
        if _table is not None:  # Globals are gone at the interpreter's end.
            self.close()

    def mark(self, region: int | None) -> None:
        """Tell an observed launch which of its regions this is."""
        if self.slot:
            Array.at(TABLE_ADDRESS, self.slot).region = 0 if region is None else region + 1


def allocate(nbytes: int, name: str = "") -> Window:
    """New device memory, full of zeros."""
    data = zeroed(nbytes)
    return Window(data.ctypes.data, nbytes, owner=data, name=name)


def windows() -> list[Window]:
    """All that are open."""
    return [window for reference in _open.valuerefs() if (window := reference()) is not None]


def _note_change() -> None:
    global _version
    _version = next(_changes)


@functools.lru_cache(maxsize=1)
def _sorted_ranges(version: int) -> tuple[list[int], NDArray[np.int64]]:
    ranges = _host_ranges.copy()
    return sorted(ranges.values()), np.array(sorted(ranges, key=ranges.__getitem__), np.int64)


def host_ranges() -> NDArray[np.int64]:
    """The slots of the windows that lie in the host's address space, by address."""
    return _sorted_ranges(_version)[1]


def find(address: int, slack: int = 0) -> Window | None:
    """The window that holds an address, or has it within `slack` bytes or just past its end."""
    if address >> abi.SLOT_BITS >= abi.SHARED_SLOT:
        candidates = [_open.get(address >> abi.SLOT_BITS)]
    else:
        starts, slots = _sorted_ranges(_version)
        after = bisect.bisect(starts, address)
        candidates = [_open.get(slot) for slot in slots[max(after - 1, 0) : after + 1].tolist()]
    gaps = {max(w.address - address, address - w.address - w.nbytes + 0.5): w for w in candidates if w is not None}
    return gaps[min(gaps)] if gaps and min(gaps) < slack + 1 else None
