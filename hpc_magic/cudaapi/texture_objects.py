"""Texture and surface objects, over arrays or over linear memory."""

from __future__ import annotations

import dataclasses
import math
from ctypes import c_float, c_int, c_uint64

import numpy as np

from hpc_magic.cudaapi import arrays
from hpc_magic.cudaapi.arrays import Arrays
from hpc_magic.cudaapi.declaring import Int
from hpc_magic.cudaapi.memory import Allocation, Memory
from hpc_magic.cudaapi.status import Code, Refused, Status, store
from hpc_magic.errors import Unsupported
from hpc_magic.hardware.textures import ROW_ALIGNMENT, START_ALIGNMENT
from hpc_magic.signature import AddressMode, TextureLayout

# By their numbers in cudaResourceType and cudaTextureAddressMode.
_ARRAY, _MIPMAPS, _LINEAR, _PITCHED = range(4)
_ADDRESS_MODES: dict[int, AddressMode] = {0: "wrap", 1: "clamp", 2: "mirror", 3: "border"}
_ZERO_IT = "Set the whole description to zeros before you fill it in"


class TextureObjects:
    """An object is another window on the memory of its array. Its address is the handle."""

    def __init__(self, status: Status, memory: Memory, arrays: Arrays) -> None:
        self._status = status
        self._memory = memory
        self._arrays = arrays
        self._handles: set[int] = set()

    def as_cudaCreateTextureObject(
        self,
        result: int,
        resource: Int,
        source: int,
        description: int,
        width: int,
        height: int,
        pitch: int,
        address_modes: int,
        is_linear: Int,
        as_floats: Int,
        is_normalized: Int,
        border: int,
        is_reinterpreted: Int,
    ) -> None:
        """`source` is an array or an address. For linear memory, `width` is in bytes."""
        if is_reinterpreted:
            raise Unsupported("cuda:sim's textures have no sRGB, and no cudaResourceViewDesc. Pass 0 for both.")
        holder, offset, layout = self._resource(resource, source, description, width, height, pitch)
        dtype, modes = np.dtype(layout.dtype), list((c_int * 3).from_address(address_modes))
        if not ({*modes} <= _ADDRESS_MODES.keys() and {is_linear, as_floats} <= {0, 1}):
            raise Refused(Code.InvalidValue, f"its cudaTextureDesc has a mode that does not exist. {_ZERO_IT}")
        if as_floats and (dtype.kind == "f" or dtype.itemsize == 4):
            problem = f"cudaReadModeNormalizedFloat is for integers of 8 or 16 bits, and its channels are {dtype}"
            raise Refused(Code.InvalidNormSetting, f"{problem}. Use cudaReadModeElementType")
        if is_linear and dtype.kind != "f" and not as_floats:
            problem = f"cudaFilterModeLinear gives floats, and its channels are {dtype}"
            raise Refused(Code.InvalidFilterSetting, f"{problem}. Use cudaReadModeNormalizedFloat, or float texels")
        layout = dataclasses.replace(layout, as_floats=bool(as_floats))
        if resource != _LINEAR:  # That is only fetched by index.
            layout = dataclasses.replace(
                layout,
                address=tuple(_ADDRESS_MODES[mode] for mode in modes),
                filter="linear" if is_linear else "nearest",
                normalized=bool(is_normalized),
                border=tuple((c_float * 4).from_address(border)),
            )
        self._create(result, holder, offset, layout)

    def as_cudaCreateSurfaceObject(self, result: int, resource: Int, source: int) -> None:
        if resource != _ARRAY:
            raise Refused(Code.InvalidValue, "a surface needs cudaResourceTypeArray, and an array from cudaMallocArray")
        array = self._arrays.require(source)
        if not array.flags & arrays.FOR_SURFACES:
            self._status.warn_once("CUDA asks that a surface's array be allocated with cudaArraySurfaceLoadStore.")
        self._create(result, array.allocation, 0, dataclasses.replace(array.layout, as_floats=False))

    def cudaDestroyTextureObject(self, handle: int) -> None:
        if handle and handle not in self._handles:
            raise Refused(Code.InvalidValue, "its object was never created, or has been destroyed")
        self._handles.discard(handle)
        self._memory.remove_texture(handle)

    cudaDestroySurfaceObject = cudaDestroyTextureObject

    def _create(self, result: int, holder: Allocation, offset: int, layout: TextureLayout) -> None:
        store(result, c_uint64, handle := self._memory.add_texture(holder, offset, layout))
        self._handles.add(handle)

    def _resource(
        self, resource: int, source: int, description: int, width: int, height: int, pitch: int
    ) -> tuple[Allocation, int, TextureLayout]:
        if resource == _ARRAY:
            array = self._arrays.require(source)
            return array.allocation, 0, array.layout
        if resource == _MIPMAPS:
            raise Unsupported("cuda:sim has no mipmaps. Run this cell on an NVIDIA GPU.")
        if resource not in (_LINEAR, _PITCHED):
            raise Refused(Code.InvalidValue, f"its cudaResourceDesc has no type of resource. {_ZERO_IT}")
        layout = arrays.layout_of(description, (width, height))
        if resource == _LINEAR:
            needed = self._fitted(source, width)
            layout = dataclasses.replace(layout, extents=(needed // layout.texel_bytes,), address=("border",) * 3)
        elif pitch % ROW_ALIGNMENT or pitch < layout.row_bytes:
            problem = f"its pitch is {pitch} bytes, and must be a multiple of {ROW_ALIGNMENT} that holds a row of"
            raise Refused(Code.InvalidValue, f"{problem} {layout.row_bytes}. Allocate with cudaMallocPitch")
        else:
            needed, layout = pitch * (height - 1) + layout.row_bytes, dataclasses.replace(layout, pitch=pitch)
        if not math.prod(layout.extents):
            raise Refused(Code.InvalidValue, "its resource has no texels. Give its size")
        return (*self._holder(source, needed), layout)

    def _fitted(self, address: int, nbytes: int) -> int:
        """A GPU takes a sizeInBytes that is too large, and goes wrong only for the texels past the end."""
        holder, offset = self._holder(address, 0)
        if nbytes > (room := holder.window.nbytes - offset):
            problem = f"this texture's sizeInBytes is {nbytes}, and its memory has {room}."
            self._status.warn_once(f"{problem} Here the rest reads as 0. On a GPU it may be other data.")
        return min(nbytes, room)

    def _holder(self, address: int, needed: int) -> tuple[Allocation, int]:
        holder = self._memory.find(address)
        if holder is None:
            raise Refused(Code.InvalidValue, "its devPtr is not device memory. Pass a pointer from cudaMalloc")
        offset = address - holder.window.address
        if offset % START_ALIGNMENT:
            problem = f"its devPtr is {offset} bytes into its allocation, and a texture starts at a multiple of"
            raise Refused(Code.InvalidValue, f"{problem} {START_ALIGNMENT}")
        if needed > (room := holder.window.nbytes - offset):
            raise Refused(Code.InvalidValue, f"its resource covers {needed} bytes, and its memory has {room}")
        return holder, offset
