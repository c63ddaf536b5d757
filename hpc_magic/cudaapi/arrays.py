"""CUDA arrays: device memory with dense rows of texels, which the program knows only by a handle."""

from __future__ import annotations

import ctypes
import itertools
import math
from ctypes import c_int, c_size_t, c_uint, c_uint64
from dataclasses import dataclass

from hpc_magic.cudaapi.copies import Copies
from hpc_magic.cudaapi.declaring import Int
from hpc_magic.cudaapi.memory import Allocation, Memory
from hpc_magic.cudaapi.status import Code, Refused, store
from hpc_magic.errors import Unsupported
from hpc_magic.hardware.textures import LARGEST_EXTENTS
from hpc_magic.signature import TextureLayout

FOR_SURFACES = 2
_LACKING = {1: "layered arrays", 4: "cube maps"}
_ChannelDescription = c_int * 5
_KINDS = {0: "int", 1: "uint", 2: "float"}


@dataclass(frozen=True)
class Array:
    """`description` is its cudaChannelFormatDesc."""

    allocation: Allocation
    layout: TextureLayout
    description: bytes
    flags: int

    @property
    def sides(self) -> tuple[int, int, int]:
        """The bytes of a row, the rows of a slice, and the slices."""
        _, height, depth, *_ = (*self.layout.extents, 1, 1)
        return self.layout.row_bytes, height, depth


def layout_of(description: int, extents: tuple[int, ...]) -> TextureLayout:
    """Texels as the cudaChannelFormatDesc at an address has them."""
    if description == 0:
        raise Refused(Code.InvalidValue, "its channel description is a null pointer")
    *sizes, kind = _ChannelDescription.from_address(description)
    bits, channels = sizes[0], sum(map(bool, sizes))
    is_even = channels in (1, 2, 4) and sizes[:channels] == [bits] * channels
    if not (is_even and kind in _KINDS and bits in ((16, 32) if _KINDS[kind] == "float" else (8, 16, 32))):
        problem = f"its channels have {', '.join(map(str, sizes))} bits. A texel is 1, 2 or 4 equal channels of 8, 16"
        raise Refused(Code.InvalidChannelDescriptor, f"{problem} or 32 bits, as from cudaCreateChannelDesc<float4>()")
    return TextureLayout(f"{_KINDS[kind]}{bits}", channels, extents)


