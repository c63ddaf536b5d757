"""`hpc.texture`: an array as the argument for a CUDA texture or surface, or for an OpenCL image or sampler."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from hpc_magic.backend import Driver
from hpc_magic.core import creation, interop
from hpc_magic.core.buffer import Buffer
from hpc_magic.core.descriptors import Descriptor
from hpc_magic.errors import ArgumentError, warn
from hpc_magic.hardware.textures import LARGEST_EXTENTS, LONGEST_INDEXED_ROW
from hpc_magic.signature import AddressMode, CType, FilterMode, Image, Parameter, Signature, TextureLayout, in_effect

_DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "float32")
_CHANNELS = (1, 2, 4)
_PLAIN = "clamp", "nearest", False


class Texture(Descriptor):
    """An array with the way in which it is sampled. Make one with `hpc.texture`."""

    _parameter_type = "cudaTextureObject_t (in OpenCL, read_only image2d_t)"

    def __init__(self, buffer: Buffer, address: AddressMode, filter: FilterMode, normalized: bool) -> None:
        super().__init__(buffer)
        self._form = buffer.shape, buffer.dtype.name, address, filter, normalized

    def numpy(self) -> NDArray[Any]:
        """Its contents, with what kernels have written."""
        return self.buffer.numpy()

    def _fits(self, element: CType) -> bool:
        return False  # A parameter that takes it has been made a pointer by `bind`.

    def _encode(self, driver: Driver, pointer: Any) -> Any:
        return pointer

    def __repr__(self) -> str:
        shape, dtype, address, filter, normalized = self._form
        return f"<Texture of {dtype}{list(shape)}: {address}, {filter}{', normalized coordinates' * normalized}>"


def texture(
    array: Any, address: AddressMode = "clamp", filter: FilterMode = "nearest", normalized: bool = False
) -> Texture:
    """The argument for a texture, surface or OpenCL image or sampler. It shares the memory of a buffer or an array.

    array: 1 to 3 axes with x last, and then maybe one of 2 or 4 channels.
    address: what lies outside: "clamp" (the edge), "border" (zeros), "wrap" or "mirror".
    filter: "nearest", or "linear" to blend neighbours.
    normalized: coordinates run from 0 to 1, and not in texels.
    """
    for name, value, choices in (("address", address, get_args(AddressMode)), ("filter", filter, get_args(FilterMode))):
        if value not in choices:
            raise ArgumentError(f"A texture's {name}= is one of {', '.join(choices)}, not {value!r}.")
    buffer = _shared(array)
    if buffer.dtype.name not in _DTYPES:
        raise ArgumentError(f"A texture holds {', '.join(_DTYPES)}, not {buffer.dtype}. Use .astype('float32').")
    if not buffer.size or not 1 <= len(buffer.shape) <= 4:
        raise ArgumentError(f"A texture has 1 to 3 axes and maybe one of channels, none empty, not {buffer.shape}.")
    if filter == "linear" and buffer.dtype.name in ("int32", "uint32"):
        raise ArgumentError(f"No GPU filters {buffer.dtype}. Use .astype('float32'), or filter='nearest'.")
    if in_effect(address, normalized) != address:
        warn(f"address={address!r} needs normalized=True, and coordinates from 0 to 1. Without that it clamps.")
    return Texture(buffer, address, filter, bool(normalized))


def _shared(array: Any) -> Buffer:
    """What cannot be shared is copied, and may then not be written, since the results would not come back."""
    is_foreign = hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray)
    is_plain = isinstance(array, np.ndarray) and array.flags.c_contiguous and array.dtype.isnative
    if isinstance(array, Buffer) or is_foreign or is_plain:
        return interop.wrap(array)
    return creation.array(array, readonly=True)


def bind(signature: Signature, given: Sequence[Any]) -> Signature:
    """The signature with each parameter that is given a texture as a pointer to its texels, in their layout."""
    return _bound(signature, tuple(each._form if isinstance(each, Texture) else None for each in given))


@functools.lru_cache(maxsize=256)
def _bound(signature: Signature, forms: tuple[Any, ...]) -> Signature:
    parameters, samplers = [], [each for each in signature.parameters if each.image == Image("sampler")]
    for parameter, form in zip(signature.parameters, forms, strict=True):
        if form and parameter.image and parameter.image.kind == "image" and not samplers and form[2:] != _PLAIN:
            warn(
                f"{signature.name} has no sampler_t parameter, so its own samplers say how `{parameter.name}` is read."
            )
        try:
            parameters.append(
                _for_texture(parameter, parameter.image, *form) if parameter.image and form else parameter
            )
        except ArgumentError as error:
            raise ArgumentError(f"{signature.name}: parameter `{parameter}` {error}") from None
    return dataclasses.replace(signature, parameters=tuple(parameters))


def _for_texture(
    parameter: Parameter,
    image: Image,
    shape: tuple[int, ...],
    dtype: str,
    address: AddressMode,
    filter: FilterMode,
    normalized: bool,
) -> Parameter:
    if image.kind == "sampler":
        return dataclasses.replace(parameter, texture=TextureLayout(dtype, 1, (), (address,) * 3, filter, normalized))
    extents, channels = _extents(image, shape)
    as_floats = _as_floats(image, np.dtype(dtype), filter)
    modes = tuple(address if axis < len(extents) else "clamp" for axis in range(3))
    layout = TextureLayout(dtype, channels, extents, modes, filter, normalized, as_floats)
    element = CType.scalar(dtype, dtype)
    return dataclasses.replace(parameter, element=element, passing="pointer", const=not image.writes, texture=layout)


def _extents(image: Image, shape: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    """The sizes, x first, and the channels."""
    if not (image.dimensions or image.is_unused) and len(shape) in (2, 3) and shape[-1] in _CHANNELS[1:]:
        raise ArgumentError(
            f"is not seen to be read in one number of dimensions, so the last axis of {shape} could be x or channels. "
            "Read it in the kernel itself."
        )
    axes = image.dimensions or min(len(shape), 3)
    if image.by_index and image.kind == "texture" and axes == 1 and len(shape) > 1 and shape[-1] not in _CHANNELS:
        shape = (int(np.prod(shape)),)
    channels = shape[axes:] or (1,)
    if len(shape) < axes or len(channels) > 1 or channels[0] not in _CHANNELS:
        cure = " Add a fourth channel, as np.pad(a, [(0, 0), (0, 0), (0, 1)]) does." * (channels == (3,))
        raise ArgumentError(
            f"is used in {axes}-D, with 1, 2 or 4 channels, and so cannot take the shape {shape}.{cure}"
        )
    extents = shape[:axes][::-1]
    largest = (LONGEST_INDEXED_ROW,) if axes == 1 and image.by_index else LARGEST_EXTENTS[axes]
    if any(size > most for size, most in zip(extents, largest, strict=True)):
        raise ArgumentError(f"takes at most {' by '.join(map(str, largest))} texels, x first, not {extents}.")
    return extents, channels[0]


def _as_floats(image: Image, dtype: np.dtype[Any], filter: FilterMode) -> bool | None:
    """Whether small integers are read as fractions of their range. A GPU would read a wrong type's bits silently."""
    is_small = dtype.kind != "f" and dtype.itemsize < 4
    if image.floats and dtype.kind != "f" and not is_small:
        raise ArgumentError(f"is used as floats, and so cannot take {dtype}. Use .astype('float32').")
    if image.integers and dtype.kind == "f":
        raise ArgumentError(f"is used as integers, and so cannot take {dtype}. Convert it, or use its bits by .view().")
    if image.integers and image.floats:
        raise ArgumentError("is used both as floats and as integers. Give the kernel a parameter for each.")
    if image.integers and filter == "linear" and image.kind == "texture":
        raise ArgumentError("is read as integers, which are not filtered. Read floats, or use filter='nearest'.")
    return is_small and image.floats if image.floats or image.integers else None
