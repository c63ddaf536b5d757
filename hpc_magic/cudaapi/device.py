"""What the simulated device says about itself: sm_80's features and limits, with an A100's clocks."""

from __future__ import annotations

import ctypes
from ctypes import c_int, c_size_t

from hpc_magic.cudaapi import shapes
from hpc_magic.cudaapi.declaring import Int
from hpc_magic.cudaapi.memory import Memory
from hpc_magic.cudaapi.session import Session
from hpc_magic.cudaapi.status import Code, Refused, Status, store
from hpc_magic.cudaapi.streams import Streams
from hpc_magic.hardware.occupancy import WARP
from hpc_magic.hardware.textures import LARGEST_EXTENTS, ROW_ALIGNMENT, START_ALIGNMENT
from hpc_magic.simulator.target import MULTIPROCESSOR, MULTIPROCESSORS

# By their numbers in cudaDeviceAttr. The rest are 0: features that the simulator lacks, such as cube maps.
ATTRIBUTES = {
    1: shapes.MAX_THREADS,
    **dict(zip((2, 3, 4), shapes.MAX_BLOCK, strict=True)),
    **dict(zip((5, 6, 7), shapes.MAX_GRID, strict=True)),
    8: shapes.DEFAULT_MAX_SHARED,
    9: 65536,  # TotalConstantMemory
    10: WARP,
    11: 2**31 - 1,  # MaxPitch
    12: MULTIPROCESSOR.registers,
    13: 1_410_000,  # ClockRate, in kHz
    14: START_ALIGNMENT,  # TextureAlignment
    15: 1,  # GpuOverlap
    16: MULTIPROCESSORS,
    19: 1,  # CanMapHostMemory
    **dict(enumerate((size for sizes in LARGEST_EXTENTS.values() for size in sizes), 21)),  # MaxTexture1DWidth on
    30: 512,  # SurfaceAlignment
    31: 1,  # ConcurrentKernels
    36: 1_215_000,  # MemoryClockRate, in kHz
    37: 5120,  # GlobalMemoryBusWidth
    38: 40 << 20,  # L2CacheSize
    39: MULTIPROCESSOR.threads,
    40: 2,  # AsyncEngineCount
    41: 1,  # UnifiedAddressing
    51: ROW_ALIGNMENT,  # TexturePitchAlignment
    69: 1 << 28,  # MaxTexture1DLinearWidth
    75: 8,  # ComputeCapabilityMajor
    78: 1,  # StreamPrioritiesSupported
    79: 1,  # GlobalL1CacheSupported
    80: 1,  # LocalL1CacheSupported
    81: MULTIPROCESSOR.shared_bytes,
    82: MULTIPROCESSOR.registers,
    83: 1,  # ManagedMemory
    87: 2,  # SingleToDoublePrecisionPerfRatio
    89: 1,  # ConcurrentManagedAccess
    91: 1,  # CanUseHostPointerForRegisteredMem
    95: 1,  # CooperativeLaunch
    97: MULTIPROCESSOR.shared_per_block,
    99: 1,  # HostRegisterSupported
    106: MULTIPROCESSOR.blocks,
    111: MULTIPROCESSOR.reserved_shared,
}
_MAJOR, _CLUSTER_LAUNCH, _LAST_ATTRIBUTE = 75, 120, 200
# By their numbers in cudaLimit: stack, printf buffer, malloc heap, depth of waits, pending launches, and two for L2.
_LIMITS = {0: 1024, 1: 1 << 20, 2: 8 << 20, 3: 2, 4: 2048, 5: 64, 6: 0}
_PENDING_LAUNCHES = 4
_FOUR_BYTE_BANKS = 1


class Device:
    """The one device. Settings that only tune a GPU are kept, to be read back, and change nothing."""

    def __init__(self, session: Session, status: Status, memory: Memory, streams: Streams) -> None:
        self._name = session.device_name
        self._attributes = ATTRIBUTES | {_MAJOR: session.architecture // 10, _CLUSTER_LAUNCH: 1}
        self._status = status
        self._memory = memory
        self._streams = streams
        self._limits = dict(_LIMITS)
        self._flags = 0
        self._cache_config = 0

    @property
    def pending_launches(self) -> int:
        """How many of kernels' own launches may be waiting."""
        return self._limits[_PENDING_LAUNCHES]

    def on_identity(self, name: int, memory: int, device: Int) -> None:
        _require(device)
        store(memory, c_size_t, self._memory.total)
        (ctypes.c_char * 256).from_address(name).value = self._name.encode()[:255]

    def on_version(self, result: int, version: Int) -> None:
        store(result, c_int, version)

    def cudaGetDeviceCount(self, result: int) -> None:
        store(result, c_int, 1)

    def cudaGetDevice(self, result: int) -> None:
        store(result, c_int, 0)

    def cudaChooseDevice(self, result: int) -> None:
        store(result, c_int, 0)

    def cudaSetDevice(self, device: Int) -> None:
        _require(device)

    def cudaInitDevice(self, device: Int) -> None:
        _require(device)

    def cudaDeviceGetAttribute(self, result: int, attribute: Int, device: Int) -> None:
        _require(device)
        if not 0 < attribute <= _LAST_ATTRIBUTE:
            raise Refused(Code.InvalidValue, f"there is no attribute number {attribute}")
        store(result, c_int, self._attributes.get(attribute, 0))

    def cudaDeviceCanAccessPeer(self, result: int, device: Int, peer: Int) -> None:
        _require(device)
        _require(peer)
        store(result, c_int, 0)

    def cudaDeviceEnablePeerAccess(self, peer: Int) -> None:
        raise Refused(Code.InvalidDevice, "the simulator is one device, so it has no peer")

    def cudaDeviceDisablePeerAccess(self, peer: Int) -> None:
        self.cudaDeviceEnablePeerAccess(peer)

    def cudaDeviceReset(self) -> None:
        self._streams.cudaDeviceSynchronize()
        self._memory.reset()
        self._status.crash = None

    def cudaSetDeviceFlags(self, flags: Int) -> None:
        self._flags = flags

    def cudaGetDeviceFlags(self, result: int) -> None:
        store(result, c_int, self._flags)

    def cudaDeviceSetLimit(self, limit: Int, value: int) -> None:
        self._limits[self._known(limit)] = value

    def cudaDeviceGetLimit(self, result: int, limit: Int) -> None:
        store(result, c_size_t, self._limits[self._known(limit)])

    def _known(self, limit: int) -> int:
        if limit not in self._limits:
            raise Refused(Code.UnsupportedLimit, f"there is no limit number {limit}")
        return limit

    def cudaDeviceSetCacheConfig(self, config: Int) -> None:
        self._cache_config = config

    def cudaDeviceGetCacheConfig(self, result: int) -> None:
        store(result, c_int, self._cache_config)

    def cudaDeviceSetSharedMemConfig(self) -> None:
        """Since Maxwell, banks are four bytes wide whatever is asked."""

    def cudaDeviceGetSharedMemConfig(self, result: int) -> None:
        store(result, c_int, _FOUR_BYTE_BANKS)

    def cudaProfilerStart(self) -> None:
        """With no profiler attached this does nothing, as on a GPU."""

    def cudaProfilerStop(self) -> None:
        """See `cudaProfilerStart`."""


def _require(device: int) -> None:
    if device != 0:
        raise Refused(Code.InvalidDevice, f"there is no device {device}: the simulator is one device, number 0")
