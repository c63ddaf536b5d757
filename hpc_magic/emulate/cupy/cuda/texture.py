"""`cupy.cuda.texture`, over `hpc.texture`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpc_magic.core import textures
from hpc_magic.emulate.kernels.arrays import DeviceArray
from hpc_magic.emulate.kernels.launching import Sampled
from hpc_magic.emulate.kernels.memory import Allocation, Pointer, buffer_over, bytes_of
from hpc_magic.emulate.kernels.namespaces import Partial, refusing
from hpc_magic.errors import Unsupported
from hpc_magic.signature import AddressMode, in_effect

__getattr__ = refusing(__name__)
CONSTANTS = {
    "cudaChannelFormatKindSigned": 0, "cudaChannelFormatKindUnsigned": 1, "cudaChannelFormatKindFloat": 2,
    "cudaResourceTypeArray": 0, "cudaResourceTypeLinear": 2, "cudaResourceTypePitch2D": 3,
    "cudaAddressModeWrap": 0, "cudaAddressModeClamp": 1, "cudaAddressModeMirror": 2, "cudaAddressModeBorder": 3,
    "cudaFilterModePoint": 0, "cudaFilterModeLinear": 1, "cudaReadModeElementType": 0, "cudaReadModeNormalizedFloat": 1,
    "cudaArrayDefault": 0, "cudaArraySurfaceLoadStore": 2,
}  # fmt: skip
"""Those of `cupy.cuda.runtime`."""
_ADDRESS_MODES: tuple[AddressMode, ...] = ("wrap", "clamp", "mirror", "border")


class ChannelFormatDescriptor(Partial):
    """The bits of each channel, and their kind."""

    def __init__(self, x: int, y: int, z: int, w: int, f: int) -> None:
        used = [bits for bits in (x, y, z, w) if bits]
        if len(used) not in (1, 2, 4) or set(used) != {x} or x not in (8, 16, 32) or f not in range(3):
            raise ValueError(f"A texel has 1, 2 or 4 channels, all of 8, 16 or 32 bits, and not {(x, y, z, w)}.")
        self._dtype, self._channels = np.dtype(f"{'iuf'[f]}{x // 8}"), len(used)


class CUDAarray(Partial):
    """Texels that only textures and surfaces reach."""

    def __init__(self, desc: ChannelFormatDescriptor, width: int, height: int = 0, depth: int = 0, flags: int = 0):
        self.desc, self.width, self.height, self.depth, self.flags = desc, width, height, depth, flags
        self._extents = tuple(size for size in (depth, height, width) if size)
        self.ndim, self._nbytes = len(self._extents), math.prod(self._extents) * desc._channels * desc._dtype.itemsize
        self._start = Pointer(Allocation.empty(self._nbytes))

    def copy_from(self, in_arr: Any, stream: Any = None) -> None:
        """From a NumPy or CuPy array whose last axis has `width` times the channels."""
        self._start._bytes(self._nbytes)[:] = self._bytes_of(in_arr)

    def copy_to(self, out_arr: Any, stream: Any = None) -> None:
        """To an array such as `copy_from` takes."""
        self._bytes_of(out_arr)[:] = self._start._bytes(self._nbytes)

    def _bytes_of(self, array: Any) -> Any:
        shape, dtype = (*self._extents[:-1], self.width * self.desc._channels), self.desc._dtype
        if (array.shape, array.dtype) != (shape, dtype) or not array.flags.c_contiguous:
            raise ValueError(f"This CUDAarray takes a contiguous {dtype}{shape}, not a {array.dtype}{array.shape}.")
        return bytes_of(array._values if isinstance(array, DeviceArray) else array)


class ResourceDescriptor(Partial):
    """Where the texels are: in a `CUDAarray`, or in a CuPy array as one row or as rows."""

    def __init__(
        self,
        restype: int,
        cuArr: Any = None,
        arr: Any = None,
        chDesc: Any = None,
        sizeInBytes: int = 0,
        width: int = 0,
        height: int = 0,
        pitchInBytes: int = 0,
    ) -> None:
        self.cuArr, self.arr, self.chDesc = cuArr, arr, chDesc
        if restype == CONSTANTS["cudaResourceTypeArray"]:
            start, form, extents = cuArr._start, cuArr.desc, cuArr._extents
        else:
            start, form, texel_bytes = Pointer.to(arr), chDesc, chDesc._channels * chDesc._dtype.itemsize
            is_row = restype == CONSTANTS["cudaResourceTypeLinear"]
            if not is_row and pitchInBytes != width * texel_bytes:
                raise Unsupported("The stand-in's textures have no padded rows. Copy the texels to a CUDAarray.")
            extents = (sizeInBytes // texel_bytes,) if is_row else (height, width)
            start._bytes(math.prod(extents) * texel_bytes)  # Raises if the array is too small.
        shape = (*extents, form._channels)
        self._axes = len(extents)
        self._buffer = buffer_over(start._allocation.storage, start._offset, shape, form._dtype)


class TextureDescriptor(Partial):
    """How a texture is sampled."""

    def __init__(
        self,
        addressModes: Sequence[int] | None = None,
        filterMode: int = 0,
        readMode: int = 0,
        sRGB: int | None = None,
        borderColors: Sequence[float] | None = None,
        normalizedCoords: int | None = None,
        maxAnisotropy: int | None = None,
    ) -> None:
        if sRGB or any(borderColors or ()):
            raise Unsupported("The stand-in's textures have no sRGB and no borderColors. Run this on an NVIDIA GPU.")
        self._addresses = [_ADDRESS_MODES[mode] for mode in (*(addressModes or ()), 0, 0, 0)]
        self._is_linear, self._reads_floats, self._is_normalized = filterMode, readMode, bool(normalizedCoords)


class TextureObject(Sampled, Partial):
    """The argument for a `cudaTextureObject_t`."""

    def __init__(self, ResDesc: ResourceDescriptor, TexDesc: TextureDescriptor) -> None:
        self.ResDesc, self.TexDesc = ResDesc, TexDesc
        address, *others = {in_effect(each, TexDesc._is_normalized) for each in TexDesc._addresses[: ResDesc._axes]}
        if others:
            raise Unsupported("The stand-in's textures have one address mode. Give each axis the same.")
        blending: Any = "linear" if TexDesc._is_linear else "nearest"
        texture = textures.texture(ResDesc._buffer, address, blending, TexDesc._is_normalized)
        super().__init__(texture, gives_floats=bool(TexDesc._reads_floats) or ResDesc._buffer.dtype.kind == "f")


class SurfaceObject(Sampled, Partial):
    """The argument for a `cudaSurfaceObject_t`."""

    def __init__(self, ResDesc: ResourceDescriptor) -> None:
        self.ResDesc = ResDesc
        super().__init__(textures.texture(ResDesc._buffer), gives_floats=False)
