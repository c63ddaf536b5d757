"""Texture and surface objects for a launch's pointers."""

from __future__ import annotations

import math
import weakref
from typing import Any

import numpy as np

from hpc_magic.backends.cuda.api import Context, cu, ok
from hpc_magic.hardware.textures import ROW_ALIGNMENT, START_ALIGNMENT
from hpc_magic.signature import Parameter, TextureLayout

_MOST_PITCHED_ROWS = 65000
_KINDS = {"u": "UNSIGNED_INT{}", "i": "SIGNED_INT{}"}
_FLOATS = {2: "HALF", 4: "FLOAT"}


class Binding:
    """One object. Where the hardware cannot use the memory as it lies, each launch copies it to and from an array."""

    def __init__(self, context: Context, parameter: Parameter, address: int) -> None:
        assert parameter.texture and parameter.image
        self._layout, self._address, self._writes = parameter.texture, address, parameter.writes
        self._array: Any = None
        is_surface = parameter.image.kind == "surface"
        resource = None if is_surface else _in_place(self._layout, address, parameter.image.by_index)
        if resource is None:
            self._array = _new_array(self._layout, is_surface)
            resource = cu.CUDA_RESOURCE_DESC()
            resource.resType, resource.res.array.hArray = cu.CUresourcetype.CU_RESOURCE_TYPE_ARRAY, self._array
        if is_surface:
            made, destroy = ok(cu.cuSurfObjectCreate(resource)), cu.cuSurfObjectDestroy
        else:
            made, destroy = ok(cu.cuTexObjectCreate(resource, _sampling(self._layout), None)), cu.cuTexObjectDestroy
        self.handle = int(made)
        weakref.finalize(self, context.release, _destroy, (destroy, made, self._array)).atexit = False

    def before(self, stream: Any) -> None:
        """Queue what must precede the kernel."""
        if self._array is not None:
            ok(cu.cuMemcpy3DAsync(self._copy("src", "dst"), stream))

    def after(self, stream: Any) -> None:
        """Queue what must follow it."""
        if self._writes:
            ok(cu.cuMemcpy3DAsync(self._copy("dst", "src"), stream))

    def _copy(self, memory: str, array: str) -> Any:
        copy, (_, height, depth) = cu.CUDA_MEMCPY3D(), (*self._layout.extents, 1, 1)[:3]
        copy.WidthInBytes, copy.Height, copy.Depth = self._layout.row_bytes, height, depth
        fields = {
            f"{memory}MemoryType": cu.CUmemorytype.CU_MEMORYTYPE_DEVICE,
            f"{memory}Device": self._address,
            f"{memory}Pitch": self._layout.row_bytes,
            f"{memory}Height": height,
            f"{array}MemoryType": cu.CUmemorytype.CU_MEMORYTYPE_ARRAY,
            f"{array}Array": self._array,
        }
        for name, value in fields.items():
            setattr(copy, name, value)
        return copy


def _destroy(parts: tuple[Any, Any, Any]) -> None:
    destroy, made, array = parts
    cu.cuCtxSynchronize()  # A queued kernel may still use them.
    destroy(made)
    if array is not None:
        cu.cuArrayDestroy(array)


def _format(layout: TextureLayout) -> Any:
    dtype = np.dtype(layout.dtype)
    name = _FLOATS[dtype.itemsize] if dtype.kind == "f" else _KINDS[dtype.kind].format(8 * dtype.itemsize)
    return getattr(cu.CUarray_format, f"CU_AD_FORMAT_{name}")


def _in_place(layout: TextureLayout, address: int, by_index: bool) -> Any:
    resource, extents = cu.CUDA_RESOURCE_DESC(), layout.extents
    if address % START_ALIGNMENT:
        return None
    if len(extents) == 1 and by_index:
        resource.resType, memory = cu.CUresourcetype.CU_RESOURCE_TYPE_LINEAR, resource.res.linear
        memory.sizeInBytes = math.prod(extents) * layout.texel_bytes
    elif len(extents) == 2 and layout.row_bytes % ROW_ALIGNMENT == 0 and extents[1] <= _MOST_PITCHED_ROWS:
        resource.resType, memory = cu.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D, resource.res.pitch2D
        memory.width, memory.height, memory.pitchInBytes = *extents, layout.row_bytes
    else:
        return None
    memory.devPtr, memory.format, memory.numChannels = address, _format(layout), layout.channels
    return resource


def _new_array(layout: TextureLayout, is_surface: bool) -> Any:
    described = cu.CUDA_ARRAY3D_DESCRIPTOR()
    described.Width, described.Height, described.Depth = (*layout.extents, 0, 0)[:3]
    described.Format, described.NumChannels = _format(layout), layout.channels
    described.Flags = cu.CUDA_ARRAY3D_SURFACE_LDST if is_surface else 0
    return ok(cu.cuArray3DCreate(described))


def _sampling(layout: TextureLayout) -> Any:
    described, is_linear = cu.CUDA_TEXTURE_DESC(), layout.filter == "linear"
    described.addressMode = [
        getattr(cu.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{each.upper()}") for each in layout.address
    ]
    described.filterMode = getattr(cu.CUfilter_mode, f"CU_TR_FILTER_MODE_{'LINEAR' if is_linear else 'POINT'}")
    as_integers = np.dtype(layout.dtype).kind != "f" and not layout.is_scaled
    described.flags = cu.CU_TRSF_READ_AS_INTEGER * as_integers | cu.CU_TRSF_NORMALIZED_COORDINATES * layout.normalized
    return described
