"""Memory that a process and its workers both map. It has no name on disk, and outlives any worker."""

from __future__ import annotations

import ctypes
import itertools
import mmap
import os
import random
import struct
import sys
import tempfile
from typing import Any

import numpy as np

from hpc_magic.backend import Bytes
from hpc_magic.backends.proxy.protocol import Location

_PAGE = mmap.PAGESIZE
_FENCE = b"\xa7\x3c\xd9\xb5" * (_PAGE // 4)
_GUARD_BYTES = 1 << 30
_SMALL_GUARD_BYTES = 1 << 16
_PROT_NONE, _MAP_FIXED, _MFD_CLOEXEC = 0, 0x10, 1
_F_PUNCHHOLE = 99  # macOS
_PUNCH_HOLE_KEEP_SIZE = 3  # Linux

if sys.platform != "win32":
    import fcntl
    import resource

    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mmap.restype = ctypes.c_ssize_t
    _libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
    _libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def _span(nbytes: int) -> int:
    return -(-nbytes // _PAGE) * _PAGE


class Block:
    """One allocation. Its data ends as close to the end of its pages as its alignment allows.

    The bytes of those pages around the data are fences: they hold a pattern that an overrun changes.
    """

    def __init__(self, location: Location, pages: Bytes, guard: int = 0) -> None:
        start = (pages.size - location.nbytes) // location.alignment * location.alignment
        self.location = location
        self.guard = guard
        """Bytes on each side of the pages that cannot be touched."""
        self.array = pages[start : start + location.nbytes]
        self._before, self._after = pages[:start].data, pages[start + location.nbytes :].data

    def mend_fences(self) -> None:
        """Write the pattern."""
        self._before[:] = _FENCE[: len(self._before)]
        self._after[:] = _FENCE[: len(self._after)]

    def breach(self) -> int | None:
        """The offset from the data's start of the nearest changed byte of a fence, if there is one."""
        if not _FENCE.startswith(self._after):
            return self.array.size + next(i for i, byte in enumerate(self._after) if byte != _FENCE[i])
        if not _FENCE.startswith(self._before):
            return max(i for i, byte in enumerate(self._before) if byte != _FENCE[i]) - len(self._before)
        return None


if sys.platform == "win32":

    class Arena:
        """Each block is a named section, which Windows frees with its last view. There are no guard pages."""

        def __init__(self, token: int | None = None) -> None:
            self.token = random.SystemRandom().getrandbits(96) if token is None else token
            self._keys = itertools.count()

        def create(self, nbytes: int, alignment: int = _PAGE) -> Block:
            """A new block. Raises `MemoryError` if there is no room."""
            return self.open(Location(next(self._keys), nbytes, alignment))

        def open(self, location: Location, guarded: bool = False) -> Block:
            """Map a block that the other process made."""
            try:
                section = mmap.mmap(-1, _span(location.nbytes), f"hpc_magic_{self.token:x}_{location.key}")
            except OSError as error:
                raise MemoryError(str(error)) from error
            return Block(location, np.frombuffer(section, np.uint8))

        def untouched_bytes(self) -> int:
            """Windows commits a section when it makes it."""
            return 0

else:

    class _Mapping:
        """Address space, which lives as long as any array over it. Python's `mmap` would hold a descriptor."""

        owner: tuple[Arena, int] | None = None

        def __init__(self, address: int, span: int, guard: int) -> None:
            self._address, self._span, self._guard = address, span, guard
            self.__array_interface__ = {"shape": (span,), "typestr": "|u1", "data": (address + guard, False)}

        def __del__(self, _is_finalizing: Any = sys.is_finalizing) -> None:
            if not _is_finalizing():
                _libc.munmap(self._address, self._span + 2 * self._guard)
                if self.owner is not None:
                    self.owner[0].release(self.owner[1], self._span)

    class Arena:
        """One sparse file, so that a worker needs one descriptor. No range is used twice: a freed one is a hole."""

        def __init__(self, token: int | None = None) -> None:
            if token is not None:
                self._file: Any = open(token, "r+b", buffering=0)  # noqa: SIM115
            # Not `os.memfd_create`, which Pythons that were built for an old C library lack.
            elif hasattr(_libc, "memfd_create") and (made := _libc.memfd_create(b"hpc_magic", _MFD_CLOEXEC)) >= 0:
                self._file = open(made, "r+b", buffering=0)  # noqa: SIM115
            else:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            self.token: int = self._file.fileno()
            self._process = os.getpid()
            self._end = 0
            self._spans: dict[int, int] = {}

        def __del__(self) -> None:
            self._file.close()

        def create(self, nbytes: int, alignment: int = _PAGE) -> Block:
            """A new block. Raises `MemoryError` if there is no room."""
            key, self._end = self._end, self._end + _span(nbytes)
            try:
                os.ftruncate(self.token, self._end)
            except OSError as error:
                raise MemoryError(str(error)) from error
            mapping = self._map(key, _span(nbytes), 0)
            mapping.owner, self._spans[key] = (self, key), _span(nbytes)
            return Block(Location(key, nbytes, alignment), np.asarray(mapping))

        def open(self, location: Location, guarded: bool = False) -> Block:
            """Map a block that the other process made; if `guarded`, between wide ranges that fault."""
            span = _span(location.nbytes)
            if guarded and resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
                # Uneven, so that no round index leads from one buffer into the next.
                guard = _GUARD_BYTES + _PAGE * random.randrange(1 << 10, 1 << 14)
            else:
                guard = _SMALL_GUARD_BYTES if guarded else 0
            try:
                mapping = self._map(location.key, span, guard)
            except MemoryError:  # Some processors have little address space.
                guard = min(guard, _SMALL_GUARD_BYTES)
                mapping = self._map(location.key, span, guard)
            return Block(location, np.asarray(mapping), guard)

        def untouched_bytes(self) -> int:
            """What blocks may still take from the system, which gives pages on first use."""
            return max(0, sum(list(self._spans.values())) - os.fstat(self.token).st_blocks * 512)

        def release(self, key: int, span: int) -> None:
            """Give a block's pages back to the system."""
            self._spans.pop(key, None)
            if os.getpid() != self._process or self._file.closed:
                return  # After a fork they are still the parent's.
            if sys.platform == "linux":
                _libc.fallocate(self.token, _PUNCH_HOLE_KEEP_SIZE, ctypes.c_int64(key), ctypes.c_int64(span))
            elif sys.platform == "darwin":
                fcntl.fcntl(self.token, _F_PUNCHHOLE, struct.pack("IIqq", 0, 0, key, span))

        def _map(self, key: int, span: int, guard: int) -> _Mapping:
            address = _libc.mmap(None, span + 2 * guard, _PROT_NONE, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)
            if address == -1:
                raise MemoryError(os.strerror(ctypes.get_errno()))
            mapping = _Mapping(address, span, guard)
            access = mmap.PROT_READ | mmap.PROT_WRITE
            if _libc.mmap(address + guard, span, access, mmap.MAP_SHARED | _MAP_FIXED, self.token, key) == -1:
                raise MemoryError(os.strerror(ctypes.get_errno()))
            return mapping
