"""Describes a texture to the runtime, and words its faults."""

from __future__ import annotations

import struct

import numpy as np

from hpc_magic.signature import TextureLayout, in_effect
from hpc_magic.simulator.runtime import abi, textures

_KINDS = {"u": textures.UNSIGNED, "i": textures.SIGNED, "f": textures.FLOAT}
_OUTSIDE = {"clamp": textures.CLAMP, "border": textures.BORDER, "wrap": textures.WRAP, "mirror": textures.MIRROR}
_READS = {False: textures.AS_STORED, True: textures.AS_FLOATS, None: textures.AS_ASKED}


def describe(layout: TextureLayout) -> textures.Texture:
    """The runtime's record of it."""
    dtype, extents = np.dtype(layout.dtype), (*layout.extents, 1, 1)[:3]
    texture = textures.Texture(
        dimensions=len(layout.extents),
        channels=layout.channels,
        channel_bits=8 * dtype.itemsize,
        kind=_KINDS[dtype.kind],
        linear=layout.filter == "linear",
        normalized=layout.normalized,
        read=_READS[layout.as_floats],
        channel_order=layout.opencl_format[0],
        channel_type=layout.opencl_format[1],
    )
    steps = layout.texel_bytes, layout.row_bytes, layout.row_bytes * extents[1]
    for axis, address in enumerate(layout.address):
        texture.outside[axis] = _OUTSIDE[in_effect(address, layout.normalized)]
        texture.extent[axis], texture.step[axis] = extents[axis], steps[axis]
    for channel, value in enumerate(layout.border):
        texture.border[channel] = struct.unpack("<q", struct.pack("<d", value))[0]
    return texture


def deed(fault: int, detail: int, verb: str, name: str, layout: TextureLayout | None) -> str:
    """What a thread did wrong with the texture `name`, as the end of a sentence that starts with the thread."""
    if fault == abi.TEXTURE_DIMENSIONS:
        return f"{verb} {name} with the wrong number of coordinates: it has {detail} dimension{'s' * (detail > 1)}"
    if fault == abi.SPLIT_TEXEL:
        return f"{verb} {name} at byte {detail} of a row. A surface's x counts bytes: multiply it by the element's size"
    if layout is None:
        return f"{verb} {name}, which is no texture or surface object: it was never made, or has been destroyed"
    bits = textures.COORDINATE_BITS
    place = [(detail >> axis * bits) % (1 << bits) - (1 << bits - 1) for axis in range(len(layout.extents))]
    size = " by ".join(map(str, layout.extents))
    return f"{verb} texel ({', '.join(map(str, place))}) of {name}, which is {size}, x first"