class Arrays:
    """Copies of arrays are those of pitched memory."""

    def __init__(self, memory: Memory, copies: Copies) -> None:
        self._memory = memory
        self._copies = copies
        self._handles = itertools.count(0x100002, 0x10)
        self._arrays: dict[int, Array] = {}

    def require(self, handle: int) -> Array:
        """Refuse an array that does not exist."""
        if handle not in self._arrays or not self._arrays[handle].allocation.window.slot:
            raise Refused(Code.InvalidResourceHandle, "its array did not come from cudaMallocArray, or has been freed")
        return self._arrays[handle]

    def cudaMallocArray(self, result: int, description: int, width: int, height: int, flags: Int) -> None:
        self.as_cudaMalloc3DArray(result, description, width, height, 0, flags)

    def as_cudaMalloc3DArray(
        self, result: int, description: int, width: int, height: int, depth: int, flags: Int
    ) -> None:
        if lacking := [name for flag, name in _LACKING.items() if flags & flag]:
            raise Unsupported(f"cuda:sim has no {lacking[0]}. Use a 3-D array, or run this cell on an NVIDIA GPU.")
        extents = (width, height, depth)[: 3 if depth else 2 if height else 1]
        layout, largest = layout_of(description, extents), LARGEST_EXTENTS[len(extents)]
        if not all(0 < size <= most for size, most in zip(extents, largest, strict=True)):
            sizes, limits = (" x ".join(map(str, each)) for each in (extents, largest))
            raise Refused(Code.InvalidValue, f"it asks for {sizes} texels, and an array has from 1 to {limits}")
        store(result, c_uint64, 0)
        allocation = self._memory.allocate(math.prod(extents) * layout.texel_bytes, "device")
        store(result, c_uint64, handle := next(self._handles))
        described = ctypes.string_at(description, ctypes.sizeof(_ChannelDescription))
        self._arrays[handle] = Array(allocation, layout, described, flags)

    def cudaFreeArray(self, handle: int) -> None:
        if handle:
            self._memory.cudaFree(self.require(handle).allocation.window.address)
            del self._arrays[handle]

    def cudaGetChannelDesc(self, result: int, handle: int) -> None:
        description = self.require(handle).description
        store(result, c_int, 0)
        ctypes.memmove(result, description, len(description))

    def cudaArrayGetInfo(self, description: int, extent: int, flags: int, handle: int) -> None:
        array = self.require(handle)
        if description:
            self.cudaGetChannelDesc(description, handle)
        if extent:
            for axis, size in enumerate((*array.layout.extents, 0, 0)[:3]):
                store(extent + axis * ctypes.sizeof(c_size_t), c_size_t, size)
        if flags:
            store(flags, c_uint, array.flags)

    def cudaMemcpy2DToArray(
        self, handle: int, x: int, y: int, source: int, pitch: int, width: int, height: int, kind: Int
    ) -> None:
        self._copies.cudaMemcpy2D(*self._corner(handle, x, y, width, height), source, pitch, width, height, kind)

    def cudaMemcpy2DToArrayAsync(
        self, handle: int, x: int, y: int, source: int, pitch: int, width: int, height: int, kind: Int, stream: int
    ) -> None:
        corner = self._corner(handle, x, y, width, height)
        self._copies.cudaMemcpy2DAsync(*corner, source, pitch, width, height, kind, stream)

    def cudaMemcpy2DFromArray(
        self, target: int, pitch: int, handle: int, x: int, y: int, width: int, height: int, kind: Int
    ) -> None:
        self._copies.cudaMemcpy2D(target, pitch, *self._corner(handle, x, y, width, height), width, height, kind)

    def cudaMemcpy2DFromArrayAsync(
        self, target: int, pitch: int, handle: int, x: int, y: int, width: int, height: int, kind: Int, stream: int
    ) -> None:
        corner = self._corner(handle, x, y, width, height)
        self._copies.cudaMemcpy2DAsync(target, pitch, *corner, width, height, kind, stream)

    def cudaMemcpy2DArrayToArray(
        self, target: int, to_x: int, to_y: int, source: int, x: int, y: int, width: int, height: int, kind: Int
    ) -> None:
        corners = *self._corner(target, to_x, to_y, width, height), *self._corner(source, x, y, width, height)
        self._copies.cudaMemcpy2D(*corners, width, height, kind)

    def cudaMemcpyToArray(self, handle: int, x: int, y: int, source: int, nbytes: int, kind: Int) -> None:
        self._copies.cudaMemcpy(self._corner(handle, x, y, 0, 1)[0], source, nbytes, kind)

    def cudaMemcpyFromArray(self, target: int, handle: int, x: int, y: int, nbytes: int, kind: Int) -> None:
        self._copies.cudaMemcpy(target, self._corner(handle, x, y, 0, 1)[0], nbytes, kind)

    def on_texel_bytes(self, handle: int, result: int) -> None:
        store(result, c_size_t, self.require(handle).layout.texel_bytes)

    def on_array_box(
        self, handle: int, x: int, y: int, z: int, width: int, height: int, depth: int, result: int
    ) -> None:
        """A cudaPitchedPtr for a box in an array. `x` and `width` are in bytes."""
        array = self._holding(handle, (x, y, z), (width, height, depth))
        row, rows, _ = array.sides
        (c_uint64 * 4).from_address(result)[:] = [array.allocation.window.address, row, row, rows]

    def _corner(self, handle: int, x: int, y: int, width: int, height: int) -> tuple[int, int]:
        """The address of a rectangle in an array, and its pitch."""
        array = self._holding(handle, (x, y, 0), (width, height, 1))
        return array.allocation.window.address + y * array.layout.row_bytes + x, array.layout.row_bytes

    def _holding(self, handle: int, corner: tuple[int, int, int], size: tuple[int, int, int]) -> Array:
        array = self.require(handle)
        units = ("bytes in a row", "rows", "slices")
        for start, length, room, unit in zip(corner, size, array.sides, units, strict=True):
            if start + length > room:
                raise Refused(Code.InvalidValue, f"it reaches {start + length} {unit}, and its array has {room}")
        return array
